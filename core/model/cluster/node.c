/* A node's field tables, capacity and facts. */
#include "model/cluster/node.h"

#include <inttypes.h>

#include "base/os/net.h"
#include "model/record/cluster_version.h"
#include "model/record/record_json.h"

const char *const node_status_names[] = {"initializing", "ready", "down", NULL};
const char *const node_eligibility_names[] = {"eligible", "ineligible", NULL};

static const char *const drain_status_names[] = {"draining", "complete", "canceled", NULL};

static void write_force_at(JsonWriter *json, const void *record)
{
    const Drain *drain = record;
    json_write_steady_time(json, drain->force_at_ns, drain->clock_offset_ns);
}

/* clang-format off */
const Type node_driver_type = TYPE(NodeDriver,
    FIELD(NodeDriver, name, STRING, 1, NULL),
    FIELD(NodeDriver, description, STRING, 2, "HealthDescription"),
    FIELD(NodeDriver, detected, BOOL, 3, "Detected"),
    FIELD(NodeDriver, healthy, BOOL, 4, "Healthy"),
    FIELD(NodeDriver, attributes, STRING_MAP, 5, "Attributes"),
    FIELD(NodeDriver, task_schema, VALUE, 6, NULL),
    FIELD(NodeDriver, update_time_ns, TIME, 7, "UpdateTime"));

const Type node_address_type = TYPE(NodeAddress,
    FIELD(NodeAddress, network, STRING, 1, "Alias"),
    FIELD(NodeAddress, address, STRING, 2, "Address"),
    FIELD(NodeAddress, cidr, STRING, 3, NULL),
    FIELD(NodeAddress, device, STRING, 4, NULL),
    FIELD(NodeAddress, mac, STRING, 5, NULL),
    FIELD(NodeAddress, speed_mbits, INT, 6, NULL),
    FIELD(NodeAddress, reserved_ports, INTS, 7, NULL));

const Type unit_details_type = TYPE(UnitDetails,
    FIELD(UnitDetails, problem, STRING, 1, NULL, .since = 2),
    FIELD(UnitDetails, attributes, STRING_MAP, 2, NULL, .since = 2));

const Type node_device_type = TYPE(NodeDevice,
    FIELD(NodeDevice, vendor, STRING, 1, "Vendor"),
    FIELD(NodeDevice, type, STRING, 2, "Type"),
    FIELD(NodeDevice, name, STRING, 3, "Name"),
    FIELD(NodeDevice, count, INT, 4, "Count"),
    FIELD(NodeDevice, unit_ids, STRINGS, 5, NULL),
    FIELD(NodeDevice, attributes, STRING_MAP, 6, NULL),
    FIELD(NodeDevice, details, LIST, 7, NULL, .flags = FIELD_ADVISORY, .type = &unit_details_type, .since = 2));

const Type host_volume_type = TYPE(HostVolume,
    FIELD(HostVolume, name, STRING, 1, "Name"),
    FIELD(HostVolume, path, STRING, 2, "Path"),
    FIELD(HostVolume, read_only, BOOL, 3, "ReadOnly"),
    FIELD(HostVolume, id, ID, 4, "ID", .since = 2),
    FIELD(HostVolume, namespace_name, STRING, 5, NULL, .since = 2),
    FIELD(HostVolume, modes, INT, 6, NULL, .since = 2));

const Type probe_fact_type = TYPE(ProbeFact,
    FIELD(ProbeFact, name, STRING, 1, "Name"),
    FIELD(ProbeFact, value, STRING, 2, "Value"),
    FIELD(ProbeFact, origin, STRING, 3, "Origin"),
    FIELD(ProbeFact, source, STRING, 4, "Source"));

const Type probe_type = TYPE(Probe,
    FIELD(Probe, name, STRING, 1, "Name"),
    FIELD(Probe, error, STRING, 2, "Error"),
    FIELD(Probe, override, STRING, 3, "Override"),
    FIELD(Probe, warnings, STRINGS, 4, "Warnings"),
    FIELD(Probe, facts, LIST, 5, "Facts", .type = &probe_fact_type));

const Type drain_type = TYPE(Drain,
    FIELD(Drain, deadline_ns, DURATION, 1, "Deadline"),
    FIELD(Drain, ignore_system, BOOL, 2, "IgnoreSystemJobs"),
    FIELD(Drain, started_ns, TIME, 3, "StartedAt"),
    FIELD(Drain, force_at_ns, TIME, 4, NULL),
    FIELD(Drain, clock_offset_ns, INT, 5, NULL, .since = 2),
    COMPUTED("ForceDeadline", write_force_at));

const Type drain_note_type = TYPE(DrainNote,
    FIELD(DrainNote, status, ENUM, 1, "Status", .names = drain_status_names),
    FIELD(DrainNote, started_ns, TIME, 2, "StartedAt"),
    FIELD(DrainNote, updated_ns, TIME, 3, "UpdatedAt"),
    FIELD(DrainNote, meta, STRING_MAP, 4, "Meta"));

