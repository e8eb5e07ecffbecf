/* Compares a job with its allocations, and lists what must stop, change and be placed. */
#include "model/job/job_validate.h"
#include "scheduler/slots.h"

/* Beside a node's 1: an allocation is seldom in any cache. */
enum {
    ALLOC_EFFORT = 4,
    GROUP_EFFORT = 20,
    ALLOCS_PER_STEP = 64
};

void add_update(EvalPass *pass, GroupPass *group, AllocUpdate update)
{
    update.group = group;
    vec_push(&pass->updates, update);
    pass->has_outdated = true;
    if (group)
        ++*(update.action == STEP_UPDATE ? &group->updated : &group->stopped);
}

static void stop_alloc(EvalPass *pass, GroupPass *group, const Alloc *alloc, StopReason reason)
{
    add_update(pass, group, (AllocUpdate){alloc, STEP_STOP, .reason = reason});
}

void give_slot(Reconciler *reconciler, GroupPass *group, Slot *slot, AllocUpdate takeover, StopReason reason)
{
    EvalPass *pass = reconciler->pass;
    takeover.displaced = slot->filler ? slot->filler : slot->previous;
    takeover.displacing = slot->filler ? STEP_STOP : slot->stands_in ? STEP_STAND_BY : STEP_SUCCEED;
    takeover.reason = reason;
    add_update(pass, slot->filler ? group : NULL, takeover);
    *slot =
        (Slot){takeover.alloc, .node = state_node_entry(reconciler->state, takeover.alloc->node_id), .frozen = true};
    pass_again_at(pass, pass->plan_context->now_ns);
}

static size_t count_slots(const State *state, const Job *job, const Group *group)
{
    return job_is_per_node(job) && group->count ? state->node_slots.count : (size_t)group->count;
}

int64_t pass_reconciling_effort(const State *state, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    int64_t effort = ALLOC_EFFORT * (int64_t)entry->allocs.count;
    for (size_t at = 0; job_wants_allocs(job) && at < job->groups.count; at++)
        effort += GROUP_EFFORT + 2 * (int64_t)count_slots(state, job, job->groups.items[at]);
    return effort;
}

static void make_slots(Reconciler *reconciler, size_t position)
{
    const EvalPass *pass = reconciler->pass;
    const Group *group = pass->groups.items[position].group;
    Slots *slots = &reconciler->by_group[position];
    slots->count = count_slots(reconciler->state, pass->job, group);
    slots->slots = xcalloc(slots->count, sizeof(Slot));
    pass->plan_context->effort += GROUP_EFFORT;
    slots->record = record_index_find(&reconciler->records, group->name);

    const GroupLedger *ledger = slots->ledger = ledger_index_find(&reconciler->ledgers, group->name);
    VEC_EACH (number, &ledger->finished_numbers)
        if ((uint64_t)number < slots->count)
            slots->slots[number].finished = true;
    VEC_EACH (id, &ledger->finished_nodes) {
        const NodeEntry *node = state_node_entry(reconciler->state, id);
        if (node && node->slot < slots->count)
            slots->slots[node->slot] = (Slot){.node = node, .finished = true};
    }
}

/* Whether the next allocation of its slot should know of it. */
static bool is_predecessor(const Alloc *alloc, const JobRow *row)
{
    if (id_is_set(alloc_history(alloc)->next))
        return false;
    if (!alloc_has_ended(alloc) || alloc->job_revision >= row->work_revision)
        return true;
    bool was_wanted = alloc->desired != DESIRED_STOP || alloc->status == CLIENT_LOST || alloc_history(alloc)->migrated;
    return was_wanted && !job_is_batch(alloc->job);
}

/* Where an allocation belongs in the job's present version. Each is NULL if that has no such thing. */
typedef struct {
    GroupPass *group;
    Slots *slots;
    Slot *slot;
} Position;

