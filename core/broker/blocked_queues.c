/* The work that waits, and what wakes it. Waking asks whether the work could be placed now. It never asks why the
 * work was last refused, because the reason may have changed since. */
#include "broker/index.h"
#include "scheduler/preempt.h"
#include "scheduler/quota_preempt.h"
#include "state/batch.h"

enum {
    ADMIT_EFFORT = 10,
    WAKE_EFFORT = 10
};

Wait *queue_first_wait(const BlockedQueue *queue)
{
    for (Link *link = queue->lines.first; link; link = link->next) {
        Wait *first = CONTAINER_OF(CONTAINER_OF(link, Line, link)->waits.first, Wait, line_link);
        if (!job_entry_is_capped(first->queued->job, 0))
            return first;
    }
    return NULL;
}

static void rouse_first(Broker *broker, const BlockedQueue *queue)
{
    const Wait *first = queue->awake ? queue_first_wait(queue) : NULL;
    if (first)
        queue_entry_make_ready(broker, first->queued);
}

static void leave_line(Wait *wait)
{
    Line *line = TAKE(wait->line);
    link_remove(&wait->line_link);
    if (!line || line->waits.count)
        return;
    if (line->parent)
        hash_remove(&wait->queue->lines_by_parent, &line->parent, sizeof(void *));
    link_remove(&line->link);
    free(line);
}

/* It keeps its place if it is in the right line. A child that has begun has a line of its own, since a cap that holds
 * back its siblings may not hold it. */
static void join_line(Wait *wait, const EvalPass *pass)
{
    const JobEntry *job = wait->queued->job,
                   *parent = job->phase == CHILD_IDLE && !pass->has_started ? job->parent : NULL;
    if (wait->line && wait->line->parent == parent)
        return;
    leave_line(wait);
    BlockedQueue *queue = wait->queue;
    Line *line = parent ? hash_get(&queue->lines_by_parent, &parent, sizeof(void *)) : NULL;
    if (!line) {
        line = NEW(Line);
        line->parent = parent;
        list_append(&queue->lines, &line->link);
        if (parent)
            hash_put(&queue->lines_by_parent, &parent, sizeof(void *), line);
    }
    wait->line = line;
    list_append(&line->waits, &wait->line_link);
}

static BlockedQueue *queue_for(Broker *broker, const GroupPass *group, int64_t now_ns)
{
    if (!group->waits_alone && group->placement_class->queue)
        return group->placement_class->queue;
    BlockedQueue *queue = NEW(BlockedQueue);
    queue->placement_class = group->placement_class;
    queue->placement_class->users++;
    queue->alone = group->waits_alone;
    if (!queue->alone)
        queue->placement_class->queue = queue;
    list_append(&broker->queues, &queue->link);
    reservation_restart_clock(broker, queue, now_ns);
    return queue;
}

static void wait_free(Broker *broker, Wait *wait)
{
    if (!wait)
        return;
    BlockedQueue *queue = wait->queue;
    if (broker->reserved == queue && broker->scheduler.reservation.job == wait->queued->job)
        reservation_release(broker);
    queue->allocs -= wait->allocs;
    link_remove(&wait->link);
    leave_line(wait);
    free(wait);
    if (queue->waits.count) {
        rouse_first(broker, queue);
        return;
    }
    assert(queue->allocs == 0 && queue->placement_class->users > 0 && broker->reserved != queue);
    if (!queue->alone)
        queue->placement_class->queue = NULL;
    queue->placement_class->users--;
    if (broker->review.next_queue == &queue->link) {
        broker->review.next_queue = queue->link.next;
        broker->review.next_node = 0;
    }
    link_remove(&queue->link);
    hash_free(&queue->lines_by_parent);
    free(queue);
}

void queues_leave(Broker *broker, QueueEntry *queued)
{
    for (size_t at = 0; at < queued->wait_count; at++)
        wait_free(broker, queued->waits[at]);
    broker->counts.waiting_jobs -= queued->waits != NULL;
    free(TAKE(queued->waits));
    queued->wait_count = 0;
}

