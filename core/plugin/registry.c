/* Decides which plugins run, loads them, and lists them. */
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "plugin/facts.h"
#include "plugin/loader.h"
#include "plugin/registry.h"

#define SUFFIX ".so"

static const PluginChoice *choice_for(const PluginOptions *options, const char *name)
{
    for (size_t i = 0; i < options->choices.count; i++)
        if (text_equal(options->choices.items[i].name, name))
            return &options->choices.items[i];
    return NULL;
}

/* The note that says which list of the client's options rules the plugin out, or NULL. */
static char *ruled_out_by_list(const Plugin *plugin, const StringMap *lists)
{
    static const struct {
        const char *name;
        bool allows;
    } kinds[] = {{"allowlist", true}, {"whitelist", true}, {"denylist", false}, {"blacklist", false}};
    for (size_t i = 0; lists && i < COUNT_OF(kinds); i++) {
        AUTO_FREE char *key = xasprintf("%s.%s", plugin_kind_name(plugin->kind), kinds[i].name);
        AUTO_STRINGS Strings names = strings_split(string_map_get(lists, key), ',');
        if (names.count > 0 && strings_contain(&names, plugin->name) != kinds[i].allows)
            return xasprintf("ruled out by the option %s", key);
    }
    return NULL;
}

/* NULL if it is to run. */
static char *reason_to_disable(const Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    if (choice->enabled == CHOICE_OFF)
        return xstrdup("disabled in the configuration");
    if (options->skip_kind[plugin->kind])
        return xasprintf("this agent is not a %s", plugin->kind == PLUGIN_QUOTA ? "server" : "client");
    OrchActivation activation = plugin->descriptor.activation;
    if (plugin->bundled && choice->enabled != CHOICE_ON && activation != ORCH_ON_BY_DEFAULT &&
        !(activation == ORCH_ON_IN_DEV && options->dev))
        return xstrdup("off unless the configuration enables it");
    return ruled_out_by_list(plugin, options->lists);
}

static Error *bring_up(Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    TRY(plugin_open(plugin));
    plugin->note = reason_to_disable(plugin, options, choice);
    plugin->enabled = !plugin->note;
    if (!plugin->enabled)
        return NULL;
    if (text_equal(choice->isolation, "process"))
        plugin->note = xstrdup("isolation = \"process\" is not available in this version: it runs inside the agent");
    Error *error = plugin_create(plugin, options, choice->settings);
    return text_is_empty(choice->origin) ? error : error_wrap(error, "%s", choice->origin);
}

/* Takes the path. */
static Plugin *add(PluginRegistry *registry, const char *name, char *path)
{
    Plugin *plugin = NEW(Plugin);
    plugin->name = xstrdup(name);
    plugin->path = path;
    size_t at = 0;
    while (at < registry->plugins.count && strcmp(registry->plugins.items[at]->name, name) < 0)
        at++;
    vec_insert(&registry->plugins, at, plugin);
    return plugin;
}

static void load(Plugin *plugin, const PluginOptions *options)
{
    static const PluginChoice unnamed = {0};
    const PluginChoice *choice = choice_for(options, plugin->name) ?: &unnamed;
    plugin->enabled = choice->enabled != CHOICE_OFF;
    plugin->load_error = bring_up(plugin, options, choice);
    if (!plugin_is_running(plugin))
        plugin_close(plugin);
}

static void load_bundled(PluginRegistry *registry, const PluginOptions *options)
{
    AUTO_STRINGS Strings files = {0};
    AUTO_ERROR Error *error = folder_list(options->bundled_dir, &files);
    if (error)
        add(registry, "(bundled)", xstrdup(options->bundled_dir))->load_error = TAKE(error);
    VEC_EACH (file, &files) {
        if (!text_ends_with(file, SUFFIX))
            continue;
        AUTO_FREE char *name = xmemdup(file, strlen(file) - strlen(SUFFIX));
        Plugin *plugin = add(registry, name, xasprintf("%s/%s", options->bundled_dir, file));
        plugin->bundled = true;
        load(plugin, options);
    }
}

