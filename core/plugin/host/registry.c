/* Decides which plugins run, loads them, and lists them. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "plugin/host/facts.h"
#include "plugin/host/loader.h"
#include "plugin/host/proxy.h"
#include "plugin/host/registry.h"

#define SUFFIX ".so"
#define DISABLED "disabled in the configuration"

static const PluginChoice *choice_for(const PluginOptions *options, const char *name)
{
    for (size_t i = 0; i < options->choices.count; i++)
        if (text_equal(options->choices.items[i].name, name))
            return &options->choices.items[i];
    return NULL;
}

/* The note that says which list of the client's options rules out this interface of the plugin, or NULL. */
static char *ruled_out_by_list(const Plugin *plugin, const Interface *interface, const StringMap *options)
{
    static const struct {
        const char *name;
        bool allows;
    } lists[] = {{"allowlist", true}, {"whitelist", true}, {"denylist", false}, {"blacklist", false}};
    for (size_t i = 0; options && interface->runs_on == RUNS_ON_CLIENT && i < COUNT_OF(lists); i++) {
        AUTO_FREE char *key = xasprintf("%s.%s", interface->name, lists[i].name);
        AUTO_STRINGS Strings names = strings_split(string_map_get(options, key), ',');
        if (names.count > 0 && strings_contain(&names, plugin->name) != lists[i].allows)
            return xasprintf("ruled out by the option %s", key);
    }
    return NULL;
}

static bool is_wanted(const Interface *interface, const PluginOptions *options)
{
    if (options->only && options->only != interface)
        return false;
    return !options->lacks_role[interface->runs_on] && !(options->isolated_only && interface->in_process);
}

/* Marks the offers that this agent serves. Returns NULL if the plugin is to run, or else the reason why not. */
static char *choose_offers(Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    AUTO_FREE char *ruling = NULL;
    bool any_wanted = false, any_served = false;
    for (size_t i = 0; i < plugin->offers.count; i++) {
        PluginOffer *offer = &plugin->offers.items[i];
        if (!is_wanted(offer->interface, options))
            continue;
        free(ruling);
        ruling = ruled_out_by_list(plugin, offer->interface, options->lists);
        offer->served = !ruling;
        any_wanted = true;
        any_served |= offer->served;
    }
    if (choice->enabled == CHOICE_OFF)
        return xstrdup(DISABLED);
    if (!any_wanted)
        return xasprintf("this agent is not a %s", plugin_runs_on(plugin, RUNS_ON_CLIENT) ? "client" : "server");
    OrchActivation activation = plugin->descriptor.activation;
    bool is_on_by_default = activation == ORCH_ON_BY_DEFAULT || (activation == ORCH_ON_IN_DEV && options->dev);
    if (plugin->bundled && choice->enabled != CHOICE_ON && !is_on_by_default)
        return xstrdup("off unless the configuration enables it");
    return any_served ? NULL : TAKE(ruling);
}

/* The interface that keeps the plugin out of a helper, or NULL: one that is wanted, or else its only one. */
static const Interface *obstacle_to_isolation(const Plugin *plugin, const PluginOptions *options)
{
    VEC_EACH (offer, &plugin->offers)
        if (offer.interface->in_process && (is_wanted(offer.interface, options) || plugin->offers.count == 1))
            return offer.interface;
    return NULL;
}

/* A file that is not bundled is first opened in a helper, since only the file can say what it offers. */
static Error *open_as_chosen(Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    plugin->isolated =
        text_equal(choice->isolation, "process") || (!plugin->bundled && !text_equal(choice->isolation, "none"));
    if (plugin->isolated) {
        TRY(proxy_open(plugin, options));
        if (!obstacle_to_isolation(plugin, options))
            return NULL;
        plugin_forget(plugin);
    }
    return plugin_open(plugin);
}

