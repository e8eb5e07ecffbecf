/* Makes the Node that a client registers. */
#include "client/node/describe.h"

#include <inttypes.h>
#include <unistd.h>

#include "client/node/devices.h"
#include "model/record/cluster_version.h"
#include "plugin/interfaces/driver.h"
#include "plugin/interfaces/fingerprint.h"

/* The release whose behaviour orch follows, for jobs that constrain on it. */
#define NOMAD_VERSION "1.11.3"

/* The resources that every node has, with the setting that overrides each. */
static const struct {
    const char *name, *unit, *setting;
    size_t amount_at, setting_at;
} amounts[] = {
    {ORCH_CPU_MHZ, "MHz", "cpu_total_compute", offsetof(Amounts, cpu_mhz),
     offsetof(ClientConfig, cpu_total_compute_mhz)},
    {ORCH_MEMORY_MB, "MB", "memory_total_mb", offsetof(Amounts, memory_mb), offsetof(ClientConfig, memory_total_mb)},
    {ORCH_DISK_MB, "MB", "disk_total_mb", offsetof(Amounts, disk_mb), offsetof(ClientConfig, disk_total_mb)},
};

static int64_t *int_at(const void *base, size_t offset)
{
    return (int64_t *)(void *)((char *)base + offset);
}

static void add_ints(Ints *to, const Ints *from)
{
    VEC_EACH (number, from)
        if (!ints_contain(to, number))
            ints_insert(to, number);
}

Node *node_describe(const AgentConfig *config, Id id)
{
    const ClientConfig *client = &config->client;
    Node *node = record_new(&node_type);
    node->id = id;
    node->name = xstrdup(config->name);
    node->datacenter = xstrdup(config->datacenter);
    node->node_class = xstrdup(client->node_class);
    node->pool = xstrdup(client->node_pool);
    node->http_address = xstrdup(config->http.advertise);
    node->speaks_https = config->tls.http;
    string_map_merge(&node->meta, &client->meta);
    string_map_set(&node->attributes, "orch.version", ORCH_VERSION);
    AUTO_FREE char *cluster_version = xasprintf("%d", CLUSTER_VERSION);
    string_map_set(&node->attributes, CLUSTER_VERSION_ATTRIBUTE, cluster_version);
    string_map_set(&node->attributes, "nomad.version", NOMAD_VERSION);
    string_map_set(&node->attributes, "unique.advertise.address", config->http.advertise);
    node->reserved = (Amounts){client->reserved.cpu_mhz, client->reserved.memory_mb, client->reserved.disk_mb};
    add_ints(&node->reserved_cores, &client->reserved.core_list);
    add_ints(&node->reserved_ports, &client->reserved.port_list);
    node->max_allocs = client->node_max_allocs;
    node->min_dynamic_port = client->min_dynamic_port;
    node->max_dynamic_port = client->max_dynamic_port;
    VEC_EACH (given, &client->host_volumes) {
        HostVolume *volume = records_add_new(&node->host_volumes, &host_volume_type);
        volume->name = xstrdup(given.name);
        volume->path = xstrdup(given.path);
        volume->read_only = given.read_only;
    }
    return node;
}

static void add_resource(Node *node, const Fact *fact)
{
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        if (text_equal(fact->name, amounts[i].name)) {
            *int_at(&node->total, amounts[i].amount_at) = fact->amount;
            return;
        }
    }
    node_add_counted_device(node, fact);
}

static void add_address(Node *node, const ClientConfig *config, const Fact *fact)
{
    NodeAddress *address = records_add_new(&node->addresses, &node_address_type);
    address->network = xstrdup(fact->name);
    address->address = xstrdup(fact->text);
    address->cidr = xasprintf("%s/%d", fact->text, strchr(fact->text, ':') ? 128 : 32);
    address->device = xstrdup(fact->device);
    address->mac = xstrdup(fact->mac);
    address->speed_mbits = fact->amount;
    VEC_EACH (network, &config->host_networks)
        if (text_equal(network.name, fact->name))
            add_ints(&address->reserved_ports, &network.reserved_port_list);
}

static const ProbeFact *add_source(Probe *probe, const Fact *fact)
{
    static const char *const prefixes[] = {
        [FACT_ATTRIBUTE] = "", [FACT_RESOURCE] = "resource.", [FACT_ADDRESS] = "address.", [FACT_UNIT] = "unit."};
    ProbeFact *added = records_add_new(&probe->facts, &probe_fact_type);
    added->name = xasprintf("%s%s", prefixes[fact->kind], fact->name);
    added->value = fact->text ? xstrdup(fact->text) : xasprintf("%" PRId64, fact->amount);
    added->origin = xstrdup(origin_name(fact->origin));
    added->source = xstrdup(fact->source);
    return added;
}

/* Of two figures with one name, the later stands. */
static void warn_of_rivals(const Node *node, Probe *probe, const ProbeFact *added)
{
    VEC_EACH (other, &node->probes)
        VEC_EACH (rival, &other->facts)
            if (text_equal(rival->name, added->name) && !text_equal(rival->value, added->value))
                vec_push(&probe->warnings, xasprintf("its %s, %s, replaces the %s that the %s probe gives", added->name,
                                                     added->value, rival->value, other->name));
}

static void add_driver(Node *node, const Plugin *plugin, const Facts *facts, int64_t checked_ns)
{
    NodeDriver *driver = records_add_new(&node->drivers, &node_driver_type);
    driver->name = xstrdup(plugin->name);
    driver->healthy = !plugin_trouble(plugin);
    driver->detected = driver->healthy || facts->list.count > 0;
    driver->description = xstrdup(text_or(plugin_trouble(plugin), "Healthy"));
    driver->task_schema = value_copy(plugin->task_schema);
    driver->update_time_ns = checked_ns;
    VEC_EACH (fact, &facts->list)
        if (fact->kind == FACT_ATTRIBUTE)
            string_map_set(&driver->attributes, fact->name, fact->text);
    if (driver->healthy) {
        AUTO_FREE char *key = xasprintf("driver.%s", plugin->name);
        string_map_set(&driver->attributes, key, "true");
        string_map_set(&node->attributes, key, "1");
    }
}