static Position position_of(Reconciler *reconciler, const Alloc *alloc, const NodeEntry *node)
{
    EvalPass *pass = reconciler->pass;
    /* A job that was purged may have come back as one of another type. */
    if (!pass->groups.count || alloc->job->kind != pass->job->kind)
        return (Position){0};
    int64_t group = group_index_position(&reconciler->groups, alloc);
    if (group < 0)
        return (Position){0};
    Slots *slots = &reconciler->by_group[group];
    size_t at = job_is_per_node(pass->job) ? node->slot : (size_t)alloc->number;
    return (Position){&pass->groups.items[group], slots, at < slots->count ? &slots->slots[at] : NULL};
}

/* Makes it the allocation that the slot's next one succeeds, unless a later one is. */
static void offer_as_predecessor(const EvalPass *pass, Slot *slot, const Alloc *alloc, bool lost)
{
    if (slot->stands_in || !is_predecessor(alloc, pass->row))
        return;
    /* It would fill the slot, had not another got there first. */
    if (!lost && alloc_fills_slot(alloc, pass->row))
        return;
    if (slot->previous && slot->previous->create_index >= alloc->create_index)
        return;
    slot->previous = alloc;
    slot->lost = lost;
}

static void sort_alloc(Reconciler *reconciler, const Alloc *alloc)
{
    EvalPass *pass = reconciler->pass;
    const NodeEntry *node = state_node_entry(reconciler->state, alloc->node_id);
    Position at = position_of(reconciler, alloc, node);
    bool live = alloc_is_live(alloc), succeeded = id_is_set(alloc_history(alloc)->next);
    bool beside = alloc->canary && !job_is_per_node(alloc->job);
    /* A node that takes work is neither down nor draining, and need not be read. */
    bool node_is_gone = !node->takes_work && (!node->node || node->node->status == NODE_DOWN);
    bool lost = node_is_gone && !alloc_has_ended(alloc);

    /* A disconnect block may keep the slot of one that is wanted there, while the node is still known. */
    bool is_out_of_reach = lost || alloc->status == CLIENT_UNKNOWN, is_wanted_here = live && at.slot && !beside;
    if (is_out_of_reach && is_wanted_here && node->node && disconnect_sort(pass, at.slot, alloc, node))
        return;
    bool is_stopping = alloc->desired != DESIRED_RUN && alloc_holds_room(alloc);
    pass->has_outdated = pass->has_outdated || is_stopping;
    bool slot_is_open = at.slot && !at.slot->filler && !at.slot->finished;
    if (lost) {
        add_update(pass, at.group, (AllocUpdate){alloc, STEP_LOSE, .reason = STOP_NODE_LOST});
    } else if (beside && at.group && alloc->desired == DESIRED_RUN) {
        vec_push(&at.slots->canaries, (Alloc *)alloc);
    } else if (live && succeeded && at.slot) {
        vec_push(&at.slots->returned, (Alloc *)alloc);
    } else if (slot_is_open && alloc_fills_slot(alloc, pass->row)) {
        at.slot->filler = alloc;
        at.slot->node = node;
        at.slots->has_leavers |=
            live && ((!node->takes_work && node->node->drain) || sorted_ids_have(&pass->row->rebalanced, alloc->id));
        return;
    } else if (live) {
        stop_alloc(pass, at.group, alloc, pass->groups.count ? STOP_UNWANTED : STOP_JOB_STOPPED);
        return;
    }
    if (at.slot && !beside)
        offer_as_predecessor(pass, at.slot, alloc, lost);
}

static bool still_suits(EvalPass *pass, GroupPass *group, const NodeEntry *node)
{
    const PlacementClass *placement_class = pass_class(pass, group);
    bool suits = class_suits(placement_class, node);
    pass->plan_context->effort += node_filter_effort(placement_class->filter, node);
    if (suits)
        return true;
    const Need *unmet = needs_first_unmet(&placement_class->needs, node->node, true);
    pass->plan_context->effort += needs_take_effort(&placement_class->needs);
    return !unmet;
}

