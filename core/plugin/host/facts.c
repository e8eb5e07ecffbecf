/* Runs a plugin's probe, and keeps and checks what it reports. */
#include <arpa/inet.h>
#include <inttypes.h>

#include "base/data/hash.h"
#include "base/data/text.h"
#include "model/job/job.h"
#include "plugin/host/facts.h"
#include "plugin/host/services.h"

/* Beyond any machine, and low enough that a count of bytes or of hertz, given by mistake, is caught. */
#define MOST_MHZ_OR_MEMORY_MB (INT64_C(1) << 28)
#define MOST_DISK_MB (INT64_C(1) << 40)
#define MOST_UNITS (INT64_C(1) << 20)

/* Each unit with an id is in the node's record. */
enum {
    MOST_NAMED_UNITS = 4096,
    MOST_UNIT_ATTRIBUTES = 64,
    MOST_ID_BYTES = 256,
};

/* clang-format off */
static const Type fact_type = TYPE(Fact,
    MEMBER(Fact, kind, INT32), MEMBER(Fact, name, STRING), MEMBER(Fact, text, STRING), MEMBER(Fact, amount, INT),
    MEMBER(Fact, device, STRING), MEMBER(Fact, mac, STRING), MEMBER(Fact, origin, INT32), MEMBER(Fact, source, STRING),
    MEMBER(Fact, attributes, STRINGS), MEMBER(Fact, problem, STRING), MEMBER(Fact, default_variable, STRING));
ENDS_WITH(Fact, default_variable);

const Type facts_type = TYPE(Facts,
    MEMBER(Facts, list, LIST, .type = &fact_type), MEMBER(Facts, cores, INTS),
    MEMBER(Facts, network_modes, STRINGS), MEMBER(Facts, warnings, STRINGS));
/* clang-format on */

/* Copies the strings. */
static Fact *add(Facts *facts, FactKind kind, const char *name, const char *text, OrchOrigin origin, const char *source)
{
    Fact *fact = records_add_new(&facts->list, &fact_type);
    fact->kind = kind;
    fact->name = xstrdup(name);
    fact->text = xstrdup(text);
    fact->origin = origin;
    fact->source = xstrdup(text_or_empty(source));
    return fact;
}

static void set_link(Fact *fact, int64_t speed_mbits, const char *device, const char *mac)
{
    fact->amount = MAX(speed_mbits, 0);
    fact->device = xstrdup(device);
    fact->mac = xstrdup(mac);
}

static Facts *facts_of(OrchFacts *table)
{
    return CONTAINER_OF(table, FactRecorder, table)->facts;
}

static void on_attribute(OrchFacts *table, const char *name, const char *value, OrchOrigin origin, const char *source)
{
    add(facts_of(table), FACT_ATTRIBUTE, name, value, origin, source);
}

static void on_resource(OrchFacts *table, const char *name, int64_t amount, OrchOrigin origin, const char *source)
{
    add(facts_of(table), FACT_RESOURCE, name, NULL, origin, source)->amount = amount;
}

static void on_core(OrchFacts *table, int32_t id)
{
    vec_push(&facts_of(table)->cores, id);
}

static void on_address(OrchFacts *table, const OrchAddress *given)
{
    OrchAddress address;
    sized_copy(&address, sizeof address, given);
    Fact *fact = add(facts_of(table), FACT_ADDRESS, address.network, address.address, address.origin, address.source);
    set_link(fact, address.speed_mbits, address.device, address.mac);
}

static void on_unit(OrchFacts *table, const OrchUnit *given)
{
    OrchUnit unit;
    sized_copy(&unit, sizeof unit, given);
    Fact *fact = add(facts_of(table), FACT_UNIT, unit.resource, unit.id, unit.origin, unit.source);
    for (const char *const *pair = unit.attributes; pair && *pair; pair++)
        strings_add(&fact->attributes, *pair);
    fact->problem = unit.problem ? xstrdup(text_or(unit.problem, "its plugin gives no reason")) : NULL;
    fact->default_variable = xstrdup(unit.default_variable);
}

