/* Loads the plugins that an agent's configuration asks for. */
#include "client/node/plugins.h"

#include "base/data/text.h"
#include "base/os/file.h"
#include "client/node/container_limits.h"
#include "plugin/interfaces/fingerprint.h"

static void set_int(Value *map, const char *key, int64_t number)
{
    if (number != 0)
        value_set(map, key, value_int(number));
}

static void set_text(Value *map, const char *key, const char *text)
{
    if (!text_is_empty(text))
        value_set(map, key, value_string(text));
}

static void set_strings(Value *map, const char *key, const StringMap *strings)
{
    if (strings->count == 0)
        return;
    Value *inner = value_new(VALUE_MAP);
    VEC_EACH (pair, strings)
        value_set(inner, pair.key, value_string(pair.value));
    value_set(map, key, inner);
}

static Value *host_networks(const ClientConfig *client)
{
    Value *list = value_new(VALUE_LIST);
    VEC_EACH (network, &client->host_networks) {
        Value *map = value_new(VALUE_MAP);
        set_text(map, "name", network.name);
        set_text(map, "cidr", network.cidr);
        set_text(map, "interface", network.interface);
        value_append(list, map);
    }
    return list;
}

static Value *artifact_limits(const ArtifactConfig *limits)
{
    Value *map = value_new(VALUE_MAP);
    set_int(map, "http_read_timeout", limits->http_read_timeout_ns);
    set_int(map, "git_timeout", limits->git_timeout_ns);
    set_int(map, "http_max_size", limits->http_max_bytes);
    set_int(map, "decompression_size_limit", limits->decompression_max_bytes);
    set_int(map, "decompression_file_count_limit", limits->decompression_max_files);
    return map;
}

/* See OrchHost.node_settings. */
static Value *node_settings(const ClientConfig *client)
{
    Value *map = value_new(VALUE_MAP);
    set_int(map, "cpu_total_compute", client->cpu_total_compute_mhz);
    set_int(map, "memory_total_mb", client->memory_total_mb);
    set_int(map, "disk_total_mb", client->disk_total_mb);
    set_int(map, "disk_free_mb", client->disk_free_mb);
    set_int(map, "network_speed", client->network_speed_mbits);
    set_text(map, "network_interface", client->network_interface);
    set_text(map, "preferred_address_family", client->preferred_address_family);
    set_text(map, "reservable_cores", client->reservable_cores);
    set_text(map, "alloc_dir", client->alloc_dir);
    set_text(map, "cgroup_parent", client->cgroup_parent);
    set_text(map, "cni_path", client->cni_path);
    set_text(map, "cni_config_dir", client->cni_config_dir);
    set_text(map, "bridge_network_name", client->bridge_network_name);
    set_text(map, "bridge_network_subnet", client->bridge_network_subnet);
    value_set(map, "bridge_network_hairpin_mode", value_bool(client->bridge_network_hairpin_mode));
    value_set(map, "artifact", artifact_limits(&client->artifact));
    set_strings(map, "chroot_env", &client->chroot_env);
    set_strings(map, "options", &client->options);
    if (client->host_networks.count > 0)
        value_set(map, "host_network", host_networks(client));
    return map;
}

/* `wanted` chooses the plugins, and `config` gives the rest. */
static Error *load(const AgentConfig *config, const AgentConfig *wanted, PluginsPurpose purpose,
                   const PluginRegistry *previous, PluginRegistry **registry)
{
    AUTO_FREE char *bundled_dir = NULL, *shim_path = NULL, *helper_path = NULL;
    TRY(installation_path("libexec/orch/orch-plugin-host", &helper_path));
    TRY(installation_path("lib/orch/plugins", &bundled_dir));
    TRY(installation_path("libexec/orch/orch-shim", &shim_path));
    bool for_agent = purpose == PLUGINS_FOR_AGENT;
    AUTO_FREE char *data_dir = for_agent ? xasprintf("%s/drivers", config->client.state_dir) : NULL;
    AUTO_VALUE Value *settings = node_settings(&config->client);
    PluginOptions options = {
        .bundled_dir = bundled_dir,
        .plugin_dir = wanted->plugin_dir,
        .data_dir = data_dir,
        .shim_path = shim_path,
        .system_root = string_map_get(&config->client.options, SYSTEM_ROOT_OPTION),
        .dev = config->dev,
        .lacks_role[RUNS_ON_CLIENT] = for_agent && !config->client.enabled,
        .lacks_role[RUNS_ON_SERVER] = for_agent && !config->server.enabled,
        .only = purpose == PLUGINS_FOR_FINGERPRINT ? &fingerprint_interface : NULL,
        .previous = previous,
        .helper_path = helper_path,
        .lists = &wanted->client.options,
        .node_settings = settings,
    };
    static const ChoiceSwitch switches[] = {
        [SWITCH_UNSET] = CHOICE_UNSET, [SWITCH_ON] = CHOICE_ON, [SWITCH_OFF] = CHOICE_OFF};
    VEC_EACH (named, &wanted->plugins)
        vec_push(&options.choices,
                 (PluginChoice){named.name, switches[named.enabled], named.isolation, named.config, named.origin});
    AUTO_VALUE Value *oci_settings = container_limits_apply(&options);
    *registry = plugin_registry_load(&options);
    vec_free(&options.choices);
    return NULL;
}

static Error *check_required(const AgentConfig *config, const PluginRegistry *registry)
{
    VEC_EACH (plugin, &registry->plugins) {
        const PluginConfig *named = config_plugin(config, plugin->name);
        if (named && named->required && plugin->enabled && plugin->load_error)
            return error_wrap(error_copy(plugin->load_error), "the plugin %s is required, and does not load",
                              plugin->name);
    }
    return NULL;
}

Error *plugins_load(const AgentConfig *config, PluginsPurpose purpose, PluginRegistry **registry)
{
    TRY(load(config, config, purpose, NULL, registry));
    Error *error = purpose == PLUGINS_FOR_AGENT ? check_required(config, *registry) : NULL;
    if (error)
        plugin_registry_free(TAKE(*registry));
    return error;
}

Error *plugins_load_again(const AgentConfig *running, const AgentConfig *wanted, const PluginRegistry *previous,
                          PluginRegistry **next)
{
    TRY(load(running, wanted, PLUGINS_FOR_AGENT, previous, next));
    Error *error = plugin_registry_vet(*next, previous) ?: check_required(wanted, *next);
    if (error)
        plugin_registry_discard(TAKE(*next), previous);
    return error;
}
