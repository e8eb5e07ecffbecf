/* Holds the cluster to its promises. It remembers each unit of work for itself, so nothing that the state collects
 * or forgets can hide a fault. */
#include "sim/checker.h"

char *job_key(const Job *job)
{
    return xasprintf("%s %s", job->namespace_name, job->id);
}

Unit *unit_of(Checker *checker, const Job *job, const Group *group, int64_t number, Id node_id)
{
    AUTO_FREE char *key = xasprintf("%s %s %d %s %lld %s", job->namespace_name, job->id, job->kind, group->name,
                                    (long long)number, naive_is_per_node(job) ? ID_TEXT(node_id) : "");
    Unit *unit = hash_get_text(&checker->units, key);
    if (!unit)
        hash_put_text(&checker->units, key, unit = NEW(Unit));
    return unit;
}

static bool is_current(const Checker *checker, const Alloc *alloc)
{
    AUTO_FREE char *key = job_key(alloc->job);
    const Job *since = hash_get_text(&checker->fresh_since, key);
    return since && alloc->job->revision >= since->revision;
}

bool has_finished(const Checker *checker, const Unit *unit)
{
    const Alloc *last = unit->last;
    return last && last->status == CLIENT_COMPLETE && last->desired == DESIRED_RUN && naive_is_batch(last->job) &&
           is_current(checker, last);
}

bool has_failed(const Checker *checker, const Unit *unit)
{
    return unit->last && unit->last->status == CLIENT_FAILED && unit->last->desired == DESIRED_RUN &&
           is_current(checker, unit->last);
}

int64_t retry_time(const Unit *unit, const JobRow *row)
{
    const Alloc *last = unit->last;
    const ReschedulePolicy *policy = last->job->groups.items[last->group]->reschedule;
    if (last->ended_index < row->forced_index)
        return 0;
    if (last->job->kind == JOB_SYSTEM)
        return last->ended_ns + 30 * SECOND;
    return policy && (policy->unlimited || unit->attempts < policy->attempts) ? last->ended_ns + policy->delay_ns
                                                                              : NEVER;
}

static void alloc_changed(Checker *checker, const Change *change)
{
    const Alloc *before = change->before, *after = change->after;
    if (!after)
        return;
    Unit *unit = unit_of(checker, after->job, after->job->groups.items[after->group], after->number, after->node_id);
    if (before) {
        sim_trace("  %.8s of %s on %s is now %s, %s", ID_TEXT(after->id), after->job->id,
                  change->node->node ? change->node->node->name : "no node", desired_status_names[after->desired],
                  client_status_names[after->status]);
        if (before->desired == DESIRED_RUN && after->desired != DESIRED_RUN && before->status == CLIENT_FAILED &&
            change->planned && is_current(checker, before)) {
            if (retry_time(unit, change->job->row) > checker->world->now_ns)
                sim_fail("job %s: allocation %s was rescheduled too soon or too often", after->job->id,
                         ID_TEXT(after->id));
            unit->rescheduled = true;
        }
        if (has_finished(checker, unit) && id_equal(unit->last->id, after->id) && after->desired != DESIRED_RUN &&
            !batch_gang_is_unfinished(checker, after))
            sim_fail("job %s: finished work was marked as undone", after->job->id);
        if (naive_is_live(before) && after->desired == DESIRED_EVICT)
            vec_push(&checker->evicted, record_ref(after));
        if (id_equal(unit->last->id, after->id))
            record_replace(&unit->last, record_ref(after));
        return;
    }
    sim_trace("  placed %s.%s[%lld] as %.8s on %s", after->job->id, after->job->groups.items[after->group]->name,
              (long long)after->number, ID_TEXT(after->id), change->node->node->name);
    if (has_finished(checker, unit))
        sim_fail("job %s: finished work runs again", after->job->id);
    if (unit->last && naive_is_live(unit->last))
        sim_fail("job %s: two allocations do the same work", after->job->id);
    if (has_failed(checker, unit))
        sim_fail("job %s: failed work runs again without a reschedule", after->job->id);
    unit->attempts = unit->last && is_current(checker, unit->last) ? unit->attempts + unit->rescheduled : 0;
    unit->rescheduled = false;
    record_replace(&unit->last, record_ref(after));
    vec_push(&checker->placed, (Alloc *)after);
}

