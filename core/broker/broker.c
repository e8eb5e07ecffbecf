/* Makes each plan: takes note of what changed, and gives the ready jobs their turns. */
#include "broker/index.h"

/* In nodes and allocations looked at: some milliseconds. */
enum {
    ROUND_EFFORT = 200000,
    LOOK_EFFORT = 40,
    SMALL_JOB_ALLOCS = 100,
    FEW_LOOKS = 8
};
#define NODE_BACKOFF (10 * SECOND)

static bool may_have_work(const JobEntry *entry)
{
    return entry->busy || entry->pending_evals || entry->blocked_evals || entry->delayed_eval ||
           deployment_is_active(entry->deployment);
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
    broker->next_hold_ns = NEVER;
    marks_init(broker);
    state_observe(state, &broker_observer, broker);

    AUTO_VEC VEC(JobEntry *) jobs = {0};
    TREE_EACH (JobEntry, entry, &state->job_entries)
        if (may_have_work(entry))
            vec_push(&jobs, entry);
    vec_sort(&jobs, compare_ages);
    VEC_EACH (entry, &jobs)
        if (!seems_complete(entry))
            mark_job(broker, entry);
    /* Looking at the others takes seconds in a large cluster, and finds little. Their tickets are given out again, so
     * that new work takes turns with them rather than wait for them all. */
    int64_t last_urgent = broker->last_ticket;
    VEC_EACH (entry, &jobs)
        mark_job(broker, entry);
    broker->last_ticket = last_urgent;
    return broker;
}

void broker_free(Broker *broker)
{
    if (!broker)
        return;
    state_forget_observer(broker->state, broker);
    TREE_EACH (JobEntry, entry, &broker->state->job_entries)
        mark_free(broker, entry->broker_mark);
    scheduler_free(&broker->scheduler);
    hash_free(&broker->changed_nodes);
    vec_free(&broker->backoffs);
    record_unref(broker->plan);
    free(broker->audit_namespace);
    free(broker->audit_id);
    free(broker);
}

int64_t broker_next_time(const Broker *broker)
{
    const Cluster *cluster = state_cluster(broker->state);
    if (broker->plan || !cluster || cluster->scheduler->paused)
        return NEVER;
    bool has_news = broker->changed_nodes.count || broker->use_changed || broker->rules_changed;
    /* The audit runs only while no job is ready, since it takes any work that it finds for a fault. */
    bool can_audit = broker->auditing && !broker->lanes.count;
    if (has_news || can_audit || broker->rest.is_due)
        return 0;
    const Mark *retry = tree_first(&broker->retries);
    int64_t next_ns = broker->held ? broker->hold_until_ns : broker->next_hold_ns;
    next_ns = MIN(next_ns, marks_next_time(broker));
    next_ns = MIN(next_ns, retry ? retry->retry_ns : NEVER);
    return MIN(next_ns, broker->backoffs.count ? broker->backoffs.items[0].until_ns : NEVER);
}

static void run_timers(Broker *broker, int64_t now_ns)
{
    for (Mark *mark = tree_first(&broker->retries); mark && mark->retry_ns <= now_ns;
         mark = tree_first(&broker->retries)) {
        mark_set_retry(broker, mark, NEVER);
        mark_job(broker, mark->job);
    }
    while (broker->backoffs.count && broker->backoffs.items[0].until_ns <= now_ns) {
        broker_note_node(broker, broker->backoffs.items[0].node_id);
        vec_remove(&broker->backoffs, 0);
        vec_remove(&broker->scheduler.avoided, 0);
    }
    hold_review(broker, now_ns);
}

static void finish_look(Broker *broker, Mark *mark, const Look *look)
{
    int64_t retry_ns = look->next_look_ns, placed = 0;
    VEC_EACH (group, &look->groups) {
        retry_ns = MIN(retry_ns, group.next_retry_ns);
        placed += group.placed + group.replaced;
    }
    mark_set_retry(broker, mark, retry_ns);
    if (placed)
        mark_renew_ticket(broker, mark);
    mark->paced = look->paced;
    if (look->watches_nodes || (look->groups.count && job_is_per_node(look->job) && !look->row->closed))
        list_append(&broker->per_node, &mark->per_node);
    else
        link_remove(&mark->per_node);
    queues_settle(broker, mark, look);
    /* Leaving one queue must not make it ready again as the first in another that it is leaving too. */
    mark_leave_lane(broker, mark);
    mark_tidy(broker, mark);
}

/* `next` may be NULL. */
static bool is_spent(const Round *round, const Mark *next)
{
    if (round->rows >= COMMAND_ROWS)
        return true;
    /* A few small jobs share the plan of a costly one, rather than wait for another as costly. */
    if (next && !next->look && next->job->allocs.count < SMALL_JOB_ALLOCS && round->looks.count < FEW_LOOKS)
        return false;
    /* A look that was costly to begin may go on for longer, or the next round would only pay for it again. */
    if (next && next->look)
        return round->effort >= 2 * ROUND_EFFORT;
    /* Looks that find nothing to do fill no plan, and only hold up what is in it. */
    return round->effort >= ROUND_EFFORT || round->idle_effort >= ROUND_EFFORT / 8;
}

