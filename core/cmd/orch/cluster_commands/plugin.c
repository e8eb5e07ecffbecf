/* Shows an agent's plugins, or those that this machine would load. */
#include "client/node/plugins.h"
#include "cmd/orch/job_commands/show.h"

static Error *list_locally(const Strings *paths, bool with_schemas, json_t **plugins)
{
    AUTO_CONFIG AgentConfig *config = config_new(false);
    VEC_EACH (path, paths)
        TRY(config_read_path(config, path));
    TRY(config_finish(config));
    PluginRegistry *registry;
    TRY(plugins_load(config, PLUGINS_FOR_LISTING, &registry));
    if (!with_schemas)
        plugin_registry_probe(registry);
    AUTO_BUF Buf text = {0};
    plugin_registry_write_json(registry, with_schemas, &(JsonWriter){.out = &text});
    plugin_registry_free(registry);
    VEC_EACH (warning, &config->warnings)
        print_warning(warning);
    return json_parse(text.data, text.size, plugins);
}

static const char *state_of(const json_t *plugin)
{
    if (!get_bool(plugin, "Enabled"))
        return "disabled";
    return get_bool(plugin, "Healthy") ? "healthy" : *get_text(plugin, "Version") ? "unhealthy" : "failed";
}

static void show_plugins(const Cli *cli, const json_t *plugins)
{
    bool verbose = cli_switch(cli, "verbose");
    Table table = {0};
    table_add(&table, "Name", "Kind", "Version", "ABI", "State", "Isolation", verbose ? "Path" : NULL, "Summary");
    JSON_EACH (plugin, plugins)
        table_add(&table, get_text(plugin, "Name"), get_text(plugin, "Kind"), get_text(plugin, "Version"),
                  get_text(plugin, "ABI"), state_of(plugin), get_text(plugin, "Isolation"),
                  verbose ? get_text(plugin, "Path") : NULL, get_text(plugin, "Summary"));
    table_print(&table, "No plugins");
    bool first = true;
    JSON_EACH (plugin, plugins) {
        const char *remark = text_or(get_text(plugin, "Error"), get_text(plugin, "Note"));
        if (*remark && first)
            heading("Remarks");
        if (*remark)
            say("%s: %s", get_text(plugin, "Name"), remark);
        first = first && !*remark;
    }
}

static Error *find_plugins(Cli *cli, bool with_schemas, json_t **plugins)
{
    AUTO_STRINGS Strings paths = cli_texts(cli, "config");
    AUTO_ERROR Error *error =
        paths.count ? NULL : remote_get(cli, plugins, "/v1/agent/plugins?schemas=%s", if_set(with_schemas));
    if (error && error->code != ERROR_UNAVAILABLE)
        return TAKE(error);
    if (paths.count || error) {
        TRY(list_locally(&paths, with_schemas, plugins));
        AUTO_FREE char *note =
            error ? xasprintf("no agent answers at %s, so this is what this machine would load with no "
                              "configuration",
                              cli->address)
                  : xstrdup("this is what this machine would load with that configuration");
        print_problem("Note", note);
    }
    return NULL;
}

static Error *plugin_list(Cli *cli)
{
    AUTO_JSON json_t *plugins = NULL;
    TRY(find_plugins(cli, false, &plugins));
    if (cli_switch(cli, "json"))
        return print_json(plugins);
    show_plugins(cli, plugins);
    return NULL;
}

static void add_keys(Table *table, const char *prefix, const json_t *schema)
{
    AUTO_STRINGS Strings keys = get_keys(schema);
    VEC_EACH (key, &keys) {
        const json_t *field = json_object_get(schema, key);
        AUTO_FREE char *name = xasprintf("%s%s", prefix, key), *inner = xasprintf("%s.", name);
        table_add(table, name, get_text(field, "type"),
                  get_bool(field, "required") ? "(required)" : get_text(field, "default"), get_text(field, "help"));
        add_keys(table, inner, get(field, "fields"));
    }
}

static void show_schema(const char *title, const json_t *schema)
{
    if (!schema)
        return;
    heading("%s", title);
    Table table = {0};
    table_add(&table, "Key", "Type", "Default", "Description");
    add_keys(&table, "", schema);
    table_print(&table, "None");
}

static Error *plugin_inspect(Cli *cli)
{
    AUTO_JSON json_t *plugins = NULL;
    TRY(find_plugins(cli, true, &plugins));
    const char *name = cli_argument(cli, 0);
    const json_t *plugin = get_named(plugins, name);
    if (!plugin) {
        Suggestion nearest = {.typed = name};
        JSON_EACH (each, plugins)
            suggestion_offer(&nearest, get_text(each, "Name"));
        return nearest.best
                   ? error_new(ERROR_NOT_FOUND, "there is no plugin \"%s\"; did you mean \"%s\"?", name, nearest.best)
                   : error_new(
                         ERROR_NOT_FOUND,
                         "no plugin \"%s\" is bundled or named in the configuration; for a node's, give its -address",
                         name);
    }
    if (cli_switch(cli, "json"))
        return print_json(plugin);
    static const char *const keys[] = {"Name", "Kind",    "Version", "ABI",  "Isolation",
                                       "Path", "Summary", "Note",    "Error"};
    Table table = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (*get_text(plugin, keys[i]))
            table_add(&table, keys[i], get_text(plugin, keys[i]));
    table_print_pairs(&table);
    show_schema("Settings", get(plugin, "Settings"));
    show_schema("Task config", get(plugin, "TaskConfig"));
    return NULL;
}

const Command plugin_commands[] = {
    {"plugin list", NULL, "List plugins, with their health or why they did not load",
     "It asks the agent. With -config, or if no agent answers, it loads the plugins of this machine to see, and says "
     "so.",
     FLAGS(TEXT("config", "PATH", "Show what an agent with this file or folder would load. It may be repeated."),
           SWITCH("verbose", "Show each plugin's path."), JSON_FLAG),
     .run = plugin_list},
    {"plugin inspect", "NAME", "Show a plugin's settings and task keys, with their types and defaults",
     "It finds the plugin as `plugin list` does.",
     FLAGS(TEXT("config", "PATH", "Find it as an agent with this file or folder would. It may be repeated."),
           JSON_FLAG),
     .run = plugin_inspect},
    {0},
};
