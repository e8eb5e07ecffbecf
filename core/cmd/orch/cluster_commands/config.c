/* Checks an agent's configuration without starting it. */
#include "cmd/orch/cluster_commands/config.h"

#include "client/node/plugins.h"
#include "cmd/orch/agent/agent.h"
#include "cmd/orch/agent/exposure.h"
#include "cmd/orch/cli/print.h"

/* A plugin that the configuration names must load, and accept its settings. */
static Error *check_plugins(Cli *cli, const AgentConfig *config)
{
    PluginRegistry *registry;
    TRY(plugins_load(config, PLUGINS_FOR_LISTING, &registry));
    VEC_EACH (plugin, &registry->plugins) {
        if (!plugin->load_error || !config_plugin(config, plugin->name))
            continue;
        AUTO_FREE char *text = xasprintf("plugin %s: %s", plugin->name, plugin->load_error->message);
        print_problem("Error", text);
        cli->status = 1;
    }
    plugin_registry_free(registry);
    return NULL;
}

Error *config_check_whole(Cli *cli, AgentConfig *config)
{
    size_t shown = config->warnings.count;
    TRY(config_finish(config));
    for (; shown < config->warnings.count; shown++)
        print_warning(config->warnings.items[shown]);
    TRY(config_check_agent(config));
    TRY(exposure_check(config));
    TlsIdentity *identity;
    TRY(agent_load_identity(config, &identity));
    tls_identity_unref(identity);
    TRY(check_plugins(cli, config));
    if (!cli->status)
        say("The configuration is valid.");
    return NULL;
}

static Error *config_validate(Cli *cli)
{
    AUTO_CONFIG AgentConfig *config = config_new(false);
    VEC_EACH (path, &cli->arguments) {
        AUTO_ERROR Error *error = config_read_path(config, path);
        print_problem("Error", error ? error->message : NULL);
        cli->status |= error != NULL;
    }
    VEC_EACH (warning, &config->warnings)
        print_warning(warning);
    config->insecure |= cli_switch(cli, "insecure");
    return cli->status ? NULL : config_check_whole(cli, config);
}

const Command config_commands[] = {
    {"config validate", "PATH...", "Check an agent's configuration",
     "Merges the files and folders in order, as \"agent -config\" would, and reports what would keep the agent or a "
     "plugin that they name from starting. The exit status is 0 if there is nothing, and else 1.",
     FLAGS(INSECURE_FLAG), .run = config_validate, .offline = true},
    {0},
};