static void take_turn(Broker *broker, Round *round, Mark *mark, int64_t rows)
{
    assert(mark->lane && round->rows < COMMAND_ROWS);
    /* The mark is cleared before the look, so a change from here on marks the job again. */
    mark_leave_lane(broker, mark);
    int64_t effort_before = round->effort, rows_before = round->rows;
    if (!mark->look) {
        mark->look = look_begin(round, mark->job, mark->job->row);
        round->effort += LOOK_EFFORT;
    }
    look_take_turn(mark->look, MIN(rows, COMMAND_ROWS - round->rows));
    if (round->rows == rows_before)
        round->idle_effort += round->effort - effort_before;
    if (mark->look->finished) {
        finish_look(broker, mark, mark->look);
    } else {
        mark_renew_ticket(broker, mark);
        mark_make_ready(broker, mark);
    }
}

/* A round ends when it is spent, and does not skip ahead, so that lower priorities never get what is left. */
static void take_turns(Broker *broker, Round *round)
{
    int64_t rows;
    bool any_large = false;
    for (Mark *mark = marks_next(broker, round, &rows); mark; mark = marks_next(broker, round, &rows)) {
        /* A second look in one round would not see what the first decided. */
        if (round_has_preempted(round, mark->job) || (mark->look && mark->look->finished))
            break;
        if (round->looks.count && is_spent(round, mark))
            break;
        any_large = any_large || mark->lane->large;
        if (mark->job->allocs.count < SMALL_JOB_ALLOCS)
            rest_note_small_job(&broker->rest, round->now_ns);
        take_turn(broker, round, mark, rows);
    }
    if (any_large)
        rest_note_large_round(&broker->rest, round->now_ns);
}

void broker_begin_audit(Broker *broker)
{
    broker->auditing = true;
}

/* Nothing is ready, so a look at any job should find nothing to do. Stops at the first that does. */
static void audit_some(Broker *broker, Round *round)
{
    TreeCursor cursor;
    JobEntry *entry =
        tree_seek(&broker->state->job_entries,
                  &(JobEntry){.namespace_name = broker->audit_namespace, .id = broker->audit_id}, &cursor);
    for (; entry && !is_spent(round, NULL) && !round->plan->parts.count; entry = tree_next(&cursor)) {
        mark_job(broker, entry);
        take_turn(broker, round, entry->broker_mark, COMMAND_ROWS);
        broker->counts.audit_repairs += round->plan->parts.count > 0;
    }
    text_set(&broker->audit_namespace, entry ? entry->namespace_name : NULL);
    text_set(&broker->audit_id, entry ? entry->id : NULL);
    broker->auditing = entry != NULL;
    broker->counts.audits += !entry;
}

const Plan *broker_next_plan(Broker *broker, int64_t now_ns)
{
    if (!broker->plan)
        rest_begin_if_due(&broker->rest, now_ns);
    rest_adjust(&broker->rest, broker->facts_changed, now_ns);
    if (broker_next_time(broker) > now_ns)
        return NULL;
    assert(!broker->plan);
    run_timers(broker, now_ns);
    AUTO_ROUND Round round;
    round_begin(&round, &broker->scheduler, now_ns);
    queues_consider(broker, &round);
    if (broker->lanes.count)
        take_turns(broker, &round);
    else if (broker->auditing)
        audit_some(broker, &round);

    VEC_EACH (look, &round.looks) {
        Mark *mark = look->entry->broker_mark;
        if (mark)
            mark->look = NULL;
    }
    broker->plan = round.plan->parts.count ? record_ref(round.plan) : NULL;
    broker->progress += !broker->plan && round.looks.count;
    return broker->plan;
}

static void look_again(Broker *broker, const PlanPart *part)
{
    JobEntry *entry = state_job_entry(broker->state, part->namespace_name, part->job_id);
    if (entry)
        mark_job(broker, entry);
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
            look_again(broker, part);
    }
    if (!outcome)
        return;
    VEC_EACH (position, &outcome->dropped_parts)
        look_again(broker, plan->parts.items[position]);
    VEC_EACH (id, &outcome->rejected_nodes) {
        broker->counts.rejected_placements++;
        vec_push(&broker->backoffs, (Backoff){id, now_ns + NODE_BACKOFF});
        vec_push(&broker->scheduler.avoided, id);
    }
}

bool broker_has_work(const Broker *broker)
{
    return broker->plan || (broker->lanes.count && !state_cluster(broker->state)->scheduler->paused);
}

int64_t broker_progress(const Broker *broker)
{
    return broker->progress;
}

Hold broker_hold(const Broker *broker)
{
    return broker->scheduler.hold;
}

static WaitingWork *waiting_work(BrokerStats *stats, const Queue *queue)
{
    WaitingWork wanted = {queue->shape->job->namespace_name, .for_quota = queue->may_have_room && !queue->awake};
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
        const Queue *queue = CONTAINER_OF(link, Queue, link);
        Amounts each = queue->shape->demand.amounts;
        WaitingWork *work = waiting_work(&stats, queue);
        work->jobs += (int64_t)queue->waits.count;
        work->allocs += queue->allocs;
        work->amounts.cpu_mhz = saturating_add(work->amounts.cpu_mhz, saturating_multiply(each.cpu_mhz, queue->allocs));
        work->amounts.memory_mb =
            saturating_add(work->amounts.memory_mb, saturating_multiply(each.memory_mb, queue->allocs));
        work->amounts.disk_mb = saturating_add(work->amounts.disk_mb, saturating_multiply(each.disk_mb, queue->allocs));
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
