/* The field tables of Consul's answers. An instance has one check, with the worst status of those that the job gives
 * it, and a node has the one that Consul's agents report of themselves. */
#include "api/consul/entry.h"

#include "api/request/own_services.h"

#define ALWAYS .flags = FIELD_NEVER_NULL

static void write_empty(JsonWriter *json, const void *record)
{
    (void)record;
    json_begin_object(json);
    json_end_object(json);
}

/* clang-format off */
const Type consul_node_type = TYPE(ConsulNode,
    FIELD(ConsulNode, id, ID, 0, "ID"),
    FIELD(ConsulNode, name, STRING, 0, "Node"),
    FIELD(ConsulNode, address, STRING, 0, "Address"),
    FIELD(ConsulNode, datacenter, STRING, 0, "Datacenter"),
    FIELD(ConsulNode, addresses, STRING_MAP, 0, "TaggedAddresses"),
    FIELD(ConsulNode, meta, STRING_MAP, 0, "Meta", ALWAYS),
    FIELD(ConsulNode, create_index, INT, 0, "CreateIndex"),
    FIELD(ConsulNode, modify_index, INT, 0, "ModifyIndex"));

static const Type weights_type = TYPE(ConsulWeights,
    FIELD(ConsulWeights, passing, INT, 0, "Passing"),
    FIELD(ConsulWeights, warning, INT, 0, "Warning"));

const Type consul_service_type = TYPE(ConsulService,
    FIELD(ConsulService, kind, STRING, 0, "Kind"),
    FIELD(ConsulService, instance.id, STRING, 0, "ID"),
    FIELD(ConsulService, instance.name, STRING, 0, "Service"),
    FIELD(ConsulService, instance.tags, STRINGS, 0, "Tags", ALWAYS),
    FIELD(ConsulService, instance.address, STRING, 0, "Address"),
    FIELD(ConsulService, instance.meta, STRING_MAP, 0, "Meta", ALWAYS),
    FIELD(ConsulService, instance.port, INT, 0, "Port"),
    FIELD(ConsulService, weights, RECORD, 0, "Weights", .type = &weights_type),
    FIELD(ConsulService, overrides_tags, BOOL, 0, "EnableTagOverride"),
    COMPUTED("Proxy", write_empty),
    COMPUTED("Connect", write_empty),
    FIELD(ConsulService, instance.create_index, INT, 0, "CreateIndex"),
    FIELD(ConsulService, instance.modify_index, INT, 0, "ModifyIndex"));

const Type consul_check_type = TYPE(ConsulCheck,
    FIELD(ConsulCheck, node, STRING, 0, "Node"),
    FIELD(ConsulCheck, id, STRING, 0, "CheckID"),
    FIELD(ConsulCheck, name, STRING, 0, "Name"),
    FIELD(ConsulCheck, status, ENUM, 0, "Status", .names = check_status_names),
    FIELD(ConsulCheck, notes, STRING, 0, "Notes"),
    FIELD(ConsulCheck, output, STRING, 0, "Output"),
    FIELD(ConsulCheck, service_id, STRING, 0, "ServiceID"),
    FIELD(ConsulCheck, service_name, STRING, 0, "ServiceName"),
    FIELD(ConsulCheck, tags, STRINGS, 0, "ServiceTags", ALWAYS),
    FIELD(ConsulCheck, kind, STRING, 0, "Type"),
    COMPUTED("Definition", write_empty),
    FIELD(ConsulCheck, create_index, INT, 0, "CreateIndex"),
    FIELD(ConsulCheck, modify_index, INT, 0, "ModifyIndex"));

