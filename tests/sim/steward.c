/* Holds deployments, drains and disconnect blocks to their promises, from the rows alone. */
#include "sim/sim.h"

struct Steward {
    World *world;
    bool calm;
    Hash proven; /* allocations that were ever healthy */
    Hash was_up; /* jobs that once had all their allocations healthy */
};

static const Group *group_of(const Alloc *alloc)
{
    return alloc->job->groups.items[alloc->group];
}

static bool is_of(const Alloc *alloc, const Job *job, const Group *group)
{
    return naive_same_job(alloc->job, job) && text_equal(group_of(alloc)->name, group->name);
}

static const Deployment *deployment_of(const State *state, const Job *job)
{
    TREE_EACH (Deployment, deployment, &state->tables[TABLE_DEPLOYMENTS])
        if (job && deployment->job_revision == job->revision)
            return deployment;
    return NULL;
}

static bool stopped_for(const Alloc *alloc, StopReason reason)
{
    return text_equal(alloc->history->stop_reason, stop_reason_text(reason));
}

static void check_replacement(const State *state, const Job *job, const Alloc *old)
{
    const Deployment *deployment = deployment_of(state, job);
    const DeploymentGroup *record = deployment ? records_find(&deployment->groups, group_of(old)->name) : NULL;
    if (!record || deployment->status == DEPLOYMENT_SUCCESSFUL)
        return;
    if (record->desired_canaries && !record->promoted && job->kind == JOB_SERVICE)
        sim_fail("job %s: an allocation was replaced before the canaries were promoted", job->id);
    const Alloc *successor =
        tree_find(&state->tables[TABLE_ALLOCS], &(Alloc){RECORD_OF(alloc_type), .id = old->history->next});
    if (deployment->status != DEPLOYMENT_RUNNING && !(successor && successor->canary))
        sim_fail("job %s: a deployment that is %s replaced an allocation", job->id,
                 deployment_status_names[deployment->status]);
}

static void check_drained(const Steward *steward, const Node *node, const Alloc *alloc)
{
    const State *state = steward->world->state;
    if (!node || !node->drain)
        sim_fail("job %s: an allocation was moved off a node that is not being drained", alloc->job->id);
    bool overdue = node->drain->force_at_ns && node->drain->force_at_ns <= steward->world->now_ns;
    if ((naive_is_batch(alloc->job) || stopped_for(alloc, STOP_DRAIN_DEADLINE)) && !overdue)
        sim_fail("job %s: a drain stopped it before its deadline", alloc->job->id);
    if (alloc->job->kind != JOB_SYSTEM)
        return;
    TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS])
        if (node->drain->ignore_system ||
            (id_equal(other->node_id, node->id) && other->job->kind != JOB_SYSTEM && other->status < CLIENT_COMPLETE))
            sim_fail("job %s: a drain stopped a system job too soon", alloc->job->id);
}

static void alloc_changed(Steward *steward, const Change *change)
{
    const Alloc *before = change->before, *after = change->after;
    const Node *node = change->node->node;
    sim_trace("  %.8s, %s.%s[%lld] v%lld%s on %s: %s, %s, health %d %s", ID_TEXT(after->id), after->job->id,
              group_of(after)->name, (long long)after->number, (long long)after->job->version,
              after->canary ? " (canary)" : "", node ? node->name : "no node", desired_status_names[after->desired],
              client_status_names[after->status], after->health,
              after->history ? text_or_empty(after->history->stop_reason) : "");
    if (after->health == HEALTH_GOOD)
        hash_put(&steward->proven, &after->id, sizeof(Id), steward);
    if (!before)
        return;
    if (after->status == CLIENT_COMPLETE && naive_is_batch(after->job) && after->history &&
        stopped_for(after, STOP_DRAIN_DEADLINE))
        sim_fail("job %s: work that a deadline killed is shown as finished", after->job->id);
    const DisconnectStrategy *rules = group_of(after)->disconnect;
    if (after->history && id_is_set(after->history->next) && after->desired == DESIRED_RUN && rules && !rules->replace)
        sim_fail("job %s: an allocation was replaced, which its disconnect block forbids", after->job->id);
    if (before->desired != DESIRED_RUN || before->status >= CLIENT_COMPLETE || after->desired == DESIRED_RUN)
        return;
    if (stopped_for(after, STOP_OUTDATED))
        check_replacement(steward->world->state, job_entry_job(change->job), after);
    if (stopped_for(after, STOP_DRAINED) || stopped_for(after, STOP_DRAIN_DEADLINE))
        check_drained(steward, node, after);
    if (stopped_for(after, STOP_REBALANCED) && !sorted_ids_have(&change->job->row->rebalanced, after->id))
        sim_fail("job %s: a rebalancing moved an allocation that it was not asked to", after->job->id);
}

