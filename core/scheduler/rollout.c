/* Paces the change from one version of a job to the next, and says when its deployment has succeeded or failed. */
#include "scheduler/slots.h"

/* How far one group has come. */
typedef struct {
    int64_t proven, unproven; /* of the present version */
    int64_t canaries, healthy_canaries;
    int64_t empty;
    bool any_unhealthy, any_given_up;
} Progress;

static const DeploymentGroup *record_of(const Look *look, const GroupLook *group)
{
    return look->deployment ? records_find(&look->deployment->groups, group->group->name) : NULL;
}

static bool is_proven(const Alloc *alloc)
{
    return alloc_is_live(alloc) && (alloc->health == HEALTH_GOOD || !alloc->deployed);
}

static void promote(Reconciler *reconciler, GroupLook *group, Slots *slots, const Alloc *canary)
{
    Slot *slot = (uint64_t)canary->number < slots->count ? &slots->slots[canary->number] : NULL;
    if (slot && !slot_is_cut_off(slot) && !(slot->filler && slot->filler->job_revision == canary->job_revision))
        give_slot(reconciler, group, slot, (Chore){canary, .action = STEP_PROMOTE}, STOP_OUTDATED);
    else
        add_chore(reconciler->look, group, (Chore){canary, STEP_STOP, .reason = STOP_UNWANTED});
}

void rollout_sort_canaries(Reconciler *reconciler, size_t position)
{
    Look *look = reconciler->look;
    GroupLook *group = &look->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    const DeploymentGroup *record = slots->canaries.count ? record_of(look, group) : NULL;
    size_t kept = 0;
    VEC_EACH (canary, &slots->canaries) {
        const NodeEntry *node = state_node_entry(reconciler->state, canary->node_id);
        bool current = record && canary->job_revision == look->job->revision;
        bool on_trial = current && !record->promoted && deployment_is_active(look->deployment);
        if (!alloc_is_live(canary)) {
            slots->canaries.items[kept] = canary;
            kept += on_trial;
        } else if (current && record->promoted) {
            promote(reconciler, group, slots, canary);
        } else if (on_trial && !node->node->drain) {
            slots->canaries.items[kept++] = canary;
            look_count(look, group, node, 1);
        } else {
            add_chore(look, group,
                      (Chore){canary, STEP_STOP, .reason = on_trial ? STOP_DRAINED : STOP_CANARY_REJECTED});
        }
    }
    slots->canaries.count = kept;
}

/* Whether the failure of a deployment made this version, by going back to one that has proved itself. */
static bool is_automatic_revert(const Look *look)
{
    const Deployment *last = look->entry ? look->entry->deployment : NULL;
    return last && last->status == DEPLOYMENT_FAILED && last->decided_index == look->job->revision;
}

/* A job on every node has no room for more, so its canaries replace a percentage of its allocations. */
static int64_t canaries_wanted(const Look *look, const Group *group, const Slots *slots)
{
    if (!slots->outdated || is_automatic_revert(look))
        return 0;
    if (!job_is_per_node(look->job))
        return group->update->canary;
    return (slots->outdated * MIN(group->update->canary, 100) + 99) / 100;
}

static int64_t total_wanted(const Reconciler *reconciler, const GroupLook *group, const Slots *slots)
{
    if (!job_is_per_node(reconciler->look->job))
        return group->group->count;
    int64_t total = 0;
    for (size_t at = 0; at < slots->count; at++)
        total += slots->slots[at].filler || shape_suits(group->shape, reconciler->state->node_slots.items[at]);
    return total;
}

static void begin_deployment(Reconciler *reconciler)
{
    Look *look = reconciler->look;
    for (size_t at = 0; at < reconciler->group_count; at++) {
        const GroupLook *group = &look->groups.items[at];
        if (!group_is_deployed(group->group))
            continue;
        if (!look->new_deployment)
            look->deployment = look->new_deployment =
                deployment_new(id_from(&look->round->scheduler->random), look->job);
        DeploymentGroup *record = deployment_add_group(look->new_deployment, group->group);
        record->desired_total = total_wanted(reconciler, group, &reconciler->by_group[at]);
        record->desired_canaries = canaries_wanted(look, group->group, &reconciler->by_group[at]);
    }
    if (look->new_deployment)
        look->new_deployment->description = xstrdup(deployment_running_text(look->new_deployment));
}