static void check_no_overlap(const Checker *checker, const Job *child)
{
    TREE_EACH (Alloc, alloc, &checker->world->state->tables[TABLE_ALLOCS])
        if (text_equal(alloc->job->parent_id, child->parent_id) &&
            text_equal(alloc->job->namespace_name, child->namespace_name) && alloc->status <= CLIENT_RUNNING &&
            !alloc->job->dispatched &&
            job_row_job(tree_find(&checker->world->state->tables[TABLE_JOBS],
                                  &(JobRow){.versions = {&(JobVersion *){&(JobVersion){.job = alloc->job}}, 1, 1}})))
            sim_fail("job %s was launched while %s still runs", child->id, alloc->job->id);
}

static void job_changed(Checker *checker, const Change *change)
{
    const Job *before = job_row_job(change->before), *after = job_row_job(change->after);
    if (before == after)
        return;
    batch_job_changed(checker, before, after);
    if (!before && !text_is_empty(after->parent_id) && !after->dispatched)
        check_no_overlap(checker, after);
    /* Every version that the simulator registers has a new name, so one that keeps its name only scales. */
    if (before && after && text_equal(before->name, after->name) && before->stop == after->stop)
        return;
    AUTO_FREE char *key = job_key(after ? after : before);
    record_unref(after ? hash_put_text(&checker->fresh_since, key, record_ref(after))
                       : hash_remove_text(&checker->fresh_since, key));
}

static void changed(void *context, const Change *change)
{
    Checker *checker = context;
    const Alloc *before = change->before, *after = change->after;
    if (change->table == TABLE_ALLOCS && before && after && !alloc_has_ended(before) && alloc_has_ended(after))
        history_check_end(checker->world->state, after);
    volumes_changed(checker, change);
    if (change->table == TABLE_ALLOCS)
        alloc_changed(checker, change);
    else if (change->table == TABLE_JOBS)
        job_changed(checker, change);
    else if (change->table == TABLE_NODES)
        checker->last_rack_change = checker->world->state->index;
}

static const Node *node_of(const State *state, const Alloc *alloc)
{
    return tree_find(&state->tables[TABLE_NODES], &(Node){RECORD_OF(node_type), .id = alloc->node_id});
}

/* A sysbatch job's distinct_ constraints count where it has finished, too. */
bool keeps_distinct(Checker *checker, const Job *job, const Group *group, const Node *node, const Alloc *gone)
{
    AUTO_VEC Allocs finished = {0};
    TREE_EACH (Node, other, &checker->world->state->tables[TABLE_NODES]) {
        VEC_EACH (each, &job->groups) {
            const Unit *unit =
                job->kind == JOB_SYSBATCH && each->count ? unit_of(checker, job, each, 0, other->id) : NULL;
            if (unit && has_finished(checker, unit))
                vec_push(&finished, unit->last);
        }
    }
    return naive_keeps_distinct(checker->world->state, job, group, node, gone, &finished);
}

static void applied(void *context, unsigned tables)
{
    (void)tables;
    Checker *checker = context;
    const State *state = checker->world->state;
    VEC_EACH (alloc, &checker->placed) {
        const Job *job = alloc->job;
        const Group *group = job->groups.items[alloc->group];
        const Node *node = node_of(state, alloc);
        if (!node || node->status != NODE_READY || node->eligibility != NODE_ELIGIBLE)
            sim_fail("job %s was placed on a node that takes no work", job->id);
        if (!naive_meets_constraints(job, group, node, false))
            sim_fail("job %s breaks a constraint on %s", job->id, node->name);
        /* Another node that moved to this rack while the plan was out is no fault of the plan's. */
        if (checker->last_rack_change <= checker->world->plan_read_index &&
            !keeps_distinct(checker, job, group, node, alloc))
            sim_fail("job %s breaks a distinct_ constraint on %s", job->id, node->name);
        volumes_check_placement(checker, alloc, node);
        const char *over = naive_overflow(state, node, NULL, NULL, NULL, 0);
        if (over)
            sim_fail("job %s over-commits %s of %s", job->id, over, node->name);
        if (!naive_within_quota(state, job, group, 0, alloc))
            sim_fail("job %s over-commits its quota", job->id);
    }
    batch_check_command(checker);
    records_free(&checker->evicted);
    checker->placed.count = 0;
}

