/* Routes that say a little about every node at once: how full each is, and how their plugins fare. */
#include "api/request/route.h"
#include "api/request/views.h"

enum {
    NAMED_PROBLEMS = 5
};

static void write_usage(JsonWriter *json, const State *state, const NodeEntry *entry)
{
    const Node *node = entry->node;
    Amounts used = entry->usage.amounts, room = entry->capacity;
    const int64_t numbers[] = {entry->usage.allocs, used.cpu_mhz, room.cpu_mhz, used.memory_mb,
                               room.memory_mb,      used.disk_mb, room.disk_mb};
    json_begin_array(json);
    json_write_string(json, ID_TEXT(node->id));
    json_write_string(json, node->name);
    json_write_string(json, node->datacenter);
    json_write_string(json, node->pool);
    json_write_string(json, node->status != NODE_READY ? node_view(state, node).status
                            : node->drain              ? "draining"
                            : node_takes_work(node)    ? "ready"
                                                       : "ineligible");
    for (size_t at = 0; at < COUNT_OF(numbers); at++)
        json_write_int(json, numbers[at]);
    json_end_array(json);
}

static Error *survey_usage(Request *request)
{
    static const char *const columns[] = {"ID",      "Name", "Datacenter",   "NodePool", "State",      "Allocations",
                                          "UsedCPU", "CPU",  "UsedMemoryMB", "MemoryMB", "UsedDiskMB", "DiskMB"};
    const State *state = request->state;
    if (request_waits(request, MAX(state->table_index[TABLE_NODES], state->table_index[TABLE_ALLOCS]),
                      TABLE_BIT(TABLE_NODES) | TABLE_BIT(TABLE_ALLOCS)))
        return NULL;
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_array(json, "Columns");
    for (size_t at = 0; at < COUNT_OF(columns); at++)
        json_write_string(json, columns[at]);
    json_end_array(json);
    json_put_array(json, "Rows");
    VEC_EACH (entry, &state->node_slots)
        if (entry && entry->node)
            write_usage(json, state, entry);
    json_end_array(json);
    json_end_object(json);
    return request_reply_json(request);
}

/* One plugin on all nodes. It borrows from them. */
typedef struct {
    const char *kind, *name;
    int64_t healthy, unhealthy, undetected;
    struct {
        const Node *node;
        const char *text;
    } problems[NAMED_PROBLEMS];
} Tally;
typedef VEC(Tally) Tallies;

static Tally *tally_of(Tallies *tallies, const char *kind, const char *name)
{
    for (size_t at = 0; at < tallies->count; at++)
        if (text_equal(tallies->items[at].name, name) && text_equal(tallies->items[at].kind, kind))
            return &tallies->items[at];
    vec_push(tallies, (Tally){.kind = kind, .name = name});
    return &tallies->items[tallies->count - 1];
}

static void count_health(Tally *tally, const Node *node, bool healthy, const char *problem)
{
    if (!healthy && tally->unhealthy < NAMED_PROBLEMS) {
        tally->problems[tally->unhealthy].node = node;
        tally->problems[tally->unhealthy].text = problem;
    }
    ++*(healthy ? &tally->healthy : &tally->unhealthy);
}

static void count_node(Tallies *tallies, const Node *node)
{
    VEC_EACH (driver, &node->drivers) {
        Tally *tally = tally_of(tallies, "driver", driver->name);
        if (driver->detected)
            count_health(tally, node, driver->healthy, driver->description);
        else
            tally->undetected++;
    }
    /* A driver that reports facts has a probe of its name. */
    VEC_EACH (probe, &node->probes)
        if (!records_find(&node->drivers, probe->name))
            count_health(tally_of(tallies, "fingerprint", probe->name), node, text_is_empty(probe->error),
                         probe->error);
}

static void write_tally(JsonWriter *json, const Tally *tally)
{
    json_begin_object(json);
    json_put_string(json, "Kind", tally->kind);
    json_put_string(json, "Name", tally->name);
    json_put_int(json, "Healthy", tally->healthy);
    json_put_int(json, "Unhealthy", tally->unhealthy);
    json_put_int(json, "Undetected", tally->undetected);
    json_put_array(json, "Problems");
    for (int64_t at = 0; at < MIN(tally->unhealthy, (int64_t)NAMED_PROBLEMS); at++) {
        json_begin_object(json);
        json_put_string(json, "NodeID", ID_TEXT(tally->problems[at].node->id));
        json_put_string(json, "NodeName", tally->problems[at].node->name);
        json_put_string(json, "Text", tally->problems[at].text);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static Error *survey_plugins(Request *request)
{
    if (request_waits(request, request->state->table_index[TABLE_NODES], TABLE_BIT(TABLE_NODES)))
        return NULL;
    AUTO_VEC Tallies tallies = {0};
    VEC_EACH (entry, &request->state->node_slots)
        if (entry && entry->node && entry->node->status == NODE_READY)
            count_node(&tallies, entry->node);
    json_begin_array(&request->json);
    VEC_EACH (tally, &tallies)
        write_tally(&request->json, &tally);
    json_end_array(&request->json);
    return request_reply_json(request);
}

const Route node_survey_routes[] = {
    {"GET", "/v1/nodes/usage", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_usage},
    {"GET", "/v1/nodes/plugins", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_plugins},
    {0},
};
