/* One plugin, as the core sees it. Its tables are copies in this build's layout, so a member that an older plugin
 * lacks reads as zero, and nobody checks a version. Members change only on the loop. */
#pragma once

#include <stdatomic.h>

#include "base/data/value.h"
#include "orch/plugin.h"
#include "plugin/host/marshal.h"

typedef struct Interface Interface;
typedef struct PluginServices PluginServices;
typedef struct Isolation Isolation;

typedef enum {
    RUNS_ON_CLIENT,
    RUNS_ON_SERVER,
    AGENT_ROLE_COUNT,
} AgentRole;

/* An interface that a plugin offers. */
typedef struct {
    const Interface *interface;
    void *table;      /* the SDK's struct; of an isolated plugin, only the interface's traits */
    uint32_t methods; /* a bit for each that can be called */
    bool served;      /* this agent has a use for it */
    bool owns_traits; /* what `table` points to is a copy, since the plugin is isolated */
} PluginOffer;

typedef struct {
    char *name, *path, *version, *summary;
    int abi_major, abi_minor;
    VEC(PluginOffer) offers; /* empty if it did not load far enough to tell */
    bool bundled, enabled, isolated;
    Value *recipe;      /* all that its loading depended on, by which a reload knows that it may stay */
    char *note;         /* why it is disabled, or a warning; may be NULL */
    Error *load_error;  /* with one, it has no instance */
    char *probe_error;  /* why its last probe failed or, if it has none, its last call; or NULL */
    char *overdue_call; /* which call has overrun its deadline, or NULL */
    /* In the form of plugin/host/schema.h. Known for a disabled plugin too. */
    Value *settings_schema, *task_schema;
    atomic_int borrowers; /* see plugin_borrow */

    /* The rest is set only while plugin_is_running. */
    void *self;
    OrchPlugin descriptor;
    PluginServices *services;
    OrchValue *settings;
    void *library;        /* in this process, or... */
    Isolation *isolation; /* ...in another */
    bool stuck;           /* a thread never came back from it, so it must not be unloaded */
} Plugin;

static inline bool plugin_is_running(const Plugin *plugin)
{
    return plugin->services != NULL;
}

/* Why it did not load or is unhealthy; NULL if it is well or merely disabled. */
const char *plugin_trouble(const Plugin *plugin);

/* NULL if it does not offer the interface. A plugin that is disabled or broken may offer one too. */
const PluginOffer *plugin_offer(const Plugin *plugin, const Interface *interface);
/* Whether it is running, and this agent is to call that interface of it. */
bool plugin_serves(const Plugin *plugin, const Interface *interface);
/* Whether it offers an interface that runs in that role. */
bool plugin_runs_on(const Plugin *plugin, AgentRole role);
/* Of two that offer the same thing, met in the registry's order: whether the later one is to serve it. */
bool plugin_overrides(const Plugin *later, const Plugin *earlier);
/* Its table is zeroed. It stays where it is until the next is added. */
PluginOffer *plugin_add_offer(Plugin *plugin, const Interface *interface);
void plugin_drop_offers(Plugin *plugin);

/* Keeps the plugin loaded, though a reload may displace it, until the borrower calls plugin_free. */
Plugin *plugin_borrow(Plugin *plugin);

/* For a plugin in this process: copies its struct of that id into `table`, and zeroes what the plugin's lacks. False
 * if it has no such one. */
bool plugin_copy_table(const Plugin *plugin, const char *id, void *table, size_t size);
