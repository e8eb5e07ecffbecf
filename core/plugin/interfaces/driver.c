/* The table of the driver interface. The host's supervised processes stand in for what a driver leaves to them. */
#include "plugin/interfaces/driver.h"

#include <signal.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/host/facts.h"
#include "plugin/host/schema.h"
#include "plugin/host/services.h"

enum {
    DRIVER_PROBE,
    DRIVER_START,
    DRIVER_INSPECT,
    DRIVER_STOP,
    DRIVER_KILL,
    DRIVER_REMOVE,
    DRIVER_LIST,
    DRIVER_SIGNAL,
    DRIVER_STATS,
    DRIVER_EXEC,
};

typedef struct {
    const char *run_id;
    int signal;
} RunArguments;

typedef struct {
    const OrchTask *task;
    const OrchCommand *command;
} TaskArguments;

typedef struct {
    OrchRuns table;
    Strings run_ids;
} ListResults;

typedef struct {
    int exit_code;
} ExecResults;

/* clang-format off */
static const Layout port_layout = SDK_LAYOUT(OrchPort,
    MEMBER(OrchPort, label, TEXT), MEMBER(OrchPort, host_address, TEXT),
    MEMBER(OrchPort, host_port, NUMBER), MEMBER(OrchPort, task_port, NUMBER), MEMBER(OrchPort, of_task, NUMBER));
ENDS_WITH(OrchPort, of_task);

static const Layout mount_layout = SDK_LAYOUT(OrchMount,
    MEMBER(OrchMount, host_path, TEXT), MEMBER(OrchMount, task_path, TEXT),
    MEMBER(OrchMount, read_only, NUMBER), MEMBER(OrchMount, propagation, TEXT));
ENDS_WITH(OrchMount, propagation);

static const Layout task_layout = SDK_LAYOUT(OrchTask,
    MEMBER(OrchTask, run_id, TEXT), MEMBER(OrchTask, name, TEXT), MEMBER(OrchTask, alloc_id, TEXT),
    MEMBER(OrchTask, group_name, TEXT), MEMBER(OrchTask, job_id, TEXT), MEMBER(OrchTask, job_name, TEXT),
    MEMBER(OrchTask, job_namespace, TEXT), MEMBER(OrchTask, node_id, TEXT),
    MEMBER(OrchTask, config, TREE), MEMBER(OrchTask, env, TEXTS), MEMBER(OrchTask, user, TEXT),
    MEMBER(OrchTask, task_dir, TEXT), MEMBER(OrchTask, alloc_dir, TEXT),
    MEMBER(OrchTask, stdout_path, TEXT), MEMBER(OrchTask, stderr_path, TEXT),
    MEMBER(OrchTask, log_files, NUMBER), MEMBER(OrchTask, log_file_bytes, NUMBER),
    MEMBER(OrchTask, cpu_mhz, NUMBER), MEMBER(OrchTask, node_cpu_mhz, NUMBER), MEMBER(OrchTask, cpu_set, TEXT),
    MEMBER(OrchTask, memory_mb, NUMBER), MEMBER(OrchTask, memory_max_mb, NUMBER), MEMBER(OrchTask, devices, TREE),
    MEMBER(OrchTask, ports, STRUCTS, .layout = &port_layout), MEMBER(OrchTask, mounts, STRUCTS, .layout = &mount_layout),
    MEMBER(OrchTask, network_namespace, TEXT), MEMBER(OrchTask, hostname, TEXT), MEMBER(OrchTask, resolv_conf, TEXT));
ENDS_WITH(OrchTask, resolv_conf);

static const Layout command_layout = SDK_LAYOUT(OrchCommand,
    MEMBER(OrchCommand, argv, TEXTS), MEMBER(OrchCommand, terminal, NUMBER), MEMBER(OrchCommand, stdin_fd, FD),
    MEMBER(OrchCommand, stdout_fd, FD), MEMBER(OrchCommand, stderr_fd, FD), MEMBER(OrchCommand, resize_fd, FD));
ENDS_WITH(OrchCommand, resize_fd);

static const Layout run_status_layout = SDK_LAYOUT(OrchRunStatus,
    MEMBER(OrchRunStatus, state, NUMBER), MEMBER(OrchRunStatus, pid, NUMBER), MEMBER(OrchRunStatus, exit_code, NUMBER),
    MEMBER(OrchRunStatus, signal, NUMBER), MEMBER(OrchRunStatus, out_of_memory, NUMBER),
    MEMBER(OrchRunStatus, exited_unix_ns, NUMBER), MEMBER(OrchRunStatus, message, CHARS),
    MEMBER(OrchRunStatus, address, CHARS));
ENDS_WITH(OrchRunStatus, address);

static const Layout usage_layout = SDK_LAYOUT(OrchUsage,
    MEMBER(OrchUsage, cpu_user_ns, NUMBER), MEMBER(OrchUsage, cpu_system_ns, NUMBER),
    MEMBER(OrchUsage, cpu_throttled_ns, NUMBER), MEMBER(OrchUsage, cpu_throttled_periods, NUMBER),
    MEMBER(OrchUsage, memory_rss_bytes, NUMBER), MEMBER(OrchUsage, memory_cache_bytes, NUMBER),
    MEMBER(OrchUsage, memory_swap_bytes, NUMBER), MEMBER(OrchUsage, memory_usage_bytes, NUMBER),
    MEMBER(OrchUsage, memory_peak_bytes, NUMBER));
