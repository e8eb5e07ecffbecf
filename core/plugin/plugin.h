/* One plugin, as the core sees it. Its tables are copies in this build's layout, so a member that an older plugin
 * lacks reads as zero, and nobody checks a version. Members change only on the loop. */
#pragma once

#include "base/value.h"
#include "orch/abilities.h"

typedef enum {
    PLUGIN_UNKNOWN, /* it did not load far enough to tell */
    PLUGIN_DRIVER,
    PLUGIN_FINGERPRINT,
    PLUGIN_QUOTA,
    PLUGIN_KIND_COUNT,
} PluginKind;

typedef struct PluginServices PluginServices;
typedef struct Isolation Isolation;

typedef struct {
    char *name, *path, *version, *summary;
    int abi_major, abi_minor;
    PluginKind kind;  /* what it is on a node, if it is anything there */
    bool is_policy;   /* it offers ORCH_QUOTA, perhaps besides */
    bool policy_only; /* this agent has no use for the rest of it */
    bool bundled, enabled, isolated;
    Value *recipe;      /* all that its loading depended on, by which a reload knows that it may stay */
    char *note;         /* why it is disabled, or a warning; may be NULL */
    Error *load_error;  /* with one, it has no instance */
    char *probe_error;  /* why its last probe failed, or NULL */
    char *overdue_call; /* which call has overrun its deadline, or NULL */
    /* In the form of plugin/schema.h. Known for a disabled plugin too. */
    Value *settings_schema, *task_schema;

    /* The rest is set only while plugin_is_running. */
    void *self;
    OrchPlugin descriptor;
    OrchDriver driver; /* with all its functions but probe, or with `supervised` */
    OrchFingerprint fingerprint;
    OrchSignal signal;
    OrchStats stats;
    OrchExec exec;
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

/* "driver", "fingerprint", "quota", or "". */
const char *plugin_kind_name(PluginKind kind);
/* Why it did not load or is unhealthy; NULL if it is well or merely disabled. */
const char *plugin_trouble(const Plugin *plugin);

/* Copies the table of an interface into `table`, and zeroes what the plugin's lacks. False if it has no such one. */
bool plugin_copy_interface(const Plugin *plugin, const char *id, void *table, size_t size);
/* The same for any SDK struct, which starts with its size. */
void sized_copy(void *to, size_t size, const void *from);
