/* Turns each change of the state into queue entries for the jobs, and notes on the nodes, that it could concern. */
#include "broker/index.h"
#include "state/batch.h"

static bool waits_alone(const QueueEntry *queued)
{
    for (size_t at = 0; queued && at < queued->wait_count; at++)
        if (queued->waits[at] && queued->waits[at]->queue->alone)
            return true;
    return false;
}

/* Whether a deployment, a drain or a return may have waited for this. */
static bool is_awaited(const JobEntry *job, const Alloc *before, const Alloc *after)
{
    const QueueEntry *queued = job->queue_entry;
    bool judged = before->health != after->health && after->health != HEALTH_UNDECIDED;
    if ((before->status == CLIENT_UNKNOWN) != (after->status == CLIENT_UNKNOWN) ||
        (queued && queued->paced && (judged || before->status != after->status)))
        return true;
    bool stopped_unjudged = before->health == HEALTH_UNDECIDED && alloc_is_live(before) && !alloc_is_live(after);
    if (!(judged || stopped_unjudged) || !after->deployed || !deployment_is_active(job->deployment) ||
        after->job_revision != job->deployment->job_revision)
        return false;
    return after->health == HEALTH_BAD || !job->tallies[after->group].unproven;
}

/* What an empty slot gets, and when, can depend on the garbage that was last in it. */
static bool was_consulted(const JobEntry *job, const Alloc *collected)
{
    const Job *present = job_entry_job(job);
    if (!present || present->stop || job_is_batch(present) || id_is_set(alloc_history(collected)->next))
        return false;
    const Deployment *deployment = job_entry_deployment(job, present->revision);
    if (deployment)
        return deployment->status != DEPLOYMENT_SUCCESSFUL;
    /* The plan that is out may be about to begin one. */
    const Group *group = records_find(&present->groups, alloc_group(collected)->name);
    return group && group_is_deployed(group);
}

/* Whether a cap, a gang or a later step may have waited for this allocation to end. */
static bool end_is_awaited(const JobEntry *job, const Alloc *ended)
{
    const Job *present = job_entry_job(job);
    int64_t position = present && present->kind == JOB_BATCH ? job_find_group(present, ended) : -1;
    if (position < 0)
        return false;
    const Group *group = present->groups.items[position];
    const GroupTally *counts = &job->tallies[position];
    if (counts->finished < group->count)
        return group->gang || (group->max_running && (counts->filled < group->count || counts->retrying));
    for (size_t at = 0; at < present->groups.count; at++)
        if (present->groups.items[at]->after.count && job->tallies[at].finished < present->groups.items[at]->count)
            return true;
    return false;
}

static void enqueue_unended(Broker *broker, const NodeEntry *node)
{
    VEC_EACH (alloc, &node->allocs)
        if (!alloc_has_ended(alloc))
            enqueue_job(broker, state_job_of(broker->state, alloc));
}

static void alloc_changed(Broker *broker, const Change *change)
{
    const Alloc *before = change->before, *after = change->after;
    JobEntry *job = change->job;
    if (!before) {
        broker->use_changed = true;
        /* Empty slots follow an older version that runs, while a deployment holds the present one back. */
        if (job->row && after->job_revision != job_entry_job(job)->revision)
            enqueue_job(broker, job);
        return;
    }
    if (after ? is_awaited(job, before, after) : was_consulted(job, before))
        enqueue_job(broker, job);
    /* Garbage held nothing, and a task that merely started changes nothing else. */
    bool ended = after && alloc_has_ended(after) && !alloc_has_ended(before);
    if (!ended && (!after || after->desired_index == before->desired_index))
        return;
    broker_note_node(broker, after->node_id);
    const NodeEntry *node = change->node;
    if (ended && node->node && node->node->drain && !node->unended_other && after->job->kind != JOB_SYSTEM)
        enqueue_unended(broker, node);

    bool finished = after->status == CLIENT_COMPLETE && job_is_batch(after->job) && alloc_fills_slot(after, job->row);
    bool leaves_work =
        before->desired == DESIRED_RUN && !finished && (!change->planned || after->desired == DESIRED_EVICT);
    bool may_close = job->row && job_entry_job(job)->kind == JOB_SYSBATCH && !job->live;
    bool has_quota_to_lend = alloc_history(before)->awaits_quota && !alloc_history(after)->awaits_quota;
    if (leaves_work || may_close || has_quota_to_lend || (ended && end_is_awaited(job, after)) ||
        waits_alone(job->queue_entry))
        enqueue_job(broker, job);
}