/* Takes over the group's wait if it is in the right queue, so that the job keeps its place. */
static Wait *wait_for(Broker *broker, QueueEntry *queued, const EvalPass *pass, size_t position)
{
    const GroupPass *group = &pass->groups.items[position];
    Wait *wait = position < queued->wait_count ? queued->waits[position] : NULL;
    if (wait && wait->queue->placement_class == group->placement_class && wait->queue->alone == group->waits_alone) {
        queued->waits[position] = NULL;
        return wait;
    }
    const Eval *blocked = job_entry_blocked_eval(queued->job);
    wait = NEW(Wait);
    wait->queue = queue_for(broker, group, pass->plan_context->now_ns);
    wait->queued = queued;
    wait->group = position;
    wait->since_ns = blocked ? state_steady_time_of(broker->state, blocked->create_time_ns, blocked->create_index)
                             : pass->plan_context->now_ns;
    list_append(&wait->queue->waits, &wait->link);
    return wait;
}

static void note_refusal(Broker *broker, const OrchVerdict *verdict, int64_t now_ns)
{
    if (broker->ask_again_ns == NEVER)
        broker->asked_offset_ns = state_clock_offset_ns(broker->state);
    broker->ask_again_ns = MIN(broker->ask_again_ns, verdict_retry_time(verdict, broker->state, now_ns));
}

void queues_settle(Broker *broker, QueueEntry *queued, const EvalPass *pass)
{
    Wait **waits = NULL;
    for (size_t at = 0; at < pass->groups.count; at++) {
        const GroupPass *group = &pass->groups.items[at];
        /* Only the progress of work that waited counts, or a stream of newcomers would keep the clock from running. */
        Wait *served = group->placed + group->replaced && at < queued->wait_count ? queued->waits[at] : NULL;
        if (served) {
            reservation_restart_clock(broker, served->queue, pass->plan_context->now_ns);
            list_append(&served->queue->lines, &served->line->link);
        }
        /* An unfinished pass may have yet to reach it. */
        bool stays = !group->waiting && !pass->finished && at < queued->wait_count && queued->waits[at];
        if (!group->waiting && !stays)
            continue;
        waits = waits ? waits : xcalloc(pass->groups.count, sizeof(Wait *));
        if (stays) {
            waits[at] = TAKE(queued->waits[at]);
            /* Its search has begun, with nodes that are ruled out. Only a later change calls for another. */
            if (group->unplaced && !group->resumed && waits[at]->queue->alone)
                waits[at]->queue->awake = false;
            continue;
        }
        Wait *wait = waits[at] = wait_for(broker, queued, pass, at);
        BlockedQueue *queue = wait->queue;
        queue->allocs += group->waiting - wait->allocs;
        wait->allocs = group->waiting;
        join_line(wait, pass);
        note_refusal(broker, group->refusal, pass->plan_context->now_ns);
        /* It has learnt nothing of the room. */
        if (verdict_is_cap(group->refusal)) {
            queue->may_have_room = queue->may_have_room || queue->waits.count == 1;
            queue->brings_room = queue->brings_room || queue->alone;
            continue;
        }
        /* An earlier pass's search says nothing of what has changed since. */
        queue->awake = queue->awake && group->resumed;
        queue->may_have_room = group->refusal || (queue->may_have_room && group->resumed);
        queue->brings_room = group->brings_room;
    }
    queues_leave(broker, queued);
    queued->waits = waits;
    queued->wait_count = waits ? pass->groups.count : 0;
    broker->counts.waiting_jobs += waits != NULL;
}

typedef VEC(const NodeEntry *) NodeEntries;

/* Looks for room on the changed nodes. Returns false if the effort ran out first. */
static bool look_for_room(QueueReview *review, PlanContext *plan_context, BlockedQueue *queue,
                          const NodeEntries *changed, int64_t last_effort)
{
    for (; review->next_node < changed->count && !queue->may_have_room; review->next_node++) {
        if (plan_context->effort >= last_effort)
            return false;
        const NodeEntry *node = changed->items[review->next_node];
        if (!node)
            continue;
        queue->may_have_room = queue->brings_room ? class_suits(queue->placement_class, node)
                                                  : plan_context_has_room(plan_context, queue->placement_class, node);
        plan_context->effort += 1 + node_filter_effort(queue->placement_class->filter, node);
    }
    return true;
}

