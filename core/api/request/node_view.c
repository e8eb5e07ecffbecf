/* A node's full and short forms. */
#include <ctype.h>
#include <inttypes.h>

#include "api/request/views.h"
#include "model/cluster/disk_trouble.h"
#include "model/fit/device.h"
#include "model/fit/device_rule.h"

NodeView node_view(const State *state, const Node *node)
{
    const NodeAddress *address = node_address_on(node, DEFAULT_HOST_NETWORK);
    NodeView view = {*node, state_node_entry(state, node->id), address ? address->address : NULL,
                     .version = (char *)string_map_get(&node->attributes, "orch.version")};
    view.node.record.type = &node_view_type;
    view.drain = node->drain;
    bool disconnected = node->status == NODE_DOWN && view.entry && view.entry->unknown;
    view.status = (char *)(disconnected ? "disconnected" : node_status_names[node->status]);
    return view;
}

int64_t node_units_held(const NodeEntry *entry, const NodeDevice *device, Strings *ids)
{
    int64_t count = 0;
    for (size_t at = 0; entry->usage.units.count && at < entry->allocs.count; at++) {
        const Alloc *alloc = entry->allocs.items[at];
        if (!alloc_holds_room(alloc))
            continue;
        VEC_EACH (held, &alloc_assignment(alloc)->devices) {
            if (!text_equal(held->vendor, device->vendor) || !text_equal(held->type, device->type) ||
                !text_equal(held->name, device->name))
                continue;
            count += (int64_t)held->units.count;
            for (size_t unit = 0; ids && unit < held->units.count; unit++)
                vec_push(ids, assigned_unit_id(held, unit, entry->node));
        }
    }
    return count;
}

static void put_ints(JsonWriter *json, const char *key, const Ints *numbers)
{
    json_put_array(json, key);
    VEC_EACH (number, numbers)
        json_write_int(json, number);
    json_end_array(json);
}

static void put_amounts(JsonWriter *json, Amounts amounts, const char *cores_key, const Ints *cores)
{
    json_put_object(json, "Cpu");
    json_put_int(json, "CpuShares", amounts.cpu_mhz);
    json_put_int(json, "TotalCpuCores", (int64_t)cores->count);
    put_ints(json, cores_key, cores);
    json_end_object(json);
    json_put_object(json, "Memory");
    json_put_int(json, "MemoryMB", amounts.memory_mb);
    json_end_object(json);
    json_put_object(json, "Disk");
    json_put_int(json, "DiskMB", amounts.disk_mb);
    json_end_object(json);
}

