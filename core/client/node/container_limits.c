/* Carries the limits of the plugin "docker" over to the plugin "oci". What docker's settings allow is not carried over:
 * the operator may have counted on an engine that maps users, or runs without root. */
#include "client/node/container_limits.h"

#include "base/data/text.h"
#include "orch/util/capabilities.h"

static PluginChoice *choice_of(PluginOptions *options, const char *name)
{
    for (size_t at = 0; at < options->choices.count; at++)
        if (text_equal(options->choices.items[at].name, name))
            return &options->choices.items[at];
    return NULL;
}

static bool is_listed(const StringMap *lists, const char *option, const char *name)
{
    AUTO_STRINGS Strings names = strings_split(string_map_get(lists, option), ',');
    return strings_contain(&names, name);
}

static Value *default_capabilities_among(const Value *allowed)
{
    Value *kept = value_new(VALUE_LIST);
    const char *name;
    for (int number = 0; value_kind(allowed) == VALUE_LIST && (name = orch_capability_name(number)); number++) {
        bool is_allowed = false;
        VEC_EACH (item, &allowed->list)
            is_allowed |= value_kind(item) == VALUE_STRING && orch_capability_covers(item->string, name);
        if (is_allowed && ORCH_DEFAULT_CAPABILITIES & ORCH_CAPABILITY(number))
            value_append(kept, value_string(name));
    }
    return kept;
}

static bool is_off_with_docker(PluginOptions *options)
{
    const PluginChoice *docker = choice_of(options, "docker");
    const StringMap *lists = options->lists;
    if (choice_of(options, "oci") || is_listed(lists, "driver.allowlist", "oci") ||
        is_listed(lists, "driver.whitelist", "oci"))
        return false;
    return (docker && docker->enabled == CHOICE_OFF) || is_listed(lists, "driver.denylist", "docker") ||
           is_listed(lists, "driver.blacklist", "docker");
}

Value *container_limits_apply(PluginOptions *options)
{
    if (is_off_with_docker(options)) {
        vec_push(&options->choices, (PluginChoice){.name = "oci", .enabled = CHOICE_OFF});
        return NULL;
    }
    const PluginChoice *docker = choice_of(options, "docker");
    const Value *capabilities = docker ? value_get(docker->settings, "allow_caps") : NULL;
    const Value *pids = docker ? value_get(docker->settings, "pids_limit") : NULL;
    if (!capabilities && !pids)
        return NULL;
    if (!choice_of(options, "oci"))
        vec_push(&options->choices, (PluginChoice){.name = "oci"});
    PluginChoice *oci = choice_of(options, "oci");
    Value *settings = value_kind(oci->settings) == VALUE_MAP ? value_copy(oci->settings) : value_new(VALUE_MAP);
    if (capabilities && !value_get(settings, "allow_caps"))
        value_set(settings, "allow_caps", default_capabilities_among(capabilities));
    if (pids && !value_get(settings, "pids_limit"))
        value_set(settings, "pids_limit", value_copy(pids));
    oci->settings = settings;
    return settings;
}