/* Counts the live allocations that stay as they are, before anything is judged by the spread counts. */
static void count_current(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    const Slots *slots = &reconciler->by_group[position];
    if (job_is_per_node(pass->job))
        pass->plan_context->effort += node_filter_refresh(pass_class(pass, group)->filter, reconciler->state);
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        /* A sysbatch job that is to run once for each rack has had its turn in a rack where it finished. */
        bool has_finished = slot->finished || (slot->filler && slot->filler->status == CLIENT_COMPLETE);
        if (pass->job->kind == JOB_SYSBATCH && has_finished && slot->node->node)
            pass_count(pass, group, slot->node, 1);
        if (!slot->filler || !alloc_is_live(slot->filler))
            continue;
        if (job_is_per_node(pass->job) && !slot->frozen && !still_suits(pass, group, slot->node)) {
            stop_alloc(pass, group, slot->filler, STOP_NODE_UNSUITED);
            slot->filler = NULL;
        } else if (slot->filler->job_revision == pass->job->revision || slot->frozen) {
            pass_count(pass, group, slot->node, 1);
            group->kept++;
        }
    }
}

static VersionComparison *comparison_with(Reconciler *reconciler, const Job *old_job)
{
    for (size_t at = 0; at < reconciler->comparisons.count; at++)
        if (reconciler->comparisons.items[at].old_job == old_job)
            return &reconciler->comparisons.items[at];
    const EvalPass *pass = reconciler->pass;
    vec_push(&reconciler->comparisons, comparison_of_versions(old_job, pass->job, &pass->plan_context->effort));
    return &vec_last(&reconciler->comparisons);
}

static bool differs_at_runtime(Reconciler *reconciler, const Job *old_job, size_t position)
{
    return group_differs_at_runtime(comparison_with(reconciler, old_job), position,
                                    &reconciler->pass->plan_context->effort);
}

static void add_request(Reconciler *reconciler, GroupPass *group, size_t at, PlacementRequest request)
{
    EvalPass *pass = reconciler->pass;
    if (job_is_per_node(pass->job)) {
        request.node = reconciler->state->node_slots.items[at];
        if (pass->row->closed || !class_suits(group->placement_class, request.node))
            return;
    } else {
        request.number = (int64_t)at;
    }
    request.canary = group->replaces_with_canaries;
    vec_push(&group->requests, request);
    if (request.reschedules)
        pass->trigger = TRIGGER_ALLOC_FAILURE;
    else if (request.previous && request.previous->desired == DESIRED_EVICT)
        pass->trigger = TRIGGER_PREEMPTION;
    else if (request.replaces_live && group->deployed)
        pass->trigger = TRIGGER_DEPLOYMENT;
}

static void update_old_versions(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        if (!slot->filler || !alloc_is_live(slot->filler) || slot->frozen ||
            slot->filler->job_revision == pass->job->revision)
            continue;
        bool differs = differs_at_runtime(reconciler, slot->filler->job, position);
        pass->plan_context->effort += ALLOC_EFFORT;
        if (!differs && still_suits(pass, group, slot->node) &&
            !spread_counts_objection(pass_spread_counts(pass, group), slot->node)) {
            add_update(pass, group, (AllocUpdate){slot->filler, .action = STEP_UPDATE});
            pass_count(pass, group, slot->node, 1);
            continue;
        }
        vec_push(&reconciler->outdated, (Presence){slot->node, (int32_t)position, 1});
        /* Its replacement could go nowhere else, and no deployment should wait for that. */
        slot->frozen = job_is_per_node(pass->job) && !slot->node->takes_work;
        if (slot->frozen)
            continue;
        slot->outdated = pass->has_outdated = true;
        slots->outdated++;
        slots->outdated_job = slot->filler->job;
        /* Only where it runs is wrong, and that can change while it waits to be replaced. */
        pass->watches_nodes = pass->watches_nodes || !differs;
    }
    batch_stop_in_way(reconciler, position);
}

/* The pass that places the group as it was in an older version, or NULL if the present one does as well or has to. */
static GroupPass *older_version(Reconciler *reconciler, GroupPass *group, const Job *job, size_t at)
{
    EvalPass *pass = reconciler->pass;
    const JobVersion *kept =
        job && job->revision != pass->job->revision ? job_row_revision(pass->row, job->revision) : NULL;
    const Group *old =
        kept ? record_index_find(&comparison_with(reconciler, kept->job)->old_groups, group->group->name) : NULL;
    if (!old || (!job_is_per_node(job) && (int64_t)at >= old->count))
        return NULL;
    Slots *slots = &reconciler->by_group[group->position];
    VEC_EACH (older, &slots->older)
        if (older->job == kept->job)
            return older;
    if (!differs_at_runtime(reconciler, kept->job, (size_t)group->position))
        return NULL;
    assert(pass->groups.count < pass->groups.capacity);
    vec_push(&pass->groups, (GroupPass){kept->job, old, group->position, .next_retry_ns = NEVER});
    vec_push(&slots->older, &vec_last(&pass->groups));
    if (job_is_per_node(job))
        pass->plan_context->effort +=
            node_filter_refresh(pass_class(pass, &vec_last(&pass->groups))->filter, reconciler->state);
    return &vec_last(&pass->groups);
}