bool is_open_to(Checker *checker, const Job *job, const Group *group, const Node *node)
{
    Reservation reservation = broker_reservation(checker->world->broker);
    const PlacementClass *reserved = reservation.placement_class;
    bool is_own = reserved && naive_same_job(job, job_entry_job(reservation.job));
    bool yields = reserved && job->priority <= reserved->job->priority && !is_own &&
                  !batch_outranks_borrower(checker, job, group, reserved->job);
    /* The simulator's tasks have the usual 5 s to stop. */
    bool backfills = group->max_run_duration_ns &&
                     checker->world->now_ns + group->max_run_duration_ns + 5 * SECOND <= reservation.start_ns;
    if (yields &&
        ((reservation_has_node(&reservation, node->id) && !backfills) ||
         !naive_within_quota(checker->world->state, reserved->job, reserved->group, reserved->gang_size, NULL)))
        return false;
    /* Another group of the job that has the reservation yields to it too. */
    if (is_own && job->groups.count > 1)
        return false;
    return node->status == NODE_READY && node->eligibility == NODE_ELIGIBLE &&
           naive_meets_constraints(job, group, node, false);
}

static bool would_fit(Checker *checker, const Job *job, const Group *group, const Node *node, const Alloc *previous)
{
    const State *state = checker->world->state;
    const Preemption *allowed = state_cluster(state)->scheduler->preemption;
    const bool by_kind[] = {allowed->service, allowed->batch, allowed->system, allowed->sysbatch};
    bool preempts = by_kind[job->kind] && !batch_has_guarantees(state);
    /* What has given its quota to another has none for its replacement. */
    const Alloc *lender = previous && previous->history && previous->history->yields_quota ? NULL : previous;
    if (!is_open_to(checker, job, group, node) || !keeps_distinct(checker, job, group, node, previous) ||
        !naive_within_quota(state, job, group, 1, lender))
        return false;
    batch_check_guarantee(checker, job, group, node);
    return !naive_overflow(state, node, job, group, previous, preempts ? MAX(job->priority - 10, 1) : 0);
}

/* Returns whether the unit's work is undone. `only` is its node, if it has to be one. `is_first` says that no
 * lower number is undone. */
static bool check_unit(Checker *checker, const JobRow *row, const Group *group, int64_t number, const Node *only,
                       bool is_held, bool is_first)
{
    const State *state = checker->world->state;
    const Job *job = job_row_job(row);
    const Unit *unit = unit_of(checker, job, group, number, only ? only->id : (Id){{0}});
    const Alloc *last = unit->last;
    if (has_finished(checker, unit) || (last && naive_is_live(last) && last->job->revision == job->revision))
        return false;
    if (has_failed(checker, unit) && retry_time(unit, row) > checker->world->now_ns)
        return retry_time(unit, row) != NEVER;
    /* Under a cap the lowest numbers go first, so a higher one may not get its turn at its predecessor's room. */
    bool inherits_room = last && last->status <= CLIENT_RUNNING && (is_first || !group->max_running);
    const Alloc *previous = inherits_room ? tree_find(&state->tables[TABLE_ALLOCS], last) : NULL;
    TREE_EACH (Node, node, &state->tables[TABLE_NODES])
        if (!is_held && (!only || node == only) && volumes_allow(checker, job, group, number, node, previous) &&
            would_fit(checker, job, group, node, previous))
            sim_fail("job %s: %s[%lld] waits, but would fit on %s", job->id, group->name, (long long)number,
                     node->name);
    return !only || (only->status == NODE_READY && only->eligibility == NODE_ELIGIBLE &&
                     naive_meets_constraints(job, group, only, false) && volumes_suit(checker, job, group, only) &&
                     keeps_distinct(checker, job, group, only, NULL));
}

