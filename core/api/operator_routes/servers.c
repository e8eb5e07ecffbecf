/* Routes about the servers of the cluster: who they are, who leads, and how the set of them changes. */
#include "api/request/body.h"
#include "api/request/route.h"
#include "base/os/net.h"
#include "server/members.h"

static void put_name(JsonWriter *json, const char *key, const Member *member, const char *region)
{
    AUTO_FREE char *name = member ? xasprintf("%s.%s", member->name, region) : NULL;
    json_put_string(json, key, name ? name : "(unknown)");
}

static const char *address_of(const ClusterPeer *peer_state)
{
    return peer_state->member ? peer_state->member->rpc_address : peer_state->log_address;
}

static Error *write_member(JsonWriter *json, const ClusterPeer *peer_state, const char *region)
{
    AUTO_FREE char *raft_host = NULL, *rpc_host = NULL;
    int raft_port, rpc_port;
    TRY(address_split(peer_state->member->raft_address, &raft_host, &raft_port));
    TRY(address_split(peer_state->member->rpc_address, &rpc_host, &rpc_port));
    AUTO_FREE char *port = xasprintf("%d", rpc_port);
    json_begin_object(json);
    put_name(json, "Name", peer_state->member, region);
    json_put_string(json, "Addr", raft_host);
    json_put_int(json, "Port", raft_port);
    json_put_string(json, "Status", peer_state->alive ? "alive" : "failed");
    json_put_object(json, "Tags");
    json_put_string(json, "region", region);
    json_put_string(json, "dc", peer_state->member->datacenter);
    json_put_string(json, "build", peer_state->member->build);
    json_put_string(json, "rpc_addr", rpc_host);
    json_put_string(json, "port", port);
    json_end_object(json);
    json_end_object(json);
    return NULL;
}

static Error *list_members(Request *request)
{
    JsonWriter *json = &request->json;
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    json_begin_object(json);
    json_put_string(json, "ServerName", request->config->name);
    json_put_string(json, "ServerRegion", request->config->region);
    json_put_string(json, "ServerDC", request->config->datacenter);
    json_put_array(json, "Members");
    VEC_EACH (peer_state, &peer_states)
        if (peer_state.member)
            TRY(write_member(json, &peer_state, request->config->region));
    json_end_array(json);
    json_end_object(json);
    return request_reply_json(request);
}

static Error *get_leader(Request *request)
{
    json_write_string(&request->json, text_or_empty(server_leader_address(request->server)));
    return request_reply_json(request);
}