/* Wakes the queue if its work could be placed. Returns false if the effort ran out first. */
static bool consider_queue(Broker *broker, PlanContext *plan_context, BlockedQueue *queue, const NodeEntries *changed,
                           int64_t last_effort)
{
    QueueReview *review = &broker->review;
    queue->awake = queue->awake || review->rules_changed || (review->facts_changed && queue->alone);
    if (queue->awake)
        return true;
    PlacementClass *placement_class = queue->placement_class;
    /* What is borrowed, and so may be evicted, changes with the use of any node. */
    if (plan_context->state->guarantees && may_evict_for(plan_context, placement_class))
        queue->may_have_room = true;
    if (!look_for_room(review, plan_context, queue, changed, last_effort))
        return false;
    queue->awake = queue->may_have_room;
    if (queue->may_have_room && !queue->brings_room) {
        OrchVerdict verdict;
        plan_context_admit(plan_context, placement_class, placement_class->gang_size, &verdict);
        plan_context->effort += ADMIT_EFFORT;
        note_refusal(broker, &verdict, plan_context->now_ns);
        queue->awake = verdict.allowed == placement_class->gang_size || quota_may_yield(plan_context, placement_class);
    }
    return true;
}

static void begin_review(Broker *broker)
{
    QueueReview *review = &broker->review;
    *review = (QueueReview){.facts_changed = broker->facts_changed,
                            .rules_changed = broker->rules_changed,
                            .next_queue = broker->queues.first,
                            .active = true};
    for (HashSlot *slot = NULL; review->next_queue && (slot = hash_next(&broker->changed_nodes, slot));) {
        const NodeEntry *node = hash_get(&broker->state->node_entries, hash_key(slot).bytes, hash_key(slot).size);
        if (node && node->takes_work)
            vec_push(&review->nodes, node->id);
    }
    hash_free(&broker->changed_nodes);
    broker->use_changed = broker->facts_changed = broker->rules_changed = false;
}

bool queues_consider(Broker *broker, PlanContext *plan_context)
{
    QueueReview *review = &broker->review;
    if (!review->active && !broker_has_news(broker))
        return true;
    if (!review->active)
        begin_review(broker);
    AUTO_VEC NodeEntries changed = {0};
    VEC_EACH (id, &review->nodes)
        vec_push(&changed, state_node_entry(broker->state, id));
    int64_t last_effort = plan_context->effort + broker_plan_effort(broker);
    for (; review->next_queue; review->next_queue = review->next_queue->next, review->next_node = 0) {
        BlockedQueue *queue = CONTAINER_OF(review->next_queue, BlockedQueue, link);
        if (plan_context->effort >= last_effort || !consider_queue(broker, plan_context, queue, &changed, last_effort))
            return false;
        plan_context->effort += queue->awake ? WAKE_EFFORT : 1;
        rouse_first(broker, queue);
    }
    for (Link *link = broker->per_node.first; link && review->facts_changed; link = link->next)
        enqueue_job(broker, CONTAINER_OF(link, QueueEntry, per_node)->job);
    vec_free(&review->nodes);
    review->active = false;
    return true;
}

void queue_entry_free(Broker *broker, QueueEntry *queued)
{
    if (!queued)
        return;
    pinned_pass_cancel(broker, queued);
    queue_entry_forget_progress(queued);
    queues_leave(broker, queued);
    queue_entry_make_unready(broker, queued);
    queue_entry_set_retry(broker, queued, NEVER);
    link_remove(&queued->per_node);
    link_remove(&queued->held);
    queued->job->queue_entry = NULL;
    free(queued);
}

void queue_entry_tidy(Broker *broker, QueueEntry *queued)
{
    if (!queued->ready && !queued->waits && queued->retry_ns == NEVER && !queued->per_node.list && !queued->paced &&
        !queued->held.list)
        queue_entry_free(broker, queued);
}