static void check_job(Checker *checker, const JobRow *row)
{
    const State *state = checker->world->state;
    const Job *job = job_row_job(row);
    if (job->stop || job->periodic || (job->parameterized && !job->dispatched) || row->closed)
        return;
    bool undone = false;
    VEC_EACH (group, &job->groups) {
        /* It is undone just if a step before it is. */
        if (batch_waits_for_step(checker, job, group))
            continue;
        bool is_held = batch_is_held(checker, row, group);
        undone |= group->gang && batch_check_gang(checker, row, group, is_held);
        bool any_undone = false;
        for (int64_t number = 0; number < group->count && !naive_is_per_node(job) && !group->gang; number++)
            any_undone |= check_unit(checker, row, group, number, NULL, is_held, !any_undone);
        undone |= any_undone;
        TREE_EACH (Node, node, &state->tables[TABLE_NODES])
            undone |= naive_is_per_node(job) && group->count && check_unit(checker, row, group, 0, node, false, true);
    }
    if (undone && state_job_entry(state, job->namespace_name, job->id)->status == JOB_DEAD)
        sim_fail("job %s is dead with work undone", job->id);
    if (!undone && job->kind == JOB_BATCH &&
        state_job_entry(state, job->namespace_name, job->id)->status == JOB_PENDING)
        sim_fail("job %s is pending with nothing to do", job->id);
}

static void check_wanted(const State *state, const Alloc *alloc)
{
    const Node *node = node_of(state, alloc);
    if (alloc->status <= CLIENT_RUNNING && (!node || node->status == NODE_DOWN))
        sim_fail("job %s: an allocation on a node that is gone is not lost", alloc->job->id);
    if (!naive_is_live(alloc))
        return;
    naive_check_awaited(state, alloc);
    const Job *job = job_entry_job(state_job_of(state, alloc));
    const Group *group =
        job && !job->stop ? records_find(&job->groups, alloc->job->groups.items[alloc->group]->name) : NULL;
    if (!group || alloc->number >= group->count ||
        (naive_is_per_node(job) && !naive_meets_constraints(job, group, node, true)))
        sim_fail("job %s: an allocation that is not wanted still runs", alloc->job->id);
}

void checker_at_rest(void *context)
{
    Checker *checker = context;
    const State *state = checker->world->state;
    if (state_cluster(state)->scheduler->paused)
        return;
    batch_check_cancelled(checker);
    history_check_at_rest(state);
    TREE_EACH (JobRow, row, &state->tables[TABLE_JOBS])
        check_job(checker, row);
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS])
        check_wanted(state, alloc);
    TREE_EACH (Eval, eval, &state->tables[TABLE_EVALS]) {
        if (eval->status == EVAL_PENDING)
            sim_fail("job %s: an evaluation stays pending", eval->job_id);
        const Job *job = job_entry_job(state_job_entry(state, eval->namespace_name, eval->job_id));
        if (eval->status == EVAL_DELAYED && (!job || job->stop || eval->wait_until_ns < state->time_ns))
            sim_fail("job %s: an evaluation announces a reschedule that will not come", eval->job_id);
    }
}

Checker *checker_new(World *world)
{
    static const StateObserver observer = {.changed = changed, .applied = applied};
    Checker *checker = NEW(Checker);
    checker->world = world;
    state_observe(world->state, &observer, checker);
    return checker;
}

void checker_free(Checker *checker)
{
    state_forget_observer(checker->world->state, checker);
    HASH_EACH (slot, &checker->units) {
        record_unref(((Unit *)slot->value)->last);
        free(slot->value);
    }
    HASH_EACH (slot, &checker->fresh_since)
        record_unref(slot->value);
    hash_free(&checker->units);
    hash_free(&checker->fresh_since);
    batch_checker_free(checker);
    volume_checker_free(checker);
    vec_free(&checker->placed);
    free(checker);
}
