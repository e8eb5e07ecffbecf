/* Routes about the agent that is asked. */
#include <inttypes.h>

#include "api/request/route.h"
#include "base/os/net.h"
#include "client/client.h"
#include "server/members.h"

enum {
    DEFAULT_RPC_PORT = 4647,
    MOST_SERVERS = 100,
};

static void write_member(JsonWriter *json, const AgentConfig *config)
{
    AUTO_FREE char *name = xasprintf("%s.%s", config->name, config->region);
    AUTO_BUF Buf port = {0};
    buf_add_int(&port, config->rpc.advertise_port);
    json_begin_object(json);
    json_put_string(json, "Name", name);
    json_put_string(json, "Addr", config->raft.advertise_host);
    json_put_int(json, "Port", config->raft.advertise_port);
    json_put_string(json, "Status", config->server.enabled ? "alive" : "none");
    json_put_object(json, "Tags");
    json_put_string(json, "region", config->region);
    json_put_string(json, "dc", config->datacenter);
    json_put_string(json, "build", ORCH_VERSION);
    json_put_string(json, "rpc_addr", config->rpc.advertise_host);
    json_put_string(json, "port", buf_text(&port));
    json_end_object(json);
    json_end_object(json);
}

static void put_config(JsonWriter *json, const AgentConfig *config)
{
    json_put_object(json, "config");
    json_put_string(json, "NodeName", config->name);
    json_put_string(json, "Region", config->region);
    json_put_string(json, "Datacenter", config->datacenter);
    json_put_string(json, "DataDir", config->data_dir);
    json_put_bool(json, "DevMode", config->dev);
    json_put_object(json, "Version");
    json_put_string(json, "Version", ORCH_VERSION);
    json_end_object(json);
    json_put_object(json, "Server");
    json_put_bool(json, "Enabled", config->server.enabled);
    json_end_object(json);
    json_put_object(json, "Client");
    json_put_bool(json, "Enabled", config->client.enabled);
    json_end_object(json);
    json_end_object(json);
}

static void put_log_status(JsonWriter *json, ConsensusStatus status)
{
    const struct {
        const char *key;
        uint64_t value;
    } figures[] = {{"term", status.term},
                   {"last_log_index", status.last_index},
                   {"commit_index", status.commit_index},
                   {"applied_index", status.applied_index}};
    json_put_object(json, "raft");
    json_put_string(json, "state", status.role);
    for (size_t at = 0; at < COUNT_OF(figures); at++) {
        AUTO_FREE char *text = xasprintf("%" PRIu64, figures[at].value);
        json_put_string(json, figures[at].key, text);
    }
    json_end_object(json);
}

static Error *get_self(Request *request)
{
    JsonWriter *json = &request->json;
    json_begin_object(json);
    put_config(json, request->config);
    json_write_key(json, "member");
    write_member(json, request->config);
    json_put_object(json, "stats");
    if (request->client) {
        AUTO_FREE char *servers = strings_join(client_servers(request->client), ",");
        json_put_object(json, "client");
        json_put_string(json, "node_id", ID_TEXT(client_node_id(request->client)));
        json_put_string(json, "known_servers", servers);
        json_end_object(json);
    }
    if (request->server) {
        json_put_object(json, "nomad");
        json_put_string(json, "server", "true");
        json_put_string(json, "leader", server_leads(request->server) ? "true" : "false");
        json_put_string(json, "leader_addr", text_or_empty(server_leader_address(request->server)));
        json_end_object(json);
        put_log_status(json, consensus_status(server_consensus(request->server)));
    }
    json_end_object(json);
    json_end_object(json);
    return request_reply_json(request);
}

static Error *list_servers(Request *request)
{
    if (!request->client)
        return error_new(ERROR_INVALID, "this agent is no client, so it has no list of servers");
    json_begin_array(&request->json);
    VEC_EACH (address, client_servers(request->client))
        json_write_string(&request->json, address);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *set_servers(Request *request)
{
    if (!request->client)
        return error_new(ERROR_INVALID, "this agent is no client, so it has no list of servers");
    AUTO_STRINGS Strings addresses = {0};
    for (size_t nth = 0; exchange_query_nth(request->exchange, "address", nth); nth++) {
        AUTO_STRINGS Strings some = strings_split(exchange_query_nth(request->exchange, "address", nth), ',');
        VEC_EACH (given, &some) {
            AUTO_FREE char *host = NULL;
            vec_push(&addresses, address_with_port(given, DEFAULT_RPC_PORT));
            TRY_WRAP(address_split(vec_last(&addresses), &host, &(int){0}), "address");
        }
    }
    if (!addresses.count || addresses.count > MOST_SERVERS)
        return error_new(ERROR_INVALID, "address: name from 1 to %d servers", MOST_SERVERS);
    client_set_servers(request->client, &addresses);
    return request_reply_empty(request);
}

/* Returns whether the part is well, or was not asked about. */
static bool put_health(Request *request, const char *part, bool present, bool well, const char *trouble)
{
    bool asked = present && !exchange_query(request->exchange, "type");
    for (size_t nth = 0; exchange_query_nth(request->exchange, "type", nth); nth++)
        asked = asked || text_equal(exchange_query_nth(request->exchange, "type", nth), part);
    if (!asked)
        return true;
    json_put_object(&request->json, part);
    json_put_bool(&request->json, "ok", well);
    json_put_string(&request->json, "message", well ? "ok" : present ? trouble : "not enabled");
    json_end_object(&request->json);
    return well;
}

static Error *get_health(Request *request)
{
    json_begin_object(&request->json);
    bool well = put_health(request, "client", request->client, request->client && client_is_connected(request->client),
                           "no server answers");
    const char *trouble = request->server ? server_trouble(request->server) : NULL;
    well &= put_health(request, "server", request->server, request->server && !trouble, trouble);
    json_end_object(&request->json);
    exchange_reply_buf(request_take(request), well ? 200 : 500, "application/json", &request->body);
    return NULL;
}

static Error *get_version(Request *request)
{
    json_begin_object(&request->json);
    json_put_int(&request->json, "NewestClusterVersion", CLUSTER_VERSION);
    json_end_object(&request->json);
    return request_reply_json(request);
}

const Route agent_routes[] = {
    {"GET", "/v1/agent/self", ON_NAMED_AGENT, "agent:read", ABOUT_CLUSTER, get_self},
    {"GET", "/v1/agent/servers", ON_AGENT, "agent:read", ABOUT_CLUSTER, list_servers},
    {"PUT", "/v1/agent/servers", ON_AGENT, "agent:write", ABOUT_CLUSTER, set_servers},
    {"GET", "/v1/agent/health", ON_AGENT, "", ABOUT_CLUSTER, get_health},
    {"GET", "/v1/agent/version", ON_AGENT, "", ABOUT_CLUSTER, get_version},
    {0},
};
