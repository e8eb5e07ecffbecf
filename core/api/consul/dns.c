/* How an agent's DNS listener asks a server. The answer is a DNS message too, so only what fits in it is read. */
#include <strings.h>

#include "api/request/internal.h"
#include "api/request/own_services.h"
#include "net/dns/answer.h"
#include "state/node_names.h"
#include "state/registry.h"

enum {
    /* More than an answer has room for. */
    CLIENTS_OVER_UDP = 100,
    CLIENTS_OVER_TCP = 1000,
};

typedef struct {
    Request *request;
    const DnsQuery *first; /* for whose namespace the request was judged */
    bool over_tcp;
    Registrations made;
} Finder;

static void add_made(Finder *finder, Registration *instance, Registrations *instances)
{
    if (!instance)
        return;
    vec_push(&finder->made, instance);
    vec_push(instances, instance);
}

static void find_node(Finder *finder, const char *name, Registrations *instances)
{
    const Request *request = finder->request;
    const Node *node = node_called(&request->state->nodes_by_name, name);
    AUTO_OWN_SERVERS OwnServers servers = node ? (OwnServers){0} : own_servers_list(request->server, request->config);
    node = node ?: own_servers_called(&servers, name);
    Registration *instance = node ? own_client_instance(node) : NULL;
    if (instance)
        instance->status = CHECK_PASSING; /* One that is down has its address still. */
    add_made(finder, instance, instances);
}

/* Those from a random place on, since there may be very many. */
static void find_clients(Finder *finder, const DnsQuery *query, Registrations *instances)
{
    const State *state = finder->request->state;
    size_t count = state->node_slots.count, room = finder->over_tcp ? CLIENTS_OVER_TCP : CLIENTS_OVER_UDP;
    size_t first = count ? (size_t)random_below(&finder->request->api->random, (int64_t)count) : 0;
    for (size_t at = 0; at < count && room; at++) {
        const NodeEntry *entry = state->node_slots.items[(first + at) % count];
        const Node *node = entry ? entry->node : NULL;
        if (!node || node->status == NODE_DOWN ||
            (*query->datacenter && strcasecmp(text_or_empty(node->datacenter), query->datacenter) != 0))
            continue;
        add_made(finder, own_client_instance(node), instances);
        room--;
    }
}

static void find_own(Finder *finder, const DnsQuery *query, Registrations *instances)
{
    if (text_equal(query->service, CLIENT_SERVICE))
        find_clients(finder, query, instances);
    if (!text_equal(query->service, SERVER_SERVICE) && !text_equal(query->service, CONSUL_SERVICE))
        return;
    AUTO_OWN_SERVERS OwnServers servers = own_servers_list(finder->request->server, finder->request->config);
    VEC_EACH (instance, &servers.instances)
        if (text_equal(instance->name, query->service))
            add_made(finder, record_ref(instance), instances);
}

static void find(void *context, const DnsQuery *query, Registrations *instances)
{
    Finder *finder = context;
    const Request *request = finder->request;
    const char *space =
        query == finder->first ? request->namespace_name : text_or(query->namespace_name, DEFAULT_NAMESPACE);
    if (!rights_permit(request->rights, request->route->permission, space, NULL))
        return;
    if (*query->node) {
        find_node(finder, query->node, instances);
        return;
    }
    if (text_equal(space, DEFAULT_NAMESPACE))
        find_own(finder, query, instances);
    TreeCursor cursor;
    for (const ServiceEntry *entry = registry_seek_service(request->state, space, query->service, &cursor);
         service_entry_is(entry, space, query->service); entry = tree_next(&cursor)) {
        vec_reserve(instances, instances->count + entry->instances.count);
        memcpy(instances->items + instances->count, entry->instances.items,
               entry->instances.count * vec_item_size(instances));
        instances->count += entry->instances.count;
    }
}

static Error *answer_dns(Request *request)
{
    const char *encoded = text_or_empty(exchange_query(request->exchange, "query"));
    AUTO_BUF Buf message = {0};
    DnsQuery query;
    Finder finder = {request, .first = &query};
    TRY(request_bool(request, "tcp", &finder.over_tcp));
    TRY(request_check_one_namespace(request));
    TRY_WRAP(base64_decode(&message, encoded, strlen(encoded)), "query");
    if (!dns_query_read(buf_text(&message), message.size, &query))
        return error_new(ERROR_INVALID, "query: it is no DNS query");
    dns_answer_write(&request->body, &query, &(DnsRegistry){find, &finder, &request->api->random},
                     finder.over_tcp ? UINT16_MAX : query.most_udp_bytes);
    records_free(&finder.made);
    exchange_reply_buf(request_take(request), 200, "application/dns-message", &request->body);
    return NULL;
}

const Route dns_routes[] = {
    {"GET", "/v1/services/dns", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, answer_dns},
    {0},
};