static void node_changed(Broker *broker, const Change *change)
{
    const Node *before = change->before, *after = change->after;
    broker_note_node(broker, change->node->id);
    broker->facts_changed = true;
    if (!after || after->status == NODE_DOWN || change->node->unknown ||
        after->drain != (before ? before->drain : NULL))
        enqueue_unended(broker, change->node);
}

static void job_changed(Broker *broker, const Change *change)
{
    const JobRow *before = change->before, *after = change->after;
    /* It may no longer keep the places of its failed allocations. */
    broker->use_changed = broker->use_changed || (before && job_row_job(before)->kind == JOB_SERVICE);
    /* A cap may have changed, or a place under one have come free. A parent that was purged can come back too. */
    bool has_cap = before ? job_row_job(before)->parameterized != NULL : change->job->busy_children > 0;
    broker->use_changed = broker->use_changed || (has_cap && job_row_job(before) != job_row_job(after));
    if (before && after &&
        (before->cancel_index != after->cancel_index || before->cancel_pending_index != after->cancel_pending_index))
        fanout_begin(broker, change->job, true);
    if (before && after && job_row_job(before) == job_row_job(after) &&
        (change->planned || before->closed == after->closed))
        return;
    /* Its priority, and so its ready queue, may be another now. */
    QueueEntry *queued = change->job->queue_entry;
    /* Those behind it in a queue must not wait for its time slice at a lower one. */
    if (queued && before && after && job_row_job(after)->priority < job_row_job(before)->priority)
        queues_leave(broker, queued);
    if (queued)
        queue_entry_make_unready(broker, queued);
    enqueue_job(broker, change->job);
}

static void deployment_changed(Broker *broker, const Change *change)
{
    const Deployment *before = change->before, *after = change->after;
    if (before && after && before->decided_index != after->decided_index)
        enqueue_job(broker, change->job);
}

static void claim_changed(Broker *broker, const Change *change)
{
    const VolumeClaim *gone = change->after ? NULL : change->before;
    JobEntry *job = gone ? state_job_entry(broker->state, gone->namespace_name, gone->job_id) : NULL;
    if (job)
        enqueue_job(broker, job);
}

/* Under a quota, a job that replaces an allocation no longer waits for the same things as others of its class. */
static void namespace_changed(Broker *broker, const Change *change)
{
    const Namespace *before = change->before, *after = change->after;
    broker->rules_changed = true;
    if (!before || !after || !text_is_empty(before->quota) || text_is_empty(after->quota))
        return;
    for (Link *each = broker->queues.first; each; each = each->next) {
        for (Link *link = CONTAINER_OF(each, BlockedQueue, link)->waits.first; link; link = link->next) {
            JobEntry *job = CONTAINER_OF(link, Wait, link)->queued->job;
            if (job->allocs.count && text_equal(job->namespace_name, after->name))
                enqueue_job(broker, job);
        }
    }
}

static void changed(void *context, const Change *change)
{
    Broker *broker = context;
    bool may_finish = change->table == TABLE_JOBS || (change->table == TABLE_ALLOCS && change->after);
    if (may_finish && change->job->outcome == JOB_SUCCEEDED && change->job->dependents.count)
        fanout_begin(broker, change->job, false);
    switch (change->table) {
    case TABLE_ALLOCS:
        alloc_changed(broker, change);
        break;
    case TABLE_NODES:
        node_changed(broker, change);
        break;
    case TABLE_JOBS:
        job_changed(broker, change);
        break;
    case TABLE_EVALS:
        if (change->after && ((const Eval *)change->after)->status == EVAL_PENDING && !change->planned)
            enqueue_job(broker, change->job);
        break;
    case TABLE_DEPLOYMENTS:
        deployment_changed(broker, change);
        break;
    case TABLE_VOLUME_CLAIMS:
        claim_changed(broker, change);
        break;
    case TABLE_NAMESPACES:
        namespace_changed(broker, change);
        break;
    case TABLE_CLUSTER:
    case TABLE_QUOTAS:
        broker->rules_changed = true;
        break;
    default:
        break;
    }
}

static void job_leaving(void *context, JobEntry *job)
{
    queue_entry_free(context, job->queue_entry);
}

const StateObserver broker_observer = {.changed = changed, .job_leaving = job_leaving};