static Error *bring_up(Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    TRY(open_as_chosen(plugin, options, choice));
    plugin->note = choose_offers(plugin, options, choice);
    plugin->enabled = !plugin->note;
    if (!plugin->enabled)
        return NULL;
    const Interface *obstacle = obstacle_to_isolation(plugin, options);
    if (obstacle && text_equal(choice->isolation, "process"))
        plugin->note = xasprintf("a %s plugin cannot be isolated: it runs inside the agent", obstacle->name);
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

/* A file that is open in this process cannot be opened anew, so only an isolated plugin's can be a newer one. */
static Value *recipe_of(const Plugin *plugin, const PluginOptions *options, const PluginChoice *choice, bool with_file)
{
    Value *recipe = value_new(VALUE_LIST);
    value_append(recipe, value_string(plugin->path));
    value_append(recipe, value_int(choice->enabled));
    value_append(recipe, value_string(text_or_empty(choice->isolation)));
    value_append(recipe,
                 value_kind(choice->settings) == VALUE_MAP ? value_copy(choice->settings) : value_new(VALUE_MAP));
    VEC_EACH (offer, &plugin->offers) {
        AUTO_FREE char *ruling = ruled_out_by_list(plugin, offer.interface, options->lists);
        value_append(recipe, value_string(text_or_empty(ruling)));
    }
    struct stat file;
    if (with_file && stat(plugin->path, &file) == 0) {
        value_append(recipe, value_int((int64_t)file.st_ino));
        value_append(recipe, value_int(file.st_ctim.tv_sec * SECOND + file.st_ctim.tv_nsec));
    }
    return recipe;
}

static void load_anew(Plugin *plugin, const PluginOptions *options, const PluginChoice *choice)
{
    plugin->enabled = choice->enabled != CHOICE_OFF;
    plugin->load_error = bring_up(plugin, options, choice);
    plugin->recipe = recipe_of(plugin, options, choice, plugin->isolated);
    if (!plugin_is_running(plugin))
        plugin_close(plugin);
}

/* Loads a plugin that has just been added, or puts the one from before a reload in its place. */
static void load(PluginRegistry *registry, Plugin *plugin, const PluginOptions *options)
{
    static const PluginChoice unnamed = {0};
    const PluginChoice *choice = choice_for(options, plugin->name) ?: &unnamed;
    Plugin *old = options->previous ? plugin_registry_find(options->previous, plugin->name) : NULL;
    AUTO_VALUE Value *recipe = old && old->recipe && text_equal(old->path, plugin->path)
                                   ? recipe_of(old, options, choice, old->isolated)
                                   : NULL;
    if (!recipe || old->load_error || !value_equal(recipe, old->recipe)) {
        load_anew(plugin, options, choice);
        return;
    }
    for (size_t i = 0; i < registry->plugins.count; i++)
        if (registry->plugins.items[i] == plugin)
            registry->plugins.items[i] = old;
    plugin_free(plugin);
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
        load(registry, plugin, options);
    }
}

static char *find_file(const char *folder, const char *prefix, const char *name)
{
    if (text_is_empty(folder) || strchr(name, '/'))
        return NULL;
    AUTO_FREE char *path = xasprintf("%s/%s%s" SUFFIX, folder, prefix, name);
    return access(path, F_OK) == 0 ? TAKE(path) : NULL;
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
    AUTO_FREE char *path = find_file(options->plugin_dir, "", choice->name);
    AUTO_FREE char *twin = find_file(options->plugin_dir, "lib", choice->name);
    if (!path)
        path = TAKE(twin);
    const Plugin *bundled = plugin_registry_find(registry, choice->name);
    if (bundled && (!path || is_same_file(path, bundled->path)))
        return;
    Plugin *plugin = add(registry, choice->name, TAKE(path));
    plugin->enabled = choice->enabled != CHOICE_OFF;
    if (bundled)
        plugin->load_error =
            error_new(ERROR_CONFLICT, "a bundled plugin has this name already; rename or remove %s", plugin->path);
    else if (!plugin->enabled) /* Opening it would run its code, which may be why it is disabled. */
        plugin->note = xstrdup(DISABLED);
    else if (!plugin->path)
        plugin->load_error = not_found(registry, options, choice->name);
    else if (twin && !is_same_file(plugin->path, twin))
        plugin->load_error = error_new(ERROR_CONFLICT, "both %s and %s have this name; remove one", plugin->path, twin);
    else
        load(registry, plugin, options);
}

PluginRegistry *plugin_registry_load(const PluginOptions *options)
{
    PluginRegistry *registry = NEW(PluginRegistry);
    load_bundled(registry, options);
    for (size_t i = 0; i < options->choices.count; i++)
        load_named(registry, options, &options->choices.items[i]);
    VEC_EACH (plugin, &registry->plugins)
        if (plugin->load_error && plugin->path && plugin->offers.count == 0)
            plugin_guess_offers(plugin);
    return registry;
}