ENDS_WITH(OrchUsage, memory_peak_bytes);

static const Layout traits_layout = SDK_LAYOUT(OrchDriver,
    MEMBER(OrchDriver, filesystem, NUMBER), MEMBER(OrchDriver, mounts_volumes, NUMBER),
    MEMBER(OrchDriver, joins_network_namespace, NUMBER), MEMBER(OrchDriver, supervised, NUMBER),
    MEMBER(OrchDriver, confined, NUMBER));
ENDS_WITH(OrchDriver, confined);

static const Layout run_arguments = LAYOUT(RunArguments,
    MEMBER(RunArguments, run_id, TEXT), MEMBER(RunArguments, signal, NUMBER));
static const Layout task_arguments = LAYOUT(TaskArguments,
    MEMBER(TaskArguments, task, STRUCT, .layout = &task_layout),
    MEMBER(TaskArguments, command, STRUCT, .layout = &command_layout));
static const Layout list_results = LAYOUT(ListResults, VECTOR(ListResults, run_ids, STRING));
static const Layout exec_results = LAYOUT(ExecResults, MEMBER(ExecResults, exit_code, NUMBER));
/* clang-format on */

/* Calls the driver's own function, or else the one of the host's processes. */
#define DELEGATE(plugin, call, own, stand_in, ...)                                                                     \
    ((own) ? (own)((plugin)->self, (call), __VA_ARGS__)                                                                \
           : (plugin)->services->table.processes->stand_in(&(plugin)->services->table, (call), __VA_ARGS__))

INVOKER(invoke_probe, OrchDriver, void, Facts)
{
    FactRecorder recorder = fact_recorder(results);
    return !table->probe || table->probe(plugin->self, call, &recorder.table);
}

INVOKER(invoke_start, OrchDriver, TaskArguments, void)
{
    return table->start(plugin->self, call, arguments->task);
}

INVOKER(invoke_inspect, OrchDriver, RunArguments, OrchRunStatus)
{
    results->size = sizeof *results;
    return DELEGATE(plugin, call, table->inspect, inspect, arguments->run_id, results);
}

INVOKER(invoke_stop, OrchDriver, RunArguments, void)
{
    int signal = table->stop || arguments->signal ? arguments->signal : SIGINT;
    return DELEGATE(plugin, call, table->stop, signal, arguments->run_id, signal);
}

INVOKER(invoke_kill, OrchDriver, RunArguments, void)
{
    return DELEGATE(plugin, call, table->kill, kill, arguments->run_id);
}

INVOKER(invoke_remove, OrchDriver, RunArguments, void)
{
    return DELEGATE(plugin, call, table->remove, remove, arguments->run_id);
}

static void collect_run(OrchRuns *table, const char *run_id)
{
    strings_add(&CONTAINER_OF(table, ListResults, table)->run_ids, text_or_empty(run_id));
}

INVOKER(invoke_list, OrchDriver, void, ListResults)
{
    results->table = (OrchRuns){sizeof results->table, collect_run};
    return DELEGATE(plugin, call, table->list, list, &results->table);
}

INVOKER(invoke_signal, OrchDriver, RunArguments, void)
{
    OrchSignal own;
    plugin_copy_table(plugin, ORCH_SIGNAL, &own, sizeof own);
    return DELEGATE(plugin, call, own.signal, signal, arguments->run_id, arguments->signal);
}

INVOKER(invoke_stats, OrchDriver, RunArguments, OrchUsage)
{
    OrchStats own;
    plugin_copy_table(plugin, ORCH_STATS, &own, sizeof own);
    memset(results, -1, sizeof *results);
    results->size = sizeof *results;
    return DELEGATE(plugin, call, own.stats, stats, arguments->run_id, results);
}

INVOKER(invoke_exec, OrchDriver, TaskArguments, ExecResults)
{
    OrchExec own;
    plugin_copy_table(plugin, ORCH_EXEC, &own, sizeof own);
    return own.exec(plugin->self, call, arguments->task, arguments->command, &results->exit_code);
}

static bool is_supervised(const void *table)
{
    return ((const OrchDriver *)table)->supervised;
}

