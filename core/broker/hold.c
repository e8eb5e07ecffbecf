/* Holds room for work that has waited long, so that a stream of smaller jobs cannot starve it.
 *
 * One node is held at a time, and only one where the work fits once the batch work there has finished. Nobody
 * knows when that will be, so a hold lapses, and the smaller jobs get their turn. The next hold for the same work
 * lasts twice as long, and so in the end outlasts any task that finishes at all. */
#include "broker/index.h"

#define FIRST_HOLD (5 * MINUTE)
/* Each try reads a job and the nodes, so only so many are made before the loop gets a turn. */
enum {
    TRIES_PER_REVIEW = 8
};

void hold_release(Broker *broker)
{
    if (!broker->held)
        return;
    broker_note_node(broker, broker->scheduler.hold.node_id);
    broker->held = NULL;
    broker->scheduler.hold = (Hold){0};
    broker->next_hold_ns = 0;
}

void hold_restart_clock(Broker *broker, Queue *queue, int64_t now_ns)
{
    if (broker->held == queue)
        hold_release(broker);
    queue->hold_due_ns = now_ns + HOLD_AFTER;
    queue->hold_for_ns = FIRST_HOLD;
    broker->next_hold_ns = MIN(broker->next_hold_ns, queue->hold_due_ns);
}

/* The highest priority among those that are due, and then the longest due. Sets when the first one is. */
static Queue *most_due(Broker *broker, int64_t now_ns)
{
    Queue *best = NULL;
    broker->next_hold_ns = NEVER;
    for (Link *link = broker->queues.first; link; link = link->next) {
        Queue *queue = CONTAINER_OF(link, Queue, link);
        broker->next_hold_ns = MIN(broker->next_hold_ns, queue->hold_due_ns);
        if (queue->hold_due_ns > now_ns)
            continue;
        int64_t lead = best ? queue->shape->job->priority - best->shape->job->priority : 1;
        if (lead > 0 || (lead == 0 && queue->hold_due_ns < best->hold_due_ns))
            best = queue;
    }
    return best;
}

static void try_hold(Broker *broker, Queue *queue, int64_t now_ns)
{
    assert(!broker->held && queue->waits.first);
    const Wait *first = CONTAINER_OF(queue->waits.first, Wait, link);
    const JobEntry *job = first->mark->job;
    AUTO_ROUND Round round;
    round_begin(&round, &broker->scheduler, now_ns);
    const NodeEntry *node = look_find_hold(look_begin(&round, job, job->row), first->group);
    queue->hold_due_ns = now_ns + HOLD_AFTER;
    if (!node)
        return;
    broker->held = queue;
    broker->scheduler.hold = (Hold){queue->shape, job, node->id};
    broker->hold_until_ns = saturating_add(now_ns, queue->hold_for_ns);
    broker->counts.holds++;
}

void hold_review(Broker *broker, int64_t now_ns)
{
    Queue *held = broker->held;
    if (held) {
        const NodeEntry *node = state_node_entry(broker->state, broker->scheduler.hold.node_id);
        bool lapsed = now_ns >= broker->hold_until_ns;
        if (!lapsed && shape_suits(held->shape, node))
            return;
        if (lapsed) {
            held->hold_due_ns = now_ns + HOLD_AFTER;
            held->hold_for_ns = saturating_multiply(held->hold_for_ns, 2);
        }
        /* The work that was kept back gets this round before the next hold begins. */
        hold_release(broker);
        return;
    }
    for (int tries = 0; tries < TRIES_PER_REVIEW && !broker->held && broker->next_hold_ns <= now_ns; tries++) {
        Queue *queue = most_due(broker, now_ns);
        if (queue)
            try_hold(broker, queue, now_ns);
    }
}
