/* Answers the clients: registration, heartbeats, pulls of their work, and reports. */
#include "base/clock.h"
#include "base/log.h"
#include "model/protocol.h"
#include "model/record_wire.h"
#include "server/members.h"
#include "server/parts.h"

enum {
    PIECE_ALLOCS = 5000,
    PIECE_BYTES = 2 << 20
};

typedef VEC(RpcRequest *) RpcRequests;

/* A pull that waits for its node's work to change. */
typedef struct {
    NodeCalls *calls;
    RpcRequest *request;
    PullRequest *asked;
    Alarm *deadline;
    Link link; /* in `waiting` or `woken` */
} Pull;

/* The reports of one turn of the loop, from any nodes, go in one command. */
typedef struct {
    ReportAllocs *command;
    RpcRequests requests;
} Batch;

struct NodeCalls {
    Server *server;
    Hash pulls; /* by node */
    List waiting, woken;
    Batch *batch;
    Soon *flush;
};

static void reply(RpcRequest *request, const void *record)
{
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, record);
    rpc_reply(request, bytes.data, bytes.size);
}

static Error *read_call(const NodeCalls *calls, const Type *type, const void *data, size_t size, void *record)
{
    return calls->server->leader ? record_unpack(type, data, size, WIRE_MESSAGE, record) : error_not_leading();
}

static Error *identify(const NodeCalls *calls, Id node_id, Id secret, const Node **node)
{
    *node = state_node(calls->server->state, node_id);
    if (!*node)
        return error_new(ERROR_NOT_FOUND, "node %s is not registered", ID_TEXT(node_id));
    /* Without an early exit, so that the time taken says nothing of the secret. */
    uint8_t difference = 0;
    for (size_t at = 0; at < sizeof secret.bytes; at++)
        difference |= secret.bytes[at] ^ (*node)->secret.bytes[at];
    if (difference)
        return error_new(ERROR_DENIED, "node %s is registered with another secret; two machines may share that id",
                         ID_TEXT(node_id));
    return NULL;
}

Error *node_calls_identify(const NodeCalls *calls, Id node_id, Id secret)
{
    const Node *node;
    return identify(calls, node_id, secret, &node);
}

typedef struct {
    Server *server;
    RpcRequest *request;
} Arrival;

/* A follower's welcome only points the way. */
static void welcome(Server *server, RpcRequest *request)
{
    const Cluster *cluster = state_cluster(server->state);
    AUTO_RECORD HeartbeatReply *answer = record_new(&heartbeat_reply_type);
    answer->region = xstrdup(cluster->region);
    answer->interval_ns = server->leader ? heartbeats_interval_ns(server->leader->heartbeats) : 0;
    answer->leader = server->leader ? NULL : xstrdup(server_leader_address(server));
    VEC_EACH (member, &cluster->members)
        strings_add(&answer->servers, member->rpc_address);
    reply(request, answer);
}

static bool points_to_leader(const NodeCalls *calls, RpcRequest *request)
{
    bool follows = !calls->server->leader && server_leader_address(calls->server);
    if (follows)
        welcome(calls->server, request);
    return follows;
}

static void arrived(void *context, Outcome *outcome)
{
    AUTO_FREE Arrival *arrival = context;
    if (outcome->refusal || !arrival->server->leader)
        rpc_reply_error(arrival->request, outcome->refusal ? TAKE(outcome->refusal) : error_not_leading());
    else
        welcome(arrival->server, arrival->request);
}

/* Only a change is logged. `description` is NULL unless that has changed. */
static void hear(Server *server, RpcRequest *request, Id node_id, const Node *known, const Node *description)
{
    bool expected = heartbeats_hear(server->leader->heartbeats, node_id);
    if (!description && expected && known->status == NODE_READY) {
        welcome(server, request);
        return;
    }
    UpdateNodes back = {RECORD_OF(update_nodes_type), {&node_id, 1, 1}, NODES_READY};
    server_submit(server, description ? (const void *)description : &back, arrived,
                  xmemdup(&(Arrival){server, request}, sizeof(Arrival)));
}

