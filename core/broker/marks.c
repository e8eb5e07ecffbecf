/* The jobs that are ready, and the order in which they get their turns. */
#include "broker/index.h"

/* While others wait for a turn. A look reads all of a job's allocations, so a large job's turn is longer, to be worth
 * that. If a policy orders the namespaces, it is asked again after every row. */
enum {
    TURN_ROWS = 100,
    ALLOCS_PER_TURN_ROW = 4
};

static int compare_lanes(const void *a, const void *b)
{
    const Lane *left = a, *right = b;
    return left->priority != right->priority ? COMPARE(right->priority, left->priority)
                                             : text_compare(left->namespace_name, right->namespace_name);
}

static uint64_t ticket_of(const void *mark)
{
    return (uint64_t)((const Mark *)mark)->ticket;
}

static int compare_tickets(const void *a, const void *b)
{
    return COMPARE(ticket_of(a), ticket_of(b));
}

static int compare_retries(const void *a, const void *b)
{
    const Mark *left = a, *right = b;
    int order = COMPARE(left->retry_ns, right->retry_ns);
    order = order ? order : text_compare(left->job->id, right->job->id);
    return order ? order : text_compare(left->job->namespace_name, right->job->namespace_name);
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
    Lane wanted = {
        .priority = job && !job->stop ? job->priority : INT64_MAX,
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

Mark *marks_next(Broker *broker, Round *round, int64_t *turn_rows)
{
    TreeCursor cursor;
    const Lane *first = tree_seek(&broker->lanes, NULL, &cursor);
    if (!first)
        return NULL;
    Mark *best = tree_first(&first->marks);
    *turn_rows = first->marks.count > 1
                     ? MIN(TURN_ROWS + (int64_t)best->job->allocs.count / ALLOCS_PER_TURN_ROW, COMMAND_ROWS / 2)
                     : COMMAND_ROWS;
    for (const Lane *lane = tree_next(&cursor); lane && lane->priority == first->priority; lane = tree_next(&cursor)) {
        Mark *rival = tree_first(&lane->marks);
        double lead = account_share(&round->accounts, accounts_get(&round->accounts, best->job->namespace_name)) -
                      account_share(&round->accounts, accounts_get(&round->accounts, lane->namespace_name));
        if (lead > 0 || (lead == 0 && rival->ticket < best->ticket))
            best = rival;
        *turn_rows = 1;
        round->effort += 4;
    }
    return best;
}