/* clang-format off */
static const PluginMethod methods[] = {
    [DRIVER_PROBE] = {METHOD(OrchDriver, probe, invoke_probe), .results = &facts_layout,
                      .timeout_ns = 10 * SECOND, .has_default = method_is_optional},
    /* A crash that another call caused need not cost a task an attempt. */
    [DRIVER_START] = {METHOD(OrchDriver, start, invoke_start), .arguments = &task_arguments,
                      .timeout_ns = 2 * MINUTE, .needs_data_dir = true, .survives_restart = true},
    [DRIVER_INSPECT] = {METHOD(OrchDriver, inspect, invoke_inspect), .arguments = &run_arguments,
                        .results = &run_status_layout, .timeout_ns = 30 * SECOND, .has_default = is_supervised},
    [DRIVER_STOP] = {METHOD(OrchDriver, stop, invoke_stop), .arguments = &run_arguments,
                     .timeout_ns = 30 * SECOND, .has_default = is_supervised},
    [DRIVER_KILL] = {METHOD(OrchDriver, kill, invoke_kill), .arguments = &run_arguments,
                     .timeout_ns = 30 * SECOND, .has_default = is_supervised},
    [DRIVER_REMOVE] = {METHOD(OrchDriver, remove, invoke_remove), .arguments = &run_arguments,
                       .timeout_ns = MINUTE, .has_default = is_supervised},
    [DRIVER_LIST] = {METHOD(OrchDriver, list, invoke_list), .results = &list_results,
                     .timeout_ns = MINUTE, .has_default = is_supervised, .needs_data_dir = true},
    [DRIVER_SIGNAL] = {METHOD(OrchSignal, signal, invoke_signal), .arguments = &run_arguments,
                       .timeout_ns = 30 * SECOND, .has_default = is_supervised,
                       .extension = ORCH_SIGNAL, .ability = "send signals"},
    [DRIVER_STATS] = {METHOD(OrchStats, stats, invoke_stats), .arguments = &run_arguments, .results = &usage_layout,
                      .timeout_ns = 30 * SECOND, .has_default = is_supervised,
                      .extension = ORCH_STATS, .ability = "measure usage"},
    [DRIVER_EXEC] = {METHOD(OrchExec, exec, invoke_exec), .arguments = &task_arguments, .results = &exec_results,
                     .extension = ORCH_EXEC, .ability = "run commands beside a task"},
};
/* clang-format on */

static Error *read_task_schema(Plugin *plugin, const void *table)
{
    return error_wrap(schema_import(((const OrchDriver *)table)->task_schema, &plugin->task_schema), "its task schema");
}

const Interface driver_interface = {
    .name = "driver",
    .id = ORCH_DRIVER,
    .table_size = sizeof(OrchDriver),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = driver_rules,
    .probe = &methods[DRIVER_PROBE],
    .traits = &traits_layout,
    .check_flags = "-task '{\"script\": \"sleep 600\"}'",
    .has_data_dir = true,
    .open = read_task_schema,
};

const OrchDriver *driver_traits(const Plugin *driver)
{
    return plugin_offer(driver, &driver_interface)->table;
}

bool driver_can_exec(const Plugin *driver)
{
    return plugin_has_method(driver, &driver_interface, DRIVER_EXEC);
}

Error *driver_start(const Plugin *driver, Call *call, const OrchTask *task)
{
    return plugin_call(driver, &driver_interface, DRIVER_START, call, &(TaskArguments){task, NULL}, NULL);
}

Error *driver_inspect(const Plugin *driver, Call *call, const char *run_id, OrchRunStatus *status)
{
    *status = (OrchRunStatus){0};
    TRY(plugin_call(driver, &driver_interface, DRIVER_INSPECT, call, &(RunArguments){run_id, 0}, status));
    status->message[sizeof status->message - 1] = '\0';
    status->address[sizeof status->address - 1] = '\0';
    if ((unsigned)status->state > ORCH_RUN_LOST)
        return error_new(ERROR_FAILED, "the driver %s gave the unknown state %d", driver->name, (int)status->state);
    return NULL;
}

Error *driver_stop(const Plugin *driver, Call *call, const char *run_id, int signal)
{
    return plugin_call(driver, &driver_interface, DRIVER_STOP, call, &(RunArguments){run_id, signal}, NULL);
}

Error *driver_kill(const Plugin *driver, Call *call, const char *run_id)
{
    return plugin_call(driver, &driver_interface, DRIVER_KILL, call, &(RunArguments){run_id, 0}, NULL);
}

Error *driver_remove(const Plugin *driver, Call *call, const char *run_id)
{
    return plugin_call(driver, &driver_interface, DRIVER_REMOVE, call, &(RunArguments){run_id, 0}, NULL);
}

Error *driver_list(const Plugin *driver, Call *call, Strings *run_ids)
{
    ListResults results = {0};
    Error *error = plugin_call(driver, &driver_interface, DRIVER_LIST, call, NULL, &results);
    VEC_EACH (run_id, &results.run_ids)
        vec_push(run_ids, run_id);
    vec_free(&results.run_ids);
    return error;
}

Error *driver_signal(const Plugin *driver, Call *call, const char *run_id, int signal)
{
    return plugin_call(driver, &driver_interface, DRIVER_SIGNAL, call, &(RunArguments){run_id, signal}, NULL);
}

Error *driver_stats(const Plugin *driver, Call *call, const char *run_id, OrchUsage *usage)
{
    return plugin_call(driver, &driver_interface, DRIVER_STATS, call, &(RunArguments){run_id, 0}, usage);
}

Error *driver_exec(const Plugin *driver, Call *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    ExecResults results = {0};
    TRY(plugin_call(driver, &driver_interface, DRIVER_EXEC, call, &(TaskArguments){task, command}, &results));
    *exit_code = results.exit_code;
    return NULL;
}
