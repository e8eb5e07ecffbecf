/* What a task's templates may read, and the answers to their queries. */
#include "server/readings.h"

#include "model/cluster/key_places.h"
#include "model/record/record_json.h"
#include "server/holders.h"
#include "server/keys.h"
#include "server/parts.h"
#include "state/registry.h"

enum {
    LARGEST_BYTES = 8 << 20
};

typedef struct {
    Server *server;
    const Alloc *alloc;
    Rights *rights; /* the task's */
    char *namespace_name, *name;
    JsonWriter json;
    char *reason;
} Reading;

static Error *too_large(void)
{
    return error_new(ERROR_INVALID, "it is larger than %d MiB", LARGEST_BYTES >> 20);
}

static const char *family_of(const Job *job)
{
    return text_or(job->parent_id, job->id);
}

static bool may_read(const Reading *reading, const char *path)
{
    return rights_allow(reading->rights, REALM_VARIABLES, reading->namespace_name, path, "read");
}

/* NULL also for one that the task may not read. */
static const Variable *find_variable(const Reading *reading, const char *path)
{
    return may_read(reading, path) ? state_variable(reading->server->state, reading->namespace_name, path) : NULL;
}

typedef VEC(const Variable *) Variables;

static Variables find_variables(const Reading *reading, const char *prefix)
{
    Variables found = {0};
    TreeCursor cursor;
    const Variable first = {.namespace_name = reading->namespace_name, .path = (char *)prefix};
    for (const Variable *each = tree_seek(&reading->server->state->tables[TABLE_VARIABLES], &first, &cursor);
         each && text_equal(each->namespace_name, first.namespace_name) && text_after(each->path, prefix);
         each = tree_next(&cursor))
        if (may_read(reading, each->path))
            vec_push(&found, each);
    return found;
}

static void write_map(JsonWriter *json, const StringMap *map)
{
    json_begin_object(json);
    VEC_EACH (pair, map)
        json_put_string(json, pair.key, pair.value);
    json_end_object(json);
}

static void write_strings(JsonWriter *json, const char *key, const Strings *strings)
{
    json_put_array(json, key);
    VEC_EACH (text, strings)
        json_write_string(json, text);
    json_end_array(json);
}

static Error *read_variable(Reading *reading)
{
    const Variable *variable = find_variable(reading, reading->name);
    if (!may_read(reading, reading->name))
        reading->reason = xasprintf("which the task may not read: it has nomad/jobs/%s, that path with its group and "
                                    "task, and what a policy or the servers' shared_variables setting grants",
                                    family_of(reading->alloc->job));
    if (!variable) {
        json_write_null(&reading->json);
        return NULL;
    }
    AUTO_STRING_MAP StringMap items = {0};
    TRY(server_open_variable(reading->server, variable, &items));
    json_begin_object(&reading->json);
    record_write_members(&reading->json, &variable_type, variable);
    json_write_key(&reading->json, "Items");
    write_map(&reading->json, &items);
    json_end_object(&reading->json);
    return NULL;
}

static Error *list_variables(Reading *reading)
{
    AUTO_VEC Variables found = find_variables(reading, reading->name);
    json_begin_array(&reading->json);
    VEC_EACH (variable, &found) {
        json_begin_object(&reading->json);
        record_write_members(&reading->json, &variable_type, variable);
        json_end_object(&reading->json);
    }
    json_end_array(&reading->json);
    return NULL;
}

static KeyReader key_reader(const Reading *reading)
{
    return (KeyReader){reading->server, reading->rights, reading->namespace_name};
}

static Error *read_key(Reading *reading)
{
    KeyReader reader = key_reader(reading);
    AUTO_KEY Key *key = NULL;
    TRY(key_find(&reader, reading->name, &key));
    if (key) {
        json_write_string(&reading->json, key->value);
        return NULL;
    }
    AUTO_FREE char *shared = xasprintf(KEYS_FOLDER "/%s", reading->name);
    const char *slash = strrchr(shared, '/');
    reading->reason = xasprintf("the item \"%s\" of the variable %.*s", slash + 1, (int)(slash - shared), shared);
    json_write_null(&reading->json);
    return NULL;
}

static Error *list_keys(Reading *reading)
{
    AUTO_FREE char *prefix = xasprintf("%s%s", reading->name, *reading->name ? "/" : "");
    KeyReader reader = key_reader(reading);
    KeySearch search;
    key_search_start(&search, &reader, prefix, true);
    Error *error = NULL;
    for (bool done = false; !done && !error && search.bytes <= LARGEST_BYTES;)
        error = key_search_step(&search, &done);
    json_begin_object(&reading->json);
    TREE_EACH (Key, key, &search.found)
        json_put_string(&reading->json, key->name + strlen(prefix), key->value);
    json_end_object(&reading->json);
    key_search_free(&search, reading->server->loop);
    return error ?: search.bytes > LARGEST_BYTES ? too_large() : NULL;
}

