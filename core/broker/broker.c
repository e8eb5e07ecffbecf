/* Makes each plan: takes note of what changed, and gives the ready jobs their time slices. */
#include "broker/index.h"

enum {
    SMALL_JOB_ALLOCS = 100,
    FEW_PASSES = 8
};
#define NODE_BACKOFF (10 * SECOND)

static bool may_have_work(const JobEntry *entry)
{
    return entry->busy || (entry->row && entry->row->awaited.count) || entry->pending_evals || entry->blocked_evals ||
           entry->delayed_eval || deployment_is_active(entry->deployment);
}

static bool seems_complete(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    bool complete = entry->status == JOB_RUNNING && !entry->pending_evals && !entry->blocked_evals;
    for (size_t group = 0; complete && group < job->groups.count; group++)
        complete = !job_entry_queued(entry, group) && !entry->tallies[group].retrying;
    return complete;
}

static int compare_ages(const void *a, const void *b)
{
    const Job *left = job_entry_job(*(JobEntry *const *)a), *right = job_entry_job(*(JobEntry *const *)b);
    return COMPARE(left ? left->revision : 0, right ? right->revision : 0);
}

Broker *broker_new(State *state, const Policies *policies, Random random)
{
    Broker *broker = NEW(Broker);
    broker->state = state;
    broker->scheduler = (Scheduler){.state = state, .policies = policies, .random = random};
    broker->next_reservation_ns = broker->ask_again_ns = NEVER;
    ready_queues_init(broker);
    state_observe(state, &broker_observer, broker);

    AUTO_VEC VEC(JobEntry *) jobs = {0};
    TREE_EACH (JobEntry, entry, &state->job_entries) {
        entry->last_turn = 0;
        if (may_have_work(entry))
            vec_push(&jobs, entry);
    }
    vec_sort(&jobs, compare_ages);
    VEC_EACH (entry, &jobs)
        if (!seems_complete(entry))
            enqueue_job(broker, entry);
    /* Looking at the others takes seconds in a large cluster, and finds little. Their tickets are given out again, so
     * that new work takes turns with them rather than wait for them all. */
    int64_t last_urgent = broker->last_ticket;
    VEC_EACH (entry, &jobs)
        enqueue_job(broker, entry);
    broker->last_ticket = last_urgent;
    return broker;
}

void broker_set_slice_effort(Broker *broker, int64_t effort)
{
    broker->scheduler.slice_effort = effort;
}

void broker_free(Broker *broker)
{
    if (!broker)
        return;
    state_forget_observer(broker->state, broker);
    TREE_EACH (JobEntry, entry, &broker->state->job_entries)
        queue_entry_free(broker, entry->queue_entry);
    scheduler_free(&broker->scheduler);
    fanouts_free(broker);
    hash_free(&broker->changed_nodes);
    vec_free(&broker->review.nodes);
    vec_free(&broker->backoffs);
    record_unref(broker->plan);
    free(broker->audit_namespace);
    free(broker->audit_id);
    free(broker);
}

/* A policy goes by the wall clock, so it is asked at once when that has been stepped. */
static int64_t next_question_time(const Broker *broker)
{
    bool is_stepped = broker->asked_offset_ns != state_clock_offset_ns(broker->state);
    return broker->ask_again_ns != NEVER && is_stepped ? 0 : broker->ask_again_ns;
}

int64_t broker_next_time(const Broker *broker)
{
    const Cluster *cluster = state_cluster(broker->state);
    if (broker->pinned_pass)
        return 0;
    if (broker->plan || !cluster || cluster->scheduler->paused)
        return NEVER;
    bool has_news = broker_has_news(broker) || broker->review.active || broker->fanouts.count;
    /* The audit runs only while no job is ready, since it takes any work that it finds for a fault. */
    bool can_audit = broker->auditing && !broker->ready_queues.count;
    if (has_news || can_audit || broker->throttle.is_due)
        return 0;
    const QueueEntry *retry = tree_first(&broker->retries);
    int64_t next_ns = broker->reserved ? broker->reserved_until_ns : broker->next_reservation_ns;
    next_ns = MIN(next_ns, ready_queues_next_time(broker));
    next_ns = MIN(next_ns, next_question_time(broker));
    next_ns = MIN(next_ns, retry ? retry->retry_ns : NEVER);
    return MIN(next_ns, broker->backoffs.count ? broker->backoffs.items[0].until_ns : NEVER);
}

