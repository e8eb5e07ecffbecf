/* Paces the change from one version of a job to the next, and says when its deployment has succeeded or failed. */
#include "scheduler/slots.h"

/* How far one group has come. */
typedef struct {
    int64_t proven, unproven; /* of the present version */
    int64_t canaries, healthy_canaries;
    int64_t empty;
    bool any_unhealthy, any_given_up;
} Progress;

static bool is_proven(const Alloc *alloc)
{
    return alloc_is_live(alloc) && (alloc->health == HEALTH_GOOD || !alloc->deployed);
}

static void promote(Reconciler *reconciler, GroupPass *group, Slots *slots, const Alloc *canary)
{
    Slot *slot = (uint64_t)canary->number < slots->count ? &slots->slots[canary->number] : NULL;
    if (slot && !slot_is_cut_off(slot) && !(slot->filler && slot->filler->job_revision == canary->job_revision))
        give_slot(reconciler, group, slot, (AllocUpdate){canary, .action = STEP_PROMOTE}, STOP_OUTDATED);
    else
        add_update(reconciler->pass, group, (AllocUpdate){canary, STEP_STOP, .reason = STOP_UNWANTED});
}

void rollout_sort_canaries(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    const DeploymentGroup *record = slots->record;
    size_t kept = 0;
    VEC_EACH (canary, &slots->canaries) {
        const NodeEntry *node = state_node_entry(reconciler->state, canary->node_id);
        bool current = record && canary->job_revision == pass->job->revision;
        bool awaits_promotion = current && !record->promoted && deployment_is_active(pass->deployment);
        if (!alloc_is_live(canary)) {
            slots->canaries.items[kept] = canary;
            kept += awaits_promotion;
        } else if (current && record->promoted) {
            promote(reconciler, group, slots, canary);
        } else if (awaits_promotion && !node->node->drain) {
            slots->canaries.items[kept++] = canary;
            pass_count(pass, group, node, 1);
        } else {
            add_update(
                pass, group,
                (AllocUpdate){canary, STEP_STOP, .reason = awaits_promotion ? STOP_DRAINED : STOP_CANARY_REJECTED});
        }
    }
    slots->canaries.count = kept;
}

/* Whether the failure of a deployment made this version, by going back to one that has proved itself. */
static bool is_automatic_revert(const EvalPass *pass)
{
    const Deployment *last = pass->entry ? pass->entry->deployment : NULL;
    return last && last->status == DEPLOYMENT_FAILED && last->decided_index == pass->job->revision;
}

/* A job on every node has no room for more, so its canaries replace a percentage of its allocations. */
static int64_t canaries_wanted(const EvalPass *pass, const Group *group, const Slots *slots)
{
    if (!slots->outdated || is_automatic_revert(pass))
        return 0;
    if (!job_is_per_node(pass->job))
        return group->update->canary;
    return (slots->outdated * MIN(group->update->canary, 100) + 99) / 100;
}

static int64_t total_wanted(const Reconciler *reconciler, const GroupPass *group, const Slots *slots)
{
    if (!job_is_per_node(reconciler->pass->job))
        return group->group->count;
    int64_t total = 0;
    for (size_t at = 0; at < slots->count; at++)
        total +=
            slots->slots[at].filler || class_suits(group->placement_class, reconciler->state->node_slots.items[at]);
    return total;
}

static void begin_deployment(Reconciler *reconciler)
{
    EvalPass *pass = reconciler->pass;
    for (size_t at = 0; at < reconciler->group_count; at++) {
        const GroupPass *group = &pass->groups.items[at];
        if (!group_is_deployed(group->group))
            continue;
        if (!pass->new_deployment)
            pass->deployment = pass->new_deployment =
                deployment_new(id_from(&pass->plan_context->scheduler->random), pass->job);
        DeploymentGroup *record = deployment_add_group(pass->new_deployment, group->group);
        record->desired_total = total_wanted(reconciler, group, &reconciler->by_group[at]);
        record->desired_canaries = canaries_wanted(pass, group->group, &reconciler->by_group[at]);
        reconciler->by_group[at].record = record;
    }
    if (pass->new_deployment)
        pass->new_deployment->description = xstrdup(deployment_running_text(pass->new_deployment));
}

