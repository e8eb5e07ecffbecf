/* The jobs that are ready, and the order in which they get their time slices. */
#include "broker/index.h"

/* While others wait for a time slice. A pass reads all of a job's allocations, so a large job's time slice is longer,
 * to be worth that. If a policy orders the namespaces, it is asked again after every row. */
enum {
    SLICE_ROWS = 100,
    ALLOCS_PER_SLICE_ROW = 4,
    LARGE_JOB_ALLOCS = 5000
};

static int compare_ready_queues(const void *a, const void *b)
{
    const ReadyQueue *left = a, *right = b;
    int order = COMPARE(right->priority, left->priority);
    order = order ? order : COMPARE(left->large, right->large);
    return order ? order : text_compare(left->namespace_name, right->namespace_name);
}

static uint64_t ticket_of(const void *queued)
{
    return (uint64_t)((const QueueEntry *)queued)->ticket;
}

static int compare_jobs(const QueueEntry *left, const QueueEntry *right)
{
    return text_compare(left->job->id, right->job->id)
               ?: text_compare(left->job->namespace_name, right->job->namespace_name);
}

static int compare_tickets(const void *a, const void *b)
{
    return COMPARE(ticket_of(a), ticket_of(b)) ?: compare_jobs(a, b);
}

static uint64_t turn_of(const void *queued)
{
    return (uint64_t)((const QueueEntry *)queued)->turn;
}

static int compare_turns(const void *a, const void *b)
{
    return COMPARE(turn_of(a), turn_of(b)) ?: compare_tickets(a, b);
}

static int compare_retries(const void *a, const void *b)
{
    const QueueEntry *left = a, *right = b;
    return COMPARE(left->retry_ns, right->retry_ns) ?: compare_jobs(left, right);
}

static const TreeOrder ready_queue_order = {.compare = compare_ready_queues};
static const TreeOrder ticket_order = {.prefix = ticket_of, .compare = compare_tickets};
static const TreeOrder turn_order = {.prefix = turn_of, .compare = compare_turns};
static const TreeOrder retry_order = {.compare = compare_retries};

void ready_queues_init(Broker *broker)
{
    broker->ready_queues.order = &ready_queue_order;
    broker->retries.order = &retry_order;
}

static ReadyQueue *ready_queue_for(Broker *broker, const JobEntry *entry)
{
    /* Stopping only frees room, so it goes before all else. */
    const Job *job = job_entry_job(entry);
    bool stops = !job || job->stop;
    ReadyQueue wanted = {
        .priority = stops ? INT64_MAX : job->priority,
        .large = !stops && entry->allocs.count >= LARGE_JOB_ALLOCS,
        .namespace_name = broker->scheduler.policies->any_shares ? entry->namespace_name : NULL,
        .entries = {.order = &turn_order},
    };
    ReadyQueue *ready = tree_find(&broker->ready_queues, &wanted);
    if (!ready) {
        wanted.namespace_name = xstrdup(wanted.namespace_name);
        ready = xmemdup(&wanted, sizeof wanted);
        tree_put(&broker->ready_queues, ready);
    }
    return ready;
}

static void take_turn(ReadyQueue *ready, QueueEntry *queued)
{
    const JobEntry *parent = queued->job->parent;
    queued->turn = MAX(queued->ticket, parent ? parent->last_turn : 0);
    tree_put(&ready->entries, queued);
}

static void join_ready_queue(ReadyQueue *ready, QueueEntry *queued)
{
    const JobEntry *parent = queued->job->parent;
    Siblings *siblings = parent ? hash_get(&ready->siblings, &parent, sizeof(void *)) : NULL;
    if (parent && !siblings) {
        siblings = xmemdup(&(Siblings){parent, {.order = &ticket_order}}, sizeof *siblings);
        hash_put(&ready->siblings, &parent, sizeof(void *), siblings);
    }
    QueueEntry *first = siblings ? tree_first(&siblings->entries) : NULL;
    if ((queued->siblings = siblings))
        tree_put(&siblings->entries, queued);
    if (first && compare_tickets(first, queued) < 0)
        return;
    if (first)
        tree_remove(&ready->entries, first);
    take_turn(ready, queued);
}

static void leave_ready_queue(ReadyQueue *ready, QueueEntry *queued)
{
    Siblings *siblings = TAKE(queued->siblings);
    bool has_turn = !siblings || tree_first(&siblings->entries) == queued;
    if (has_turn)
        tree_remove(&ready->entries, queued);
    if (!siblings)
        return;
    tree_remove(&siblings->entries, queued);
    if (!siblings->entries.count)
        free(hash_remove(&ready->siblings, &siblings->parent, sizeof(void *)));
    else if (has_turn)
        take_turn(ready, tree_first(&siblings->entries));
}

