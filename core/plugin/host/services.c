/* The table of host services that one plugin is given. */
#include <signal.h>

#include "plugin/host/services.h"

#include "base/data/text.h"
#include "base/loop/call.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "plugin/host/export.h"
#include "plugin/host/interface.h"
#include "plugin/process/session.h"

static PluginServices *services_of(const OrchHost *host)
{
    return CONTAINER_OF(host, PluginServices, table);
}

static void host_log(const OrchHost *host, OrchLogLevel level, const char *message)
{
    static const LogLevel levels[] = {LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR};
    if (services_of(host)->log) {
        services_of(host)->log(level, message);
        return;
    }
    log_write((size_t)level < COUNT_OF(levels) ? levels[level] : LEVEL_ERROR, services_of(host)->log_name, "%s",
              text_or_empty(message));
}

static void post_hint(void *context, const char *run_id)
{
    PluginServices *services = context;
    pthread_mutex_lock(&services->lock);
    if (services->on_hint)
        services->on_hint(services->hint_context, run_id);
    pthread_mutex_unlock(&services->lock);
}

static void host_run_changed(const OrchHost *host, const char *run_id)
{
    if (run_id)
        post_hint(services_of(host), run_id);
}

static void host_facts_changed(const OrchHost *host)
{
    post_hint(services_of(host), NULL);
}

static Supervisor *supervisor_of(const OrchHost *host, OrchCall *call)
{
    Supervisor *supervisor = services_of(host)->supervisor;
    if (!supervisor)
        orch_fail(call, ORCH_UNAVAILABLE,
                  "only a driver, network, artifact or volume plugin on a client can run processes");
    return supervisor;
}

static bool process_start(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchProcess *given)
{
    Supervisor *supervisor = supervisor_of(host, call);
    OrchTask full_task;
    OrchProcess process;
    sized_copy(&full_task, sizeof full_task, task);
    sized_copy(&process, sizeof process, given);
    return supervisor && call_report(call, supervisor_start(supervisor, call, &full_task, &process));
}

/* Fills in as much of the caller's struct as it has. */
static void give_back(void *to, const void *from, size_t size)
{
    size_t wanted = MIN(size, *(size_t *)to);
    if (wanted > sizeof(size_t))
        memcpy((size_t *)to + 1, (const size_t *)from + 1, wanted - sizeof(size_t));
}

static bool process_inspect(const OrchHost *host, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    Supervisor *supervisor = supervisor_of(host, call);
    OrchRunStatus found = {.size = sizeof found};
    if (!supervisor || !call_report(call, supervisor_inspect(supervisor, run_id, &found)))
        return false;
    give_back(status, &found, sizeof found);
    return true;
}

static bool process_signal(const OrchHost *host, OrchCall *call, const char *run_id, int signal)
{
    Supervisor *supervisor = supervisor_of(host, call);
    return supervisor && call_report(call, supervisor_signal(supervisor, run_id, signal));
}

/* The shim kills the descendants when the main process has gone. */
static bool process_kill(const OrchHost *host, OrchCall *call, const char *run_id)
{
    return process_signal(host, call, run_id, SIGKILL);
}

static bool process_remove(const OrchHost *host, OrchCall *call, const char *run_id)
{
    Supervisor *supervisor = supervisor_of(host, call);
    return supervisor && call_report(call, supervisor_remove(supervisor, call, run_id));
}

static bool process_list(const OrchHost *host, OrchCall *call, OrchRuns *runs)
{
    Supervisor *supervisor = supervisor_of(host, call);
    return supervisor && call_report(call, supervisor_list(supervisor, runs));
}

static bool process_stats(const OrchHost *host, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    Supervisor *supervisor = supervisor_of(host, call);
    OrchUsage found;
    sized_copy(&found, sizeof found, usage);
    if (!supervisor || !call_report(call, supervisor_stats(supervisor, run_id, &found)))
        return false;
    give_back(usage, &found, sizeof found);
    return true;
}

static bool process_exec(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchProcess *given,
                         const OrchCommand *command, int *exit_code)
{
    Supervisor *supervisor = supervisor_of(host, call);
    Launch launch = {.shim_path = supervisor ? supervisor_shim_path(supervisor) : NULL};
    OrchCommand full_command;
    sized_copy(&launch.task, sizeof launch.task, task);
    sized_copy(&launch.process, sizeof launch.process, given);
    sized_copy(&full_command, sizeof full_command, command);
    return supervisor && call_report(call, session_run(&launch, call, &full_command, exit_code));
}

static const OrchProcesses processes = {
    .size = sizeof processes,
    .start = process_start,
    .inspect = process_inspect,
    .signal = process_signal,
    .kill = process_kill,
    .remove = process_remove,
    .list = process_list,
    .stats = process_stats,
    .exec = process_exec,
};

static bool has_data_dir(const Plugin *plugin)
{
    VEC_EACH (offer, &plugin->offers)
        if (offer.interface->has_data_dir)
            return true;
    return false;
}

PluginServices *services_new(const Plugin *plugin, const PluginOptions *options)
{
    PluginServices *services = NEW(PluginServices);
    pthread_mutex_init(&services->lock, NULL);
    services->log_name = xasprintf("plugin.%s", plugin->name);
    services->log = options->log;
    services->plugin_dir = path_parent(plugin->path);
    services->system_root = xstrdup(text_or_empty(options->system_root));
    services->node_settings = value_export(options->node_settings);
    if (options->data_dir && has_data_dir(plugin)) {
        services->data_dir = xasprintf("%s/%s", options->data_dir, plugin->name);
        AUTO_FREE char *folder = xasprintf("%s/processes", services->data_dir);
        services->supervisor = supervisor_new(folder, options->shim_path, post_hint, services);
    }
    services->table = (OrchHost){
        .size = sizeof services->table,
        .data_dir = services->data_dir,
        .plugin_dir = services->plugin_dir,
        .system_root = services->system_root,
        .node_settings = services->node_settings,
        .processes = &processes,
        .log = host_log,
        .run_changed = host_run_changed,
        .facts_changed = host_facts_changed,
    };
    return services;
}

void services_free(PluginServices *services)
{
    if (!services)
        return;
    supervisor_free(services->supervisor);
    free(services->log_name);
    free(services->data_dir);
    free(services->plugin_dir);
    free(services->system_root);
    free(services->node_settings);
    free(services);
}

void services_listen(PluginServices *services, HintHandler *handler, void *context)
{
    pthread_mutex_lock(&services->lock);
    services->on_hint = handler;
    services->hint_context = context;
    pthread_mutex_unlock(&services->lock);
}
