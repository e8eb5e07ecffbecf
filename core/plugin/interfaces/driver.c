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
    DRIVER_NETWORK,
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
static const Type sdk_port_type = SDK_TYPE(OrchPort,
    MEMBER(OrchPort, label, STRING), MEMBER(OrchPort, host_address, STRING),
    MEMBER(OrchPort, host_port, INT32), MEMBER(OrchPort, task_port, INT32), MEMBER(OrchPort, of_task, BOOL));
ENDS_WITH(OrchPort, of_task);

static const Type sdk_mount_type = SDK_TYPE(OrchMount,
    MEMBER(OrchMount, host_path, STRING), MEMBER(OrchMount, task_path, STRING),
    MEMBER(OrchMount, read_only, BOOL), MEMBER(OrchMount, propagation, STRING));
ENDS_WITH(OrchMount, propagation);

static const Type sdk_device_node_type = SDK_TYPE(OrchDeviceNode,
    MEMBER(OrchDeviceNode, host_path, STRING), MEMBER(OrchDeviceNode, task_path, STRING),
    MEMBER(OrchDeviceNode, permissions, STRING));
ENDS_WITH(OrchDeviceNode, permissions);

static const Type sdk_task_type = SDK_TYPE(OrchTask,
    MEMBER(OrchTask, run_id, STRING), MEMBER(OrchTask, name, STRING), MEMBER(OrchTask, alloc_id, STRING),
    MEMBER(OrchTask, group_name, STRING), MEMBER(OrchTask, job_id, STRING), MEMBER(OrchTask, job_name, STRING),
    MEMBER(OrchTask, job_namespace, STRING), MEMBER(OrchTask, node_id, STRING),
    MEMBER(OrchTask, config, TREE), MEMBER(OrchTask, env, STRING_ARRAY), MEMBER(OrchTask, user, STRING),
    MEMBER(OrchTask, task_dir, STRING), MEMBER(OrchTask, alloc_dir, STRING),
    MEMBER(OrchTask, stdout_path, STRING), MEMBER(OrchTask, stderr_path, STRING),
    MEMBER(OrchTask, log_files, INT), MEMBER(OrchTask, log_file_bytes, INT),
    MEMBER(OrchTask, cpu_mhz, INT), MEMBER(OrchTask, node_cpu_mhz, INT), MEMBER(OrchTask, cpu_set, STRING),
    MEMBER(OrchTask, memory_mb, INT), MEMBER(OrchTask, memory_max_mb, INT), MEMBER(OrchTask, devices, TREE),
    MEMBER(OrchTask, ports, STRUCT_ARRAY, .type = &sdk_port_type),
    MEMBER(OrchTask, mounts, STRUCT_ARRAY, .type = &sdk_mount_type),
    MEMBER(OrchTask, network_namespace, STRING), MEMBER(OrchTask, hostname, STRING),
    MEMBER(OrchTask, resolv_conf, STRING),
    MEMBER(OrchTask, node_name, STRING), MEMBER(OrchTask, parent_job_id, STRING), MEMBER(OrchTask, address, STRING),
    MEMBER(OrchTask, device_nodes, STRUCT_ARRAY, .type = &sdk_device_node_type),
    MEMBER(OrchTask, has_own_network, BOOL));
ENDS_WITH(OrchTask, has_own_network);

static const Type sdk_command_type = SDK_TYPE(OrchCommand,
    MEMBER(OrchCommand, argv, STRING_ARRAY), MEMBER(OrchCommand, terminal, BOOL), MEMBER(OrchCommand, stdin_fd, FD),
    MEMBER(OrchCommand, stdout_fd, FD), MEMBER(OrchCommand, stderr_fd, FD), MEMBER(OrchCommand, resize_fd, FD));
ENDS_WITH(OrchCommand, resize_fd);

static const Type run_status_type = SDK_TYPE(OrchRunStatus,
    MEMBER(OrchRunStatus, state, INT32), MEMBER(OrchRunStatus, pid, INT32), MEMBER(OrchRunStatus, exit_code, INT32),
    MEMBER(OrchRunStatus, signal, INT32), MEMBER(OrchRunStatus, out_of_memory, BOOL),
    MEMBER(OrchRunStatus, exited_unix_ns, INT), CHARS(OrchRunStatus, message),
    CHARS(OrchRunStatus, address), MEMBER(OrchRunStatus, advertise_address, BOOL),
    MEMBER(OrchRunStatus, cpu_time_ns, INT), MEMBER(OrchRunStatus, peak_memory_bytes, INT));
ENDS_WITH(OrchRunStatus, peak_memory_bytes);

static const Type sdk_usage_type = SDK_TYPE(OrchUsage,
    MEMBER(OrchUsage, cpu_user_ns, INT), MEMBER(OrchUsage, cpu_system_ns, INT),
    MEMBER(OrchUsage, cpu_throttled_ns, INT), MEMBER(OrchUsage, cpu_throttled_periods, INT),
    MEMBER(OrchUsage, memory_rss_bytes, INT), MEMBER(OrchUsage, memory_cache_bytes, INT),
    MEMBER(OrchUsage, memory_swap_bytes, INT), MEMBER(OrchUsage, memory_usage_bytes, INT),
    MEMBER(OrchUsage, memory_peak_bytes, INT));