static void changed(void *context, const Change *change)
{
    Steward *steward = context;
    if (!change->after)
        return;
    const Deployment *deployment = change->after;
    if (change->table == TABLE_ALLOCS)
        alloc_changed(steward, change);
    else if (change->table == TABLE_DEPLOYMENTS && deployment->decided_index == steward->world->state->index)
        sim_trace("  %s v%lld: %s", deployment->job_id, (long long)deployment->job_version, deployment->description);
}

static void check_availability(Steward *steward, const Job *job)
{
    const Group *group = job->groups.items[0];
    int64_t healthy = 0, allowed = MAX(group->update->max_parallel, group->migrate->max_parallel);
    TREE_EACH (Alloc, alloc, &steward->world->state->tables[TABLE_ALLOCS])
        healthy += is_of(alloc, job, group) && naive_is_live(alloc) && !alloc->canary &&
                   hash_get(&steward->proven, &alloc->id, sizeof(Id));
    if (healthy >= group->count)
        hash_put_text(&steward->was_up, job->id, steward);
    if (healthy < group->count - allowed && hash_get_text(&steward->was_up, job->id))
        sim_fail("job %s is down to %lld healthy allocations of %lld", job->id, (long long)healthy,
                 (long long)group->count);
}

static void applied(void *context, unsigned tables)
{
    Steward *steward = context;
    if (steward->calm && tables)
        TREE_EACH (JobRow, row, &steward->world->state->tables[TABLE_JOBS])
            if (job_row_job(row)->kind == JOB_SERVICE)
                check_availability(steward, job_row_job(row));
}

static void check_single(const State *state, const Alloc *alloc)
{
    TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS])
        if (other != alloc && naive_is_live(other) && other->canary == alloc->canary &&
            is_of(other, alloc->job, group_of(alloc)) && other->number == alloc->number &&
            (!naive_is_per_node(alloc->job) || id_equal(other->node_id, alloc->node_id)))
            sim_fail("job %s: %.8s and %.8s do the same work", alloc->job->id, ID_TEXT(alloc->id), ID_TEXT(other->id));
}

static void check_alloc(const Steward *steward, const Alloc *alloc)
{
    const State *state = steward->world->state;
    const Node *node = state_node(state, alloc->node_id);
    const DisconnectStrategy *rules = group_of(alloc)->disconnect;
    bool down = !node || node->status == NODE_DOWN;
    if (alloc->status <= CLIENT_RUNNING && down)
        sim_fail("job %s: an allocation on a node that is gone is neither lost nor unknown", alloc->job->id);
    if (alloc->status == CLIENT_UNKNOWN && down && alloc->desired == DESIRED_RUN &&
        (!node || !rules ||
         ((rules->replace || rules->lost_after_ns) &&
          (node->status_time_s + 1) * SECOND + rules->lost_after_ns <= steward->world->now_ns)))
        sim_fail("job %s: an allocation is unknown for longer than it may be", alloc->job->id);
    if (!naive_is_live(alloc))
        return;
    check_single(state, alloc);
    const Job *job = job_entry_job(state_job_of(state, alloc));
    const Deployment *deployment = deployment_of(state, job);
    if (!job || job->stop)
        sim_fail("job %s is stopped, and an allocation runs", alloc->job->id);
    if (alloc->canary && job->kind == JOB_SERVICE &&
        (alloc->job_revision != job->revision || deployment->status > DEPLOYMENT_PAUSED))
        sim_fail("job %s: a canary outlives its deployment", job->id);
    if (node->drain && node->drain->force_at_ns && node->drain->force_at_ns <= steward->world->now_ns &&
        job->kind != JOB_SYSTEM)
        sim_fail("job %s: an allocation outlasts the deadline of a drain", job->id);
    if (steward->calm && (job->kind == JOB_SERVICE || node->eligibility == NODE_ELIGIBLE) && deployment &&
        deployment->status == DEPLOYMENT_SUCCESSFUL && alloc->job_revision != job->revision)
        sim_fail("job %s: its deployment succeeded, and an older version runs", job->id);
}

void steward_at_rest(void *context)
{
    const Steward *steward = context;
    TREE_EACH (Alloc, alloc, &steward->world->state->tables[TABLE_ALLOCS])
        check_alloc(steward, alloc);
}

Steward *steward_new(World *world, bool calm)
{
    static const StateObserver observer = {.changed = changed, .applied = applied};
    Steward *steward = NEW(Steward);
    steward->world = world;
    steward->calm = calm;
    state_observe(world->state, &observer, steward);
    return steward;
}

void steward_free(Steward *steward)
{
    state_forget_observer(steward->world->state, steward);
    hash_free(&steward->proven);
    hash_free(&steward->was_up);
    free(steward);
}
