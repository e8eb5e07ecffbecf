/* Chooses entries from the servers, the nodes and the registry, sorts them, and writes them. */
#include "api/consul/entry_list.h"

#include <strings.h>

#include "api/filter/filter.h"
#include "api/request/long_reply.h"
#include "api/request/own_services.h"
#include "base/loop/deferred_free.h"
#include "base/os/clock.h"
#include "state/node_names.h"
#include "state/registry.h"

#define SERVICE_PERMISSION "read-job|read-services"

typedef struct {
    const Node *node;
    const Registration *instance; /* NULL for the node itself */
    Registration *made;           /* the same, if the row owns it */
} Row;

typedef struct {
    LongReply reply;
    EntryQuery query;
    const Rights *rights;
    const char *namespace_name, *datacenter; /* NULL for all */
    bool shows_nodes, shows_meta;            /* of nodes */
    bool wants_passing;
    Strings tags;
    StringMap node_meta;
    Filter *filter;

    /* Where the entries come from, in this order. */
    OwnServers servers;
    Tree nodes, nodes_by_name, registry;
    TreeCursor cursor;
    const Node *only_node, *next_node;
    RegistrySearch search;
    const Registration *next_instance;
    Allocs allocs; /* of the only node, by reference */

    Tree rows;
    const Row *row; /* the next to be written */
    const char *open_name;
    Hash written_tags; /* of that service */
} EntryList;

static int compare_ids(const Row *left, const Row *right)
{
    return text_compare(left->instance ? left->instance->id : NULL, right->instance ? right->instance->id : NULL)
               ?: id_compare(left->node->id, right->node->id);
}

static int compare_by_node(const void *a, const void *b)
{
    const Row *left = a, *right = b;
    return text_compare(left->node->name, right->node->name) ?: compare_ids(left, right);
}

static int compare_by_service(const void *a, const void *b)
{
    const Row *left = a, *right = b;
    return text_compare(left->instance->name, right->instance->name) ?: compare_ids(left, right);
}

static void release_row(void *row)
{
    record_unref(((Row *)row)->made);
    free(row);
}

static bool has_tag(const Registration *instance, const char *wanted)
{
    VEC_EACH (tag, &instance->tags)
        if (!strcasecmp(tag, wanted))
            return true;
    return false;
}

static bool node_is_wanted(const EntryList *list, const Node *node)
{
    if ((list->query.node && node != list->only_node) ||
        (list->datacenter && strcasecmp(text_or_empty(node->datacenter), list->datacenter) != 0))
        return false;
    VEC_EACH (pair, &list->node_meta)
        if (!list->shows_meta || !text_equal(string_map_get(&node->meta, pair.key), pair.value))
            return false;
    return true;
}

static bool instance_is_wanted(const EntryList *list, const Registration *instance)
{
    if (!list->query.has_instances || (list->query.service && strcasecmp(instance->name, list->query.service) != 0) ||
        (list->namespace_name && !text_equal(instance->namespace_name, list->namespace_name)))
        return false;
    VEC_EACH (tag, &list->tags)
        if (!has_tag(instance, tag))
            return false;
    return rights_permit(list->rights, SERVICE_PERMISSION, instance->namespace_name, NULL);
}

/* Adds the row if it is asked for and may be seen. */
static Error *consider(EntryList *list, Row row)
{
    if (!row.node || !node_is_wanted(list, row.node) ||
        !(row.instance ? instance_is_wanted(list, row.instance) : list->query.has_nodes && list->shows_nodes))
        return NULL;
    bool is_down = row.node->status == NODE_DOWN, matches = true;
    CheckStatus status = row.instance ? row.instance->status : is_down ? CHECK_CRITICAL : CHECK_PASSING;
    if ((list->wants_passing && (is_down || status != CHECK_PASSING)) ||
        (list->query.status && !text_equal(list->query.status, check_status_names[status])))
        return NULL;
    if (list->filter) {
        CLEANUP(consul_entry_clear) ConsulEntry entry;
        consul_entry_fill(&entry, row.node, row.instance, list->shows_meta);
        TRY(filter_matches(list->filter, consul_entry_part(&entry, list->query.view), &matches));
    }
    if (matches) {
        record_ref(row.made);
        tree_put(&list->rows, xmemdup(&row, sizeof row));
    }
    return NULL;
}

static Error *consider_instance(EntryList *list, const Registration *instance)
{
    const Node *node = tree_find(&list->nodes, &(Node){RECORD_OF(node_type), .id = instance->node_id});
    for (size_t at = 0; !node && at < list->servers.nodes.count; at++)
        if (id_equal(list->servers.nodes.items[at]->id, instance->node_id))
            node = list->servers.nodes.items[at];
    return consider(list, (Row){node, .instance = instance});
}