static void count_alloc(const Look *look, Progress *progress, const Alloc *alloc)
{
    ++*(is_proven(alloc) ? &progress->proven : &progress->unproven);
    progress->canaries += alloc->canary;
    progress->healthy_canaries += alloc->canary && is_proven(alloc);
    progress->any_unhealthy = progress->any_unhealthy || (alloc->deployed && alloc->health == HEALTH_BAD);
    progress->any_given_up =
        progress->any_given_up || (alloc_has_ended(alloc) && alloc_retry_time(alloc, look->row) == NEVER);
}

/* Nothing can be done on its node, so the deployment does not wait for it. A verdict against it still counts. */
static bool is_out_of_reach(const Look *look, const GroupLook *group, const Slot *slot)
{
    const Alloc *alloc = slot->filler;
    if (slot->resting && (alloc->status == CLIENT_UNKNOWN || !slot->node->takes_work))
        return true;
    bool condemns = alloc->job_revision == look->job->revision && alloc->deployed && alloc->health == HEALTH_BAD;
    return job_is_per_node(look->job) && !alloc_is_live(alloc) && !condemns && !shape_suits(group->shape, slot->node);
}

static Progress measure(const Look *look, const GroupLook *group, const Slots *slots)
{
    Progress progress = {0};
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        if (!slot->filler)
            progress.empty += !job_is_per_node(look->job);
        else if (is_out_of_reach(look, group, slot))
            continue;
        else if (slot->filler->job_revision == look->job->revision)
            count_alloc(look, &progress, slot->filler);
        else
            progress.unproven += !slot->outdated; /* It is about to be updated in place, or to be replaced. */
    }
    VEC_EACH (canary, &slots->canaries)
        count_alloc(look, &progress, canary);
    return progress;
}

static bool has_canary(const Slots *slots, int64_t number)
{
    VEC_EACH (canary, &slots->canaries)
        if (canary->number == number)
            return true;
    return false;
}

/* Each takes the number of an allocation that it will replace, while there are such. */
static void add_canaries(Look *look, GroupLook *group, const Slots *slots, int64_t wanted)
{
    VEC_EACH (canary, &slots->canaries) {
        int64_t retry_ns = alloc_is_live(canary) ? NEVER : alloc_retry_time(canary, look->row);
        if (retry_ns > look->round->now_ns)
            group->next_retry_ns = MIN(group->next_retry_ns, retry_ns);
        else
            vec_push(&group->vacancies,
                     (Vacancy){canary->number, .previous = canary, .reschedules = true, .canary = true});
    }
    wanted -= (int64_t)slots->canaries.count;
    for (size_t number = 0; wanted > 0; number++) {
        if ((number < slots->count && !slots->slots[number].outdated) || has_canary(slots, (int64_t)number))
            continue;
        vec_push(&group->vacancies, (Vacancy){(int64_t)number, .canary = true});
        wanted--;
    }
}

/* Those of a job on every node are in their slots, and only lose their mark. */
static void promote_in_place(Look *look, const Slots *slots)
{
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++)
        if (slot->filler && slot->filler->canary && alloc_is_live(slot->filler) && !slot->resting &&
            slot->filler->job_revision == look->job->revision)
            add_chore(look, NULL, (Chore){slot->filler, .action = STEP_PROMOTE});
}

