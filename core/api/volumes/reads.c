/* The routes that show volumes and their claims. */
#include "api/request/listing.h"
#include "api/request/views.h"
#include "api/volumes/volumes.h"

/* A volume for many writers may have any number of allocations. */
enum {
    MOST_ALLOCS_SHOWN = 1000
};

Error *request_find_volume(const Request *request, const Volume **volume)
{
    Id id;
    const char *space = request->namespace_name;
    *volume = id_parse(request->argument, &id) ? state_volume(request->state, id) : NULL;
    if (!*volume || (!text_equal(space, "*") && !text_equal(space, (*volume)->namespace_name)))
        return error_new(ERROR_NOT_FOUND, "volume not found: namespace \"%s\" has no volume %s", space,
                         request->argument);
    return rights_demand(request->rights, request->route->permission, (*volume)->namespace_name, NULL);
}

void request_write_volume(Request *request, const Volume *volume)
{
    JsonWriter *json = &request->json;
    Volume view = volume_view(request->state, volume);
    AUTO_VEC Allocs users = volume_users(request->state, volume);
    json_begin_object(json);
    record_write_members(json, &volume_type, &view);
    json_put_array(json, "Allocations");
    for (size_t at = 0; at < MIN(users.count, MOST_ALLOCS_SHOWN); at++) {
        AllocView user = alloc_view(request->state, users.items[at]);
        record_write_json_as(json, &alloc_stub_type, &user);
    }
    json_end_array(json);
    json_end_object(json);
}

static Error *get_volume(Request *request)
{
    const Volume *volume;
    AUTO_ERROR Error *missing = request_find_volume(request, &volume);
    const NodeEntry *node = missing ? NULL : state_node_entry(request->state, volume->node_id);
    bool waits =
        node ? request_waits_for(request, MAX(volume->modify_index, MAX(node->node_index, node->allocs_index)),
                                 watched_id(node->id))
             : request_waits(request,
                             MAX(request->state->table_index[TABLE_VOLUMES], request->state->table_index[TABLE_NODES]),
                             TABLE_BIT(TABLE_VOLUMES) | TABLE_BIT(TABLE_NODES));
    if (waits || missing)
        return waits ? NULL : TAKE(missing);
    request_write_volume(request, volume);
    return request_reply_json(request);
}

static bool query_allows(const Exchange *exchange, const char *name, const char *value)
{
    return text_equal(text_or(exchange_query(exchange, name), value), value);
}

static bool volume_is_asked_for(const void *row, const Exchange *exchange)
{
    const Volume *volume = row;
    return text_after(ID_TEXT(volume->node_id), text_or_empty(exchange_query(exchange, "node_id"))) &&
           query_allows(exchange, "node_pool", volume->pool);
}

static Error *list_volumes(Request *request)
{
    const State *state = request->state;
    const char *type = text_or(exchange_query(request->exchange, "type"), "csi");
    bool is_host = text_equal(type, "host");
    if (!is_host && !text_equal(type, "csi"))
        return error_new(ERROR_INVALID, "type: \"%s\" is neither host nor csi", type);
    if (is_host)
        TRY(rights_demand(request->rights, "host-volume-read",
                          text_equal(request->namespace_name, "*") ? NULL : request->namespace_name, NULL));
    /* A volume's state follows its node's. */
    if (is_host ? request_waits(request, MAX(state->table_index[TABLE_VOLUMES], state->table_index[TABLE_NODES]),
                                TABLE_BIT(TABLE_VOLUMES) | TABLE_BIT(TABLE_NODES))
                : request_waits(request, 0, 0))
        return NULL;
    return listing_start(request, &(ListOptions){TABLE_VOLUMES, .rows = is_host ? NULL : &(Records){0},
                                                 .is_asked_for = volume_is_asked_for});
}

static bool claim_is_asked_for(const void *row, const Exchange *exchange)
{
    const VolumeClaim *claim = row;
    return query_allows(exchange, "job_id", claim->job_id) && query_allows(exchange, "task_group", claim->group) &&
           query_allows(exchange, "volume_name", claim->volume_name);
}

static Error *list_claims(Request *request)
{
    return list_table(request, &(ListOptions){TABLE_VOLUME_CLAIMS, .is_asked_for = claim_is_asked_for});
}

const Route volume_read_routes[] = {
    {"GET", "/v1/volumes", ON_SERVER, "host-volume-read|csi-list-volume|csi-read-volume|list-jobs", ABOUT_NAMESPACE,
     list_volumes},
    {"GET", "/v1/volume/host/*", ON_SERVER, "host-volume-read", ABOUT_NAMESPACE, get_volume},
    {"GET", "/v1/volumes/claims", ON_SERVER, "host-volume-read", ABOUT_NAMESPACE, list_claims},
    {0},
};
