/* Reads the broker's queues, and changes nothing that it plans by. */
#include "broker/queue_view.h"

#include "broker/index.h"
#include "state/batch.h"

/* Where judging takes several turns and nodes keep changing, a judgement this old will do. */
#define JUDGEMENT_LASTS (5 * SECOND)

const char *const wait_reason_names[] = {"full",  "reserved",  "quota",       "max_running", "no-nodes",
                                         "never", "after-job", "after-group", "stopping",    NULL};

/* How many of a gang the node could hold if it were empty, by its CPU, memory and disk. */
static int64_t count_places(const PlacementClass *placement_class, const NodeEntry *node)
{
    if (placement_class->group_hosts || placement_class->job_hosts)
        return 1;
    Amounts each = demand_amounts(&placement_class->demand, node->node), room = node->capacity;
    return MIN(MIN(room.cpu_mhz / MAX(each.cpu_mhz, 1), room.memory_mb / MAX(each.memory_mb, 1)),
               room.disk_mb / MAX(each.disk_mb, 1));
}

static WaitReason find_lasting_reason(const State *state, const PlacementClass *placement_class, int64_t *effort)
{
    bool has_nodes = false;
    int64_t places = 0;
    VEC_EACH (node, &state->node_slots) {
        if (!node || !node->takes_work)
            continue;
        const Need *unmet = node_filter_first_unmet(placement_class->filter, node);
        *effort += 1 + node_filter_effort(placement_class->filter, node);
        has_nodes |= !unmet || unmet->kind > NEED_POOL;
        if (!unmet && class_fits(placement_class, node, &(Usage){0}, effort))
            places += MAX(count_places(placement_class, node), 1);
        if (places >= placement_class->gang_size)
            return WAIT_FOR_ROOM;
    }
    /* More nodes of the same kind would do for a gang. */
    return has_nodes && !places ? WAIT_FOR_EVER : WAIT_FOR_NODES;
}

bool broker_judge_queues(Broker *broker, int64_t now_ns)
{
    int64_t effort = 0, nodes_index = broker->state->table_index[TABLE_NODES];
    for (Link *link = broker->queues.first; link; link = link->next) {
        BlockedQueue *queue = CONTAINER_OF(link, BlockedQueue, link);
        bool is_known = queue->judged_index > nodes_index;
        bool will_do = queue->judged_index && broker->was_judging_cut && now_ns - queue->judged_ns < JUDGEMENT_LASTS;
        if (is_known || will_do)
            continue;
        if (effort >= broker_plan_effort(broker)) {
            broker->was_judging_cut = true;
            return false;
        }
        queue->lasting_reason = (uint8_t)find_lasting_reason(broker->state, queue->placement_class, &effort);
        queue->judged_index = nodes_index + 1;
        queue->judged_ns = now_ns;
    }
    broker->was_judging_cut = false;
    return true;
}

static WaitReason reason_of_queue(PlanContext *plan_context, const BlockedQueue *queue)
{
    if (queue->lasting_reason)
        return queue->lasting_reason;
    PlacementClass *placement_class = queue->placement_class;
    OrchVerdict verdict;
    plan_context_admit(plan_context, placement_class, placement_class->gang_size, &verdict);
    return verdict.allowed < placement_class->gang_size && !queue->brings_room ? WAIT_FOR_QUOTA : WAIT_FOR_ROOM;
}

/* The next wait of one line. */
typedef struct {
    const Wait *wait;
    int64_t priority, turn;
    double share;
    WaitReason reason;
} Cursor;
typedef VEC(Cursor) Cursors;

static int compare_cursors(const void *a, const void *b)
{
    const Cursor *left = a, *right = b;
    return COMPARE(right->priority, left->priority) ?: COMPARE(left->share, right->share) ?: COMPARE(left->turn, right->turn);
}

static Wait *wait_at(Link *line_link)
{
    return line_link ? CONTAINER_OF(line_link, Wait, line_link) : NULL;
}

static Cursors find_lines(const Broker *broker, PlanContext *plan_context)
{
    Cursors cursors = {0};
    Accounts *accounts = &plan_context->accounts;
    for (Link *each = broker->queues.first; each; each = each->next) {
        const BlockedQueue *queue = CONTAINER_OF(each, BlockedQueue, link);
        const Job *job = queue->placement_class->job;
        Cursor cursor = {.priority = job->priority, .reason = reason_of_queue(plan_context, queue)};
        if (broker->scheduler.policies->any_shares)
            cursor.share = account_share(accounts, accounts_get(accounts, job->namespace_name));
        /* Within a queue, the order of the lines is what counts. */
        for (Link *link = queue->lines.first; link; link = link->next) {
            const Line *line = CONTAINER_OF(link, Line, link);
            cursor.wait = wait_at(line->waits.first);
            const QueueEntry *queued = cursor.wait->queued;
            int64_t last_turn = line->parent && queued->job->parent ? queued->job->parent->last_turn : 0;
            cursor.turn = MAX(MAX(queued->ticket, last_turn), cursor.turn + 1);
            vec_push(&cursors, cursor);
        }
    }
    vec_sort(&cursors, compare_cursors);
    return cursors;
}

/* A job that has just changed may still have the waits of its last version. */
static bool is_current(const Wait *wait)
{
    const JobEntry *entry = wait->queued->job;
    const Job *job = job_entry_job(entry);
    return job && !job->stop && wait->group < job->groups.count && !job_entry_is_cancelled(entry);
}