static void put_networks(JsonWriter *json, const Node *node)
{
    json_put_array(json, "Networks");
    VEC_EACH (address, &node->addresses) {
        json_begin_object(json);
        json_put_string(json, "Mode", "host");
        json_put_string(json, "Device", address->device);
        json_put_string(json, "CIDR", address->cidr);
        json_put_string(json, "IP", address->address);
        json_put_int(json, "MBits", address->speed_mbits);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_array(json, "NodeNetworks");
    VEC_EACH (address, &node->addresses) {
        json_begin_object(json);
        json_put_string(json, "Mode", "host");
        json_put_string(json, "Device", address->device);
        json_put_string(json, "MacAddress", address->mac);
        json_put_int(json, "Speed", address->speed_mbits);
        json_put_array(json, "Addresses");
        json_begin_object(json);
        json_put_string(json, "Family", strchr(text_or_empty(address->address), ':') ? "ipv6" : "ipv4");
        record_write_members(json, &node_address_type, address);
        json_end_object(json);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

/* In Nomad's form, which names the value's type, and has a quantity's unit apart. */
static void put_device_attribute(JsonWriter *json, const char *name, const char *text)
{
    double amount;
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    bool is_whole = digits > 0 && digits < 19 && (*text != '0' || digits == 1) &&
                    (!*unit || (isalpha((unsigned char)*unit) && device_quantity_parse(text, &amount)));
    json_put_object(json, name);
    if (is_whole)
        json_put_int(json, "Int", strtoll(text, NULL, 10));
    else if (text_equal(text, "true") || text_equal(text, "false"))
        json_put_bool(json, "Bool", text_equal(text, "true"));
    else
        json_put_string(json, "String", text);
    json_put_string(json, "Unit", is_whole ? unit : "");
    json_end_object(json);
}

static void put_device_attributes(JsonWriter *json, const StringMap *attributes)
{
    json_put_object(json, "Attributes");
    VEC_EACH (attribute, attributes)
        put_device_attribute(json, attribute.key, text_or_empty(attribute.value));
    json_end_object(json);
}

static void write_device(JsonWriter *json, const NodeDevice *device)
{
    json_begin_object(json);
    record_write_members(json, &node_device_type, device);
    put_device_attributes(json, &device->attributes);
    json_put_array(json, "Instances");
    VEC_EACH (id, &device->unit_ids) {
        const char *problem = device_unit_problem(device, (int64_t)id_at);
        json_begin_object(json);
        json_put_string(json, "ID", id);
        json_put_bool(json, "Healthy", !problem);
        json_put_string(json, "HealthDescription", text_or_empty(problem));
        put_device_attributes(json, id_at < device->details.count ? &device->details.items[id_at]->attributes
                                                                  : &(StringMap){0});
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_resources(JsonWriter *json, const void *view)
{
    const Node *node = view;
    json_begin_object(json);
    put_amounts(json, node->total, "ReservableCpuCores", &node->cores);
    put_networks(json, node);
    json_put_array(json, "Devices");
    VEC_EACH (device, &node->devices)
        write_device(json, device);
    json_end_array(json);
    json_put_int(json, "MinDynamicPort", node->min_dynamic_port);
    json_put_int(json, "MaxDynamicPort", node->max_dynamic_port);
    json_end_object(json);
}

static void write_reserved(JsonWriter *json, const void *view)
{
    const Node *node = view;
    AUTO_BUF Buf ports = {0};
    const int64_t *numbers = node->reserved_ports.items;
    for (size_t first = 0, last = 0; first < node->reserved_ports.count; first = ++last) {
        while (last + 1 < node->reserved_ports.count && numbers[last + 1] == numbers[last] + 1)
            last++;
        buf_printf(&ports, "%s%" PRId64, first ? "," : "", numbers[first]);
        if (last > first)
            buf_printf(&ports, "-%" PRId64, numbers[last]);
    }
    json_begin_object(json);
    put_amounts(json, node->reserved, "ReservedCpuCores", &node->reserved_cores);
    json_put_object(json, "Networks");
    json_put_string(json, "ReservedHostPorts", buf_text(&ports));
    json_end_object(json);
    json_end_object(json);
}

static void write_description(JsonWriter *json, const void *view)
{
    const NodeEntry *entry = ((const NodeView *)view)->entry;
    const char *trouble = node_disk_trouble(view);
    AUTO_FREE char *note = trouble ? xasprintf("it takes no new work, since %s", trouble)
                           : entry ? usage_excess(&entry->usage, node_capacity(view))
                                   : NULL;
    json_write_string(json, note);
}

static void write_os(JsonWriter *json, const void *node)
{
    json_begin_object(json);
    json_put_string(json, "os.name", string_map_get(&((const Node *)node)->attributes, "os.name"));
    json_end_object(json);
}

/* clang-format off */
#define IN_BOTH_FORMS                                                                                      \
    FIELD(NodeView, node.id, ID, 0, "ID"),                                                                 \
    FIELD(NodeView, node.name, STRING, 0, "Name"),                                                         \
    FIELD(NodeView, address, STRING, 0, "Address"),                                                        \
    FIELD(NodeView, node.datacenter, STRING, 0, "Datacenter"),                                             \
    FIELD(NodeView, node.node_class, STRING, 0, "NodeClass"),                                              \
    FIELD(NodeView, node.pool, STRING, 0, "NodePool"),                                                     \
    FIELD(NodeView, version, STRING, 0, "Version"),                                                        \
    FIELD(NodeView, drain, BOOL, 0, "Drain"),                                                              \
    FIELD(NodeView, node.last_drain, RECORD, 0, "LastDrain", .type = &drain_note_type),                    \
    FIELD(NodeView, node.eligibility, ENUM, 0, "SchedulingEligibility", .names = node_eligibility_names),  \
    FIELD(NodeView, status, STRING, 0, "Status"),                                                          \
    COMPUTED("StatusDescription", write_description),                                                      \
    FIELD(NodeView, node.drivers, MAP, 0, "Drivers", .type = &node_driver_type),                           \
    FIELD(NodeView, node.host_volumes, MAP, 0, "HostVolumes", .type = &host_volume_type),                  \
    FIELD(NodeView, node.create_index, INT, 0, "CreateIndex"),                                             \
    FIELD(NodeView, node.modify_index, INT, 0, "ModifyIndex")
#define RESOURCES COMPUTED("NodeResources", write_resources), COMPUTED("ReservedResources", write_reserved)

const Type node_stub_type = TYPE(NodeView, IN_BOTH_FORMS);

const Type node_view_type = TYPE(NodeView,
    IN_BOTH_FORMS,
    RESOURCES,
    FIELD(NodeView, node.http_address, STRING, 0, "HTTPAddr"),
    FIELD(NodeView, node.speaks_https, BOOL, 0, "TLSEnabled"),
    FIELD(NodeView, node.attributes, STRING_MAP, 0, "Attributes"),
    FIELD(NodeView, node.meta, STRING_MAP, 0, "Meta"),
    FIELD(NodeView, node.probes, LIST, 0, "Probes", .type = &probe_type),
    FIELD(NodeView, node.events, LIST, 0, "Events", .type = &node_event_type),
    FIELD(NodeView, node.max_allocs, INT, 0, "NodeMaxAllocs"),
    FIELD(NodeView, node.drain, RECORD, 0, "DrainStrategy", .type = &drain_type),
    FIELD(NodeView, node.status_time_s, INT, 0, "StatusUpdatedAt"));

const Type node_resources_type = TYPE(NodeView, RESOURCES);
const Type node_os_type = TYPE(NodeView, COMPUTED("Attributes", write_os));
/* clang-format on */