static void on_warn(OrchFacts *table, const char *message)
{
    strings_add(&facts_of(table)->warnings, text_or_empty(message));
}

FactRecorder fact_recorder(Facts *facts)
{
    return (FactRecorder){{sizeof(OrchFacts), on_attribute, on_resource, on_core, on_address, on_warn, on_unit}, facts};
}

static Error *accept_attribute(Facts *facts, const Fact *fact)
{
    if (text_is_empty(fact->name) || !fact->text)
        return error_new(ERROR_INVALID, "the attribute \"%s\" lacks a name or a value", text_or_empty(fact->name));
    add(facts, FACT_ATTRIBUTE, fact->name, fact->text, fact->origin, fact->source);
    return NULL;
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

static Error *accept_resource(Facts *facts, const Fact *fact, const OrchValue *node_settings)
{
    const char *name = fact->name, *override = override_of(name);
    if (text_is_empty(name))
        return error_new(ERROR_INVALID, "a resource has no name");
    /* The operator's figure stands in for any plugin's, so it also fixes a probe that knows nothing of it. */
    int64_t given = override ? orch_get_int(node_settings, override) : 0, amount = given ?: fact->amount;
    AUTO_FREE char *setting = given ? xasprintf("client.%s", override) : NULL;
    const char *source = setting ?: fact->source;
    int64_t most = !override ? MOST_UNITS : text_equal(name, ORCH_DISK_MB) ? MOST_DISK_MB : MOST_MHZ_OR_MEMORY_MB;
    if (amount < (override ? 1 : 0) || amount > most) {
        const char *advice = !override ? "" : given ? "; correct client." : "; set client.";
        return error_new(ERROR_INVALID, "%" PRId64 " cannot be the node's %s (from %s)%s%s", amount, name,
                         text_or(source, "no stated source"), advice, text_or_empty(override));
    }
    if (!override && !is_device_name(name))
        return error_new(ERROR_INVALID, "the resource \"%s\" must be named vendor/type/model", name);
    add(facts, FACT_RESOURCE, name, NULL, given ? ORCH_OVERRIDDEN : fact->origin, source)->amount = amount;
    return NULL;
}

bool is_assignment(const char *text)
{
    return text && *text != '=' && strchr(text, '=');
}

static Error *check_unit(const Fact *fact)
{
    const char *id = text_or_empty(fact->text);
    if (!fact->name || !is_device_name(fact->name))
        return error_new(ERROR_INVALID, "its resource must be named vendor/type/model");
    if (!*id || strpbrk(id, ", \t\n") || strlen(id) > MOST_ID_BYTES)
        return error_new(ERROR_INVALID, "its id must have from 1 to %d bytes, and no comma or space", MOST_ID_BYTES);
    if (fact->attributes.count > MOST_UNIT_ATTRIBUTES)
        return error_new(ERROR_INVALID, "it has more than %d attributes", MOST_UNIT_ATTRIBUTES);
    VEC_EACH (pair, &fact->attributes)
        if (!is_assignment(pair))
            return error_new(ERROR_INVALID, "an attribute must be NAME=value, not \"%s\"", text_or_empty(pair));
    if (fact->default_variable && !is_assignment(fact->default_variable))
        return error_new(ERROR_INVALID, "its default_variable must be NAME=value");
    return NULL;
}

char *unit_identity(const char *resource, const char *id)
{
    return xasprintf("%.*s %s", (int)(strrchr(resource, '/') - resource), resource, id);
}

static Error *accept_unit(Facts *facts, const Fact *fact, Hash *seen)
{
    TRY_WRAP(check_unit(fact), "the unit \"%s\" of \"%s\"", text_or_empty(fact->text), text_or_empty(fact->name));
    if (seen->count == MOST_NAMED_UNITS)
        return error_new(ERROR_INVALID, "a plugin can report at most %d units with ids", MOST_NAMED_UNITS);
    AUTO_FREE char *identity = unit_identity(fact->name, fact->text);
    const Fact *first = hash_get_text(seen, identity);
    if (first)
        return error_new(ERROR_INVALID, "a unit of %s and one of %s have the same id, \"%s\"", first->name, fact->name,
                         fact->text);
    hash_put_text(seen, identity, (void *)fact);
    Fact *added = add(facts, FACT_UNIT, fact->name, fact->text, fact->origin, fact->source);
    VEC_EACH (pair, &fact->attributes)
        strings_add(&added->attributes, pair);
    added->problem = xstrdup(fact->problem);
    added->default_variable = xstrdup(fact->default_variable);
    return NULL;
}

static Error *accept_address(Facts *facts, const Fact *fact)
{
    const char *ip = text_or_empty(fact->text);
    struct in6_addr bytes;
    if (inet_pton(AF_INET, ip, &bytes) != 1 && inet_pton(AF_INET6, ip, &bytes) != 1)
        return error_new(ERROR_INVALID, "\"%s\", on the device \"%s\", is not an IP address without a prefix length",
                         ip, text_or_empty(fact->device));
    Fact *added = add(facts, FACT_ADDRESS, text_or(fact->name, "default"), ip, fact->origin, fact->source);
    set_link(added, fact->amount, fact->device, fact->mac);
    return NULL;
}

static Error *accept_core(Facts *facts, int64_t id)
{
    if (id < 0 || id > UINT16_MAX)
        return error_new(ERROR_INVALID, "%" PRId64 " cannot be the number of a core", id);
    vec_push(&facts->cores, id);
    return NULL;
}

static Error *accept_network_mode(Facts *facts, const char *mode)
{
    if (!network_mode_is_pluggable(mode))
        return error_new(ERROR_INVALID, "no job can ask for the network mode \"%s\"; name it KIND/NAME",
                         text_or_empty(mode));
    strings_add(&facts->network_modes, mode);
    return NULL;
}

static void keep_last(Error **kept, Error *error)
{
    if (!error)
        return;
    error_free(*kept);
    *kept = error;
}

Error *facts_accept(Facts *facts, const Facts *reported, const OrchValue *node_settings)
{
    Error *refusal = NULL;
    AUTO_HASH Hash units = {0};
    VEC_EACH (core, &reported->cores)
        keep_last(&refusal, accept_core(facts, core));
    VEC_EACH (fact, &reported->list)
        keep_last(&refusal, fact->kind == FACT_ATTRIBUTE  ? accept_attribute(facts, fact)
                            : fact->kind == FACT_RESOURCE ? accept_resource(facts, fact, node_settings)
                            : fact->kind == FACT_UNIT     ? accept_unit(facts, fact, &units)
                                                          : accept_address(facts, fact));
    VEC_EACH (mode, &reported->network_modes)
        keep_last(&refusal, accept_network_mode(facts, mode));
    VEC_EACH (warning, &reported->warnings)
        if (!strings_contain(&facts->warnings, warning))
            strings_add(&facts->warnings, warning);
    return refusal;
}

bool plugin_can_probe(const Plugin *plugin)
{
    VEC_EACH (offer, &plugin->offers)
        if (offer.interface->probe && plugin_serves(plugin, offer.interface))
            return true;
    return false;
}

Error *plugin_probe(const Plugin *plugin, Call *call, Facts *facts)
{
    AUTO_ERROR Error *refusal = NULL;
    VEC_EACH (offer, &plugin->offers) {
        const Interface *interface = offer.interface;
        if (!offer.served || !interface->probe)
            continue;
        AUTO_FACTS Facts reported = {0};
        Error *error =
            plugin_call(plugin, interface, (size_t)(interface->probe - interface->methods), call, NULL, &reported);
        keep_last(&refusal, facts_accept(facts, &reported, plugin->services->table.node_settings));
        TRY(error);
    }
    return TAKE(refusal);
}

void facts_free(Facts *facts)
{
    struct_clear(&facts_type, facts);
}

const char *origin_name(OrchOrigin origin)
{
    return origin == ORCH_OVERRIDDEN ? "overridden" : origin == ORCH_ESTIMATED ? "estimated" : "probed";
}
