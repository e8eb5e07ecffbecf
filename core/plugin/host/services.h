/* The table of host services that one plugin is given. */
#pragma once

#include <pthread.h>

#include "plugin/host/registry.h"
#include "plugin/process/supervisor.h"

/* Told, on any thread, that a run changed; with "" that any may have; or with NULL that the plugin's facts did. */
typedef void HintHandler(void *context, const char *run_id);

struct PluginServices {
    OrchHost table;
    char *log_name, *data_dir, *plugin_dir, *system_root;
    OrchValue *node_settings;
    void (*log)(OrchLogLevel level, const char *message);
    Supervisor *supervisor; /* NULL without a data folder */
    pthread_mutex_t lock;
    HintHandler *on_hint;
    void *hint_context;
};

PluginServices *services_new(const Plugin *plugin, const PluginOptions *options);
void services_free(PluginServices *services);

/* Hints are dropped while the handler is NULL. The old handler is not running once this returns. */
void services_listen(PluginServices *services, HintHandler *handler, void *context);