ENDS_WITH(OrchUsage, memory_peak_bytes);

static const Type traits_type = SDK_TYPE(OrchDriver,
    MEMBER(OrchDriver, filesystem, INT32), MEMBER(OrchDriver, mounts_volumes, BOOL),
    MEMBER(OrchDriver, joins_network_namespace, BOOL), MEMBER(OrchDriver, supervised, BOOL),
    MEMBER(OrchDriver, confined, BOOL));
ENDS_WITH(OrchDriver, confined);

static const Type run_arguments = TYPE(RunArguments,
    MEMBER(RunArguments, run_id, STRING), MEMBER(RunArguments, signal, INT32));
static const Type task_arguments = TYPE(TaskArguments,
    MEMBER(TaskArguments, task, STRUCT, .type = &sdk_task_type),
    MEMBER(TaskArguments, command, STRUCT, .type = &sdk_command_type));
static const Type list_results = TYPE(ListResults, MEMBER(ListResults, run_ids, STRINGS));
static const Type exec_results = TYPE(ExecResults, MEMBER(ExecResults, exit_code, INT32));
static const Type network_request_type = TYPE(NetworkRequest,
    MEMBER(NetworkRequest, mode, STRING), MEMBER(NetworkRequest, advice, STRING),
    MEMBER(NetworkRequest, labels, STRINGS), MEMBER(NetworkRequest, to_ports, INTS));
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

static void on_ask(OrchNetworkRequest *table, const char *mode, const char *advice)
{
    text_set(&CONTAINER_OF(table, NetworkRequest, table)->mode, mode);
    text_set(&CONTAINER_OF(table, NetworkRequest, table)->advice, advice);
}

static void on_publish(OrchNetworkRequest *table, const char *label, int32_t to_port)
{
    strings_add(&CONTAINER_OF(table, NetworkRequest, table)->labels, text_or_empty(label));
    vec_push(&CONTAINER_OF(table, NetworkRequest, table)->to_ports, to_port);
}

INVOKER(invoke_network, OrchDriver, TaskArguments, NetworkRequest)
{
    OrchTaskNetwork own;
    plugin_copy_table(plugin, ORCH_TASK_NETWORK, &own, sizeof own);
    results->table = (OrchNetworkRequest){sizeof results->table, on_ask, on_publish};
    return own.request(plugin->self, call, arguments->task, &results->table);
}

static bool is_supervised(const void *table)
{
    return ((const OrchDriver *)table)->supervised;
}

/* clang-format off */
static const PluginMethod methods[] = {
    [DRIVER_PROBE] = {METHOD(OrchDriver, probe, invoke_probe), .results = &facts_type,
                      .timeout_ns = 10 * SECOND, .has_default = method_is_optional},
    /* A crash that another call caused need not cost a task an attempt. */
    [DRIVER_START] = {METHOD(OrchDriver, start, invoke_start), .arguments = &task_arguments,
                      .timeout_ns = 2 * MINUTE, .needs_data_dir = true, .survives_restart = true},
    [DRIVER_INSPECT] = {METHOD(OrchDriver, inspect, invoke_inspect), .arguments = &run_arguments,
                        .results = &run_status_type, .timeout_ns = 30 * SECOND, .has_default = is_supervised},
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
    [DRIVER_STATS] = {METHOD(OrchStats, stats, invoke_stats), .arguments = &run_arguments, .results = &sdk_usage_type,
                      .timeout_ns = 30 * SECOND, .has_default = is_supervised,
                      .extension = ORCH_STATS, .ability = "measure usage"},
    [DRIVER_EXEC] = {METHOD(OrchExec, exec, invoke_exec), .arguments = &task_arguments, .results = &exec_results,
                     .extension = ORCH_EXEC, .ability = "run commands beside a task"},
    [DRIVER_NETWORK] = {METHOD(OrchTaskNetwork, request, invoke_network), .arguments = &task_arguments,
                        .results = &network_request_type, .timeout_ns = 30 * SECOND, .survives_restart = true,
                        .extension = ORCH_TASK_NETWORK, .ability = "ask for a network"},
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
    .traits = &traits_type,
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

bool driver_can_ask_for_network(const Plugin *driver)
{
    return plugin_has_method(driver, &driver_interface, DRIVER_NETWORK);
}

void network_request_free(NetworkRequest *request)
{
    struct_clear(&network_request_type, request);
}

Error *driver_ask_for_network(const Plugin *driver, Call *call, const OrchTask *task, NetworkRequest *request)
{
    TRY(plugin_call(driver, &driver_interface, DRIVER_NETWORK, call, &(TaskArguments){task, NULL}, request));
    VEC_EACH (port, &request->to_ports)
        if (port < 1 || port > UINT16_MAX)
            return error_new(ERROR_FAILED, "the driver %s asked for the port %lld", driver->name, (long long)port);
    return NULL;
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