static void count_alloc(const EvalPass *pass, Progress *progress, const Alloc *alloc)
{
    ++*(is_proven(alloc) ? &progress->proven : &progress->unproven);
    progress->canaries += alloc->canary;
    progress->healthy_canaries += alloc->canary && is_proven(alloc);
    progress->any_unhealthy = progress->any_unhealthy || (alloc->deployed && alloc->health == HEALTH_BAD);
    progress->any_given_up =
        progress->any_given_up || (alloc_has_ended(alloc) && alloc_retry_time(alloc, pass->row) == NEVER);
}

/* Nothing can be done on its node, so the deployment does not wait for it. A verdict against it still counts. */
static bool is_out_of_reach(const EvalPass *pass, const GroupPass *group, const Slot *slot)
{
    const Alloc *alloc = slot->filler;
    if (slot->frozen && (alloc->status == CLIENT_UNKNOWN || !slot->node->takes_work))
        return true;
    bool condemns = alloc->job_revision == pass->job->revision && alloc->deployed && alloc->health == HEALTH_BAD;
    return job_is_per_node(pass->job) && !alloc_is_live(alloc) && !condemns &&
           !class_suits(group->placement_class, slot->node);
}

static Progress measure(const EvalPass *pass, const GroupPass *group, const Slots *slots)
{
    Progress progress = {0};
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        if (!slot->filler)
            progress.empty += !job_is_per_node(pass->job);
        else if (is_out_of_reach(pass, group, slot))
            continue;
        else if (slot->filler->job_revision == pass->job->revision)
            count_alloc(pass, &progress, slot->filler);
        else
            progress.unproven += !slot->outdated; /* It is about to be updated in place, or to be replaced. */
    }
    VEC_EACH (canary, &slots->canaries)
        count_alloc(pass, &progress, canary);
    return progress;
}

/* Each takes the number of an allocation that it will replace, while there are such. */
static void add_canaries(EvalPass *pass, GroupPass *group, const Slots *slots, int64_t wanted)
{
    AUTO_HASH Hash taken = {0};
    VEC_EACH (canary, &slots->canaries) {
        hash_put(&taken, &canary->number, sizeof canary->number, canary);
        int64_t retry_ns = alloc_is_live(canary) ? NEVER : alloc_retry_time(canary, pass->row);
        if (retry_ns > pass->plan_context->now_ns)
            group->next_retry_ns = MIN(group->next_retry_ns, retry_ns);
        else
            vec_push(&group->requests,
                     (PlacementRequest){canary->number, .previous = canary, .reschedules = true, .canary = true});
    }
    wanted -= (int64_t)slots->canaries.count;
    for (size_t number = 0; wanted > 0; number++) {
        if ((number < slots->count && !slots->slots[number].outdated) ||
            hash_get(&taken, &(int64_t){(int64_t)number}, sizeof(int64_t)))
            continue;
        vec_push(&group->requests, (PlacementRequest){(int64_t)number, .canary = true});
        wanted--;
    }
}

/* Those of a job on every node are in their slots, and only lose their mark. */
static void promote_in_place(EvalPass *pass, const Slots *slots)
{
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++)
        if (slot->filler && slot->filler->canary && alloc_is_live(slot->filler) && !slot->frozen &&
            slot->filler->job_revision == pass->job->revision)
            add_update(pass, NULL, (AllocUpdate){slot->filler, .action = STEP_PROMOTE});
}