static void set_limits(Look *look, GroupLook *group, Slots *slots, const DeploymentGroup *record, Progress progress)
{
    DeploymentStatus status = look->deployment->status;
    bool on_trial = deployment_awaits_promotion(record), runs = status == DEPLOYMENT_RUNNING;
    group->deployed = deployment_is_active(look->deployment);
    if (record->promoted && job_is_per_node(look->job))
        promote_in_place(look, slots);
    /* What comes back from a node that was cut off is replaced at once. */
    if (status == DEPLOYMENT_SUCCESSFUL)
        return;
    slots->keeps_version = on_trial || !runs;
    slots->adds_nothing = on_trial || status == DEPLOYMENT_PAUSED;
    look->paced = look->paced || (runs && (on_trial || slots->outdated));
    group->withheld_for = status == DEPLOYMENT_FAILED ? "its deployment has failed"
                          : !runs                     ? "its deployment is paused"
                          : on_trial                  ? "its canaries have yet to be promoted"
                                                      : "its deployment waits for others to be healthy";
    group->allowance = runs ? group->group->update->max_parallel - progress.unproven : 0;
    if (on_trial && job_is_per_node(look->job)) {
        group->allowance = MIN(group->allowance, record->desired_canaries - progress.canaries);
        group->replaces_with_canaries = true;
    } else if (on_trial) {
        group->allowance = 0;
        if (runs)
            add_canaries(look, group, slots, record->desired_canaries);
    }
}

static bool lags(const Slots *slots, const DeploymentGroup *record, Progress progress)
{
    if (deployment_awaits_promotion(record))
        return progress.healthy_canaries < record->desired_canaries;
    return progress.unproven || progress.empty || slots->outdated;
}

static RolloutVerdict find_failure(Look *look, const DeploymentGroup *record, Progress progress, bool lagging)
{
    int64_t now_ns = look->round->now_ns;
    if (progress.any_given_up)
        return ROLLOUT_UNHEALTHY;
    if (!record->progress_deadline_ns)
        return progress.any_unhealthy ? ROLLOUT_UNHEALTHY : ROLLOUT_GOES_ON;
    /* What this look places sets a deadline too. */
    look_again_at(look, record->progress_by_ns > now_ns ? record->progress_by_ns
                                                        : saturating_add(now_ns, record->progress_deadline_ns));
    return lagging && record->progress_by_ns && record->progress_by_ns <= now_ns ? ROLLOUT_TOO_SLOW : ROLLOUT_GOES_ON;
}

void rollout_pace(Reconciler *reconciler)
{
    Look *look = reconciler->look;
    if (!look->deployment)
        begin_deployment(reconciler);
    if (!look->deployment)
        return;
    bool runs = look->deployment->status == DEPLOYMENT_RUNNING;
    bool any_lags = false, any_proven = false, on_trial = false, promotes = true;
    RolloutVerdict failure = ROLLOUT_GOES_ON;
    for (size_t at = 0; at < reconciler->group_count; at++) {
        GroupLook *group = &look->groups.items[at];
        Slots *slots = &reconciler->by_group[at];
        const DeploymentGroup *record = record_of(look, group);
        if (!record)
            continue;
        Progress progress = deployment_is_active(look->deployment) ? measure(look, group, slots) : (Progress){0};
        set_limits(look, group, slots, record, progress);
        bool lagging = lags(slots, record, progress);
        RolloutVerdict found = runs ? find_failure(look, record, progress, lagging) : ROLLOUT_GOES_ON;
        failure = failure ? failure : found;
        if (deployment_awaits_promotion(record)) {
            on_trial = true;
            promotes = promotes && record->auto_promote && !lagging;
        }
        any_lags = any_lags || lagging;
        any_proven = any_proven || progress.proven;
    }
    if (!runs)
        return;
    look->verdict = failure                   ? failure
                    : on_trial                ? (promotes ? ROLLOUT_PROMOTE : ROLLOUT_GOES_ON)
                    : any_proven && !any_lags ? ROLLOUT_SUCCEED
                                              : ROLLOUT_GOES_ON;
    for (size_t at = 0; failure && at < reconciler->group_count; at++)
        if (look->groups.items[at].deployed)
            look->groups.items[at].allowance = 0;
}
