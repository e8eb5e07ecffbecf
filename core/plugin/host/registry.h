/* The plugins of one agent: which to load, what became of each, and the listing of them.
 * To load what an AgentConfig asks for, see client/node/plugins.h. */
#pragma once

#include "base/data/json_writer.h"
#include "base/data/string_map.h"
#include "plugin/host/plugin.h"

typedef enum {
    CHOICE_UNSET,
    CHOICE_ON,
    CHOICE_OFF,
} ChoiceSwitch;

/* What the configuration says of one plugin. Any but the name may be NULL. */
typedef struct {
    const char *name;
    ChoiceSwitch enabled;
    const char *isolation;
    const Value *settings;
    const char *origin; /* FILE:LINE:COLUMN */
} PluginChoice;

typedef VEC(Plugin *) Plugins;

typedef struct {
    Plugins plugins; /* by name, with those that are disabled or failed to load */
} PluginRegistry;

/* Borrowed only for the call of plugin_registry_load. */
typedef struct {
    const char *bundled_dir;
    const char *plugin_dir; /* where the other plugins that are named are looked for; may be NULL */
    const char *data_dir;   /* holds the plugins' private folders; NULL if no task will run */
    const char *shim_path, *helper_path;
    const char *system_root; /* NULL for the real one */
    bool dev;
    bool lacks_role[AGENT_ROLE_COUNT]; /* it serves no interface that runs there */
    const Interface *only;             /* unless NULL, it serves no other */
    bool isolated_only;                /* nor one that would bring a plugin into this process */
    const StringMap *lists;            /* "driver.allowlist", "fingerprint.denylist" and so on; may be NULL */
    const Value *node_settings;
    VEC(PluginChoice) choices;
    void (*log)(OrchLogLevel level, const char *message); /* NULL for the agent's log */
    /* For a reload: its plugins that would load just as they did are shared, not loaded again. */
    const PluginRegistry *previous;
} PluginOptions;

/* Never fails: a plugin that cannot load is kept with its error. It blocks, and logs nothing. */
PluginRegistry *plugin_registry_load(const PluginOptions *options);
/* After the client and the server have stopped. Accepts NULL. */
void plugin_registry_free(PluginRegistry *registry);

/* Loads one file, named after it, as if the configuration had `choice` for it. It too is kept with its error. */
Plugin *plugin_load_file(const char *path, PluginOptions options, PluginChoice choice);
/* Gives up a plugin that is in no registry, or that was borrowed. The last to do so unloads it, which blocks.
 * Any thread. Accepts NULL. */
void plugin_free(Plugin *plugin);

/* For a registry that was loaded with `previous`: why it must not replace that one, or NULL. */
MUST_USE Error *plugin_registry_vet(const PluginRegistry *next, const PluginRegistry *previous);
/* Frees `next`, but not the plugins that it shares. Blocks. */
void plugin_registry_discard(PluginRegistry *next, const PluginRegistry *previous);
/* Moves the plugins of `next` into the registry, and frees `next`. Returns those that they displace, still running. */
Plugins plugin_registry_adopt(PluginRegistry *registry, PluginRegistry *next);
bool plugins_contain(const Plugins *plugins, const Plugin *plugin);

/* Whatever its state; NULL if there is none of that name. */
Plugin *plugin_registry_find(const PluginRegistry *registry, const char *name);

/* Logs each plugin's load error and warning. */
void plugin_registry_log(const PluginRegistry *registry);
/* Runs each plugin's probes on the calling thread, to learn its health where no client runs. */
void plugin_registry_probe(PluginRegistry *registry);
/* An array of objects: Name, Kind, Version, ABI, Enabled, Healthy, Isolation, Path, Error, Summary and Note;
 * and `with_schemas`, Settings and TaskConfig. */
void plugin_registry_write_json(const PluginRegistry *registry, bool with_schemas, JsonWriter *json);
