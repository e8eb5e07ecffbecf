/* Runs a plugin's probe, and keeps and checks what it reports. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "base/text.h"
#include "plugin/facts.h"
#include "plugin/services.h"

/* Beyond any machine, and low enough that a count of bytes or of hertz, given by mistake, is caught. */
#define MOST_MHZ_OR_MEMORY_MB (INT64_C(1) << 28)
#define MOST_DISK_MB (INT64_C(1) << 40)
#define MOST_UNITS (INT64_C(1) << 20)

typedef struct {
    OrchFacts table;
    Facts *facts;
    const OrchValue *node_settings;
    Error *error;
} Collector;

static Collector *collector_of(OrchFacts *table)
{
    return CONTAINER_OF(table, Collector, table);
}

static void refuse(OrchFacts *table, Error *error)
{
    error_free(collector_of(table)->error);
    collector_of(table)->error = error;
}

/* Copies the fact's strings. */
static void add(OrchFacts *table, FactKind kind, const char *name, const char *text, OrchOrigin origin,
                const char *source)
{
    Fact fact = {.kind = kind, .name = xstrdup(name), .text = xstrdup(text), .origin = origin};
    fact.source = xstrdup(text_or_empty(source));
    vec_push(&collector_of(table)->facts->list, fact);
}

static void on_attribute(OrchFacts *table, const char *name, const char *value, OrchOrigin origin, const char *source)
{
    if (text_is_empty(name) || !value)
        refuse(table, error_new(ERROR_INVALID, "the attribute \"%s\" lacks a name or a value", text_or_empty(name)));
    else
        add(table, FACT_ATTRIBUTE, name, value, origin, source);
}

/* The setting that stands in for the probe of a resource that no node can do without; NULL for any other. */
static const char *override_of(const char *resource)
{
    static const char *const overrides[][2] = {
        {ORCH_CPU_MHZ, "cpu_total_compute"},
        {ORCH_MEMORY_MB, "memory_total_mb"},
        {ORCH_DISK_MB, "disk_total_mb"},
    };
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (text_equal(resource, overrides[i][0]))
            return overrides[i][1];
    return NULL;
}

static bool is_device_name(const char *name)
{
    AUTO_STRINGS Strings parts = strings_split(name, '/');
    return parts.count == 3;
}

static void on_resource(OrchFacts *table, const char *name, int64_t amount, OrchOrigin origin, const char *source)
{
    const char *override = override_of(name);
    /* The operator's figure stands in for any plugin's, so it also mends a probe that knows nothing of it. */
    int64_t given = override ? orch_get_int(collector_of(table)->node_settings, override) : 0;
    AUTO_FREE char *setting = given ? xasprintf("client.%s", override) : NULL;
    if (given) {
        amount = given;
        origin = ORCH_OVERRIDDEN;
        source = setting;
    }
    int64_t most = !override ? MOST_UNITS : text_equal(name, ORCH_DISK_MB) ? MOST_DISK_MB : MOST_MHZ_OR_MEMORY_MB;
    if (text_is_empty(name)) {
        refuse(table, error_new(ERROR_INVALID, "a resource has no name"));
    } else if (amount < (override ? 1 : 0) || amount > most) {
        refuse(table, error_new(ERROR_INVALID, "%" PRId64 " cannot be the node's %s (from %s)%s%s", amount, name,
                                text_or(source, "no stated source"),
                                !override ? ""
                                : given   ? "; correct client."
                                          : "; set client.",
                                text_or_empty(override)));
    } else if (!override && !is_device_name(name)) {
        refuse(table, error_new(ERROR_INVALID, "the resource \"%s\" must be named vendor/type/model", name));
    } else {
        add(table, FACT_RESOURCE, name, NULL, origin, source);
        vec_last(&collector_of(table)->facts->list).amount = amount;
    }
}

static void on_core(OrchFacts *table, int32_t id)
{
    if (id < 0 || id > UINT16_MAX)
        refuse(table, error_new(ERROR_INVALID, "%d cannot be the number of a core", id));
    else
        vec_push(&collector_of(table)->facts->cores, id);
}

static void on_address(OrchFacts *table, const OrchAddress *given)
{
    OrchAddress address;
    sized_copy(&address, sizeof address, given);
    const char *ip = text_or_empty(address.address);
    struct in6_addr bytes;
    if (inet_pton(AF_INET, ip, &bytes) != 1 && inet_pton(AF_INET6, ip, &bytes) != 1) {
        refuse(table,
               error_new(ERROR_INVALID, "\"%s\", on the device \"%s\", is not an IP address without a prefix length",
                         ip, text_or_empty(address.device)));
        return;
    }
    add(table, FACT_ADDRESS, text_or(address.network, "default"), address.address, address.origin, address.source);
    Fact *fact = &vec_last(&collector_of(table)->facts->list);
    fact->amount = MAX(address.speed_mbits, 0);
    fact->device = xstrdup(address.device);
    fact->mac = xstrdup(address.mac);
}

static void on_warn(OrchFacts *table, const char *message)
{
    strings_add(&collector_of(table)->facts->warnings, text_or_empty(message));
}

bool plugin_can_probe(const Plugin *plugin)
{
    return plugin_is_running(plugin) && !plugin->policy_only &&
           (plugin->kind == PLUGIN_DRIVER || plugin->kind == PLUGIN_FINGERPRINT);
}

Error *plugin_probe(const Plugin *plugin, Call *call, Facts *facts)
{
    Collector collector = {
        .table = {sizeof collector.table, on_attribute, on_resource, on_core, on_address, on_warn},
        .facts = facts,
        .node_settings = plugin->services->table.node_settings,
    };
    bool succeeded =
        (!plugin->driver.probe || plugin->driver.probe(plugin->self, &call->table, &collector.table)) &&
        (!plugin->fingerprint.probe || plugin->fingerprint.probe(plugin->self, &call->table, &collector.table));
    AUTO_ERROR Error *refusal = collector.error;
    TRY(call_result(call, succeeded));
    return TAKE(refusal);
}

void facts_free(Facts *facts)
{
    VEC_EACH (fact, &facts->list) {
        free(fact.name);
        free(fact.text);
        free(fact.device);
        free(fact.mac);
        free(fact.source);
    }
    vec_free(&facts->list);
    vec_free(&facts->cores);
    strings_free(&facts->warnings);
}

const char *origin_name(OrchOrigin origin)
{
    return origin == ORCH_OVERRIDDEN ? "overridden" : origin == ORCH_ESTIMATED ? "estimated" : "probed";
}
