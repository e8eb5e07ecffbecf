/* Reserves room for work that has waited long, so that a stream of smaller jobs cannot starve it.
 *
 * Room is reserved for one allocation or one gang at a time, on nodes where it fits once the batch work there has
 * finished. If that work has time limits, they say when that will be, and work that ends sooner may backfill. Otherwise
 * nobody knows, so the reservation lapses, and the smaller jobs get their turn. The next reservation for the same work
 * lasts twice as long, and so in the end outlasts any task that finishes at all. */
#include "broker/index.h"
#include "state/batch.h"

#define FIRST_RESERVATION (5 * MINUTE)
/* Each try reads a job and the nodes, so only so many are made before the loop gets a turn. */
enum {
    TRIES_PER_REVIEW = 8
};

void reservation_release(Broker *broker)
{
    if (!broker->reserved)
        return;
    VEC_EACH (id, &broker->scheduler.reservation.node_ids)
        broker_note_node(broker, id);
    vec_free(&broker->scheduler.reservation.node_ids);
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
    assert(!broker->reserved);
    const Wait *first = queue_first_wait(queue);
    queue->reserve_at_ns = now_ns + RESERVE_AFTER;
    if (!first)
        return 0;
    const JobEntry *job = first->queued->job;
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &broker->scheduler, now_ns);
    Reservation found = pass_find_reservation(pass_begin(&plan_context, job, job->row), first->group);
    /* Its job may have changed, and be about to wait in another queue. */
    if (found.placement_class != queue->placement_class) {
        vec_free(&found.node_ids);
        return plan_context.effort;
    }
    broker->reserved = queue;
    broker->scheduler.reservation = found;
    broker->reserved_until_ns = saturating_add(MAX(found.start_ns, now_ns), queue->reserve_for_ns);
    broker->counts.reservations++;
    return plan_context.effort;
}

static bool is_of_use(const Broker *broker)
{
    const Reservation *reservation = &broker->scheduler.reservation;
    for (size_t at = 0; broker->facts_changed && at < reservation->node_ids.count; at++)
        if (!class_suits(reservation->placement_class,
                         state_node_entry(broker->state, reservation->node_ids.items[at])))
            return false;
    return !job_entry_is_capped(reservation->job, 0);
}

int64_t reservation_review(Broker *broker, int64_t now_ns)
{
    BlockedQueue *reserved = broker->reserved;
    if (reserved) {
        bool lapsed = now_ns >= broker->reserved_until_ns;
        if (!lapsed && is_of_use(broker))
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