static void replace_failed(Reconciler *reconciler, GroupPass *group, size_t at, const Alloc *failed)
{
    int64_t retry_ns = alloc_retry_time(failed, reconciler->pass->row);
    if (retry_ns <= reconciler->pass->plan_context->now_ns) {
        add_request(reconciler, group, at, (PlacementRequest){.previous = failed, .reschedules = true});
    } else {
        group->next_retry_ns = MIN(group->next_retry_ns, retry_ns);
        group->kept++;
    }
}

static void fill_slot(Reconciler *reconciler, GroupPass *group, const Slots *slots, size_t at)
{
    EvalPass *pass = reconciler->pass;
    const Slot *slot = &slots->slots[at];
    const Alloc *previous = slot->previous;
    int64_t due_ns = previous ? disconnect_replacement_time(pass, slot) : 0;
    if (due_ns > pass->plan_context->now_ns) {
        pass_again_at(pass, due_ns);
        group->withheld++;
        group->withheld_for =
            slot->stands_in
                ? "what it replaces is on a node that is cut off, and its reschedule block allows no replacement yet"
                : "what it replaces may run until its stop_on_client_after has passed";
        return;
    }
    GroupPass *older = NULL;
    if (slots->keeps_version) {
        /* A node that the present version does not want gets no older one either. */
        if (job_is_per_node(pass->job) && !class_suits(group->placement_class, reconciler->state->node_slots.items[at]))
            return;
        older = older_version(reconciler, group, previous ? previous->job : slots->outdated_job, at);
    }
    /* With nothing left to replace, the canaries of a job on every node are the first that it places. */
    bool is_canary =
        group->replaces_with_canaries && !slots->outdated && (int64_t)group->requests.count < group->allowance;
    older = is_canary ? NULL : older;
    bool previous_failed = previous && previous->desired == DESIRED_RUN && alloc_has_ended(previous);
    /* A deployment that adds nothing still restores what the group had, and places its canaries. */
    bool is_addition = !older && !previous && !is_canary;
    if (older && previous_failed)
        replace_failed(reconciler, older, at, previous);
    else if (!is_addition || !slots->adds_nothing)
        add_request(reconciler, older ? older : group, at,
                    (PlacementRequest){.previous = previous, .stands_in = slot->stands_in});
    else
        group->withheld++;
}

typedef enum {
    SERVES_NOT,
    SERVES_LIKELY,
    SERVES
} Serving;

static Serving serving_of(const Alloc *alloc)
{
    if (alloc->status != CLIENT_RUNNING || alloc->health == HEALTH_BAD)
        return SERVES_NOT;
    return alloc_is_up(alloc) ? SERVES : alloc_history(alloc)->was_up ? SERVES_LIKELY : SERVES_NOT;
}

/* Those that do not serve go first. */
static void replace_outdated(Reconciler *reconciler, GroupPass *group, const Slots *slots)
{
    if (group->allowance <= 0) {
        group->withheld += slots->outdated;
        return;
    }
    for (Serving serving = SERVES_NOT; serving <= SERVES && slots->outdated; serving++) {
        for (size_t at = 0; at < slots->count; at++) {
            const Alloc *old = slots->slots[at].outdated ? slots->slots[at].filler : NULL;
            if (old && serving == serving_of(old))
                add_request(reconciler, group, at, (PlacementRequest){.previous = old, .replaces_live = true});
        }
    }
}