static Error *consider_next_node(EntryList *list)
{
    const Node *node = list->next_node;
    list->next_node = list->query.node ? NULL : tree_next(&list->cursor);
    /* Readers know a node by its name, so one that is down must not pass for the one that has replaced it. */
    if (node->status == NODE_DOWN && node != node_called(&list->nodes_by_name, node->name))
        return NULL;
    TRY(consider(list, (Row){.node = node}));
    size_t before = list->rows.count;
    AUTO_RECORD Registration *client = list->query.has_instances ? own_client_instance(node) : NULL;
    if (client)
        TRY(consider(list, (Row){node, client, client}));
    if (list->query.layout == ENTRIES_AS_NAMES && list->rows.count > before)
        list->next_node = NULL; /* The others have the same tags. */
    return NULL;
}

static Error *consider_next(EntryList *list)
{
    if (list->next_node)
        return consider_next_node(list);
    if (list->next_instance) {
        TRY(consider_instance(list, list->next_instance));
        list->next_instance = registry_next(&list->search);
        return NULL;
    }
    AUTO_RECORD Alloc *alloc = vec_pop(&list->allocs);
    AUTO_VEC Registrations instances = {0};
    registry_add_of_alloc(&list->registry, alloc, &instances);
    VEC_EACH (instance, &instances)
        TRY(consider_instance(list, instance));
    return NULL;
}

static void write_start(EntryList *list)
{
    JsonWriter *json = &list->reply.json;
    if (list->query.layout == ENTRIES_OF_NODE && !list->only_node) {
        json_write_null(json);
        return;
    }
    (list->query.layout == ENTRIES_AS_ARRAY ? json_begin_array : json_begin_object)(json);
    if (list->query.layout != ENTRIES_OF_NODE)
        return;
    CLEANUP(consul_entry_clear) ConsulEntry entry;
    consul_entry_fill(&entry, list->only_node, NULL, list->shows_meta);
    json_write_key(json, "Node");
    record_write_json(json, &entry.node);
    json_put_object(json, "Services");
}

static Error *choose_some(LongReply *reply, bool *done)
{
    EntryList *list = CONTAINER_OF(reply, EntryList, reply);
    int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE;
    while (list->next_node || list->next_instance || list->allocs.count) {
        TRY(consider_next(list));
        if (clock_monotonic_ns() > end_ns)
            return NULL;
    }
    *done = true;
    list->row = tree_seek(&list->rows, NULL, &list->cursor);
    write_start(list);
    return NULL;
}

static void write_tags(EntryList *list, const Registration *instance)
{
    JsonWriter *json = &list->reply.json;
    if (!list->open_name || !text_equal(list->open_name, instance->name)) {
        if (list->open_name)
            json_end_array(json);
        hash_free(&list->written_tags);
        json_put_array(json, list->open_name = instance->name);
    }
    VEC_EACH (tag, &instance->tags)
        if (!hash_put_text(&list->written_tags, tag, tag))
            json_write_string(json, tag);
}

static void write_entry(EntryList *list, const Row *row)
{
    const Type *view = list->query.view;
    CLEANUP(consul_entry_clear) ConsulEntry entry;
    consul_entry_fill(&entry, row->node, row->instance, list->shows_meta);
    if (list->query.layout != ENTRIES_AS_ARRAY)
        json_write_key(&list->reply.json, view == &consul_check_type ? entry.checks[1].id : row->instance->id);
    record_write_json_as(&list->reply.json, view, consul_entry_part(&entry, view));
}

static bool write_some(LongReply *reply)
{
    EntryList *list = CONTAINER_OF(reply, EntryList, reply);
    EntryLayout layout = list->query.layout;
    for (size_t count = 0; list->row; list->row = tree_next(&list->cursor)) {
        if (count++ > ROWS_PER_SLICE || reply->body.size >= BYTES_PER_SLICE)
            return false;
        if (layout == ENTRIES_AS_NAMES)
            write_tags(list, list->row->instance);
        else
            write_entry(list, list->row);
    }
    if (layout == ENTRIES_OF_NODE && !list->only_node)
        return true;
    if (list->open_name)
        json_end_array(&reply->json);
    if (layout == ENTRIES_OF_NODE)
        json_end_object(&reply->json);
    (layout == ENTRIES_AS_ARRAY ? json_end_array : json_end_object)(&reply->json);
    return true;
}

static void list_free(LongReply *reply)
{
    EntryList *list = CONTAINER_OF(reply, EntryList, reply);
    Tree *trees[] = {&list->rows, &list->nodes, &list->nodes_by_name, &list->registry};
    for (size_t at = 0; at < COUNT_OF(trees); at++)
        tree_free_later(reply->loop, trees[at]);
    record_unref(list->rights);
    strings_free(&list->tags);
    string_map_free(&list->node_meta);
    filter_free(list->filter);
    own_servers_free(&list->servers);
    records_free(&list->allocs);
    hash_free(&list->written_tags);
    free((char *)list->query.service);
    free((char *)list->query.node);
    free((char *)list->query.status);
    free(list);
}