static char *find_file(const char *folder, const char *name)
{
    static const char *const prefixes[] = {"", "lib"};
    for (size_t i = 0; !text_is_empty(folder) && !strchr(name, '/') && i < COUNT_OF(prefixes); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s%s" SUFFIX, folder, prefixes[i], name);
        if (access(path, F_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static Error *not_found(const PluginRegistry *registry, const PluginOptions *options, const char *name)
{
    Suggestion nearest = {.typed = name};
    VEC_EACH (plugin, &registry->plugins)
        if (plugin->bundled)
            suggestion_offer(&nearest, plugin->name);
    AUTO_FREE char *hint = nearest.best ? xasprintf("; did you mean \"%s\"?", nearest.best) : xstrdup("");
    if (text_is_empty(options->plugin_dir))
        return error_new(ERROR_NOT_FOUND, "no plugin of that name is bundled, and plugin_dir is not set%s", hint);
    return error_new(ERROR_NOT_FOUND, "no plugin of that name is bundled, and %s has no %s.so or lib%s.so%s",
                     options->plugin_dir, name, name, hint);
}

static bool is_same_file(const char *a, const char *b)
{
    AUTO_FREE char *real_a = realpath(a, NULL), *real_b = realpath(b, NULL);
    return text_equal(real_a, real_b);
}

static void load_named(PluginRegistry *registry, const PluginOptions *options, const PluginChoice *choice)
{
    AUTO_FREE char *path = find_file(options->plugin_dir, choice->name);
    const Plugin *bundled = plugin_registry_find(registry, choice->name);
    if (bundled && (!path || is_same_file(path, bundled->path)))
        return;
    Plugin *plugin = add(registry, choice->name, TAKE(path));
    plugin->enabled = choice->enabled != CHOICE_OFF;
    if (bundled)
        plugin->load_error =
            error_new(ERROR_CONFLICT, "a bundled plugin has this name already; rename or remove %s", plugin->path);
    else if (!plugin->enabled) /* Opening it would run its code, which may be why it is disabled. */
        plugin->note = reason_to_disable(plugin, options, choice);
    else if (!plugin->path)
        plugin->load_error = not_found(registry, options, choice->name);
    else
        load(plugin, options);
}

PluginRegistry *plugin_registry_load(const PluginOptions *options)
{
    PluginRegistry *registry = NEW(PluginRegistry);
    load_bundled(registry, options);
    for (size_t i = 0; i < options->choices.count; i++)
        load_named(registry, options, &options->choices.items[i]);
    return registry;
}

static void plugin_free(Plugin *plugin)
{
    if (plugin->stuck)
        return;
    plugin_close(plugin);
    char *texts[] = {plugin->name, plugin->path,        plugin->version,     plugin->summary,
                     plugin->note, plugin->probe_error, plugin->overdue_call};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    error_free(plugin->load_error);
    value_free(plugin->settings_schema);
    value_free(plugin->task_schema);
    free(plugin);
}

void plugin_registry_free(PluginRegistry *registry)
{
    if (!registry)
        return;
    VEC_EACH (plugin, &registry->plugins)
        plugin_free(plugin);
    vec_free(&registry->plugins);
    free(registry);
}

Plugin *plugin_registry_find(const PluginRegistry *registry, const char *name)
{
    Plugin *found = NULL;
    VEC_EACH (plugin, &registry->plugins)
        if (text_equal(plugin->name, name) && (!found || plugin->bundled))
            found = plugin;
    return found;
}

void plugin_registry_log(const PluginRegistry *registry)
{
    VEC_EACH (plugin, &registry->plugins) {
        if (plugin->load_error)
            log_error("plugin", "%s did not load: %s", plugin->name, plugin->load_error->message);
        else if (plugin->note)
            log_write(plugin->enabled ? LEVEL_WARN : LEVEL_DEBUG, "plugin", "%s: %s", plugin->name, plugin->note);
    }
}

void plugin_registry_probe(PluginRegistry *registry)
{
    VEC_EACH (plugin, &registry->plugins) {
        if (!plugin_can_probe(plugin))
            continue;
        AUTO_CALL Call call;
        call_init(&call);
        AUTO_FACTS Facts facts = {0};
        AUTO_ERROR Error *error = plugin_probe(plugin, &call, &facts);
        text_set(&plugin->probe_error, error ? error->message : NULL);
    }
}

void plugin_registry_write_json(const PluginRegistry *registry, JsonWriter *json)
{
    json_begin_array(json);
    VEC_EACH (plugin, &registry->plugins) {
        AUTO_FREE char *abi = plugin->abi_major ? xasprintf("%d.%d", plugin->abi_major, plugin->abi_minor) : NULL;
        json_begin_object(json);
        json_put_string(json, "Name", plugin->name);
        json_put_string(json, "Kind", plugin_kind_name(plugin->kind));
        json_put_string(json, "Version", plugin->version);
        json_put_string(json, "ABI", abi);
        json_put_bool(json, "Enabled", plugin->enabled);
        json_put_bool(json, "Healthy", plugin_is_running(plugin) && !plugin_trouble(plugin));
        json_put_string(json, "Isolation", "none");
        json_put_string(json, "Path", plugin->path);
        json_put_string(json, "Error", plugin_trouble(plugin));
        json_put_string(json, "Summary", plugin->summary);
        json_put_string(json, "Note", plugin->note);
        json_end_object(json);
    }
    json_end_array(json);
}
