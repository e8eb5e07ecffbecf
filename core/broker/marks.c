/* The jobs that are ready, and the order in which they get their turns. */
#include "broker/index.h"

/* While others wait for a turn. A look reads all of a job's allocations, so a large job's turn is longer, to be worth
 * that. If a policy orders the namespaces, it is asked again after every row. */
enum {
    TURN_ROWS = 100,
    ALLOCS_PER_TURN_ROW = 4,
    LARGE_JOB_ALLOCS = 5000
};

static int compare_lanes(const void *a, const void *b)
{
    const Lane *left = a, *right = b;
    int order = COMPARE(right->priority, left->priority);
    order = order ? order : COMPARE(left->large, right->large);
    return order ? order : text_compare(left->namespace_name, right->namespace_name);
}

static uint64_t ticket_of(const void *mark)
{
    return (uint64_t)((const Mark *)mark)->ticket;
}

static int compare_jobs(const Mark *left, const Mark *right)
{
    return text_compare(left->job->id, right->job->id)
               ?: text_compare(left->job->namespace_name, right->job->namespace_name);
}

static int compare_tickets(const void *a, const void *b)
{
    return COMPARE(ticket_of(a), ticket_of(b)) ?: compare_jobs(a, b);
}

static int compare_retries(const void *a, const void *b)
{
    const Mark *left = a, *right = b;
    return COMPARE(left->retry_ns, right->retry_ns) ?: compare_jobs(left, right);
}

static const TreeOrder lane_order = {.compare = compare_lanes};
static const TreeOrder ticket_order = {.prefix = ticket_of, .compare = compare_tickets};
static const TreeOrder retry_order = {.compare = compare_retries};

void marks_init(Broker *broker)
{
    broker->lanes.order = &lane_order;
    broker->retries.order = &retry_order;
}

static Lane *lane_for(Broker *broker, const JobEntry *entry)
{
    /* Stopping only frees room, so it goes before all else. */
    const Job *job = job_entry_job(entry);
    bool stops = !job || job->stop;
    Lane wanted = {
        .priority = stops ? INT64_MAX : job->priority,
        .large = !stops && entry->allocs.count >= LARGE_JOB_ALLOCS,
        .namespace_name = broker->scheduler.policies->any_shares ? entry->namespace_name : NULL,
        .marks = {.order = &ticket_order},
    };
    Lane *lane = tree_find(&broker->lanes, &wanted);
    if (!lane) {
        wanted.namespace_name = xstrdup(wanted.namespace_name);
        lane = xmemdup(&wanted, sizeof wanted);
        tree_put(&broker->lanes, lane);
    }
    return lane;
}

void mark_leave_lane(Broker *broker, Mark *mark)
{
    Lane *lane = TAKE(mark->lane);
    if (!lane)
        return;
    assert(broker->counts.ready_jobs > 0);
    tree_remove(&lane->marks, mark);
    broker->counts.ready_jobs--;
    if (!lane->marks.count) {
        tree_remove(&broker->lanes, lane);
        free(lane->namespace_name);
        free(lane);
    }
}

void mark_make_ready(Broker *broker, Mark *mark)
{
    if (mark->lane)
        return;
    mark->lane = lane_for(broker, mark->job);
    tree_put(&mark->lane->marks, mark);
    broker->counts.ready_jobs++;
}

void mark_renew_ticket(Broker *broker, Mark *mark)
{
    assert(!mark->lane);
    mark->ticket = ++broker->last_ticket;
}

void mark_job(Broker *broker, JobEntry *job)
{
    Mark *mark = job->broker_mark;
    if (!mark) {
        mark = job->broker_mark = NEW(Mark);
        mark->job = job;
        mark->retry_ns = NEVER;
    }
    if (!mark->lane && !mark->waits)
        mark_renew_ticket(broker, mark);
    mark_make_ready(broker, mark);
}

void mark_set_retry(Broker *broker, Mark *mark, int64_t retry_ns)
{
    if (mark->retry_ns != NEVER)
        tree_remove(&broker->retries, mark);
    mark->retry_ns = retry_ns;
    if (retry_ns != NEVER)
        tree_put(&broker->retries, mark);
}

static int64_t next_turn_time(const Broker *broker, const Lane *lane)
{
    return !lane ? NEVER : lane->large ? broker->rest.until_ns : 0;
}

int64_t marks_next_time(const Broker *broker)
{
    return next_turn_time(broker, tree_first(&broker->lanes));
}

static double share_of(Round *round, const Lane *lane)
{
    return account_share(&round->accounts, accounts_get(&round->accounts, lane->namespace_name));
}

Mark *marks_next(Broker *broker, Round *round, int64_t *turn_rows)
{
    TreeCursor cursor;
    const Lane *first = tree_seek(&broker->lanes, NULL, &cursor);
    if (next_turn_time(broker, first) > round->now_ns)
        return NULL;
    Mark *best = tree_first(&first->marks);
    bool shared = first->marks.count > 1, by_policy = false;
    for (const Lane *lane = tree_next(&cursor);
         next_turn_time(broker, lane) <= round->now_ns && lane->priority == first->priority;
         lane = tree_next(&cursor)) {
        Mark *rival = tree_first(&lane->marks);
        bool foreign = !text_equal(lane->namespace_name, best->lane->namespace_name);
        double lead = foreign ? share_of(round, best->lane) - share_of(round, lane) : 0;
        if (lead > 0 || (lead == 0 && rival->ticket < best->ticket))
            best = rival;
        shared = true;
        by_policy = by_policy || foreign;
        round->effort += 4;
    }
    int64_t shared_rows = MIN(TURN_ROWS + (int64_t)best->job->allocs.count / ALLOCS_PER_TURN_ROW, COMMAND_ROWS / 2);
    *turn_rows = by_policy ? 1 : shared ? shared_rows : COMMAND_ROWS;
    return best;
}

void broker_note_node(Broker *broker, Id node_id)
{
    hash_put(&broker->changed_nodes, &node_id, sizeof node_id, broker);
}
