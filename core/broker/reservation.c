/* Reserves room for work that has waited long, so that a stream of smaller jobs cannot starve it.
 *
 * One node is reserved at a time, and only one where the work fits once the batch work there has finished. Nobody
 * knows when that will be, so a reservation lapses, and the smaller jobs get their time slice. The next reservation for
 * the same work lasts twice as long, and so in the end outlasts any task that finishes at all. */
#include "broker/index.h"

#define FIRST_RESERVATION (5 * MINUTE)
/* Each try reads a job and the nodes, so only so many are made before the loop gets a turn. */
enum {
    TRIES_PER_REVIEW = 8
};

void reservation_release(Broker *broker)
{
    if (!broker->reserved)
        return;
    broker_note_node(broker, broker->scheduler.reservation.node_id);
    broker->reserved = NULL;
    broker->scheduler.reservation = (Reservation){0};
    broker->next_reservation_ns = 0;
}

void reservation_restart_clock(Broker *broker, BlockedQueue *queue, int64_t now_ns)
{
    if (broker->reserved == queue)
        reservation_release(broker);
    queue->reserve_at_ns = now_ns + RESERVE_AFTER;
    queue->reserve_for_ns = FIRST_RESERVATION;
    broker->next_reservation_ns = MIN(broker->next_reservation_ns, queue->reserve_at_ns);
}

/* The highest priority among those that are due, and then the longest due. Sets when the first one is. */
static BlockedQueue *most_due(Broker *broker, int64_t now_ns)
{
    BlockedQueue *best = NULL;
    broker->next_reservation_ns = NEVER;
    for (Link *link = broker->queues.first; link; link = link->next) {
        BlockedQueue *queue = CONTAINER_OF(link, BlockedQueue, link);
        broker->next_reservation_ns = MIN(broker->next_reservation_ns, queue->reserve_at_ns);
        if (queue->reserve_at_ns > now_ns)
            continue;
        int64_t lead = best ? queue->placement_class->job->priority - best->placement_class->job->priority : 1;
        if (lead > 0 || (lead == 0 && queue->reserve_at_ns < best->reserve_at_ns))
            best = queue;
    }
    return best;
}

/* Returns the effort. */
static int64_t try_reservation(Broker *broker, BlockedQueue *queue, int64_t now_ns)
{
    assert(!broker->reserved && queue->waits.first);
    const Wait *first = CONTAINER_OF(queue->waits.first, Wait, link);
    const JobEntry *job = first->queued->job;
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &broker->scheduler, now_ns);
    const NodeEntry *node = pass_find_reservation(pass_begin(&plan_context, job, job->row), first->group);
    queue->reserve_at_ns = now_ns + RESERVE_AFTER;
    if (!node)
        return plan_context.effort;
    broker->reserved = queue;
    broker->scheduler.reservation = (Reservation){queue->placement_class, job, node->id};
    broker->reserved_until_ns = saturating_add(now_ns, queue->reserve_for_ns);
    broker->counts.reservations++;
    return plan_context.effort;
}

int64_t reservation_review(Broker *broker, int64_t now_ns)
{
    BlockedQueue *reserved = broker->reserved;
    if (reserved) {
        const NodeEntry *node = state_node_entry(broker->state, broker->scheduler.reservation.node_id);
        bool lapsed = now_ns >= broker->reserved_until_ns;
        if (!lapsed && class_suits(reserved->placement_class, node))
            return 0;
        if (lapsed) {
            reserved->reserve_at_ns = now_ns + RESERVE_AFTER;
            reserved->reserve_for_ns = saturating_multiply(reserved->reserve_for_ns, 2);
        }
        /* The work that was kept back gets this plan before the next reservation begins. */
        reservation_release(broker);
        return 0;
    }
    int64_t effort = 0;
    for (int tries = 0; tries < TRIES_PER_REVIEW && !broker->reserved && broker->next_reservation_ns <= now_ns;
         tries++) {
        BlockedQueue *queue = most_due(broker, now_ns);
        effort += (int64_t)broker->queues.count + (queue ? try_reservation(broker, queue, now_ns) : 0);
        if (effort >= broker_plan_effort(broker))
            break;
    }
    return effort;
}