static void set_limits(EvalPass *pass, GroupPass *group, Slots *slots, const DeploymentGroup *record, Progress progress)
{
    DeploymentStatus status = pass->deployment->status;
    bool awaits_promotion = deployment_awaits_promotion(record), runs = status == DEPLOYMENT_RUNNING;
    group->deployed = deployment_is_active(pass->deployment);
    if (record->promoted && job_is_per_node(pass->job))
        promote_in_place(pass, slots);
    /* What comes back from a node that was cut off is replaced at once. */
    if (status == DEPLOYMENT_SUCCESSFUL)
        return;
    slots->keeps_version = awaits_promotion || !runs;
    slots->adds_nothing = awaits_promotion || status == DEPLOYMENT_PAUSED;
    pass->paced = pass->paced || (runs && (awaits_promotion || slots->outdated));
    group->withheld_for = status == DEPLOYMENT_FAILED ? "its deployment has failed"
                          : !runs                     ? "its deployment is paused"
                          : awaits_promotion          ? "its canaries have yet to be promoted"
                                                      : "its deployment waits for others to be healthy";
    group->allowance = runs ? group->group->update->max_parallel - progress.unproven : 0;
    if (awaits_promotion && job_is_per_node(pass->job)) {
        group->allowance = MIN(group->allowance, record->desired_canaries - progress.canaries);
        group->replaces_with_canaries = true;
    } else if (awaits_promotion) {
        group->allowance = 0;
        if (runs)
            add_canaries(pass, group, slots, record->desired_canaries);
    }
}

static bool lags(const Slots *slots, const DeploymentGroup *record, Progress progress)
{
    if (deployment_awaits_promotion(record))
        return progress.healthy_canaries < record->desired_canaries;
    return progress.unproven || progress.empty || slots->outdated;
}

static RolloutVerdict find_failure(EvalPass *pass, const DeploymentGroup *record, Progress progress, bool lagging)
{
    int64_t now_ns = pass->plan_context->now_ns;
    if (progress.any_given_up)
        return ROLLOUT_UNHEALTHY;
    if (!record->progress_deadline_ns)
        return progress.any_unhealthy ? ROLLOUT_UNHEALTHY : ROLLOUT_GOES_ON;
    /* What this pass places sets a deadline too. */
    pass_again_at(pass, record->progress_by_ns > now_ns ? record->progress_by_ns
                                                        : saturating_add(now_ns, record->progress_deadline_ns));
    return lagging && record->progress_by_ns && record->progress_by_ns <= now_ns ? ROLLOUT_TOO_SLOW : ROLLOUT_GOES_ON;
}

void rollout_pace(Reconciler *reconciler)
{
    EvalPass *pass = reconciler->pass;
    if (!pass->deployment)
        begin_deployment(reconciler);
    if (!pass->deployment)
        return;
    bool runs = pass->deployment->status == DEPLOYMENT_RUNNING;
    bool any_lags = false, any_proven = false, awaits_promotion = false, promotes = true;
    RolloutVerdict failure = ROLLOUT_GOES_ON;
    for (size_t at = 0; at < reconciler->group_count; at++) {
        GroupPass *group = &pass->groups.items[at];
        Slots *slots = &reconciler->by_group[at];
        const DeploymentGroup *record = slots->record;
        if (!record)
            continue;
        Progress progress = deployment_is_active(pass->deployment) ? measure(pass, group, slots) : (Progress){0};
        set_limits(pass, group, slots, record, progress);
        bool lagging = lags(slots, record, progress);
        RolloutVerdict found = runs ? find_failure(pass, record, progress, lagging) : ROLLOUT_GOES_ON;
        failure = failure ? failure : found;
        if (deployment_awaits_promotion(record)) {
            awaits_promotion = true;
            promotes = promotes && record->auto_promote && !lagging;
        }
        any_lags = any_lags || lagging;
        any_proven = any_proven || progress.proven;
    }
    if (!runs)
        return;
    pass->verdict = failure                   ? failure
                    : awaits_promotion        ? (promotes ? ROLLOUT_PROMOTE : ROLLOUT_GOES_ON)
                    : any_proven && !any_lags ? ROLLOUT_SUCCEED
                                              : ROLLOUT_GOES_ON;
    for (size_t at = 0; failure && at < reconciler->group_count; at++)
        if (pass->groups.items[at].deployed)
            pass->groups.items[at].allowance = 0;
}