static Error *serve_register(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD RegisterRequest *asked = NULL;
    TRY(read_call(calls, &register_request_type, data, size, &asked));
    Node *node = asked->node;
    TRY_WRAP(node_validate(node), "node %s", text_or_empty(node->name));
    const Node *known = state_node(calls->server->state, node->id);
    if (known)
        TRY(identify(calls, node->id, asked->secret, &known));
    node->secret = asked->secret;
    hear(calls->server, request, node->id, known, known && record_same_spec(known, node) ? NULL : node);
    return NULL;
}

static Error *serve_heartbeat(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD HeartbeatRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &heartbeat_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    hear(calls->server, request, node->id, node, NULL);
    return NULL;
}

static bool needs_everything(const State *state, const NodeEntry *node, const PullRequest *asked)
{
    return !id_equal(asked->epoch, state_cluster(state)->epoch) || asked->index < node->removed_index ||
           asked->index > state->index;
}

static int compare_ages(const void *a, const void *b)
{
    const Alloc *left = *(Alloc *const *)a, *right = *(Alloc *const *)b;
    return left->create_index != right->create_index ? COMPARE(left->create_index, right->create_index)
                                                     : id_compare(left->id, right->id);
}

/* A node's jobs may together be larger than a message. */
static void fill_piece(PullReply *answer, const Allocs *due)
{
    AUTO_HASH Hash sent_jobs = {0};
    AUTO_BUF Buf job_bytes = {0};
    for (size_t at = 0; at < due->count && at < PIECE_ALLOCS && job_bytes.size < PIECE_BYTES; at++) {
        Alloc *sent = record_clone(due->items[at]);
        record_replace(&sent->report, NULL);
        vec_push(&answer->allocs, sent);
        if (!hash_put(&sent_jobs, &sent->job_revision, sizeof sent->job_revision, sent->job)) {
            vec_push(&answer->jobs, record_ref(sent->job));
            record_pack(&job_bytes, sent->job);
        }
    }
    answer->more = answer->allocs.count < due->count;
}

static void answer_pull(const State *state, RpcRequest *request, const PullRequest *asked)
{
    const NodeEntry *node = state_node_entry(state, asked->node_id);
    if (!node || !node->node) {
        rpc_reply_error(request, error_new(ERROR_NOT_FOUND, "node %s is not registered", ID_TEXT(asked->node_id)));
        return;
    }
    AUTO_RECORD PullReply *answer = record_new(&pull_reply_type);
    answer->epoch = state_cluster(state)->epoch;
    answer->index = state->index;
    answer->full = needs_everything(state, node, asked);
    const Alloc last = {.id = asked->after_id, .create_index = asked->after_create_index}, *after = &last;
    AUTO_VEC Allocs due = {0};
    VEC_EACH (alloc, &node->allocs)
        if ((answer->full || alloc->desired_index > asked->index) && compare_ages(&alloc, &after) > 0)
            vec_push(&due, alloc);
    vec_sort(&due, compare_ages);
    fill_piece(answer, &due);
    reply(request, answer);
}

static void end_pull(void *context)
{
    Pull *pull = context;
    const Server *server = pull->calls->server;
    if (server->leader)
        answer_pull(server->state, pull->request, pull->asked);
    else
        rpc_reply_error(pull->request, error_not_leading());
    hash_remove(&pull->calls->pulls, &pull->asked->node_id, sizeof(Id));
    link_remove(&pull->link);
    alarm_free(pull->deadline);
    record_unref(pull->asked);
    free(pull);
}

static Error *serve_pull(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD PullRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &pull_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    const State *state = calls->server->state;
    const NodeEntry *entry = state_node_entry(state, node->id);
    if (asked->wait_ns <= 0 || asked->index < entry->desired_index || needs_everything(state, entry, asked)) {
        answer_pull(state, request, asked);
        return NULL;
    }
    Pull *earlier = hash_get(&calls->pulls, &node->id, sizeof(Id));
    if (earlier)
        end_pull(earlier);
    Pull *pull = NEW(Pull);
    *pull = (Pull){calls, request, TAKE(asked), .deadline = alarm_new(calls->server->loop, end_pull, pull)};
    hash_put(&calls->pulls, &node->id, sizeof(Id), pull);
    list_append(&calls->waiting, &pull->link);
    alarm_set(pull->deadline, MIN((int64_t)timer_ms(pull->asked->wait_ns), rpc_request_timeout_ms(request)));
    rpc_request_watch(request, end_pull, pull);
    return NULL;
}