static WaitReason reason_of_wait(const Broker *broker, const Cursor *cursor)
{
    const JobEntry *job = cursor->wait->queued->job;
    bool is_reserved = broker->reserved == cursor->wait->queue && broker->scheduler.reservation.job == job;
    /* Room is also reserved within a quota that is full, and then the quota is what a user must know of. */
    if (is_reserved && cursor->reason != WAIT_FOR_QUOTA)
        return WAIT_FOR_RESERVED_ROOM;
    return cursor->reason < WAIT_FOR_NODES && job_entry_is_capped(job, 0) ? WAIT_FOR_CAP : cursor->reason;
}

/* Goes round the lines of one priority. Returns false if the visitor has had enough. */
static bool visit_lines(const Broker *broker, Cursor *cursors, size_t count, int64_t *position, QueueVisitor *visit,
                        void *context)
{
    while (count) {
        size_t kept = 0;
        for (Cursor *cursor = cursors; cursor < cursors + count; cursor++) {
            const Wait *wait = cursor->wait;
            if (is_current(wait) &&
                !visit(context, &(QueueItem){wait->queued->job, wait->group, ++*position, wait->allocs, wait->since_ns,
                                             reason_of_wait(broker, cursor)}))
                return false;
            if ((cursor->wait = wait_at(wait->line_link.next)))
                cursors[kept++] = *cursor;
        }
        count = kept;
    }
    return true;
}

static bool visit_held(const Broker *broker, const QueueEntry *queued, QueueVisitor *visit, void *context)
{
    const JobEntry *entry = queued->job;
    const Job *job = job_entry_job(entry);
    if (!job || job_entry_is_cancelled(entry))
        return true;
    bool awaits_job = job_entry_awaited(broker->state, entry);
    AUTO_PIPELINE Pipeline pipeline = pipeline_of(job, entry->tallies);
    for (size_t at = 0; at < job->groups.count; at++) {
        const Wait *wait = at < queued->wait_count ? queued->waits[at] : NULL;
        QueueItem item = {entry, at, .allocs = job_entry_queued(entry, at) - (wait ? wait->allocs : 0),
                          .since_ns = state_steady_time_of(broker->state, job->submit_time_ns, job->revision)};
        item.reason = awaits_job                             ? WAIT_FOR_JOB
                      : pipeline_awaited(&pipeline, at) >= 0 ? WAIT_FOR_STEP
                      : job->groups.items[at]->max_running   ? WAIT_FOR_CAP
                                                             : WAIT_FOR_STOP;
        if (item.allocs > 0 && entry->status != JOB_DEAD && !visit(context, &item))
            return false;
    }
    return true;
}

void broker_visit_queue(Broker *broker, int64_t now_ns, QueueVisitor *visit, void *context)
{
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &broker->scheduler, now_ns);
    AUTO_VEC Cursors cursors = find_lines(broker, &plan_context);
    int64_t position = 0;
    for (size_t first = 0, end = 0; first < cursors.count; first = end) {
        while (end < cursors.count && cursors.items[end].priority == cursors.items[first].priority)
            end++;
        if (!visit_lines(broker, &cursors.items[first], end - first, &position, visit, context))
            return;
    }
    for (Link *link = broker->held.first; link; link = link->next)
        if (!visit_held(broker, CONTAINER_OF(link, QueueEntry, held), visit, context))
            return;
}

static bool look_for_job(void *wanted, const QueueItem *item)
{
    QueueItem *found = wanted;
    if (item->job == found->job)
        found->position = item->position;
    return item->job != found->job;
}

int64_t broker_position_of(Broker *broker, int64_t now_ns, const JobEntry *job)
{
    QueueItem found = {.job = job};
    if (job->queue_entry && ((const QueueEntry *)job->queue_entry)->waits)
        broker_visit_queue(broker, now_ns, look_for_job, &found);
    return found.position;
}

/* Of a capped parent's children, only as many count as could start. */
static void add_line(QueueDemand *demand, const Line *line)
{
    int64_t starting = 0;
    for (const Wait *wait = wait_at(line->waits.first); wait && !job_entry_is_capped(wait->queued->job, starting);
         wait = wait_at(wait->line_link.next)) {
        if (!is_current(wait))
            continue;
        starting++;
        demand->jobs++;
        demand->allocs += wait->allocs;
        demand->since_ns = MIN(demand->since_ns, wait->since_ns);
    }
}

QueueDemands broker_demands(Broker *broker, int64_t now_ns)
{
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &broker->scheduler, now_ns);
    QueueDemands demands = {0};
    for (Link *each = broker->queues.first; each; each = each->next) {
        const BlockedQueue *queue = CONTAINER_OF(each, BlockedQueue, link);
        QueueDemand demand = {queue->placement_class, .since_ns = now_ns,
                              .reason = reason_of_queue(&plan_context, queue)};
        for (Link *link = queue->lines.first; link; link = link->next)
            add_line(&demand, CONTAINER_OF(link, Line, link));
        /* More nodes would not start what is beyond its quota, or what runs on every node. */
        OrchVerdict verdict = {.allowed = demand.allocs};
        if (demand.allocs && !queue->brings_room)
            plan_context_admit(&plan_context, queue->placement_class, demand.allocs, &verdict);
        demand.allocs = verdict.allowed - verdict.allowed % queue->placement_class->gang_size;
        demand.jobs = MIN(demand.jobs, demand.allocs);
        if (demand.allocs && !job_is_per_node(queue->placement_class->job))
            vec_push(&demands, demand);
    }
    return demands;
}
