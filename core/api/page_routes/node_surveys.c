/* Routes that say a little about every node at once: how full each is, and its plugins, devices and volumes. */
#include "api/request/route.h"
#include "api/request/views.h"

enum {
    NAMED_PROBLEMS = 5
};

static void write_usage(JsonWriter *json, const State *state, const NodeEntry *entry)
{
    const Node *node = entry->node;
    Amounts used = entry->usage.amounts, room = entry->capacity;
    int64_t deadline_ns = node->drain && node->drain->force_at_ns
                              ? saturating_add(node->drain->force_at_ns, state_clock_offset_ns(state))
                              : 0;
    /* In Unix seconds: when it went down, or else when its drain ends. */
    int64_t time_s = node->status == NODE_READY ? deadline_ns / SECOND : node->status_time_s;
    const int64_t numbers[] = {entry->usage.allocs, used.cpu_mhz, room.cpu_mhz, used.memory_mb,
                               room.memory_mb,      used.disk_mb, room.disk_mb, time_s};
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

/* Begins an answer that has the names of its columns, and then an array for each row. */
static void begin_table(JsonWriter *json, const char *const *columns)
{
    json_begin_object(json);
    json_put_array(json, "Columns");
    for (; *columns; columns++)
        json_write_string(json, *columns);
    json_end_array(json);
    json_put_array(json, "Rows");
}

static Error *end_table(Request *request)
{
    json_end_array(&request->json);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static void begin_row(JsonWriter *json, const Node *node)
{
    json_begin_array(json);
    json_write_string(json, ID_TEXT(node->id));
    json_write_string(json, node->name);
}

static bool waits_for_nodes(Request *request)
{
    return request_waits(request, request->state->table_index[TABLE_NODES], TABLE_BIT(TABLE_NODES));
}

static bool waits_for_use(Request *request)
{
    const int64_t *indexes = request->state->table_index;
    return request_waits(request, MAX(indexes[TABLE_NODES], indexes[TABLE_ALLOCS]),
                         TABLE_BIT(TABLE_NODES) | TABLE_BIT(TABLE_ALLOCS));
}

static Error *survey_usage(Request *request)
{
    static const char *const columns[] = {"ID",      "Name", "Datacenter",   "NodePool", "State",      "Allocations",
                                          "UsedCPU", "CPU",  "UsedMemoryMB", "MemoryMB", "UsedDiskMB", "DiskMB",
                                          "Time",    NULL};
    if (waits_for_use(request))
        return NULL;
    begin_table(&request->json, columns);
    VEC_EACH (entry, &request->state->node_slots)
        if (entry && entry->node)
            write_usage(&request->json, request->state, entry);
    return end_table(request);
}

static void write_device(JsonWriter *json, const NodeEntry *entry, const NodeDevice *device)
{
    const char *first_problem = NULL;
    int64_t unhealthy = 0;
    for (size_t unit = 0; unit < device->unit_ids.count; unit++) {
        const char *problem = device_unit_problem(device, (int64_t)unit);
        first_problem = first_problem ?: problem;
        unhealthy += problem != NULL;
    }
    AUTO_FREE char *model = xasprintf("%s/%s/%s", device->vendor, device->type, device->name);
    begin_row(json, entry->node);
    json_write_bool(json, entry->node->status == NODE_READY);
    json_write_string(json, model);
    json_write_int(json, device->count);
    json_write_int(json, node_units_held(entry, device, NULL));
    json_write_int(json, unhealthy);
    json_write_string(json, first_problem);
    json_end_array(json);
}

static Error *survey_devices(Request *request)
{
    static const char *const columns[] = {"ID", "Name", "Up", "Device", "Units", "Used", "Unhealthy", "Problem", NULL};
    if (waits_for_use(request))
        return NULL;
    begin_table(&request->json, columns);
    VEC_EACH (entry, &request->state->node_slots)
        if (entry && entry->node)
            VEC_EACH (device, &entry->node->devices)
                write_device(&request->json, entry, device);
    return end_table(request);
}

static void write_volumes(JsonWriter *json, const Node *node)
{
    VEC_EACH (volume, &node->host_volumes) {
        begin_row(json, node);
        json_write_bool(json, node->status == NODE_READY);
        json_write_string(json, volume->name);
        json_write_string(json, volume->path);
        json_write_bool(json, volume->read_only);
        json_write_bool(json, id_is_set(volume->id));
        json_end_array(json);
    }
}

static Error *survey_volumes(Request *request)
{
    static const char *const columns[] = {"ID", "Name", "Up", "Volume", "Path", "ReadOnly", "Dynamic", NULL};
    if (waits_for_nodes(request))
        return NULL;
    begin_table(&request->json, columns);
    VEC_EACH (entry, &request->state->node_slots)
        if (entry && entry->node)
            write_volumes(&request->json, entry->node);
    return end_table(request);
}

typedef enum {
    PLUGIN_HEALTHY,
    PLUGIN_UNHEALTHY,
    PLUGIN_UNDETECTED,
    PLUGIN_ABSENT,
    PLUGIN_STATES,
} PluginState;
static const char *const plugin_state_names[] = {"healthy", "unhealthy", "not detected", "not installed"};

/* How one plugin fares on one node. */
typedef struct {
    const Node *node;
    PluginState state;
    const char *text;
} Finding;

static Finding driver_finding(const Node *node, const NodeDriver *driver)
{
    PluginState state = !driver->detected ? PLUGIN_UNDETECTED : driver->healthy ? PLUGIN_HEALTHY : PLUGIN_UNHEALTHY;
    return (Finding){node, state, driver->description};
}

static Finding probe_finding(const Node *node, const Probe *probe)
{
    return (Finding){node, text_is_empty(probe->error) ? PLUGIN_HEALTHY : PLUGIN_UNHEALTHY, probe->error};
}

/* A driver that reports facts has a probe of its name. */
static Finding find_plugin(const Node *node, const char *name)
{
    const NodeDriver *driver = records_find(&node->drivers, name);
    const Probe *probe = driver ? NULL : records_find(&node->probes, name);
    return driver  ? driver_finding(node, driver)
           : probe ? probe_finding(node, probe)
                   : (Finding){node, PLUGIN_ABSENT, NULL};
}

/* One plugin on all nodes. It borrows from them. */
typedef struct {
    const char *kind, *name;
    int64_t counts[PLUGIN_STATES];
    Finding named[PLUGIN_STATES][NAMED_PROBLEMS];
} Tally;
typedef VEC(Tally) Tallies;

static void count_finding(Tallies *tallies, const char *kind, const char *name, Finding finding)
{
    size_t at = 0;
    while (at < tallies->count &&
           !(text_equal(tallies->items[at].name, name) && text_equal(tallies->items[at].kind, kind)))
        at++;
    if (at == tallies->count)
        vec_push(tallies, (Tally){.kind = kind, .name = name});
    Tally *tally = &tallies->items[at];
    if (tally->counts[finding.state] < NAMED_PROBLEMS)
        tally->named[finding.state][tally->counts[finding.state]] = finding;
    tally->counts[finding.state]++;
}

static void count_node(Tallies *tallies, const Node *node)
{
    VEC_EACH (driver, &node->drivers)
        count_finding(tallies, "driver", driver->name, driver_finding(node, driver));
    VEC_EACH (probe, &node->probes)
        if (!records_find(&node->drivers, probe->name))
            count_finding(tallies, "fingerprint", probe->name, probe_finding(node, probe));
}

static void write_tally(JsonWriter *json, const Tally *tally, int64_t nodes)
{
    const int64_t *counts = tally->counts;
    json_begin_object(json);
    json_put_string(json, "Kind", tally->kind);
    json_put_string(json, "Name", tally->name);
    json_put_int(json, "Healthy", counts[PLUGIN_HEALTHY]);
    json_put_int(json, "Unhealthy", counts[PLUGIN_UNHEALTHY]);
    json_put_int(json, "Undetected", counts[PLUGIN_UNDETECTED]);
    json_put_int(json, "Absent", nodes - counts[PLUGIN_HEALTHY] - counts[PLUGIN_UNHEALTHY] - counts[PLUGIN_UNDETECTED]);
    json_put_array(json, "Problems");
    int64_t left = NAMED_PROBLEMS;
    for (PluginState state = PLUGIN_UNHEALTHY; state <= PLUGIN_UNDETECTED; state++) {
        for (int64_t at = 0; at < counts[state] && left; at++, left--) {
            const Finding *finding = &tally->named[state][at];
            json_begin_object(json);
            json_put_string(json, "NodeID", ID_TEXT(finding->node->id));
            json_put_string(json, "NodeName", finding->node->name);
            json_put_string(json, "Text", finding->text);
            json_end_object(json);
        }
    }
    json_end_array(json);
    json_end_object(json);
}

static bool is_up(const NodeEntry *entry)
{
    return entry && entry->node && entry->node->status == NODE_READY;
}

static Error *survey_one_plugin(Request *request, const char *name)
{
    static const char *const columns[] = {"ID", "Name", "State", "Text", NULL};
    JsonWriter *json = &request->json;
    begin_table(json, columns);
    VEC_EACH (entry, &request->state->node_slots) {
        if (!is_up(entry))
            continue;
        Finding finding = find_plugin(entry->node, name);
        begin_row(json, entry->node);
        json_write_string(json, plugin_state_names[finding.state]);
        json_write_string(json, finding.text);
        json_end_array(json);
    }
    return end_table(request);
}

static Error *survey_plugins(Request *request)
{
    const char *name = exchange_query(request->exchange, "name");
    if (waits_for_nodes(request))
        return NULL;
    if (!text_is_empty(name))
        return survey_one_plugin(request, name);
    AUTO_VEC Tallies tallies = {0};
    int64_t nodes = 0;
    VEC_EACH (entry, &request->state->node_slots) {
        if (is_up(entry)) {
            count_node(&tallies, entry->node);
            nodes++;
        }
    }
    json_begin_array(&request->json);
    VEC_EACH (tally, &tallies)
        write_tally(&request->json, &tally, nodes);
    json_end_array(&request->json);
    return request_reply_json(request);
}

const Route node_survey_routes[] = {
    {"GET", "/v1/nodes/usage", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_usage},
    {"GET", "/v1/nodes/devices", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_devices},
    {"GET", "/v1/nodes/volumes", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_volumes},
    {"GET", "/v1/nodes/plugins", ON_SERVER, "node:read", ABOUT_CLUSTER, survey_plugins},
    {0},
};
