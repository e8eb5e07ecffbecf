/* Loads the plugins that an agent's configuration asks for. */
#pragma once

#include "lang/config/config.h"
#include "plugin/host/registry.h"

typedef enum {
    PLUGINS_FOR_AGENT,       /* those that run in its roles */
    PLUGINS_FOR_LISTING,     /* every kind; nothing is written to disk, and no task can run */
    PLUGINS_FOR_FINGERPRINT, /* the same, but only fingerprinters */
} PluginsPurpose;

/* The client option that has the probes read /proc, /sys and /etc below another folder. */
#define SYSTEM_ROOT_OPTION "fingerprint.root"

/* After config_finish. Fails if orch cannot tell where it is installed, or an agent lacks a plugin that is required. */
MUST_USE Error *plugins_load(const AgentConfig *config, PluginsPurpose purpose, PluginRegistry **registry);
/* For plugin_registry_adopt: the plugins that `wanted` chooses, for an agent that otherwise goes on as `running`.
 * Fails, with nothing changed, if one would not load that is not broken already. Blocks; any thread. */
MUST_USE Error *plugins_load_again(const AgentConfig *running, const AgentConfig *wanted,
                                   const PluginRegistry *previous, PluginRegistry **next);