/* Returns the effort. */
static int64_t run_timers(Broker *broker, int64_t now_ns)
{
    for (QueueEntry *queued = tree_first(&broker->retries); queued && queued->retry_ns <= now_ns;
         queued = tree_first(&broker->retries)) {
        queue_entry_set_retry(broker, queued, NEVER);
        enqueue_job(broker, queued->job);
    }
    while (broker->backoffs.count && broker->backoffs.items[0].until_ns <= now_ns) {
        broker_note_node(broker, broker->backoffs.items[0].node_id);
        vec_remove(&broker->backoffs, 0);
        vec_remove(&broker->scheduler.avoided, 0);
    }
    if (next_question_time(broker) <= now_ns) {
        broker->ask_again_ns = NEVER;
        broker->use_changed = true;
    }
    int64_t effort = fanouts_continue(broker);
    return effort + reservation_review(broker, now_ns);
}

/* `next` may be NULL. */
static bool is_spent(const Broker *broker, const PlanContext *plan_context, const QueueEntry *next)
{
    int64_t plan_effort = broker_plan_effort(broker);
    if (plan_context->rows >= COMMAND_ROWS)
        return true;
    /* A few small jobs share the plan of a costly one, rather than wait for another as costly. */
    bool is_small = next && next->job->allocs.count < SMALL_JOB_ALLOCS && plan_context->passes.count < FEW_PASSES;
    if (is_small && !next->pass && plan_context->effort < 2 * plan_effort)
        return false;
    /* A pass that was costly to begin may go on for longer, or the next plan would only pay for it again. */
    if (next && next->pass)
        return plan_context->effort >= plan_effort + MIN(next->pass->reconciling_effort, plan_effort);
    /* Passes that find nothing to do fill no plan, and only hold up what is in it. */
    return plan_context->effort >= plan_effort || plan_context->idle_effort >= plan_effort / 8;
}

static void run_slice(Broker *broker, PlanContext *plan_context, QueueEntry *queued, int64_t rows)
{
    assert(queued->ready && plan_context->rows < COMMAND_ROWS);
    int64_t effort_before = plan_context->effort, rows_before = plan_context->rows;
    if (!queued->pass)
        queued->pass = queue_entry_begin_pass(queued, plan_context, queued->job);
    pass_run_slice(queued->pass, MIN(rows, COMMAND_ROWS - plan_context->rows));
    if (plan_context->rows == rows_before)
        plan_context->idle_effort += plan_context->effort - effort_before;
    if (queued->pass->finished)
        queue_entry_end_pass(broker, queued, queued->pass);
    else
        queue_entry_send_back(broker, queued);
}

/* A plan ends when it is spent, and does not skip ahead, so that lower priorities never get what is left. */
static void run_slices(Broker *broker, PlanContext *plan_context)
{
    int64_t rows;
    bool any_large = false;
    for (QueueEntry *queued = ready_queues_next(broker, plan_context, &rows); queued;
         queued = ready_queues_next(broker, plan_context, &rows)) {
        /* A second pass in one plan would not see what the first decided. */
        if (plan_context_has_preempted(plan_context, queued->job) || (queued->pass && queued->pass->finished))
            break;
        if (plan_context->passes.count && is_spent(broker, plan_context, queued))
            break;
        if (!queued->pass && needs_pinned_pass(broker, queued)) {
            if (!plan_context->passes.count)
                pinned_pass_begin(broker, queued, MAX(rows, COMMAND_ROWS / 2), plan_context->now_ns);
            break;
        }
        any_large = any_large || queued->ready->large;
        if (queued->job->allocs.count < SMALL_JOB_ALLOCS)
            throttle_note_small_job(&broker->throttle, plan_context->now_ns);
        run_slice(broker, plan_context, queued, rows);
    }
    if (any_large)
        throttle_note_large_plan(&broker->throttle, plan_context->now_ns);
}

void broker_begin_audit(Broker *broker)
{
    broker->auditing = true;
}

/* Nothing is ready, so a pass over any job should find nothing to do. Stops at the first that does. */
static void audit_some(Broker *broker, PlanContext *plan_context)
{
    TreeCursor cursor;
    JobEntry *entry =
        tree_seek(&broker->state->job_entries,
                  &(JobEntry){.namespace_name = broker->audit_namespace, .id = broker->audit_id}, &cursor);
    for (; entry && !broker->ready_queues.count && !plan_context->plan->parts.count; entry = tree_next(&cursor)) {
        if (plan_context->passes.count && is_spent(broker, plan_context, NULL))
            break;
        enqueue_job(broker, entry);
        broker->audited_index = broker->state->index;
        /* A job that is left ready is evaluated like any other. */
        if (!needs_pinned_pass(broker, entry->queue_entry))
            run_slice(broker, plan_context, entry->queue_entry, COMMAND_ROWS);
    }
    text_set(&broker->audit_namespace, entry ? entry->namespace_name : NULL);
    text_set(&broker->audit_id, entry ? entry->id : NULL);
    broker->auditing = entry != NULL;
    broker->counts.audits += !entry;
}

