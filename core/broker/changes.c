/* Turns each change of the state into marks on the jobs, and notes on the nodes, that it could concern. */
#include "broker/index.h"

static bool waits_alone(const Mark *mark)
{
    for (size_t at = 0; mark && at < mark->wait_count; at++)
        if (mark->waits[at] && mark->waits[at]->queue->alone)
            return true;
    return false;
}

static void alloc_changed(Broker *broker, const Change *change)
{
    const Alloc *before = change->before, *after = change->after;
    JobEntry *job = change->job;
    if (!before) {
        broker->use_changed = true;
        return;
    }
    /* Garbage held nothing, and a task that merely started changes nothing. */
    bool ended = after && alloc_has_ended(after) && !alloc_has_ended(before);
    if (!ended && (!after || after->desired_index == before->desired_index))
        return;
    broker_note_node(broker, after->node_id);

    bool finished = after->status == CLIENT_COMPLETE && job_is_batch(after->job) && alloc_fills_slot(after, job->row);
    bool leaves_work =
        before->desired == DESIRED_RUN && !finished && (!change->planned || after->desired == DESIRED_EVICT);
    bool may_close = job->row && job_entry_job(job)->kind == JOB_SYSBATCH && !job->live;
    if (leaves_work || may_close || waits_alone(job->broker_mark))
        mark_job(broker, job);
}

static void node_changed(Broker *broker, const Change *change)
{
    const Node *after = change->after;
    broker_note_node(broker, change->node->id);
    broker->facts_changed = true;
    if (after && after->status != NODE_DOWN)
        return;
    VEC_EACH (alloc, &change->node->allocs)
        if (!alloc_has_ended(alloc))
            mark_job(broker, state_job_of(broker->state, alloc));
}

static void job_changed(Broker *broker, const Change *change)
{
    const JobRow *before = change->before, *after = change->after;
    if (change->planned ||
        (before && after && job_row_job(before) == job_row_job(after) && before->closed == after->closed))
        return;
    /* Its priority, and so its lane, may be another now. */
    if (change->job->broker_mark)
        mark_leave_lane(broker, change->job->broker_mark);
    mark_job(broker, change->job);
}

static void changed(void *context, const Change *change)
{
    Broker *broker = context;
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
            mark_job(broker, change->job);
        break;
    case TABLE_CLUSTER:
    case TABLE_QUOTAS:
    case TABLE_NAMESPACES:
        broker->rules_changed = true;
        break;
    default:
        break;
    }
}

static void job_leaving(void *context, JobEntry *job)
{
    mark_free(context, job->broker_mark);
}

const StateObserver broker_observer = {.changed = changed, .job_leaving = job_leaving};