const Type node_event_type = TYPE(NodeEvent,
    FIELD(NodeEvent, subsystem, STRING, 1, "Subsystem"),
    FIELD(NodeEvent, message, STRING, 2, "Message"),
    FIELD(NodeEvent, time_ns, TIME, 3, "Timestamp"),
    FIELD(NodeEvent, create_index, INT, 4, "CreateIndex"));

const Type node_type = TYPE(Node,
    FIELD(Node, id, ID, 1, "ID", .flags = FIELD_REQUIRED),
    FIELD(Node, name, STRING, 2, "Name"),
    FIELD(Node, datacenter, STRING, 3, "Datacenter"),
    FIELD(Node, node_class, STRING, 4, "NodeClass"),
    FIELD(Node, pool, STRING, 5, "NodePool"),
    FIELD(Node, http_address, STRING, 6, "HTTPAddr"),
    FIELD(Node, attributes, STRING_MAP, 7, "Attributes"),
    FIELD(Node, meta, STRING_MAP, 8, "Meta"),
    FIELD(Node, drivers, MAP, 9, "Drivers", .type = &node_driver_type),
    FIELD(Node, host_volumes, MAP, 10, "HostVolumes", .type = &host_volume_type),
    FIELD(Node, probes, LIST, 11, "Probes", .type = &probe_type),
    FIELD(Node, total.cpu_mhz, INT, 12, NULL),
    FIELD(Node, total.memory_mb, INT, 13, NULL),
    FIELD(Node, total.disk_mb, INT, 14, NULL),
    FIELD(Node, reserved.cpu_mhz, INT, 15, NULL),
    FIELD(Node, reserved.memory_mb, INT, 16, NULL),
    FIELD(Node, reserved.disk_mb, INT, 17, NULL),
    FIELD(Node, cores, INTS, 18, NULL),
    FIELD(Node, reserved_cores, INTS, 19, NULL),
    FIELD(Node, addresses, LIST, 20, NULL, .type = &node_address_type),
    FIELD(Node, reserved_ports, INTS, 21, NULL),
    FIELD(Node, min_dynamic_port, INT, 22, NULL),
    FIELD(Node, max_dynamic_port, INT, 23, NULL),
    FIELD(Node, network_modes, STRINGS, 24, NULL),
    FIELD(Node, devices, LIST, 25, NULL, .type = &node_device_type),
    FIELD(Node, status, ENUM, 26, "Status", .flags = FIELD_FROM_SERVER, .names = node_status_names),
    FIELD(Node, eligibility, ENUM, 27, "SchedulingEligibility", .flags = FIELD_FROM_SERVER, .names = node_eligibility_names),
    FIELD(Node, secret, ID, 28, NULL, .flags = FIELD_FROM_SERVER),
    FIELD(Node, status_time_s, INT, 29, "StatusUpdatedAt", .flags = FIELD_FROM_SERVER),
    FIELD(Node, status_index, INT, 40, NULL, .flags = FIELD_FROM_SERVER, .since = 2),
    FIELD(Node, create_index, INT, 30, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Node, modify_index, INT, 31, "ModifyIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Node, max_allocs, INT, 32, "NodeMaxAllocs"),
    FIELD(Node, drain, RECORD, 33, NULL, .flags = FIELD_FROM_SERVER, .type = &drain_type),
    FIELD(Node, last_drain, RECORD, 34, NULL, .flags = FIELD_FROM_SERVER, .type = &drain_note_type),
    FIELD(Node, speaks_https, BOOL, 35, NULL),
    FIELD(Node, events, LIST, 36, NULL, .flags = FIELD_FROM_SERVER, .type = &node_event_type));
/* clang-format on */

/* Far above any machine, and low enough that sums over a fleet cannot overflow. */
#define LARGEST_AMOUNT (INT64_C(1) << 44)
enum {
    HIGHEST_CORE = 65535,
    MOST_DEVICE_UNITS = 1 << 20
};

static Error *check_range(const char *what, int64_t number, int64_t lowest, int64_t highest)
{
    if (number >= lowest && number <= highest)
        return NULL;
    return error_new(ERROR_INVALID, "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64, what, number, lowest,
                     highest);
}

static Error *check_amounts(Amounts amounts)
{
    TRY(check_range("CPU", amounts.cpu_mhz, 0, LARGEST_AMOUNT));
    TRY(check_range("memory", amounts.memory_mb, 0, LARGEST_AMOUNT));
    return check_range("disk", amounts.disk_mb, 0, LARGEST_AMOUNT);
}

static Error *check_ascending(const char *what, const Ints *numbers, int64_t highest)
{
    for (size_t at = 0; at < numbers->count; at++)
        TRY(check_range(what, numbers->items[at], at ? numbers->items[at - 1] + 1 : 0, highest));
    return NULL;
}

Error *node_validate(const Node *node)
{
    if (text_is_empty(node->name) || text_is_empty(node->datacenter) || text_is_empty(node->pool))
        return error_new(ERROR_INVALID, "a node needs a name, a datacenter and a node pool");
    if (text_equal(node->pool, "all"))
        return error_new(ERROR_INVALID, "a node cannot be in the pool \"all\", which stands for every pool");
    TRY_WRAP(check_amounts(node->total), "total");
    TRY_WRAP(check_amounts(node->reserved), "reserved");
    TRY(check_ascending("a core's id", &node->cores, HIGHEST_CORE));
    TRY(check_ascending("a reserved core's id", &node->reserved_cores, HIGHEST_CORE));
    TRY(check_ascending("a reserved port", &node->reserved_ports, HIGHEST_PORT));
    TRY(check_range("min_dynamic_port", node->min_dynamic_port, 1, HIGHEST_PORT));
    TRY(check_range("max_dynamic_port", node->max_dynamic_port, node->min_dynamic_port, HIGHEST_PORT));
    VEC_EACH (address, &node->addresses)
        TRY(check_ascending("a reserved port", &address->reserved_ports, HIGHEST_PORT));
    VEC_EACH (device, &node->devices) {
        TRY(check_range("a device's count", device->count, 0, MOST_DEVICE_UNITS));
        if (device->unit_ids.count && (int64_t)device->unit_ids.count != device->count)
            return error_new(ERROR_INVALID, "device %s has %" PRId64 " units, but %zu ids", text_or_empty(device->type),
                             device->count, device->unit_ids.count);
    }
    return NULL;
}

const char *device_unit_problem(const NodeDevice *device, int64_t unit)
{
    return (uint64_t)unit < device->details.count ? text_or(device->details.items[unit]->problem, NULL) : NULL;
}

size_t node_dynamic_volume_position(const Node *node, const char *name)
{
    size_t low = 0, high = node->host_volumes.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const HostVolume *volume = node->host_volumes.items[middle];
        if (!id_is_set(volume->id) || text_compare(volume->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const HostVolume *node_next_volume(const Node *node, const char *prefix, size_t *next)
{
    HostVolume *const *volumes = node->host_volumes.items;
    size_t count = node->host_volumes.count;
    for (; *next < count && !id_is_set(volumes[*next]->id); ++*next)
        if (text_after(volumes[*next]->name, prefix))
            return volumes[(*next)++];
    if (*next < count && text_compare(volumes[*next]->name, prefix) < 0)
        *next = node_dynamic_volume_position(node, prefix);
    return *next < count && text_after(volumes[*next]->name, prefix) ? volumes[(*next)++] : NULL;
}

const HostVolume *node_volume(const Node *node, const char *name)
{
    HostVolume *const *volumes = node->host_volumes.items;
    size_t count = node->host_volumes.count, at = node_dynamic_volume_position(node, name);
    if (at < count && text_equal(volumes[at]->name, name))
        return volumes[at];
    for (at = 0; at < count && !id_is_set(volumes[at]->id); at++)
        if (text_equal(volumes[at]->name, name))
            return volumes[at];
    return NULL;
}

int64_t node_core_mhz(const Node *node)
{
    return node->cores.count ? node->total.cpu_mhz / (int64_t)node->cores.count : 0;
}

Amounts node_capacity(const Node *node)
{
    int64_t reserved_mhz = node->reserved.cpu_mhz;
    if (node->reserved_cores.count)
        reserved_mhz = MAX(reserved_mhz, (int64_t)node->reserved_cores.count * node_core_mhz(node));
    return (Amounts){
        .cpu_mhz = MAX(node->total.cpu_mhz - reserved_mhz, 0),
        .memory_mb = MAX(node->total.memory_mb - node->reserved.memory_mb, 0),
        .disk_mb = MAX(node->total.disk_mb - node->reserved.disk_mb, 0),
    };
}

const char *node_fact(const Node *node, const char *name, IdText *room)
{
    const char *key = text_after(name, "attr.");
    if (key)
        return string_map_get(&node->attributes, key);
    key = text_after(name, "meta.");
    if (key)
        return string_map_get(&node->meta, key);
    if (text_equal(name, "node.unique.id")) {
        *room = id_format(node->id);
        return room->text;
    }
    if (text_equal(name, "node.unique.name"))
        return node->name;
    if (text_equal(name, "node.datacenter"))
        return node->datacenter;
    if (text_equal(name, "node.class"))
        return text_or_empty(node->node_class);
    return text_equal(name, "node.pool") ? node->pool : NULL;
}

int64_t node_cluster_version(const Node *node)
{
    const char *text = string_map_get(&node->attributes, CLUSTER_VERSION_ATTRIBUTE);
    return text ? strtoll(text, NULL, 10) : FIRST_CLUSTER_VERSION;
}
