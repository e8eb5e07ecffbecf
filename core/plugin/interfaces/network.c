/* The table and the rules of the network interface. */
#include "plugin/interfaces/network.h"

#include <arpa/inet.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/net_namespace.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"
#include "plugin/host/facts.h"

enum {
    NETWORK_PROBE,
    NETWORK_ATTACH,
    NETWORK_DETACH,
};

/* clang-format off */
static const Type sdk_port_type = SDK_TYPE(OrchPortMapping,
    MEMBER(OrchPortMapping, host_address, STRING), MEMBER(OrchPortMapping, host_port, INT32),
    MEMBER(OrchPortMapping, to_port, INT32));
ENDS_WITH(OrchPortMapping, to_port);

static const Type sdk_attachment_type = SDK_TYPE(OrchAttachment,
    MEMBER(OrchAttachment, id, STRING), MEMBER(OrchAttachment, mode, STRING),
    MEMBER(OrchAttachment, namespace_path, STRING),
    MEMBER(OrchAttachment, ports, STRUCT_ARRAY, .type = &sdk_port_type), MEMBER(OrchAttachment, args, TREE));
ENDS_WITH(OrchAttachment, args);

static const Type attached_type = SDK_TYPE(OrchAttached,
    CHARS(OrchAttached, address), CHARS(OrchAttached, ipv6_address),
    CHARS(OrchAttached, dns_servers), CHARS(OrchAttached, dns_searches), CHARS(OrchAttached, dns_options));
ENDS_WITH(OrchAttached, dns_options);
/* clang-format on */

typedef struct {
    OrchModes table;
    Facts *facts;
} ModeRecorder;

static void on_offer(OrchModes *table, const char *mode)
{
    strings_add(&CONTAINER_OF(table, ModeRecorder, table)->facts->network_modes, text_or_empty(mode));
}

static void on_warn(OrchModes *table, const char *message)
{
    strings_add(&CONTAINER_OF(table, ModeRecorder, table)->facts->warnings, text_or_empty(message));
}

INVOKER(invoke_probe, OrchNetwork, void, Facts)
{
    ModeRecorder recorder = {{sizeof recorder.table, on_offer, on_warn}, results};
    return table->probe(plugin->self, call, &recorder.table);
}

INVOKER(invoke_attach, OrchNetwork, OrchAttachment, OrchAttached)
{
    results->size = sizeof *results;
    return table->attach(plugin->self, call, arguments, results);
}

INVOKER(invoke_detach, OrchNetwork, OrchAttachment, void)
{
    return table->detach(plugin->self, call, arguments);
}

static const PluginMethod methods[] = {
    [NETWORK_PROBE] = {METHOD(OrchNetwork, probe, invoke_probe), .results = &facts_type, .timeout_ns = 10 * SECOND},
    [NETWORK_ATTACH] = {METHOD(OrchNetwork, attach, invoke_attach), .arguments = &sdk_attachment_type,
                        .results = &attached_type, .timeout_ns = 2 * MINUTE, .needs_data_dir = true},
    [NETWORK_DETACH] = {METHOD(OrchNetwork, detach, invoke_detach), .arguments = &sdk_attachment_type,
                        .timeout_ns = 2 * MINUTE, .needs_data_dir = true, .survives_restart = true},
};

static Error *check_address(const Plugin *plugin, const char *given)
{
    struct in6_addr bytes;
    if (!*given || inet_pton(AF_INET, given, &bytes) == 1 || inet_pton(AF_INET6, given, &bytes) == 1)
        return NULL;
    return error_new(ERROR_FAILED, "the plugin %s gives \"%s\", which is not an IP address without a prefix length",
                     plugin->name, given);
}

