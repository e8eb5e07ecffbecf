/* Tells each node what it should run. A pull waits until that changes. News of large jobs is paced, so that the fleet's
 * replies leave room for users, and slowly while the scheduler works them off: an answer costs as much as a dozen
 * placements, so each should carry many. */
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"
#include "model/record/record_wire.h"
#include "server/parts.h"
#include "server/pull_jobs.h"

enum {
    /* In allocations looked at: a millisecond or two. */
    TURN_EFFORT = 8000,
    ANSWER_EFFORT = 200,
    SENDING_EFFORT = 20,
    BYTES_PER_EFFORT = 256,
    /* The pace allows this many answers at once, and then one for each interval. */
    BURST = 256,
    LARGE_COUNT = 100,
    PACE_MS = 20,
};
#define BUSY_INTERVAL (4 * MILLISECOND)
#define IDLE_INTERVAL (MILLISECOND / 2)
/* After a large plan. Plans come with gaps, while the log is written and reports are applied. */
#define BUSY_FOR (200 * MILLISECOND)

typedef struct {
    Pulls *pulls;
    RpcRequest *request;
    PullRequest *asked;
    Alarm *deadline; /* while it waits */
    Link link;       /* in `waiting`, `due` or `paced` */
} Pull;

struct Pulls {
    Server *server;
    const Reports *reports;
    Hash by_node;
    List waiting, due, paced;
    Deferred *answer_soon;
    Alarm *answer_later;
    int64_t busy_until_ns, paced_until_ns; /* monotonic */
    size_t effort, planned_rows;
    PackedJobs packed_jobs;
};

static void forget_jobs(void *context)
{
    packed_jobs_free(&((Pulls *)context)->packed_jobs);
}

static bool needs_everything(const Server *server, const NodeEntry *node, const PullRequest *asked)
{
    return !id_equal(asked->epoch, server_epoch(server)) || asked->index < node->removed_index ||
           asked->index > server->state->index;
}

static int compare_ages(const void *a, const void *b)
{
    const Alloc *left = *(Alloc *const *)a, *right = *(Alloc *const *)b;
    return left->create_index != right->create_index ? COMPARE(left->create_index, right->create_index)
                                                     : id_compare(left->id, right->id);
}

static Error *answer(Pulls *pulls, RpcRequest *request, const PullRequest *asked)
{
    const State *state = pulls->server->state;
    if (!pulls->server->leader)
        return error_not_leading();
    const NodeEntry *node = state_node_entry(state, asked->node_id);
    if (!node || !node->node)
        return error_new(ERROR_NOT_FOUND, "node %s is not registered", ID_TEXT(asked->node_id));
    TRY(node_calls_check_holder(node->node, asked->instance));
    AUTO_RECORD PullReply *reply = record_new(&pull_reply_type);
    reply->epoch = server_epoch(pulls->server);
    reply->index = state->index;
    reply->full = needs_everything(pulls->server, node, asked);
    const Drain *drain = node->node->drain;
    if (drain && drain->force_at_ns)
        reply->drain_left_ns = MAX(drain->force_at_ns - server_now(pulls->server).steady_ns, 1);
    AUTO_VEC Volumes busy =
        id_is_set(asked->after_id) ? (Volumes){0} : volumes_of_node(&state->volume_operations, node->id);
    VEC_EACH (volume, &busy)
        vec_push(&reply->volumes, record_ref(volume));
    const Alloc last = {.id = asked->after_id, .create_index = asked->after_create_index}, *after = &last;
    AUTO_VEC Allocs due = {0};
    for (size_t at = 0; at < node->allocs.count; at++) {
        Alloc *alloc = node->allocs.items[at];
        alloc_prefetch(&node->allocs, at);
        if ((reply->full || alloc->desired_index > asked->index) && compare_ages(&alloc, &after) > 0 &&
            !alloc_awaits_quota(alloc))
            vec_push(&due, alloc);
    }
    vec_sort(&due, compare_ages);
    pull_reply_fill(reply, &due, &pulls->packed_jobs);
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, reply);
    pulls->effort += node->allocs.count + SENDING_EFFORT * reply->allocs.count + bytes.size / BYTES_PER_EFFORT;
    rpc_reply(request, bytes.data, bytes.size);
    return NULL;
}

static void end_pull(void *context)
{
    Pull *pull = context;
    Error *error = answer(pull->pulls, pull->request, pull->asked);
    if (error)
        rpc_reply_error(pull->request, error);
    hash_remove(&pull->pulls->by_node, &pull->asked->node_id, sizeof(Id));
    link_remove(&pull->link);
    alarm_free(pull->deadline);
    record_unref(pull->asked);
    free(pull);
}