const Plan *broker_next_plan(Broker *broker, int64_t now_ns)
{
    if (broker->pinned_pass) {
        pinned_pass_continue(broker);
        return broker->plan;
    }
    if (!broker->plan)
        throttle_begin_if_due(&broker->throttle, now_ns);
    throttle_adjust(&broker->throttle, broker->facts_changed, now_ns);
    if (broker_next_time(broker) > now_ns)
        return NULL;
    assert(!broker->plan);
    int64_t timers_effort = run_timers(broker, now_ns);
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &broker->scheduler, now_ns);
    plan_context.effort = timers_effort;
    /* Work that is woken may have a higher priority than any that is ready. */
    if (!queues_consider(broker, &plan_context)) {
        broker->progress++;
        return NULL;
    }
    if (broker->ready_queues.count)
        run_slices(broker, &plan_context);
    else if (broker->auditing && !broker_has_news(broker) && !broker->fanouts.count)
        audit_some(broker, &plan_context);

    VEC_EACH (pass, &plan_context.passes) {
        QueueEntry *queued = pass->entry->queue_entry;
        if (queued)
            queued->pass = NULL;
        if (!pass->finished)
            queue_entry_end_pass(broker, queued, pass);
    }
    broker_take_plan(broker, &plan_context);
    broker->progress += !broker->plan && plan_context.passes.count;
    return broker->plan;
}

static void requeue_job(Broker *broker, const PlanPart *part)
{
    JobEntry *entry = state_job_entry(broker->state, part->namespace_name, part->job_id);
    if (entry)
        enqueue_job_first(broker, entry);
    broker->counts.dropped_parts++;
    broker->counts.placements -= (int64_t)part->placements.count;
    /* Later jobs were told that there was no room, when this part had taken it. */
    broker->rules_changed = broker->rules_changed || part->placements.count;
    /* And that there was nothing to evict, when this part had laid claim to it. */
    broker->rules_changed = broker->rules_changed || part->steps.count;
}

void broker_plan_done(Broker *broker, const Outcome *outcome, int64_t now_ns)
{
    assert(broker->plan);
    AUTO_RECORD Plan *plan = TAKE(broker->plan);
    broker->counts.plans++;
    broker->progress += outcome && !outcome->refusal;
    VEC_EACH (part, &plan->parts) {
        broker->counts.placements += (int64_t)part->placements.count;
        if (!outcome || outcome->refusal)
            requeue_job(broker, part);
    }
    if (!outcome)
        return;
    VEC_EACH (position, &outcome->dropped_parts)
        requeue_job(broker, plan->parts.items[position]);
    VEC_EACH (id, &outcome->rejected_nodes) {
        broker->counts.rejected_placements++;
        vec_push(&broker->backoffs, (Backoff){id, now_ns + NODE_BACKOFF});
        vec_push(&broker->scheduler.avoided, id);
    }
}

bool broker_has_work(const Broker *broker)
{
    return broker->plan || (broker->ready_queues.count && !state_cluster(broker->state)->scheduler->paused);
}

int64_t broker_progress(const Broker *broker)
{
    return broker->progress;
}

Reservation broker_reservation(const Broker *broker)
{
    return broker->scheduler.reservation;
}

static WaitingWork *waiting_work(BrokerStats *stats, const BlockedQueue *queue)
{
    WaitingWork wanted = {queue->placement_class->job->namespace_name,
                          .for_quota = queue->may_have_room && !queue->awake};
    for (size_t at = 0; at < stats->waiting.count; at++)
        if (stats->waiting.items[at].for_quota == wanted.for_quota &&
            text_equal(stats->waiting.items[at].namespace_name, wanted.namespace_name))
            return &stats->waiting.items[at];
    vec_push(&stats->waiting, wanted);
    return &vec_last(&stats->waiting);
}

BrokerStats broker_stats(const Broker *broker)
{
    BrokerStats stats = broker->counts;
    for (Link *link = broker->queues.first; link; link = link->next) {
        const BlockedQueue *queue = CONTAINER_OF(link, BlockedQueue, link);
        WaitingWork *work = waiting_work(&stats, queue);
        work->jobs += (int64_t)queue->waits.count;
        work->allocs += queue->allocs;
        amounts_add_queued(&work->amounts, queue, queue->allocs);
        for (Link *each_wait = queue->waits.first; each_wait; each_wait = each_wait->next) {
            int64_t since_ns = CONTAINER_OF(each_wait, Wait, link)->since_ns;
            if (!stats.oldest_waiting_since_ns || since_ns < stats.oldest_waiting_since_ns)
                stats.oldest_waiting_since_ns = since_ns;
        }
    }
    return stats;
}

int64_t broker_audit_repairs(const Broker *broker)
{
    return broker->counts.audit_repairs;
}
