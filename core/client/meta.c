/* The node's metadata as operators change it. */
#include "client/meta.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/os/file.h"
#include "client/assembly.h"
#include "model/record/record_wire.h"

enum {
    META_FORMAT = 1,
    LARGEST_FILE_BYTES = 1 << 20,
};

struct NodeMeta {
    Record record;
    int64_t format;
    StringMap set;
    Strings removed;
};

/* clang-format off */
static const Type node_meta_type = TYPE(NodeMeta,
    FIELD(NodeMeta, format, INT, 1, NULL),
    FIELD(NodeMeta, set, STRING_MAP, 2, NULL),
    FIELD(NodeMeta, removed, STRINGS, 3, NULL));
/* clang-format on */

typedef struct {
    Work work;
    char *path;
    Buf bytes, json;
    OperationDone *done;
    void *context;
} MetaWrite;

static char *meta_path(const Client *client)
{
    return xasprintf("%s/meta", client->config->client.state_dir);
}

Error *meta_load(Client *client)
{
    AUTO_FREE char *path = meta_path(client);
    AUTO_BUF Buf bytes = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_FILE_BYTES, &bytes);
    if (error && error->code == ERROR_NOT_FOUND) {
        client->meta = record_new(&node_meta_type);
        client->meta->format = META_FORMAT;
        return NULL;
    }
    if (error)
        return TAKE(error);
    TRY_WRAP(record_unpack(&node_meta_type, bytes.data, bytes.size, WIRE_STORED, &client->meta), "%s", path);
    if (client->meta->format > META_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "%s has format %" PRId64 ", from a newer orch", path, client->meta->format);
    return NULL;
}

void meta_overlay(const NodeMeta *meta, StringMap *map)
{
    string_map_merge(map, &meta->set);
    VEC_EACH (key, &meta->removed)
        string_map_remove(map, key);
}

/* A key must fit in ${meta.KEY}. */
static bool is_key(const char *key)
{
    for (const char *at = key; *at; at++) {
        bool at_edge = at == key || !at[1] || at[1] == '.';
        if (*at == '.' ? at_edge : !isalnum((unsigned char)*at) && *at != '_' && *at != '-')
            return false;
    }
    return *key != '\0';
}

static Error *change(NodeMeta *meta, const StringMap *configured, const char *key, const Value *value)
{
    if (!is_key(key))
        return error_new(ERROR_INVALID,
                         "\"%s\" cannot be a key: use letters, digits, - and _, with single dots between", key);
    if (value_kind(value) != VALUE_STRING && value_kind(value) != VALUE_NULL)
        return error_new(ERROR_INVALID, "the value of \"%s\" must be a string or null, not %s", key,
                         value_kind_name(value->kind));
    for (size_t i = meta->removed.count; i-- > 0;) {
        if (text_equal(meta->removed.items[i], key)) {
            free(meta->removed.items[i]);
            vec_remove(&meta->removed, i);
        }
    }
    string_map_remove(&meta->set, key);
    if (value_kind(value) == VALUE_STRING)
        string_map_set(&meta->set, key, value->string);
    else if (string_map_get(configured, key))
        strings_add(&meta->removed, key);
    return NULL;
}

static Error *run_save(Work *work)
{
    MetaWrite *saving = CONTAINER_OF(work, MetaWrite, work);
    return file_replace(saving->path, saving->bytes.data, saving->bytes.size, 0600, WRITE_DURABLE);
}

static void on_saved(Work *work, Error *error)
{
    AUTO_FREE MetaWrite *saving = CONTAINER_OF(work, MetaWrite, work);
    free(saving->path);
    buf_free(&saving->bytes);
    saving->done(saving->context, error_wrap(error, "the change holds only until the agent stops"), &saving->json);
    buf_free(&saving->json);
}

Error *meta_apply(Client *client, const Value *changes, OperationDone *done, void *context)
{
    static const WorkKind save = {"saving the metadata", WORK_QUICK, 0, run_save, on_saved, NULL};
    if (value_kind(changes) != VALUE_MAP || changes->map.count == 0)
        return error_new(ERROR_INVALID, "Meta must be an object with at least one key");
    AUTO_RECORD NodeMeta *meta = record_copy(client->meta);
    VEC_EACH (member, &changes->map)
        TRY(change(meta, &client->config->client.meta, member.key, member.value));
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, meta);
    if (bytes.size > LARGEST_FILE_BYTES)
        return error_new(ERROR_INVALID, "a node's metadata may not exceed %d bytes", LARGEST_FILE_BYTES);
    record_replace(&client->meta, TAKE(meta));
    if (client->node)
        client_refresh_node(client);

    MetaWrite *saving = NEW(MetaWrite);
    *saving = (MetaWrite){.path = meta_path(client), .bytes = bytes, .done = done, .context = context};
    bytes = (Buf){0};
    meta_write_json(client, &(JsonWriter){.out = &saving->json});
    workers_submit(client->workers, &saving->work, &save, saving->path);
    return NULL;
}

static void put_pairs(JsonWriter *json, const char *key, const StringMap *map, const Strings *nulls)
{
    json_put_object(json, key);
    VEC_EACH (pair, map)
        json_put_string(json, pair.key, pair.value);
    VEC_EACH (name, nulls) {
        json_write_key(json, name);
        json_write_null(json);
    }
    json_end_object(json);
}

void meta_write_json(const Client *client, JsonWriter *json)
{
    AUTO_STRING_MAP StringMap merged = {0};
    string_map_merge(&merged, &client->config->client.meta);
    meta_overlay(client->meta, &merged);
    json_begin_object(json);
    put_pairs(json, "Meta", &merged, &(Strings){0});
    put_pairs(json, "Dynamic", &client->meta->set, &client->meta->removed);
    put_pairs(json, "Static", &client->config->client.meta, &(Strings){0});
    json_end_object(json);
}
