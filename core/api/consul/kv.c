/* Consul's routes for reading keys, which variables stand in for. */
#include "api/consul/changes.h"
#include "api/consul/consul.h"
#include "api/request/long_reply.h"
#include "base/os/clock.h"
#include "model/cluster/key_places.h"
#include "server/keys.h"

enum {
    LARGEST_LIST_BYTES = 64 << 20
};

typedef struct {
    LongReply reply;
    const Rights *rights;
    KeySearch search;
    bool only_names;
    const char *separator; /* at which a name is cut after the prefix, or "" */
    size_t prefix_size;
    TreeCursor cursor;
    const Key *key;  /* the next to be written */
    char *last_name; /* that was */
} KeyList;

static void write_key(JsonWriter *json, const Key *key)
{
    json_begin_object(json);
    json_put_int(json, "LockIndex", 0);
    json_put_string(json, "Key", key->name);
    json_put_int(json, "Flags", 0);
    json_write_key(json, "Value");
    if (*key->value)
        json_write_base64(json, key->value, strlen(key->value));
    else
        json_write_null(json);
    json_put_int(json, "CreateIndex", key->create_index);
    json_put_int(json, "ModifyIndex", key->modify_index);
    json_end_object(json);
}

/* Readers show the body of a 404 as if it were the value, so it has none. */
static Error *no_such_key(void)
{
    return error_new(ERROR_NOT_FOUND, "%s", "");
}

static Error *choose_some(LongReply *reply, bool *done)
{
    KeyList *list = CONTAINER_OF(reply, KeyList, reply);
    for (int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE; !*done && clock_monotonic_ns() < end_ns;)
        TRY(key_search_step(&list->search, done));
    if (list->search.bytes > LARGEST_LIST_BYTES)
        return error_new(ERROR_INVALID, "these keys take more than %d MiB; ask for a longer prefix",
                         LARGEST_LIST_BYTES >> 20);
    if (!*done)
        return NULL;
    list->key = tree_seek(&list->search.found, NULL, &list->cursor);
    json_begin_array(&reply->json);
    return list->key ? NULL : no_such_key();
}

static void write_name(KeyList *list, const char *name)
{
    const char *cut = *list->separator ? strstr(name + list->prefix_size, list->separator) : NULL;
    AUTO_FREE char *shown = xmemdup(name, cut ? (size_t)(cut - name) + strlen(list->separator) : strlen(name));
    if (!text_equal(shown, list->last_name))
        json_write_string(&list->reply.json, shown);
    text_set(&list->last_name, shown);
}

static bool write_some(LongReply *reply)
{
    KeyList *list = CONTAINER_OF(reply, KeyList, reply);
    for (size_t count = 0; list->key; list->key = tree_next(&list->cursor)) {
        if (count++ > ROWS_PER_SLICE || reply->body.size >= BYTES_PER_SLICE)
            return false;
        if (list->only_names)
            write_name(list, list->key->name);
        else
            write_key(&reply->json, list->key);
    }
    json_end_array(&reply->json);
    return true;
}

static void list_free(LongReply *reply)
{
    KeyList *list = CONTAINER_OF(reply, KeyList, reply);
    key_search_free(&list->search, reply->loop);
    record_unref(list->rights);
    free(list->last_name);
    free(list);
}

static void start_list(Request *request, const KeyReader *reader, const char *prefix, bool only_names)
{
    static const LongReplySteps steps = {choose_some, write_some, list_free};
    KeyList *list = NEW(KeyList);
    *list = (KeyList){.rights = record_ref(reader->rights),
                      .only_names = only_names,
                      .separator = text_or_empty(exchange_query(request->exchange, "separator")),
                      .prefix_size = strlen(prefix)};
    key_search_start(&list->search, reader, prefix, !only_names);
    long_reply_start(&list->reply, &steps, request);
}

static Error *reply_with_key(Request *request, const KeyReader *reader, const char *name)
{
    AUTO_KEY Key *key = NULL;
    TRY(key_find(reader, name, &key));
    if (!key)
        return no_such_key();
    if (exchange_query(request->exchange, "raw")) {
        exchange_set_header(request->exchange, "X-Content-Type-Options", "nosniff");
        exchange_reply(request_take(request), 200, "text/plain; charset=utf-8", key->value, strlen(key->value));
        return NULL;
    }
    json_begin_array(&request->json);
    write_key(&request->json, key);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *get_keys(Request *request)
{
    const char *name = request->argument + strspn(request->argument, "/");
    KeyReader reader = {request->server, request->rights, request->namespace_name};
    bool only_names = exchange_query(request->exchange, "keys");
    bool is_list = only_names || exchange_query(request->exchange, "recurse");
    TRY(request_check_one_namespace(request));
    if (!is_list && !*name)
        return error_new(ERROR_INVALID, "Missing key name: name a key, or ask for all with ?recurse or ?keys");
    if (!is_list && !key_may_be_read(&reader, name))
        return error_new(
            ERROR_DENIED,
            "Permission denied: the key \"%s\" takes variables:read on its folder, or on that under " KEYS_FOLDER
            "/, in namespace \"%s\"",
            name, request->namespace_name);
    if (catalog_waits_for_keys(request, name))
        return NULL;
    if (!is_list)
        return reply_with_key(request, &reader, name);
    start_list(request, &reader, name, only_names);
    return NULL;
}

const Route consul_key_routes[] = {
    {"GET", "/v1/consul/kv", ON_SERVER, "variables:read", ABOUT_NAMESPACE, get_keys},
    {"GET", "/v1/consul/kv/", ON_SERVER, "variables:read", ABOUT_NAMESPACE, get_keys},
    {"GET", "/v1/consul/kv/*", ON_SERVER, "variables:read", ABOUT_NAMESPACE, get_keys},
    {0},
};