static void find_requests(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    const Slots *slots = &reconciler->by_group[position];
    /* A node where it finished may be gone, and its slot with it. */
    bool any_filled = slots->ledger->finished_nodes.count;
    for (size_t at = 0; at < slots->count; at++) {
        const Slot *slot = &slots->slots[at];
        any_filled = any_filled || slot->filler || slot->finished;
        if (!slot->filler && !slot->finished)
            fill_slot(reconciler, group, slots, at);
        else if (slot->filler && !alloc_is_live(slot->filler))
            replace_failed(reconciler, group, at, slot->filler);
    }
    replace_outdated(reconciler, group, slots);
    batch_limit_requests(reconciler, position);
    /* A job for every node that no node suits is waiting too, and should say so. */
    bool wants_nodes = job_is_per_node(pass->job) && group->group->count && !pass->row->closed;
    bool has_no_node = !any_filled && !group->requests.count;
    if (wants_nodes && has_no_node && !slots->keeps_version)
        group->waiting = 1;
}

/* Stopping an allocation again passes on the newest request's wish to skip the shutdown delay, and does nothing else.
 */
static void cut_delays_short(Reconciler *reconciler, size_t step)
{
    (void)step;
    EvalPass *pass = reconciler->pass;
    const Eval *request = pass->entry ? pass_request(pass) : NULL;
    if (!request || !request->no_shutdown_delay)
        return;
    VEC_EACH (alloc, &pass->entry->allocs) {
        const Node *node = state_node(pass->plan_context->state, alloc->node_id);
        bool is_stopping = alloc->desired != DESIRED_RUN && !alloc_has_ended(alloc);
        bool is_lost = !node || node->status == NODE_DOWN; /* and so has its step already */
        if (is_stopping && !is_lost && !alloc_history(alloc)->no_shutdown_delay)
            stop_alloc(pass, NULL, alloc, STOP_JOB_STOPPED);
    }
}

static void sort_allocs(Reconciler *reconciler, size_t step)
{
    EvalPass *pass = reconciler->pass;
    const Allocs *allocs = &pass->entry->allocs;
    for (size_t at = step * ALLOCS_PER_STEP; at < MIN((step + 1) * ALLOCS_PER_STEP, allocs->count); at++) {
        alloc_prefetch(allocs, at);
        __builtin_prefetch(allocs->items[MIN(at + ALLOCS_AHEAD / 2, allocs->count - 1)]->history);
        sort_alloc(reconciler, allocs->items[at]);
        pass->plan_context->effort += ALLOC_EFFORT;
    }
}

static void settle_slots(Reconciler *reconciler, size_t position)
{
    disconnect_settle_returns(reconciler, position);
    rollout_sort_canaries(reconciler, position);
    drain_group(reconciler, position);
    batch_hold_group(reconciler, position);
    count_current(reconciler, position);
}

static void pace(Reconciler *reconciler, size_t step)
{
    (void)step;
    EvalPass *pass = reconciler->pass;
    VEC_EACH (presence, &reconciler->outdated)
        pass_count(pass, &pass->groups.items[presence.group], presence.node, presence.change);
    if (reconciler->group_count && !job_is_batch(pass->job))
        rollout_pace(reconciler);
}

typedef enum {
    ONCE,
    FOR_EACH_GROUP,
    FOR_THE_ALLOCS
} Repetition;

/* A time slice may end after any step of a stage. */
static const struct {
    void (*step)(Reconciler *reconciler, size_t step);
    Repetition repetition;
} stages[] = {
    {make_slots, FOR_EACH_GROUP},    {sort_allocs, FOR_THE_ALLOCS},         {cut_delays_short, ONCE},
    {settle_slots, FOR_EACH_GROUP},  {update_old_versions, FOR_EACH_GROUP}, {pace, ONCE},
    {find_requests, FOR_EACH_GROUP},
};

static size_t count_steps(const Reconciler *reconciler, Repetition repetition)
{
    const JobEntry *entry = reconciler->pass->entry;
    if (repetition == FOR_THE_ALLOCS)
        return entry ? (entry->allocs.count + ALLOCS_PER_STEP - 1) / ALLOCS_PER_STEP : 0;
    return repetition == FOR_EACH_GROUP ? reconciler->group_count : 1;
}