static void add_network_modes(Node *node, const Plugin *plugin, const Facts *facts)
{
    /* Only root can make the namespace that a plugin attaches. */
    if (geteuid() != 0 || plugin_trouble(plugin))
        return;
    VEC_EACH (mode, &facts->network_modes)
        if (!strings_contain(&node->network_modes, mode))
            strings_add(&node->network_modes, mode);
}

void node_add_facts(Node *node, const AgentConfig *config, const Plugin *plugin, const Facts *facts, int64_t checked_ns)
{
    const PluginOffer *instance = plugin_offer(plugin, &driver_interface);
    bool is_driver = instance && (instance->served || plugin->load_error);
    if (is_driver)
        add_driver(node, plugin, facts, checked_ns);
    add_network_modes(node, plugin, facts);
    /* A driver's health is shown with the driver, and a fingerprinter is listed even if it has found nothing. */
    bool is_listed = !is_driver && (plugin_trouble(plugin) || plugin_offer(plugin, &fingerprint_interface));
    if (!is_listed && facts->list.count == 0 && facts->warnings.count == 0)
        return;
    Probe *probe = records_add_new(&node->probes, &probe_type);
    probe->name = xstrdup(plugin->name);
    probe->error = is_driver ? NULL : xstrdup(plugin_trouble(plugin));
    VEC_EACH (warning, &facts->warnings)
        strings_add(&probe->warnings, warning);
    add_ints(&node->cores, &facts->cores);
    VEC_EACH (fact, &facts->list) {
        const ProbeFact *added = add_source(probe, fact);
        if (fact->kind == FACT_ATTRIBUTE || fact->kind == FACT_RESOURCE)
            warn_of_rivals(node, probe, added);
        if (fact->kind == FACT_ATTRIBUTE)
            string_map_set(&node->attributes, fact->name, fact->text);
        else if (fact->kind == FACT_RESOURCE)
            add_resource(node, fact);
        else if (fact->kind == FACT_ADDRESS)
            add_address(node, &config->client, fact);
    }
    node_add_units(node, facts, probe);
}

/* An override holds even if no probe reports that resource, and must then say so itself. */
static void add_override_source(Node *node, const char *resource, const char *setting, int64_t amount)
{
    AUTO_FREE char *name = xasprintf("resource.%s", resource), *source = xasprintf("client.%s", setting);
    VEC_EACH (probe, &node->probes)
        VEC_EACH (fact, &probe->facts)
            if (text_equal(fact->name, name))
                return;
    Probe *probe = records_add_new(&node->probes, &probe_type);
    probe->name = xstrdup(setting);
    add_source(probe, &(Fact){.kind = FACT_RESOURCE,
                              .name = (char *)resource,
                              .amount = amount,
                              .origin = ORCH_OVERRIDDEN,
                              .source = source});
}

/* Without this, a node whose probe is switched off would offer nothing, and not say why. */
static void report_unprobed(Node *node, const char *resource, const char *setting)
{
    VEC_EACH (probe, &node->probes)
        if (!text_is_empty(probe->error) && strstr(probe->error, setting))
            return;
    Probe *probe = records_add_new(&node->probes, &probe_type);
    probe->name = xstrdup(resource);
    probe->error = xasprintf("no fingerprinter gives the node's %s; enable one, or set client.%s", resource, setting);
}

/* A core that the node does not offer is no part of its total, so reserving it must take nothing off. */
static void drop_absent_reserved_cores(Node *node)
{
    size_t given = node->reserved_cores.count;
    for (size_t at = given; at-- > 0;)
        if (!ints_contain(&node->cores, node->reserved_cores.items[at]))
            vec_remove(&node->reserved_cores, at);
    if (node->reserved_cores.count == given)
        return;
    Probe *probe = records_add_new(&node->probes, &probe_type);
    probe->name = xstrdup("reserved.cores");
    vec_push(&probe->warnings,
             xasprintf("%zu of the CPUs in client.reserved.cores are not among the %zu that the node offers",
                       given - node->reserved_cores.count, node->cores.count));
}

const char *node_apply_overrides(Node *node, const ClientConfig *config)
{
    drop_absent_reserved_cores(node);
    Probe *problem = NULL;
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        int64_t *total = int_at(&node->total, amounts[i].amount_at);
        int64_t given = *int_at(config, amounts[i].setting_at),
                reserved = *int_at(&node->reserved, amounts[i].amount_at);
        if (given > 0) {
            *total = given;
            add_override_source(node, amounts[i].name, amounts[i].setting, given);
        } else if (*total == 0) {
            report_unprobed(node, amounts[i].name, amounts[i].setting);
        }
        if (reserved <= *total || problem)
            continue;
        problem = records_add_new(&node->probes, &probe_type);
        problem->name = xstrdup("reserved");
        problem->error =
            xasprintf("client.reserved.%s is %" PRId64 " %s, more than the node's total of %" PRId64
                      " %s; reserve less, or set client.%s",
                      amounts[i].name, reserved, amounts[i].unit, *total, amounts[i].unit, amounts[i].setting);
    }
    AUTO_FREE char *usable = xasprintf("%" PRId64, node_capacity(node).cpu_mhz);
    string_map_set(&node->attributes, "cpu.usablecompute", usable);
    return problem ? problem->error : NULL;
}