static Error *list_voters(Request *request)
{
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    json_begin_array(&request->json);
    VEC_EACH (peer_state, &peer_states)
        if (peer_state.voter)
            json_write_string(&request->json, address_of(&peer_state));
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *get_configuration(Request *request)
{
    JsonWriter *json = &request->json;
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    json_begin_object(json);
    json_put_array(json, "Servers");
    VEC_EACH (peer_state, &peer_states) {
        if (!peer_state.log_address)
            continue;
        json_begin_object(json);
        json_put_string(json, "ID", cluster_peer_id(&peer_state).text);
        put_name(json, "Node", peer_state.member, request->config->region);
        json_put_string(json, "Address", address_of(&peer_state));
        json_put_bool(json, "Leader", peer_state.leader);
        json_put_bool(json, "Voter", peer_state.voter);
        json_put_string(json, "RaftProtocol", "3");
        json_end_object(json);
    }
    json_end_array(json);
    json_put_int(json, "Index", request->state->index);
    json_end_object(json);
    return request_reply_json(request);
}

/* The server of the configuration that ?id, ?address or ?node names. */
static Error *find_cluster_peer(const Request *request, ClusterPeer *found)
{
    const Exchange *exchange = request->exchange;
    const char *wanted = text_or(exchange_query(exchange, "id"),
                                 text_or(exchange_query(exchange, "address"), exchange_query(exchange, "node")));
    if (text_is_empty(wanted))
        return error_new(ERROR_INVALID, "name a server with id, address or node");
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    size_t matches = 0;
    VEC_EACH (peer_state, &peer_states) {
        if (peer_state.log_address && cluster_peer_is_called(&peer_state, wanted, request->config->region)) {
            *found = peer_state;
            matches++;
        }
    }
    if (matches > 1)
        return error_new(ERROR_INVALID, "%zu servers are \"%s\"; name one by its id", matches, wanted);
    return matches ? NULL : error_new(ERROR_NOT_FOUND, "the cluster has no server \"%s\"", wanted);
}

static Error *remove_server(Request *request)
{
    ClusterPeer peer_state = {0};
    TRY(find_cluster_peer(request, &peer_state));
    TRY(server_remove(request->server, &peer_state, exchange_conclude, request->exchange));
    request_take(request);
    return NULL;
}

/* A server that is no member has left already, which makes the request safe to repeat. */
static Error *force_leave(Request *request)
{
    AUTO_ERROR Error *error = remove_server(request);
    if (!error || error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    strings_add(&request->warnings, error->message);
    json_begin_object(&request->json);
    request_put_warnings(request);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *transfer_leadership(Request *request)
{
    ClusterPeer peer_state = {0};
    TRY(find_cluster_peer(request, &peer_state));
    if (!peer_state.voter || !peer_state.alive)
        return error_new(ERROR_CONFLICT, "the server at %s cannot lead: it %s", address_of(&peer_state),
                         peer_state.alive ? "has no vote yet" : "does not answer");
    if (!peer_state.self && !consensus_step_down(server_consensus(request->server), peer_state.id))
        return error_new(ERROR_CONFLICT, "the leadership is changing already");
    json_begin_object(&request->json);
    json_put_bool(&request->json, "Noop", peer_state.self);
    json_end_object(&request->json);
    return request_reply_json(request);
}

typedef struct {
    Exchange *exchange;
    size_t awaited;
    int64_t joined;
    Strings problems;
} Joining;

static void joined(void *context, Error *error)
{
    Joining *joining = context;
    if (error)
        strings_add(&joining->problems, error->message);
    joining->joined += !error;
    error_free(error);
    if (--joining->awaited)
        return;
    AUTO_BUF Buf body = {0};
    AUTO_FREE char *problems = strings_join(&joining->problems, "; ");
    JsonWriter json = {.out = &body};
    json_begin_object(&json);
    json_put_int(&json, "num_joined", joining->joined);
    json_put_string(&json, joining->joined ? "warning" : "error", problems);
    json_end_object(&json);
    exchange_reply_buf(joining->exchange, 200, "application/json", &body);
    strings_free(&joining->problems);
    free(joining);
}

static Error *join(Request *request)
{
    if (!request->server)
        return error_new(ERROR_INVALID, "this agent is no server, so it cannot join others");
    size_t count = 0;
    while (exchange_query_nth(request->exchange, "address", count))
        count++;
    if (!count)
        return error_new(ERROR_INVALID, "name a server to join with address");
    Joining *joining = NEW(Joining);
    *joining = (Joining){request_take(request), count, .joined = 0};
    for (size_t nth = 0; nth < count; nth++)
        server_join(request->server, exchange_query_nth(joining->exchange, "address", nth), joined, joining);
    return NULL;
}

static Error *get_autopilot(Request *request)
{
    AUTO_RECORD Autopilot *settings = server_autopilot(request->server);
    request_set_index(request, request->state->table_index[TABLE_CLUSTER]);
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_bool(json, "CleanupDeadServers", settings->removes_dead);
    json_put_int(json, "MaxTrailingLogs", settings->most_lag);
    json_put_int(json, "MinQuorum", settings->min_quorum);
    json_put_string(json, "ServerStabilizationTime", duration_format(settings->stabilization_ns).text);
    json_put_int(json, "CreateIndex", settings->create_index);
    json_put_int(json, "ModifyIndex", settings->modify_index);
    json_end_object(json);
    return request_reply_json(request);
}

static Error *reply_autopilot_set(Request *request, Outcome *outcome)
{
    if (outcome->refusal && outcome->refusal->code != ERROR_CONFLICT)
        return TAKE(outcome->refusal);
    json_write_bool(&request->json, !outcome->refusal);
    return request_reply_json(request);
}

/* Here alone, the API has a duration as text. */
static Error *read_autopilot(const Request *request, Autopilot *settings)
{
    AUTO_JSON json_t *body = NULL;
    TRY(request_json(request, &body));
    json_error_t problem;
    json_int_t most_lag = 0, min_quorum = 0;
    int removes_dead = 0;
    const char *stabilization = "0s", *contact = "0s";
    if (json_unpack_ex(body, &problem, 0, "{s?b s?I s?I s?s s?s}", "CleanupDeadServers", &removes_dead,
                       "MaxTrailingLogs", &most_lag, "MinQuorum", &min_quorum, "ServerStabilizationTime",
                       &stabilization, "LastContactThreshold", &contact))
        return error_new(ERROR_INVALID, "the request's body: %s", problem.text);
    if (!text_equal(contact, "0s") || json_is_true(json_object_get(body, "EnableRedundancyZones")) ||
        json_is_true(json_object_get(body, "EnableCustomUpgrades")))
        return error_new(ERROR_UNSUPPORTED, "orch has no LastContactThreshold, redundancy zones or custom upgrades");
    settings->removes_dead = removes_dead;
    settings->most_lag = most_lag;
    settings->min_quorum = min_quorum;
    return error_wrap(duration_parse(stabilization, &settings->stabilization_ns), "ServerStabilizationTime");
}

static Error *set_autopilot(Request *request)
{
    AUTO_RECORD Autopilot *settings = record_new(&autopilot_type);
    TRY(read_autopilot(request, settings));
    if (settings->most_lag < 0 || settings->min_quorum < 0 || settings->stabilization_ns < 0)
        return error_new(ERROR_INVALID, "MaxTrailingLogs, MinQuorum and ServerStabilizationTime cannot be negative");
    EditRow command = {RECORD_OF(edit_row_type), .autopilot = settings};
    TRY(request_int(request, "cas", &command.index));
    command.check_index = command.index > 0;
    return request_submit(request, &command, reply_autopilot_set);
}

/* What the leader does not know of a server is left out. */
static void put_progress(JsonWriter *json, const ClusterPeer *peer_state, ConsensusStatus log)
{
    if (peer_state->member)
        json_put_string(json, "Version", peer_state->member->build);
    if (peer_state->log_address && peer_state->silent_ms >= 0)
        json_put_string(json, "LastContact", duration_format(peer_state->silent_ms * MILLISECOND).text);
    if (peer_state->lag != INT64_MAX)
        json_put_int(json, "LastIndex", (int64_t)log.last_index - peer_state->lag);
}

static void put_roles(JsonWriter *json, const ClusterPeers *peer_states)
{
    VEC_EACH (peer_state, peer_states)
        if (peer_state.leader)
            json_put_string(json, "Leader", cluster_peer_id(&peer_state).text);
    json_put_array(json, "Voters");
    VEC_EACH (peer_state, peer_states)
        if (peer_state.voter)
            json_write_string(json, cluster_peer_id(&peer_state).text);
    json_end_array(json);
}

static Error *get_autopilot_health(Request *request)
{
    JsonWriter *json = &request->json;
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(request->server);
    AUTO_RECORD Autopilot *settings = server_autopilot(request->server);
    int64_t voters = 0, healthy_voters = 0;
    bool all_healthy = true;
    json_begin_object(json);
    json_put_array(json, "Servers");
    VEC_EACH (peer_state, &peer_states) {
        bool healthy = cluster_peer_is_healthy(&peer_state, settings);
        all_healthy = all_healthy && healthy;
        voters += peer_state.voter;
        healthy_voters += peer_state.voter && healthy;
        json_begin_object(json);
        json_put_string(json, "ID", cluster_peer_id(&peer_state).text);
        put_name(json, "Name", peer_state.member, request->config->region);
        json_put_string(json, "Address", address_of(&peer_state));
        json_put_string(json, "SerfStatus", peer_state.alive ? "alive" : "failed");
        json_put_bool(json, "Leader", peer_state.leader);
        json_put_bool(json, "Voter", peer_state.voter);
        json_put_bool(json, "Healthy", healthy);
        put_progress(json, &peer_state, consensus_status(server_consensus(request->server)));
        json_end_object(json);
    }
    json_end_array(json);
    put_roles(json, &peer_states);
    json_put_bool(json, "Healthy", all_healthy);
    json_put_int(json, "FailureTolerance", MAX(healthy_voters - (voters / 2 + 1), 0));
    json_end_object(json);
    exchange_reply_buf(request_take(request), all_healthy ? 200 : 429, "application/json", &request->body);
    return NULL;
}

const Route server_routes[] = {
    {"GET", "/v1/agent/members", ON_ANY_SERVER, "node:read", ABOUT_CLUSTER, list_members},
    {"PUT", "/v1/agent/join", ON_AGENT, "agent:write", ABOUT_CLUSTER, join},
    {"PUT", "/v1/agent/force-leave", ON_SERVER, "agent:write", ABOUT_CLUSTER, force_leave},
    {"GET", "/v1/status/leader", ON_ANY_SERVER, "", ABOUT_CLUSTER, get_leader},
    {"GET", "/v1/status/peers", ON_ANY_SERVER, "", ABOUT_CLUSTER, list_voters},
    {"GET", "/v1/operator/raft/configuration", ON_SERVER, "management", ABOUT_CLUSTER, get_configuration},
    {"DELETE", "/v1/operator/raft/peer", ON_SERVER, "management", ABOUT_CLUSTER, remove_server},
    {"PUT", "/v1/operator/raft/transfer-leadership", ON_SERVER, "management", ABOUT_CLUSTER, transfer_leadership},
    {"GET", "/v1/operator/autopilot/configuration", ON_SERVER, "operator:read", ABOUT_CLUSTER, get_autopilot},
    {"PUT", "/v1/operator/autopilot/configuration", ON_SERVER, "operator:write", ABOUT_CLUSTER, set_autopilot},
    {"GET", "/v1/operator/autopilot/health", ON_SERVER, "operator:read", ABOUT_CLUSTER, get_autopilot_health},
    {0},
};