static void answer_some(void *context)
{
    LOOP_ACTIVITY("telling nodes of their allocations");
    Pulls *pulls = context;
    int64_t now_ns = clock_monotonic_ns();
    bool busy = now_ns < pulls->busy_until_ns;
    int64_t interval_ns = busy ? BUSY_INTERVAL : IDLE_INTERVAL;
    pulls->paced_until_ns = MAX(pulls->paced_until_ns, now_ns - BURST * interval_ns);
    for (pulls->effort = 0; pulls->due.first || pulls->paced.first; pulls->effort += ANSWER_EFFORT) {
        bool paced = !pulls->due.first;
        /* Each answer brings a report. */
        if (paced && (pulls->paced_until_ns > now_ns || reports_are_behind(pulls->reports))) {
            alarm_set(pulls->answer_later, PACE_MS);
            return;
        }
        if (pulls->effort >= TURN_EFFORT) {
            deferred_schedule(pulls->answer_soon);
            return;
        }
        pulls->paced_until_ns += paced ? interval_ns : 0;
        end_pull(CONTAINER_OF(pulls->due.first ? pulls->due.first : pulls->paced.first, Pull, link));
    }
    if (!busy)
        forget_jobs(pulls);
    else if (pulls->packed_jobs.bytes)
        alarm_set(pulls->answer_later, BUSY_FOR / MILLISECOND);
}

static void make_due(Pull *pull, bool may_wait)
{
    List *queue = may_wait ? &pull->pulls->paced : &pull->pulls->due;
    if (pull->link.list == queue || pull->link.list == &pull->pulls->due)
        return;
    list_append(queue, &pull->link);
    deferred_schedule(pull->pulls->answer_soon);
}

bool pulls_answer_now(Pulls *pulls, Id node_id)
{
    Pull *pull = hash_get(&pulls->by_node, &node_id, sizeof node_id);
    bool is_waiting = pull;
    if (is_waiting)
        end_pull(pull);
    return is_waiting;
}

void pulls_take(Pulls *pulls, RpcRequest *request, PullRequest *asked)
{
    const State *state = pulls->server->state;
    const NodeEntry *node = state_node_entry(state, asked->node_id);
    pulls_answer_now(pulls, node->id);
    Pull *pull = NEW(Pull);
    *pull = (Pull){pulls, request, .asked = record_ref(asked)};
    hash_put(&pulls->by_node, &node->id, sizeof(Id), pull);
    rpc_request_watch(request, end_pull, pull);
    /* A node that has never been drained need not hear of its own changes. */
    bool drain_may_differ = node->node && node->node->last_drain && asked->index < node->node_index;
    if (asked->wait_ns <= 0 || asked->index < node->desired_index || drain_may_differ ||
        needs_everything(pulls->server, node, asked)) {
        make_due(pull, asked->wait_ns > 0 && asked->index);
        return;
    }
    list_append(&pulls->waiting, &pull->link);
    pull->deadline = alarm_new(pulls->server->loop, end_pull, pull);
    alarm_set(pull->deadline, MIN((int64_t)timer_ms(asked->wait_ns), rpc_request_timeout_ms(request)));
}

static bool changes_drain(const Change *change)
{
    const Node *before = change->before, *after = change->after;
    return change->table == TABLE_NODES && before && after && before->drain != after->drain;
}

static void changed(void *context, const Change *change)
{
    Pulls *pulls = context;
    const NodeEntry *node = change->node;
    if (!node || (node->node && node->desired_index != pulls->server->state->index && !changes_drain(change)))
        return;
    Pull *pull = hash_get(&pulls->by_node, &node->id, sizeof node->id);
    const Alloc *alloc = change->table == TABLE_ALLOCS ? change->after : NULL;
    pulls->planned_rows += change->planned;
    if (pull)
        make_due(pull, !alloc || alloc_group(alloc)->count >= LARGE_COUNT);
}

static void applied(void *context, unsigned tables)
{
    Pulls *pulls = context;
    if (tables && pulls->planned_rows >= COMMAND_ROWS / 4)
        pulls->busy_until_ns = clock_monotonic_ns() + BUSY_FOR;
    pulls->planned_rows = 0;
}

Pulls *pulls_start(Server *server, const Reports *reports)
{
    /* A restore may give a revision another meaning. */
    static const StateObserver observer = {.changed = changed, .applied = applied, .restored = forget_jobs};
    Pulls *pulls = NEW(Pulls);
    pulls->server = server;
    pulls->reports = reports;
    pulls->answer_soon = deferred_new(server->loop, answer_some, pulls);
    pulls->answer_later = alarm_new(server->loop, answer_some, pulls);
    state_observe(server->state, &observer, pulls);
    return pulls;
}

/* Thousands of answers take too long for one turn, so they go out as others do. */
void pulls_dismiss(Pulls *pulls)
{
    List *const queues[] = {&pulls->waiting, &pulls->paced};
    for (size_t at = 0; at < COUNT_OF(queues); at++)
        while (queues[at]->first)
            make_due(CONTAINER_OF(queues[at]->first, Pull, link), false);
}

void pulls_stop(Pulls *pulls)
{
    pulls_dismiss(pulls);
    while (pulls->due.first)
        end_pull(CONTAINER_OF(pulls->due.first, Pull, link));
    state_forget_observer(pulls->server->state, pulls);
    deferred_free(pulls->answer_soon);
    alarm_free(pulls->answer_later);
    forget_jobs(pulls);
    hash_free(&pulls->by_node);
    free(pulls);
}
