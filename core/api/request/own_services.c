/* Makes instances of what is known of the servers and of the nodes. */
#include "api/request/own_services.h"

#include <strings.h>

#include "base/os/net.h"
#include "server/members.h"
#include "state/node_names.h"

/* NULL without an address. */
static Registration *instance_new(const Node *node, const char *name, const char *tag, const char *address)
{
    AUTO_RECORD Registration *instance = record_new(&registration_type);
    int port;
    AUTO_ERROR Error *error = address_split(text_or_empty(address), &instance->address, &port);
    if (error)
        return NULL;
    instance->port = port;
    instance->id = xasprintf("_%s-%s-%s", name, tag, ID_TEXT(node->id));
    instance->name = xstrdup(name);
    instance->namespace_name = xstrdup(DEFAULT_NAMESPACE);
    instance->datacenter = xstrdup(node->datacenter);
    instance->node_id = node->id;
    instance->status = node->status == NODE_DOWN ? CHECK_CRITICAL : CHECK_PASSING;
    instance->create_index = instance->modify_index = node->create_index;
    strings_add(&instance->tags, tag);
    /* Traefik publishes every service that does not say so, and it may be a caller that the API trusts. */
    strings_add(&instance->tags, "traefik.enable=false");
    return TAKE(instance);
}

Registration *own_client_instance(const Node *node)
{
    return instance_new(node, CLIENT_SERVICE, "http", node->http_address);
}

static bool is_loopback(const char *host)
{
    return text_after(host, "127.") || text_equal(host, "::1") || text_equal(host, "localhost");
}

char *own_node_address(const Node *node)
{
    AUTO_FREE char *host = NULL;
    int port;
    AUTO_ERROR Error *error = address_split(text_or_empty(node->http_address), &host, &port);
    const char *of_tasks = string_map_get(&node->attributes, NODE_ADDRESS_ATTRIBUTE);
    bool prefers_tasks = !text_is_empty(of_tasks) && (!host || (is_loopback(host) && !is_loopback(of_tasks)));
    return xstrdup(prefers_tasks ? of_tasks : text_or_empty(host));
}

static Node *stand_in_for(const ClusterPeer *peer_state, const char *http_address)
{
    const Member *member = peer_state->member;
    Node *node = record_new(&node_type);
    memcpy(&node->id, &member->id, sizeof member->id);
    node->name = xstrdup(member->name);
    node->datacenter = xstrdup(member->datacenter);
    node->http_address = xstrdup(text_or(http_address, member->rpc_address));
    node->status = peer_state->alive ? NODE_READY : NODE_DOWN;
    return node;
}

static void add_server(OwnServers *servers, Server *server, const AgentConfig *config, const ClusterPeer *peer_state)
{
    const Member *member = peer_state->member;
    const Hello *hello = server_hello_of(server, peer_state->id);
    const char *http = peer_state->self ? config->http.advertise : hello ? hello->http_address : NULL;
    const char *consul = peer_state->self ? config->consul.advertise : hello ? hello->consul_address : NULL;
    AUTO_RECORD Node *node = stand_in_for(peer_state, http);
    const Node *client = node_called(&server_state(server)->nodes_by_name, text_or_empty(member->name));
    if (client)
        node->id = client->id;
    else
        vec_push(&servers->nodes, record_ref(node));
    const char *const offers[][3] = {{SERVER_SERVICE, "http", http},
                                     {SERVER_SERVICE, "rpc", member->rpc_address},
                                     {SERVER_SERVICE, "serf", member->raft_address},
                                     {CONSUL_SERVICE, "http", consul}};
    for (size_t at = 0; at < COUNT_OF(offers); at++) {
        Registration *instance = instance_new(node, offers[at][0], offers[at][1], offers[at][2]);
        if (instance)
            vec_push(&servers->instances, instance);
    }
}

OwnServers own_servers_list(Server *server, const AgentConfig *config)
{
    OwnServers servers = {0};
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(server);
    VEC_EACH (peer_state, &peer_states)
        if (peer_state.member)
            add_server(&servers, server, config, &peer_state);
    return servers;
}

Node *own_servers_called(const OwnServers *servers, const char *name)
{
    VEC_EACH (node, &servers->nodes)
        if (!strcasecmp(text_or_empty(node->name), name))
            return node;
    return NULL;
}

void own_servers_free(OwnServers *servers)
{
    records_free(&servers->nodes);
    records_free(&servers->instances);
}
