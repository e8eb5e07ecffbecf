/* Calls into a running driver. */
#include <signal.h>

#include "base/file.h"
#include "base/text.h"
#include "plugin/driver.h"
#include "plugin/services.h"

/* Calls the driver's own function, or else the one of the host's processes. */
#define DELEGATE(plugin, call, own, stand_in, ...)                                                                     \
    call_result((call), (own) ? (own)((plugin)->self, &(call)->table, __VA_ARGS__)                                     \
                              : host_of(plugin)->processes->stand_in(host_of(plugin), &(call)->table, __VA_ARGS__))

typedef struct {
    OrchRuns table;
    Strings *ids;
} RunCollector;

static const OrchHost *host_of(const Plugin *driver)
{
    return &driver->services->table;
}

static Error *make_data_dir(const Plugin *driver)
{
    return driver->services->data_dir ? folder_make(driver->services->data_dir, 0700) : NULL;
}

static Error *lacks(const Plugin *driver, const char *ability)
{
    return error_new(ERROR_UNSUPPORTED, "the driver %s cannot %s", driver->name, ability);
}

Error *driver_start(const Plugin *driver, Call *call, const OrchTask *task)
{
    TRY(make_data_dir(driver));
    return call_result(call, driver->driver.start(driver->self, &call->table, task));
}

Error *driver_inspect(const Plugin *driver, Call *call, const char *run_id, OrchRunStatus *status)
{
    *status = (OrchRunStatus){.size = sizeof *status};
    TRY(DELEGATE(driver, call, driver->driver.inspect, inspect, run_id, status));
    status->message[sizeof status->message - 1] = '\0';
    status->address[sizeof status->address - 1] = '\0';
    if ((unsigned)status->state > ORCH_RUN_LOST)
        return error_new(ERROR_FAILED, "the driver %s gave the unknown state %d", driver->name, (int)status->state);
    return NULL;
}

Error *driver_stop(const Plugin *driver, Call *call, const char *run_id, int signal)
{
    if (!driver->driver.stop && signal == 0)
        signal = SIGINT;
    return DELEGATE(driver, call, driver->driver.stop, signal, run_id, signal);
}

Error *driver_kill(const Plugin *driver, Call *call, const char *run_id)
{
    return DELEGATE(driver, call, driver->driver.kill, kill, run_id);
}

Error *driver_remove(const Plugin *driver, Call *call, const char *run_id)
{
    return DELEGATE(driver, call, driver->driver.remove, remove, run_id);
}

static void collect_run(OrchRuns *table, const char *run_id)
{
    strings_add(CONTAINER_OF(table, RunCollector, table)->ids, text_or_empty(run_id));
}

Error *driver_list(const Plugin *driver, Call *call, Strings *run_ids)
{
    TRY(make_data_dir(driver));
    RunCollector collector = {{sizeof collector.table, collect_run}, run_ids};
    return DELEGATE(driver, call, driver->driver.list, list, &collector.table);
}

Error *driver_signal(const Plugin *driver, Call *call, const char *run_id, int signal)
{
    if (!driver->signal.signal && !driver->driver.supervised)
        return lacks(driver, "send signals");
    return DELEGATE(driver, call, driver->signal.signal, signal, run_id, signal);
}

Error *driver_stats(const Plugin *driver, Call *call, const char *run_id, OrchUsage *usage)
{
    if (!driver->stats.stats && !driver->driver.supervised)
        return lacks(driver, "measure usage");
    memset(usage, -1, sizeof *usage);
    usage->size = sizeof *usage;
    return DELEGATE(driver, call, driver->stats.stats, stats, run_id, usage);
}

Error *driver_exec(const Plugin *driver, Call *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    if (!driver->exec.exec)
        return lacks(driver, "run commands beside a task");
    return call_result(call, driver->exec.exec(driver->self, &call->table, task, command, exit_code));
}