Plugin *plugin_load_file(const char *path, PluginOptions options, PluginChoice choice)
{
    Plugin *plugin = NEW(Plugin);
    plugin->path = realpath(path, NULL) ?: xstrdup(path);
    const char *name = basename(path);
    plugin->name = xmemdup(name, strcspn(name, "."));
    load_anew(plugin, &options, &choice);
    if (!plugin->load_error || !text_after(name, "lib") || plugin->version)
        return plugin;
    /* It may be libNAME.so. If it fails under that name too, this is the likelier reason. */
    memmove(plugin->name, plugin->name + strlen("lib"), strlen(plugin->name) - strlen("lib") + 1);
    error_free(TAKE(plugin->load_error));
    value_free(TAKE(plugin->recipe));
    plugin_forget(plugin);
    load_anew(plugin, &options, &choice);
    return plugin;
}

void plugin_free(Plugin *plugin)
{
    if (!plugin || atomic_fetch_sub(&plugin->borrowers, 1) > 0 || plugin->stuck)
        return;
    plugin_close(plugin);
    plugin_drop_offers(plugin);
    char *texts[] = {plugin->name, plugin->path,        plugin->version,     plugin->summary,
                     plugin->note, plugin->probe_error, plugin->overdue_call};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    error_free(plugin->load_error);
    value_free(plugin->settings_schema);
    value_free(plugin->task_schema);
    value_free(plugin->recipe);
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

bool plugins_contain(const Plugins *plugins, const Plugin *plugin)
{
    VEC_EACH (each, plugins)
        if (each == plugin)
            return true;
    return false;
}

Error *plugin_registry_vet(const PluginRegistry *next, const PluginRegistry *previous)
{
    VEC_EACH (plugin, &next->plugins) {
        bool is_news = plugin->load_error != NULL;
        VEC_EACH (old, &previous->plugins)
            is_news &= !(old->load_error && text_equal(old->name, plugin->name));
        if (is_news)
            return error_wrap(error_copy(plugin->load_error), "the plugin %s does not load", plugin->name);
    }
    return NULL;
}

void plugin_registry_discard(PluginRegistry *next, const PluginRegistry *previous)
{
    for (size_t i = 0; i < next->plugins.count; i++)
        if (plugins_contain(&previous->plugins, next->plugins.items[i]))
            next->plugins.items[i] = NULL;
    plugin_registry_free(next);
}

Plugins plugin_registry_adopt(PluginRegistry *registry, PluginRegistry *next)
{
    Plugins displaced = {0};
    VEC_EACH (plugin, &registry->plugins)
        if (!plugins_contain(&next->plugins, plugin))
            vec_push(&displaced, plugin);
    vec_free(&registry->plugins);
    *registry = *next;
    free(next);
    return displaced;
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

void plugin_registry_write_json(const PluginRegistry *registry, bool with_schemas, JsonWriter *json)
{
    json_begin_array(json);
    VEC_EACH (plugin, &registry->plugins) {
        AUTO_FREE char *abi = plugin->abi_major ? xasprintf("%d.%d", plugin->abi_major, plugin->abi_minor) : NULL;
        json_begin_object(json);
        json_put_string(json, "Name", plugin->name);
        AUTO_BUF Buf kinds = {0};
        VEC_EACH (offer, &plugin->offers)
            buf_printf(&kinds, "%s%s", kinds.size ? "," : "", offer.interface->name);
        json_put_string(json, "Kind", buf_text(&kinds));
        json_put_string(json, "Version", plugin->version);
        json_put_string(json, "ABI", abi);
        json_put_bool(json, "Enabled", plugin->enabled);
        json_put_bool(json, "Healthy", plugin_is_running(plugin) && !plugin_trouble(plugin));
        json_put_string(json, "Isolation", plugin->isolated ? "process" : "none");
        json_put_string(json, "Path", plugin->path);
        json_put_string(json, "Error", plugin_trouble(plugin));
        json_put_string(json, "Summary", plugin->summary);
        json_put_string(json, "Note", plugin->note);
        if (with_schemas) {
            json_write_key(json, "Settings");
            value_write_json(json, plugin->settings_schema);
            json_write_key(json, "TaskConfig");
            value_write_json(json, plugin->task_schema);
        }
        json_end_object(json);
    }
    json_end_array(json);
}
