/* Probes this machine as a client would, without an agent. */
#include "client/node/describe.h"
#include "client/node/plugins.h"
#include "cmd/orch/cluster_commands/show_cluster.h"
#include "model/record/record_json.h"
#include "plugin/interfaces/fingerprint.h"

static void add_probe(Node *node, const AgentConfig *config, Plugin *plugin)
{
    AUTO_FACTS Facts facts = {0};
    if (plugin_can_probe(plugin)) {
        AUTO_CALL Call call;
        call_init(&call);
        AUTO_ERROR Error *error = plugin_probe(plugin, &call, &facts);
        text_set(&plugin->probe_error, error ? error->message : NULL);
    }
    node_add_facts(node, config, plugin, &facts, 0);
}

static Error *node_fingerprint(Cli *cli)
{
    AUTO_CONFIG AgentConfig *config = config_new(cli_switch(cli, "dev"));
    AUTO_STRINGS Strings paths = cli_texts(cli, "config");
    VEC_EACH (path, &paths)
        TRY(config_read_path(config, path));
    if (cli_text(cli, "root"))
        string_map_set(&config->client.options, SYSTEM_ROOT_OPTION, cli_text(cli, "root"));
    TRY(config_finish(config));
    VEC_EACH (warning, &config->warnings)
        print_warning(warning);

    PluginRegistry *registry;
    TRY(plugins_load(config, PLUGINS_FOR_FINGERPRINT, &registry));
    AUTO_RECORD Node *node = node_describe(config, id_new());
    VEC_EACH (plugin, &registry->plugins)
        if (plugin->enabled && (plugin_offer(plugin, &fingerprint_interface) || plugin->offers.count == 0))
            add_probe(node, config, plugin);
    plugin_registry_free(registry);
    node_apply_overrides(node, &config->client);

    VEC_EACH (probe, &node->probes)
        cli->status = text_is_empty(probe->error) ? cli->status : 2;
    AUTO_FREE char *text = record_to_json(node, false);
    AUTO_JSON json_t *json = NULL;
    TRY(json_parse(text, strlen(text), &json));
    if (cli_switch(cli, "json"))
        return print_json(get(json, "Probes"));
    show_probes(get(json, "Probes"));
    return NULL;
}

const Command node_fingerprint_commands[] = {
    {"node fingerprint", NULL, "Show what this machine would tell a cluster about itself",
     "It runs the fingerprinters here and needs no agent. Each figure says whether it was probed, estimated or "
     "overridden, and from what. The exit status is 2 if a probe failed.",
     FLAGS(TEXT("config", "PATH", "Use the overrides and plugins of this file or folder. It may be repeated."),
           SWITCH("dev", "Probe as `agent -dev` does."),
           TEXT("root", "FOLDER", "Read /proc, /sys and /etc below this folder."), JSON_FLAG),
     .run = node_fingerprint, .offline = true},
    {0},
};