Error *network_attach(const Plugin *plugin, Call *call, const OrchAttachment *attachment, OrchAttached *attached)
{
    TRY(plugin_call(plugin, &network_interface, NETWORK_ATTACH, call, attachment, attached));
    attached->size = sizeof *attached;
    attached->address[ORCH_IP_MAX - 1] = attached->ipv6_address[ORCH_IP_MAX - 1] = '\0';
    attached->dns_servers[ORCH_DNS_MAX - 1] = attached->dns_searches[ORCH_DNS_MAX - 1] = '\0';
    attached->dns_options[ORCH_DNS_MAX - 1] = '\0';
    TRY(check_address(plugin, attached->address));
    return check_address(plugin, attached->ipv6_address);
}

Error *network_detach(const Plugin *plugin, Call *call, const OrchAttachment *attachment)
{
    return plugin_call(plugin, &network_interface, NETWORK_DETACH, call, attachment, NULL);
}

static Error *detaches_the_unknown(RuleContext *context)
{
    OrchAttachment attachment = {sizeof attachment, context->id.text, .ports = (const OrchPortMapping *[]){NULL}};
    TRY_WRAP(network_detach(context->plugin, &context->call, &attachment), "with no mode");
    attachment.mode = "another/mode";
    return error_wrap(network_detach(context->plugin, &context->call, &attachment), "with another plugin's mode");
}

/* The attachment that the input "sample" describes. Each step of a rule makes the same one. */
typedef struct {
    OrchAttachment attachment;
    char *mode, *path;
    OrchValue *args;
} Sample;

static void sample_free(Sample *sample)
{
    free(sample->mode);
    free(sample->path);
    free(sample->args);
}

static Error *sample_read(RuleContext *context, Sample *sample)
{
    static const OrchPortMapping *const no_ports[] = {NULL};
    const Value *input = rule_input(context, "sample");
    AUTO_FACTS Facts facts = {0};
    TRY(plugin_probe(context->plugin, &context->call, &facts));
    REQUIRE(facts.network_modes.count > 0, "it offers no mode on this machine");
    sample->mode = xstrdup(message_text(input, "mode") ?: facts.network_modes.items[0]);
    REQUIRE(strings_contain(&facts.network_modes, sample->mode), "it does not offer the mode \"%s\"", sample->mode);
    sample->path = xasprintf("%s/netns", context->folder);
    sample->args = value_export(value_get(input, "args"));
    sample->attachment =
        (OrchAttachment){sizeof(OrchAttachment), context->id.text, sample->mode, sample->path, no_ports, sample->args};
    return NULL;
}

static Error *attach_sample(RuleContext *context)
{
    CLEANUP(sample_free) Sample sample = {0};
    TRY(sample_read(context, &sample));
    TRY(net_namespace_make(sample.path));
    return network_attach(context->plugin, &context->call, &sample.attachment, &(OrchAttached){0});
}

static Error *detach_sample(RuleContext *context)
{
    CLEANUP(sample_free) Sample sample = {0};
    TRY(sample_read(context, &sample));
    if (!net_namespace_exists(sample.path))
        sample.attachment.namespace_path = NULL;
    AUTO_ERROR Error *error = network_detach(context->plugin, &context->call, &sample.attachment);
    TRY(net_namespace_remove(sample.path));
    return TAKE(error);
}

static Error *attach_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, attach_sample);
}

static const Rule rules[] = {
    {"a probe succeeds, and each mode is well formed", .check = rule_probe_gives_sources},
    {"detaching what it never attached succeeds", .check = detaches_the_unknown},
    {"a new process detaches a namespace, and again once that is gone", .needs = "sample", .before = attach_sample,
     .check = detach_sample, .after = detach_sample, .needs_root = true},
    {"a cancelled attach returns, and can be detached", .needs = "sample", .check = attach_cancelled,
     .after = detach_sample, .needs_root = true},
    {0},
};

const Interface network_interface = {
    .name = "network",
    .id = ORCH_NETWORK,
    .table_size = sizeof(OrchNetwork),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .probe = &methods[NETWORK_PROBE],
    .check_flags = "-sample '{}'",
    .has_data_dir = true,
};