void queue_entry_make_unready(Broker *broker, QueueEntry *queued)
{
    ReadyQueue *ready = TAKE(queued->ready);
    if (!ready)
        return;
    assert(broker->counts.ready_jobs > 0);
    leave_ready_queue(ready, queued);
    broker->counts.ready_jobs--;
    if (!ready->entries.count) {
        tree_remove(&broker->ready_queues, ready);
        free(ready->namespace_name);
        hash_free(&ready->siblings);
        free(ready);
    }
}

void queue_entry_make_ready(Broker *broker, QueueEntry *queued)
{
    if (queued->ready)
        return;
    queued->ready = ready_queue_for(broker, queued->job);
    join_ready_queue(queued->ready, queued);
    broker->counts.ready_jobs++;
}

void queue_entry_renew_ticket(Broker *broker, QueueEntry *queued)
{
    assert(!queued->ready);
    queued->ticket = ++broker->last_ticket;
}

void queue_entry_send_back(Broker *broker, QueueEntry *queued)
{
    queue_entry_make_unready(broker, queued);
    queue_entry_renew_ticket(broker, queued);
    queue_entry_make_ready(broker, queued);
}

void enqueue_job(Broker *broker, JobEntry *job)
{
    QueueEntry *queued = job->queue_entry;
    if (!queued) {
        queued = job->queue_entry = NEW(QueueEntry);
        queued->job = job;
        queued->retry_ns = NEVER;
    }
    if (!queued->ready && !queued->waits)
        queue_entry_renew_ticket(broker, queued);
    queued->stale = true;
    broker->audited_index = 0;
    queue_entry_make_ready(broker, queued);
}

void enqueue_job_first(Broker *broker, JobEntry *job)
{
    enqueue_job(broker, job);
    QueueEntry *queued = job->queue_entry;
    queue_entry_make_unready(broker, queued);
    queued->ticket = 0;
    queue_entry_make_ready(broker, queued);
}

void queue_entry_set_retry(Broker *broker, QueueEntry *queued, int64_t retry_ns)
{
    if (queued->retry_ns != NEVER)
        tree_remove(&broker->retries, queued);
    queued->retry_ns = retry_ns;
    if (retry_ns != NEVER)
        tree_put(&broker->retries, queued);
}

static int64_t next_slice_time(const Broker *broker, const ReadyQueue *ready)
{
    return !ready ? NEVER : ready->large ? broker->throttle.until_ns : 0;
}

int64_t ready_queues_next_time(const Broker *broker)
{
    return next_slice_time(broker, tree_first(&broker->ready_queues));
}

static double share_of(PlanContext *plan_context, const ReadyQueue *ready)
{
    return account_share(&plan_context->accounts, accounts_get(&plan_context->accounts, ready->namespace_name));
}

QueueEntry *ready_queues_next(Broker *broker, PlanContext *plan_context, int64_t *slice_rows)
{
    TreeCursor cursor;
    const ReadyQueue *first = tree_seek(&broker->ready_queues, NULL, &cursor);
    if (next_slice_time(broker, first) > plan_context->now_ns)
        return NULL;
    QueueEntry *best = tree_first(&first->entries);
    bool shared = first->entries.count > 1 || (best->siblings && best->siblings->entries.count > 1), by_policy = false;
    for (const ReadyQueue *ready = tree_next(&cursor);
         next_slice_time(broker, ready) <= plan_context->now_ns && ready->priority == first->priority;
         ready = tree_next(&cursor)) {
        QueueEntry *rival = tree_first(&ready->entries);
        bool foreign = !text_equal(ready->namespace_name, best->ready->namespace_name);
        double lead = foreign ? share_of(plan_context, best->ready) - share_of(plan_context, ready) : 0;
        if (lead > 0 || (lead == 0 && rival->turn < best->turn))
            best = rival;
        shared = true;
        by_policy = by_policy || foreign;
        plan_context->effort += 4;
    }
    int64_t shared_rows = MIN(SLICE_ROWS + (int64_t)best->job->allocs.count / ALLOCS_PER_SLICE_ROW, COMMAND_ROWS / 2);
    *slice_rows = by_policy ? 1 : shared ? shared_rows : COMMAND_ROWS;
    return best;
}

void broker_note_node(Broker *broker, Id node_id)
{
    broker->audited_index = 0;
    hash_put(&broker->changed_nodes, &node_id, sizeof node_id, broker);
}