const Type consul_catalog_view = TYPE(ConsulEntry,
    FIELD(ConsulEntry, node.id, ID, 0, "ID"),
    FIELD(ConsulEntry, node.name, STRING, 0, "Node"),
    FIELD(ConsulEntry, node.address, STRING, 0, "Address"),
    FIELD(ConsulEntry, node.datacenter, STRING, 0, "Datacenter"),
    FIELD(ConsulEntry, node.addresses, STRING_MAP, 0, "TaggedAddresses"),
    FIELD(ConsulEntry, node.meta, STRING_MAP, 0, "NodeMeta", ALWAYS),
    FIELD(ConsulEntry, service.kind, STRING, 0, "ServiceKind"),
    FIELD(ConsulEntry, service.instance.id, STRING, 0, "ServiceID"),
    FIELD(ConsulEntry, service.instance.name, STRING, 0, "ServiceName"),
    FIELD(ConsulEntry, service.instance.tags, STRINGS, 0, "ServiceTags", ALWAYS),
    FIELD(ConsulEntry, service.instance.address, STRING, 0, "ServiceAddress"),
    FIELD(ConsulEntry, service.weights, RECORD, 0, "ServiceWeights", .type = &weights_type),
    FIELD(ConsulEntry, service.instance.meta, STRING_MAP, 0, "ServiceMeta", ALWAYS),
    FIELD(ConsulEntry, service.instance.port, INT, 0, "ServicePort"),
    FIELD(ConsulEntry, service.overrides_tags, BOOL, 0, "ServiceEnableTagOverride"),
    COMPUTED("ServiceProxy", write_empty),
    COMPUTED("ServiceConnect", write_empty),
    FIELD(ConsulEntry, service.instance.create_index, INT, 0, "CreateIndex"),
    FIELD(ConsulEntry, service.instance.modify_index, INT, 0, "ModifyIndex"));

const Type consul_health_view = TYPE(ConsulEntry,
    FIELD(ConsulEntry, shown_node, RECORD, 0, "Node", .type = &consul_node_type),
    FIELD(ConsulEntry, shown_service, RECORD, 0, "Service", .type = &consul_service_type),
    FIELD(ConsulEntry, shown_checks, LIST, 0, "Checks", .type = &consul_check_type));
/* clang-format on */

static void fill_node(ConsulEntry *entry, const Node *node, bool shows_meta)
{
    char *address = own_node_address(node);
    bool is_down = node->status == NODE_DOWN;
    entry->addresses[0] = (StringPair){"lan", address};
    entry->addresses[1] = (StringPair){"wan", address};
    entry->node = (ConsulNode){RECORD_OF(consul_node_type),
                               .id = node->id,
                               .name = node->name,
                               .address = address,
                               .datacenter = node->datacenter,
                               .addresses = {entry->addresses, .count = COUNT_OF(entry->addresses)},
                               .meta = shows_meta ? node->meta : (StringMap){0},
                               .create_index = node->create_index,
                               .modify_index = node->modify_index};
    entry->checks[0] = (ConsulCheck){RECORD_OF(consul_check_type),
                                     .node = node->name,
                                     .id = "serfHealth",
                                     .name = "Serf Health Status",
                                     .output = is_down ? "The node is down" : "The node is up",
                                     .status = is_down ? CHECK_CRITICAL : CHECK_PASSING,
                                     .create_index = node->create_index,
                                     .modify_index = node->status_index};
}

static void fill_service(ConsulEntry *entry, const Registration *instance)
{
    entry->weights = (ConsulWeights){RECORD_OF(weights_type), MAX(instance->weight, 1), 1};
    entry->service = (ConsulService){RECORD_OF(consul_service_type), *instance, &entry->weights};
    entry->checks[1] = (ConsulCheck){RECORD_OF(consul_check_type),
                                     .node = entry->node.name,
                                     .id = xasprintf("service:%s", instance->id),
                                     .name = xasprintf("Service '%s' check", instance->name),
                                     .service_id = instance->id,
                                     .service_name = instance->name,
                                     .status = instance->status,
                                     .tags = instance->tags,
                                     .create_index = instance->create_index,
                                     .modify_index = instance->modify_index};
}

void consul_entry_fill(ConsulEntry *entry, const Node *node, const Registration *instance, bool shows_node_meta)
{
    *entry = (ConsulEntry){RECORD_OF(consul_health_view), .shown_node = &entry->node, .shown_service = &entry->service,
                           .check_pointers = {&entry->checks[0], &entry->checks[1]},
                           .shown_checks = {entry->check_pointers, .count = instance ? 2 : 1}};
    fill_node(entry, node, shows_node_meta);
    if (instance)
        fill_service(entry, instance);
}

void consul_entry_clear(ConsulEntry *entry)
{
    free(entry->node.address);
    free(entry->checks[1].id);
    free(entry->checks[1].name);
}

const void *consul_entry_part(const ConsulEntry *entry, const Type *view)
{
    if (view == &consul_node_type)
        return &entry->node;
    if (view == &consul_service_type)
        return &entry->service;
    return view == &consul_check_type ? (const void *)vec_last(&entry->shown_checks) : entry;
}
