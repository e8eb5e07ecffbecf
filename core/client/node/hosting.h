/* The plugins that have a probe, as a client runs them: each with workers of its own, its health, and its latest
 * facts, which are kept fresh. */
#pragma once

#include "base/loop/workers.h"
#include "plugin/host/facts.h"
#include "plugin/host/registry.h"

typedef struct Hosting Hosting;

typedef struct {
    Hosting *hosting;
    Plugin *plugin;
    Workers *workers;
    Facts facts;
    int64_t health_changed_ns;

    Work work;
    Facts incoming;
    bool probing, probe_again, probed;
    int64_t next_probe_ns;
    bool retired; /* a reload has displaced its plugin, which it now owns: it serves only the runs that it has */
    bool closing;
    bool swept; /* the runs that nobody knows have been removed */
} Hosted;

typedef struct {
    /* First once every plugin has been probed, or has taken too long; then whenever facts or health may have changed.
     */
    void (*facts_changed)(void *context);
    void (*run_changed)(void *context, const char *run_id);
    /* Any run may have changed, or have another driver now. */
    void (*drivers_changed)(void *context);
    /* Asked about a retired driver. False if a task still needs it; otherwise no task refers to it any more. */
    bool (*release_driver)(void *context, const Hosted *driver);
    bool (*knows_run)(void *context, const char *run_id);
} HostingOwner;

Hosting *hosting_start(uv_loop_t *loop, PluginRegistry *registry, const HostingOwner *owner, void *context);
/* Ends all work, with the result of workers_stop, and tells the owner nothing more. Accepts NULL. */
bool hosting_stop(Hosting *hosting);
/* After a stop that returned true. Accepts NULL. */
void hosting_free(Hosting *hosting);

/* After plugin_registry_adopt. Starts on the new plugins, and takes those of `displaced` that it runs out of the list,
 * to free them when no task needs them. */
void hosting_reload(Hosting *hosting, Plugins *displaced);

/* NULL unless a plugin of that name, with a probe, is running. */
Hosted *hosting_find(const Hosting *hosting, const char *name);
/* Has the plugin probed soon, as when a call suggests that its engine is gone. */
void hosted_probe(Hosted *hosted);
