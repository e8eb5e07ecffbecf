/* The work that waits, and what wakes it. Waking asks whether the work could be placed now. It never asks why the
 * work was last refused, because the reason may have changed since. */
#include "broker/index.h"

static void rouse_first(Broker *broker, const Queue *queue)
{
    if (queue->awake && queue->waits.first)
        mark_make_ready(broker, CONTAINER_OF(queue->waits.first, Wait, link)->mark);
}

static Queue *queue_for(Broker *broker, const GroupLook *group, int64_t now_ns)
{
    if (!group->waits_alone && group->shape->queue)
        return group->shape->queue;
    Queue *queue = NEW(Queue);
    queue->shape = group->shape;
    queue->shape->holders++;
    queue->alone = group->waits_alone;
    if (!queue->alone)
        queue->shape->queue = queue;
    list_append(&broker->queues, &queue->link);
    hold_restart_clock(broker, queue, now_ns);
    return queue;
}

static void wait_free(Broker *broker, Wait *wait)
{
    if (!wait)
        return;
    Queue *queue = wait->queue;
    if (broker->held == queue && broker->scheduler.hold.job == wait->mark->job)
        hold_release(broker);
    queue->allocs -= wait->allocs;
    link_remove(&wait->link);
    free(wait);
    if (queue->waits.count) {
        rouse_first(broker, queue);
        return;
    }
    assert(queue->allocs == 0 && queue->shape->holders > 0 && broker->held != queue);
    if (!queue->alone)
        queue->shape->queue = NULL;
    queue->shape->holders--;
    link_remove(&queue->link);
    free(queue);
}

void queues_leave(Broker *broker, Mark *mark)
{
    for (size_t at = 0; at < mark->wait_count; at++)
        wait_free(broker, mark->waits[at]);
    broker->counts.waiting_jobs -= mark->waits != NULL;
    free(TAKE(mark->waits));
    mark->wait_count = 0;
}

/* Takes over the group's wait if it is in the right queue, so that the job keeps its place. */
static Wait *wait_for(Broker *broker, Mark *mark, const Look *look, size_t position)
{
    const GroupLook *group = &look->groups.items[position];
    Wait *wait = position < mark->wait_count ? mark->waits[position] : NULL;
    if (wait && wait->queue->shape == group->shape && wait->queue->alone == group->waits_alone) {
        mark->waits[position] = NULL;
        if (group->placed + group->replaced)
            list_append(&wait->queue->waits, &wait->link);
        return wait;
    }
    const Eval *blocked = job_entry_blocked_eval(mark->job);
    wait = NEW(Wait);
    wait->queue = queue_for(broker, group, look->round->now_ns);
    wait->mark = mark;
    wait->group = position;
    wait->since_ns = blocked ? state_steady_time_of(broker->state, blocked->create_time_ns, blocked->create_index)
                             : look->round->now_ns;
    list_append(&wait->queue->waits, &wait->link);
    return wait;
}

void queues_settle(Broker *broker, Mark *mark, const Look *look)
{
    Wait **waits = NULL;
    for (size_t at = 0; at < look->groups.count; at++) {
        const GroupLook *group = &look->groups.items[at];
        /* Only the progress of work that waited counts, or a stream of newcomers would keep the clock from running. */
        if (group->placed + group->replaced && at < mark->wait_count && mark->waits[at])
            hold_restart_clock(broker, mark->waits[at]->queue, look->round->now_ns);
        if (!group->waiting)
            continue;
        waits = waits ? waits : xcalloc(look->groups.count, sizeof(Wait *));
        Wait *wait = waits[at] = wait_for(broker, mark, look, at);
        Queue *queue = wait->queue;
        queue->allocs += group->waiting - wait->allocs;
        wait->allocs = group->waiting;
        queue->awake = false;
        queue->may_have_room = group->refusal != NULL;
        queue->brings_room = group->brings_room;
    }
    queues_leave(broker, mark);
    mark->waits = waits;
    mark->wait_count = waits ? look->groups.count : 0;
    broker->counts.waiting_jobs += waits != NULL;
}

typedef VEC(const NodeEntry *) NodeEntries;

static bool could_be_placed(Broker *broker, Round *round, Queue *queue, const NodeEntries *changed)
{
    if (broker->rules_changed || (broker->facts_changed && queue->alone))
        return true;
    for (size_t at = 0; at < changed->count && !queue->may_have_room; at++) {
        const NodeEntry *node = changed->items[at];
        queue->may_have_room =
            queue->brings_room ? shape_suits(queue->shape, node) : round_has_room(round, queue->shape, node);
        round->effort++;
    }
    if (!queue->may_have_room || queue->brings_room)
        return queue->may_have_room;
    OrchVerdict verdict;
    round_admit(round, queue->shape, 1, &verdict);
    return verdict.allowed > 0;
}

void queues_consider(Broker *broker, Round *round)
{
    if (!broker->changed_nodes.count && !broker->use_changed && !broker->rules_changed)
        return;
    AUTO_VEC NodeEntries changed = {0};
    HASH_EACH (slot, &broker->changed_nodes) {
        const NodeEntry *node = hash_get(&broker->state->node_entries, hash_key(slot).bytes, hash_key(slot).size);
        if (node && node->takes_work)
            vec_push(&changed, node);
    }
    for (Link *link = broker->queues.first; link; link = link->next) {
        Queue *queue = CONTAINER_OF(link, Queue, link);
        queue->awake = queue->awake || could_be_placed(broker, round, queue, &changed);
        rouse_first(broker, queue);
    }
    for (Link *link = broker->per_node.first; link && broker->facts_changed; link = link->next)
        mark_job(broker, CONTAINER_OF(link, Mark, per_node)->job);
    hash_free(&broker->changed_nodes);
    broker->use_changed = broker->facts_changed = broker->rules_changed = false;
}

void mark_free(Broker *broker, Mark *mark)
{
    if (!mark)
        return;
    queues_leave(broker, mark);
    mark_leave_lane(broker, mark);
    mark_set_retry(broker, mark, NEVER);
    link_remove(&mark->per_node);
    mark->job->broker_mark = NULL;
    free(mark);
}

void mark_tidy(Broker *broker, Mark *mark)
{
    if (!mark->lane && !mark->waits && mark->retry_ns == NEVER && !mark->per_node.list && !mark->paced)
        mark_free(broker, mark);
}
