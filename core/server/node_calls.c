/* Answers the clients: registers them, hears their heartbeats, and hands on their other calls. */
#include "base/os/clock.h"
#include "base/os/log.h"
#include "model/cluster/instance.h"
#include "model/cluster/protocol.h"
#include "model/record/record_wire.h"
#include "server/enrolment.h"
#include "server/members.h"
#include "server/parts.h"

/* Nodes that wait to be welcomed until one command is logged. */
typedef struct {
    Server *server;
    VEC(RpcRequest *) requests;
} NodeReturns;

struct NodeCalls {
    Server *server;
    Pulls *pulls;
    Reports *reports;
    Takeovers *takeovers;
    int64_t heartbeats;

    /* Nodes that were down come back by the thousand, so those of one turn of the loop share a command. */
    NodeReturns returning;
    Ids returning_ids;
    Deferred *log_returns;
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

Error *node_calls_check_holder(const Node *node, Id instance)
{
    if (id_equal(node_instance(node), instance))
        return NULL;
    return error_new(ERROR_NOT_FOUND, "another agent has registered as node %s", ID_TEXT(node->id));
}

/* A follower's welcome only points the way. */
static void welcome(Server *server, RpcRequest *request)
{
    const Cluster *cluster = state_cluster(server->state);
    AUTO_RECORD HeartbeatReply *answer = record_new(&heartbeat_reply_type);
    answer->region = xstrdup(cluster->region);
    answer->newest_version = CLUSTER_VERSION;
    answer->cluster_version = cluster->version;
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
    AUTO_FREE NodeReturns *returns = context;
    Server *server = returns->server;
    VEC_EACH (request, &returns->requests) {
        if (outcome->refusal || !server->leader)
            rpc_reply_error(request, outcome->refusal ? error_copy(outcome->refusal) : error_not_leading());
        else
            welcome(server, request);
    }
    vec_free(&returns->requests);
}

static void log_returns(void *context)
{
    NodeCalls *calls = context;
    if (!calls->returning_ids.count)
        return;
    UpdateNodes back = {RECORD_OF(update_nodes_type), calls->returning_ids, NODES_READY};
    NodeReturns *returns = xmemdup(&calls->returning, sizeof *returns);
    /* A restore dismisses them while the log is applying it, and that is no time to add to the log. */
    if (calls->server->leader)
        server_submit(calls->server, &back, arrived, returns);
    else
        arrived(returns, &(Outcome){0});
    calls->returning = (NodeReturns){.server = calls->server};
    vec_free(&calls->returning_ids);
}

/* Only a change is logged. `description` is NULL unless that has changed. */
static void hear(NodeCalls *calls, RpcRequest *request, Id node_id, const Node *known, const Node *description)
{
    Server *server = calls->server;
    bool expected = heartbeats_hear(server->leader->heartbeats, node_id);
    if (description) {
        NodeReturns alone = {.server = server};
        vec_push(&alone.requests, request);
        server_submit(server, description, arrived, xmemdup(&alone, sizeof alone));
    } else if (expected && known->status == NODE_READY) {
        welcome(server, request);
    } else {
        vec_push(&calls->returning.requests, request);
        vec_push(&calls->returning_ids, node_id);
        deferred_schedule(calls->log_returns);
    }
}

void node_calls_admit(NodeCalls *calls, RpcRequest *request, const Node *node)
{
    const Node *known = state_node(calls->server->state, node->id);
    hear(calls, request, node->id, known, known && record_same_spec(known, node) ? NULL : node);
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
    if (id_is_set(rpc_request_holder(request)))
        string_map_set(&node->attributes, HOLDER_ATTRIBUTE, ID_TEXT(rpc_request_holder(request)));
    else
        string_map_remove(&node->attributes, HOLDER_ATTRIBUTE);
    if (known && !instances_share_lock(node_instance(known), node_instance(node)))
        takeovers_begin(calls->takeovers, request, known, node);
    else
        node_calls_admit(calls, request, node);
    return NULL;
}

static Error *serve_heartbeat(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD HeartbeatRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &heartbeat_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    TRY(node_calls_check_holder(node, asked->instance));
    hear(calls, request, node->id, node, NULL);
    return NULL;
}

static Error *serve_pull(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD PullRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &pull_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    TRY(node_calls_check_holder(node, asked->instance));
    if (takeovers_note_pull(calls->takeovers, node))
        asked->wait_ns = 0;
    pulls_take(calls->pulls, request, asked);
    return NULL;
}

static void volume_reported(void *request, Outcome *outcome)
{
    if (outcome->refusal)
        rpc_reply_error(request, TAKE(outcome->refusal));
    else
        rpc_reply(request, "", 0);
}

static Error *serve_volume_report(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD VolumeReportRequest *asked = NULL;
    TRY(read_call(calls, &volume_report_request_type, data, size, &asked));
    TRY(node_calls_identify(calls, asked->report->node_id, asked->secret));
    server_submit(calls->server, asked->report, volume_reported, request);
    return NULL;
}

static void drain_logged(void *request, Outcome *outcome)
{
    if (outcome->refusal)
        rpc_reply_error(request, error_copy(outcome->refusal));
    else
        reply(request, &(DrainReply){RECORD_OF(drain_reply_type), .is_draining = true});
}

static Error *serve_drain(NodeCalls *calls, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD DrainRequest *asked = NULL;
    const Node *node;
    TRY(read_call(calls, &drain_request_type, data, size, &asked));
    TRY(identify(calls, asked->node_id, asked->secret, &node));
    TRY(node_calls_check_holder(node, asked->instance));
    if (!asked->drain) {
        reply(request, &(DrainReply){RECORD_OF(drain_reply_type), .is_draining = node->drain != NULL});
        return NULL;
    }
    StringPair message = {"message", "shutting down"};
    DrainNode command = {RECORD_OF(drain_node_type), node->id, asked->drain, .meta = {&message, 1, 1}};
    server_submit(calls->server, &command, drain_logged, request);
    return NULL;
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

int64_t node_calls_heartbeats(const NodeCalls *calls)
{
    return calls->heartbeats;
}

static void on_heartbeat(void *context, RpcRequest *request, const void *data, size_t size)
{
    NodeCalls *calls = context;
    calls->heartbeats++;
    if (!points_to_leader(calls, request))
        answer_error(request, serve_heartbeat(calls, request, data, size));
}

static void on_pull(void *calls, RpcRequest *request, const void *data, size_t size)
{
    answer_error(request, serve_pull(calls, request, data, size));
}

static void on_volume_report(void *calls, RpcRequest *request, const void *data, size_t size)
{
    answer_error(request, serve_volume_report(calls, request, data, size));
}

static void on_drain(void *calls, RpcRequest *request, const void *data, size_t size)
{
    answer_error(request, serve_drain(calls, request, data, size));
}

NodeCalls *node_calls_start(Server *server)
{
    NodeCalls *calls = NEW(NodeCalls);
    calls->server = calls->returning.server = server;
    calls->log_returns = deferred_new(server->loop, log_returns, calls);
    calls->reports = reports_start(server);
    calls->pulls = pulls_start(server, calls->reports);
    calls->takeovers = takeovers_new(server, calls->pulls);
    rpc_server_handle(server->rpc, METHOD_REGISTER, on_register, calls);
    rpc_server_handle(server->rpc, METHOD_HEARTBEAT, on_heartbeat, calls);
    rpc_server_handle(server->rpc, METHOD_PULL, on_pull, calls);
    rpc_server_handle(server->rpc, METHOD_DRAIN, on_drain, calls);
    rpc_server_handle(server->rpc, METHOD_REPORT_VOLUME, on_volume_report, calls);
    rpc_server_handle(server->rpc, METHOD_TURN, restart_turns_take, server);
    enrolment_start(server);
    rpc_server_handle(server->rpc, METHOD_REPORT, reports_take, calls->reports);
    return calls;
}

void node_calls_dismiss(NodeCalls *calls)
{
    log_returns(calls);
    takeovers_dismiss(calls->takeovers);
    pulls_dismiss(calls->pulls);
    reports_dismiss(calls->reports);
}

void node_calls_stop(NodeCalls *calls)
{
    if (!calls)
        return;
    free(calls->takeovers);
    pulls_stop(calls->pulls);
    reports_stop(calls->reports);
    deferred_free(calls->log_returns);
    free(calls);
}