Strings catalog_datacenters(const Request *request)
{
    Strings names = {0};
    AUTO_HASH Hash seen = {0};
    strings_add(&names, request->config->datacenter);
    hash_put_text(&seen, request->config->datacenter, &seen);
    VEC_EACH (member, &state_cluster(request->state)->members)
        if (!hash_put_text(&seen, text_or_empty(member->datacenter), &seen))
            strings_add(&names, text_or_empty(member->datacenter));
    TREE_EACH (Node, node, &request->state->tables[TABLE_NODES])
        if (!hash_put_text(&seen, text_or_empty(node->datacenter), &seen))
            strings_add(&names, text_or_empty(node->datacenter));
    return names;
}

static Error *check_datacenter(const Request *request, const char *wanted)
{
    if (!wanted || text_equal(wanted, request->config->datacenter))
        return NULL;
    AUTO_STRINGS Strings names = catalog_datacenters(request);
    VEC_EACH (name, &names)
        if (!strcasecmp(name, wanted))
            return NULL;
    return error_new(ERROR_FAILED, "No path to datacenter: no agent is in \"%s\"; name none to see all", wanted);
}

static Error *read_parameters(EntryList *list, const Request *request)
{
    const Exchange *exchange = request->exchange;
    list->namespace_name = text_equal(request->namespace_name, "*") ? NULL : request->namespace_name;
    list->datacenter = text_or(exchange_query(exchange, "dc"), NULL);
    list->shows_meta = !exchange_restriction(exchange) && rights_permit(request->rights, "node:read", NULL, NULL);
    /* The agents are services of the default namespace, which tells their names and addresses. */
    list->shows_nodes = list->shows_meta || rights_permit(request->rights, SERVICE_PERMISSION, DEFAULT_NAMESPACE, NULL);
    const char *value;
    for (size_t nth = 0; list->query.service && (value = exchange_query_nth(exchange, "tag", nth)); nth++)
        if (*value)
            strings_add(&list->tags, value);
    for (size_t nth = 0; (value = exchange_query_nth(exchange, "node-meta", nth)); nth++) {
        AUTO_FREE char *key = xmemdup(value, strcspn(value, ":"));
        string_map_set(&list->node_meta, key, text_or_empty(text_after(value + strlen(key), ":")));
    }
    if (list->query.view == &consul_health_view)
        TRY(request_bool(request, "passing", &list->wants_passing));
    TRY(check_datacenter(request, list->datacenter));
    return filter_parse(exchange_query(exchange, "filter"), list->query.view, &list->filter);
}

static void open_sources(EntryList *list, const State *state)
{
    const EntryQuery *query = &list->query;
    if (query->layout == ENTRIES_OF_NODE && !list->shows_nodes)
        return;
    if (query->node) {
        list->next_node = node_called(&list->nodes_by_name, query->node);
        list->only_node = list->next_node ?: own_servers_called(&list->servers, query->node);
        if (list->next_node)
            VEC_EACH (alloc, &state_node_entry(state, list->next_node->id)->allocs)
                if (registry_offered_by(alloc)->count)
                    vec_push(&list->allocs, record_ref(alloc));
        return;
    }
    if (!query->service || !strcasecmp(query->service, CLIENT_SERVICE))
        list->next_node = tree_seek(&list->nodes_by_name, NULL, &list->cursor);
    list->search = (RegistrySearch){list->namespace_name, query->service, .any_case = query->service};
    if (query->has_instances)
        list->next_instance = registry_first(&list->search, &list->registry);
}

static Error *consider_servers(EntryList *list)
{
    VEC_EACH (node, &list->servers.nodes)
        TRY(consider(list, (Row){.node = node}));
    VEC_EACH (instance, &list->servers.instances)
        TRY(consider_instance(list, instance));
    return NULL;
}

Error *entry_list_start(Request *request, const EntryQuery *query)
{
    /* The rows are never pinned. */
    static const TreeOrder by_node = {.compare = compare_by_node, .release = release_row},
                           by_service = {.compare = compare_by_service, .release = release_row};
    static const LongReplySteps steps = {choose_some, write_some, list_free};
    const State *state = request->state;
    EntryList *list = NEW(EntryList);
    *list = (EntryList){.reply.loop = request->loop,
                        .query = *query,
                        .rights = record_ref(request->rights),
                        .servers = own_servers_list(request->server, request->config),
                        .nodes = tree_pin(&state->tables[TABLE_NODES]),
                        .nodes_by_name = tree_pin(&state->nodes_by_name),
                        .registry = tree_pin(&state->services),
                        .rows.order = query->layout == ENTRIES_AS_NAMES ? &by_service : &by_node};
    list->query.service = xstrdup(query->service);
    list->query.node = xstrdup(query->node);
    list->query.status = xstrdup(query->status);
    Error *error = read_parameters(list, request);
    if (!error) {
        open_sources(list, state);
        error = consider_servers(list);
    }
    if (error)
        list_free(&list->reply);
    else
        long_reply_start(&list->reply, &steps, request);
    return error;
}