static void reports_logged(void *context, Outcome *outcome)
{
    AUTO_FREE Batch *batch = context;
    VEC_EACH (request, &batch->requests) {
        if (outcome->refusal)
            rpc_reply_error(request, error_copy(outcome->refusal));
        else
            rpc_reply(request, "", 0);
    }
    vec_free(&batch->requests);
    record_unref(batch->command);
}

static void log_reports(NodeCalls *calls)
{
    Batch *batch = TAKE(calls->batch);
    if (batch && calls->server->leader) {
        server_submit(calls->server, batch->command, reports_logged, batch);
    } else if (batch) {
        AUTO_OUTCOME Outcome refused = {.refusal = error_not_leading()};
        reports_logged(batch, &refused);
    }
}

static Error *serve_report(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD ReportRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &report_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    if (asked->reports.count > MOST_REPORTS_PER_CALL)
        return error_new(ERROR_INVALID, "a call has %zu reports, and the limit is %d", asked->reports.count,
                         MOST_REPORTS_PER_CALL);
    if (calls->batch && calls->batch->command->reports.count + asked->reports.count > COMMAND_ROWS)
        log_reports(calls);
    if (!calls->batch) {
        calls->batch = NEW(Batch);
        calls->batch->command = record_new(&report_allocs_type);
    }
    VEC_EACH (report, &asked->reports) {
        NodeReport *each = records_add_new(&calls->batch->command->reports, &node_report_type);
        each->node_id = node->id;
        each->report = record_ref(report);
    }
    vec_push(&calls->batch->requests, request);
    soon_ask(calls->flush);
    return NULL;
}

static void flush(void *context)
{
    NodeCalls *calls = context;
    while (calls->woken.first)
        end_pull(CONTAINER_OF(calls->woken.first, Pull, link));
    log_reports(calls);
}

static void changed(void *context, const Change *change)
{
    NodeCalls *calls = context;
    const NodeEntry *node = change->node;
    if (!node || (node->node && node->desired_index != calls->server->state->index))
        return;
    Pull *pull = hash_get(&calls->pulls, &node->id, sizeof node->id);
    if (pull) {
        list_append(&calls->woken, &pull->link);
        soon_ask(calls->flush);
    }
}

static void answer_error(RpcRequest *request, Error *error)
{
    if (error)
        rpc_reply_error(request, error);
}

static void on_register(void *calls, RpcRequest *request, const void *data, size_t size)
{
    if (!points_to_leader(calls, request))
        answer_error(request, serve_register(calls, request, data, size));
}

static void on_heartbeat(void *calls, RpcRequest *request, const void *data, size_t size)
{
    if (!points_to_leader(calls, request))
        answer_error(request, serve_heartbeat(calls, request, data, size));
}

static void on_pull(void *calls, RpcRequest *request, const void *data, size_t size)
{
    answer_error(request, serve_pull(calls, request, data, size));
}

static void on_report(void *calls, RpcRequest *request, const void *data, size_t size)
{
    answer_error(request, serve_report(calls, request, data, size));
}

NodeCalls *node_calls_start(Server *server)
{
    static const StateObserver observer = {.changed = changed};
    NodeCalls *calls = NEW(NodeCalls);
    calls->server = server;
    calls->flush = soon_new(server->loop, flush, calls);
    state_observe(server->state, &observer, calls);
    rpc_server_handle(server->rpc, METHOD_REGISTER, on_register, calls);
    rpc_server_handle(server->rpc, METHOD_HEARTBEAT, on_heartbeat, calls);
    rpc_server_handle(server->rpc, METHOD_PULL, on_pull, calls);
    rpc_server_handle(server->rpc, METHOD_REPORT, on_report, calls);
    return calls;
}

void node_calls_dismiss(NodeCalls *calls)
{
    while (calls->waiting.first)
        list_append(&calls->woken, calls->waiting.first);
    flush(calls);
}

void node_calls_stop(NodeCalls *calls)
{
    if (!calls)
        return;
    state_forget_observer(calls->server->state, calls);
    soon_free(calls->flush);
    hash_free(&calls->pulls);
    free(calls);
}