/* It has the fields of Nomad's and of Consul's instances alike. */
static void write_instance(JsonWriter *json, const Registration *instance, const Node *node)
{
    json_begin_object(json);
    json_put_string(json, "ID", instance->id);
    json_put_string(json, "Name", instance->name);
    json_put_string(json, "Address", instance->address);
    json_put_int(json, "Port", instance->port);
    write_strings(json, "Tags", &instance->tags);
    json_put_string(json, "Status", check_status_names[instance->status]);
    json_put_string(json, "Datacenter", instance->datacenter);
    json_put_string(json, "JobID", instance->job_id);
    json_put_string(json, "AllocID", ID_TEXT(instance->alloc_id));
    json_write_key(json, "ServiceMeta");
    write_map(json, &instance->meta);
    json_put_object(json, "Weights");
    json_put_int(json, "Passing", MAX(instance->weight, 1));
    json_put_int(json, "Warning", 1);
    json_end_object(json);
    json_put_string(json, "NodeID", ID_TEXT(instance->node_id));
    json_put_string(json, "Node", node ? node->name : NULL);
    IdText room;
    json_put_string(json, "NodeAddress", node ? node_fact(node, "attr.unique.network.ip-address", &room) : NULL);
    json_write_key(json, "NodeMeta");
    write_map(json, node ? &node->meta : &(StringMap){0});
    json_end_object(json);
}

static Error *read_service(Reading *reading)
{
    const State *state = reading->server->state;
    RegistrySearch search = {.namespace_name = reading->namespace_name, .name = reading->name};
    json_begin_array(&reading->json);
    for (const Registration *instance = registry_first(&search, &state->services);
         instance && reading->json.out->size <= LARGEST_BYTES; instance = registry_next(&search))
        write_instance(&reading->json, instance, state_node(state, instance->node_id));
    json_end_array(&reading->json);
    return NULL;
}

static Error *list_services(Reading *reading)
{
    TreeCursor cursor;
    json_begin_object(&reading->json);
    for (const ServiceEntry *each = registry_seek_service(reading->server->state, reading->namespace_name, "", &cursor);
         each && text_equal(each->namespace_name, reading->namespace_name) && reading->json.out->size <= LARGEST_BYTES;
         each = tree_next(&cursor)) {
        AUTO_STRINGS Strings tags = {0};
        HASH_EACH (slot, &each->tags.counts)
            strings_add(&tags, hash_key(slot).bytes);
        strings_sort(&tags);
        write_strings(&reading->json, each->name, &tags);
    }
    json_end_object(&reading->json);
    return NULL;
}

static void reading_free(Reading *reading)
{
    free(reading->namespace_name);
    free(reading->name);
    free(reading->reason);
    record_unref(reading->rights);
}

/* After an @ comes a variable's namespace, or a key's datacenter, of which there is only one store. */
static Reading reading_of(const Alloc *alloc, const Query *query)
{
    const char *subject = text_or_empty(query->subject), *at = strchr(subject, '@');
    bool is_variable = query->kind == QUERY_VARIABLE || query->kind == QUERY_VARIABLES;
    subject += strspn(subject, "/");
    size_t length = strcspn(subject, "@");
    while (length && subject[length - 1] == '/' && query->kind != QUERY_VARIABLES)
        length--;
    return (Reading){.alloc = alloc,
                     .namespace_name = xstrdup(is_variable && at && at[1] ? at + 1 : alloc->job->namespace_name),
                     .name = xmemdup(subject, length)};
}

static Answer *answer_new(const char *json, const char *reason)
{
    Answer *answer = record_new(&answer_type);
    answer->json = xstrdup(json);
    answer->reason = xstrdup(reason);
    answer->digest = digest_add_text(digest_add_text(0, json), reason);
    return answer;
}

Answer *reading_refusal(const char *reason)
{
    return answer_new(NULL, reason);
}

Answer *reading_answer(Server *server, const Alloc *alloc, const Query *query)
{
    static Error *(*const readers[])(Reading *) = {
        [QUERY_VARIABLE] = read_variable, [QUERY_VARIABLES] = list_variables, [QUERY_KEY] = read_key,
        [QUERY_KEYS] = list_keys,         [QUERY_SERVICE] = read_service,     [QUERY_SERVICES] = list_services,
    };
    AUTO_BUF Buf text = {0};
    CLEANUP(reading_free) Reading reading = reading_of(alloc, query);
    reading.server = server;
    reading.rights = record_new(&rights_type);
    if (query->kind < QUERY_SERVICE)
        holder_of_task(server->state, server->options.config, alloc, text_or_empty(query->task), reading.rights);
    reading.json.out = &text;
    AUTO_ERROR Error *error = readers[query->kind](&reading);
    if (!error && text.size > LARGEST_BYTES)
        error = too_large();
    return error ? reading_refusal(error->message) : answer_new(buf_text(&text), reading.reason);
}

char *reading_topic(bool is_service, const char *namespace_name, const char *name)
{
    return xasprintf("%s %s%s%s", is_service ? "service" : "variable", namespace_name, name ? " " : "",
                     text_or_empty(name));
}

char *reading_topic_of(const Alloc *alloc, const Query *query)
{
    CLEANUP(reading_free) Reading reading = reading_of(alloc, query);
    bool is_one = query->kind == QUERY_VARIABLE || query->kind == QUERY_SERVICE;
    return reading_topic(query->kind >= QUERY_SERVICE, reading.namespace_name, is_one ? reading.name : NULL);
}