static bool run_stages(Reconciler *reconciler, int64_t last_effort)
{
    PlanContext *plan_context = reconciler->pass->plan_context;
    for (; reconciler->stage < COUNT_OF(stages); reconciler->stage++, reconciler->next = 0) {
        Repetition repetition = stages[reconciler->stage].repetition;
        for (; reconciler->next < count_steps(reconciler, repetition); reconciler->next++) {
            if (plan_context->effort >= last_effort)
                return false;
            stages[reconciler->stage].step(reconciler, reconciler->next);
            if (repetition == FOR_EACH_GROUP)
                plan_context->effort += (int64_t)reconciler->by_group[reconciler->next].count / 2;
        }
    }
    return true;
}

static Reconciler *reconciler_new(EvalPass *pass)
{
    size_t groups = pass->groups.count;
    Reconciler made = {
        pass,
        pass->plan_context->state,
        groups,
        xcalloc(groups, sizeof(Slots)),
        .groups.list = groups ? &pass->job->groups : NULL,
        .ledgers.list = groups ? &pass->row->ledgers : NULL,
        .records.list = pass->deployment ? &pass->deployment->groups : NULL,
        .pipeline = pipeline_of(pass->job, pass->entry && pass->entry->row == pass->row ? pass->entry->tallies : NULL)};
    return xmemdup(&made, sizeof made);
}

void reconciler_free(Reconciler *reconciler)
{
    if (!reconciler)
        return;
    for (Slots *slots = reconciler->by_group; slots < reconciler->by_group + reconciler->group_count; slots++) {
        free(slots->slots);
        vec_free(&slots->canaries);
        vec_free(&slots->returned);
        vec_free(&slots->older);
    }
    free(reconciler->by_group);
    record_index_free(&reconciler->groups);
    record_index_free(&reconciler->ledgers);
    record_index_free(&reconciler->records);
    pipeline_free(&reconciler->pipeline);
    for (size_t at = 0; at < reconciler->comparisons.count; at++)
        version_comparison_free(&reconciler->comparisons.items[at]);
    vec_free(&reconciler->comparisons);
    vec_free(&reconciler->outdated);
    free(reconciler);
}

/* Whether reconciling may test so many nodes against the group's needs that it is better to test them all first. */
static bool tests_many_nodes(const EvalPass *pass, const Group *group)
{
    if (job_is_per_node(pass->job))
        return true;
    if (!pass->entry || !pass->entry->allocs.count || !pass->job->version)
        return false;
    int64_t tests = group->count * (int64_t)(1 + group_rule_count(pass->job, group));
    return tests * (int64_t)pass->groups.count > scheduler_slice_effort(pass->plan_context->scheduler) / 4;
}

/* The verdicts stay with the classes' filters, so this can stop anywhere and go on in another pass. */
static bool filter_nodes(EvalPass *pass, int64_t last_effort)
{
    PlanContext *plan_context = pass->plan_context;
    for (; pass->groups_filtered < pass->groups.count; pass->groups_filtered++) {
        GroupPass *group = &pass->groups.items[pass->groups_filtered];
        if (!tests_many_nodes(pass, group->group))
            continue;
        if (plan_context->effort >= last_effort)
            return false;
        PlacementClass *placement_class = pass_class(pass, group);
        if (!node_filter_refresh_some(placement_class->filter, plan_context->state, &plan_context->effort, last_effort))
            return false;
    }
    return true;
}

bool pass_reconcile(EvalPass *pass)
{
    PlanContext *plan_context = pass->plan_context;
    int64_t last_effort = plan_context_slice_end(plan_context);
    if (!pass->reconciler && !filter_nodes(pass, last_effort))
        return false;
    pass->reconciler = pass->reconciler ? pass->reconciler : reconciler_new(pass);
    int64_t effort_before = plan_context->effort;
    pass->reconciled = run_stages(pass->reconciler, plan_context->pinned ? last_effort : INT64_MAX);
    pass->reconciling_effort += plan_context->effort - effort_before;
    if (!pass->reconciled)
        return false;
    reconciler_free(TAKE(pass->reconciler));
    VEC_EACH (group, &pass->groups)
        pass->requests_left += group.requests.count;
    pass_resume_placing(pass);
    return true;
}
