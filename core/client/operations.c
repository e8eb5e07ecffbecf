/* What a user can ask of an allocation on its node. */
#include "client/operations.h"

#include "base/os/clock.h"
#include "base/os/signals.h"
#include "client/context/allocs.h"
#include "client/context/wall_clock.h"
#include "client/lifecycle/lifecycle.h"
#include "client/node/host_stats.h"
#include "client/usage.h"
#include "plugin/interfaces/driver.h"

typedef VEC(TaskRunner *) TaskRunners;
typedef struct Fanout Fanout;

/* One task's part of a request. It names the run, since the runner may be gone by the time that it ends. */
typedef struct {
    Work work;
    Fanout *fanout;
    const Plugin *driver;
    IdText run_id;
    OrchUsage usage;
} FanoutCall;

struct Fanout {
    Client *client;
    int signal; /* 0 for a request of usage */
    size_t pending;
    Error *error;
    TaskUsages usages;
    OperationDone *done;
    void *context;
};

Error *operation_find_alloc(const Client *client, const char *text, AllocRunner **runner)
{
    Id id;
    *runner = id_parse(text, &id) ? allocs_find(client, id) : NULL;
    if (!*runner || (*runner)->stored.progress->folder_removed)
        return error_new(ERROR_NOT_FOUND,
                         "Unknown allocation \"%s\": it has not reached its node, or the node has collected it", text);
    return NULL;
}

static Error *choose_running(const AllocRunner *runner, const char *name, TaskRunners *tasks)
{
    TaskRunner *named = NULL;
    if (!text_is_empty(name))
        TRY(alloc_runner_find_task(runner, name, &named));
    VEC_EACH (task, &runner->tasks)
        if (task_runner_is_running(task) && (!named || task == named))
            vec_push(tasks, task);
    return NULL;
}

static Error *none_running(const char *name)
{
    return text_is_empty(name) ? error_new(ERROR_INVALID, "none of the allocation's tasks is running")
                               : error_new(ERROR_INVALID, "the task \"%s\" is not running", name);
}

Error *operation_restart(AllocRunner *runner, const char *task_name, bool all_tasks, bool no_shutdown_delay)
{
    if (all_tasks && !text_is_empty(task_name))
        return error_new(ERROR_INVALID, "give either a task or all tasks, not both");
    TaskRunner *named = NULL;
    if (!text_is_empty(task_name))
        TRY(alloc_runner_find_task(runner, task_name, &named));
    const AllocProgress *progress = runner->stored.progress;
    if (progress->status >= CLIENT_COMPLETE || lifecycle_is_ending(alloc_group(runner->stored.alloc), progress))
        return error_new(ERROR_INVALID, "the allocation has stopped or is stopping, so nothing in it can be restarted");

    bool any = false;
    VEC_EACH (task, &runner->tasks) {
        bool is_alive = task->progress->stage != STAGE_DEAD && task->progress->stage != STAGE_WAITING;
        if ((named && task != named) || !(is_alive || all_tasks))
            continue;
        TaskContext context = task_runner_context(task);
        task_on_restart(task->progress, &context, "A user asked for a restart");
        if (no_shutdown_delay)
            task_on_restart_hurried(task->progress);
        any = true;
    }
    if (!any)
        return none_running(task_name);
    alloc_runner_wake(runner, true);
    return NULL;
}

Error *operation_collect(AllocRunner *runner)
{
    if (runner->stored.progress->status < CLIENT_COMPLETE)
        return error_new(ERROR_CONFLICT, "the allocation has not ended; stop it first");
    runner->evicted = true;
    alloc_runner_wake(runner, false);
    return NULL;
}

static void finish(Fanout *fanout)
{
    AUTO_BUF Buf json = {0};
    if (!fanout->signal)
        usages_write_json(&(JsonWriter){.out = &json}, &fanout->usages);
    fanout->done(fanout->context, fanout->error, &json);
    usages_free(&fanout->usages);
    free(fanout);
}

static Error *run_fanout_call(Work *work)
{
    FanoutCall *call = CONTAINER_OF(work, FanoutCall, work);
    if (call->fanout->signal)
        return driver_signal(call->driver, &work->call, call->run_id.text, call->fanout->signal);
    return driver_stats(call->driver, &work->call, call->run_id.text, &call->usage);
}

static void on_fanout_call_done(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    AUTO_FREE FanoutCall *call = CONTAINER_OF(work, FanoutCall, work);
    Fanout *fanout = call->fanout;
    TaskRunner *task = allocs_find_run(fanout->client, call->run_id.text);
    if (!error && !fanout->signal && task)
        usages_add(&fanout->usages, task, &call->usage, client_now_ns(task->owner->client));
    /* A task that has just ended, or whose driver does not measure, merely has no usage. */
    bool is_absent = error && !fanout->signal && (error->code == ERROR_NOT_FOUND || error->code == ERROR_UNSUPPORTED);
    if (!fanout->error && !is_absent)
        fanout->error = TAKE(error);
    if (--fanout->pending == 0)
        finish(fanout);
}

static void fan_out(Fanout given, const TaskRunners *tasks)
{
    static const WorkKind signal = {"signal", WORK_QUICK, 0, run_fanout_call, on_fanout_call_done, NULL};
    static const WorkKind stats = {"stats", WORK_QUICK, 0, run_fanout_call, on_fanout_call_done, NULL};
    Fanout *fanout = NEW(Fanout);
    *fanout = given;
    fanout->pending = tasks->count;
    VEC_EACH (task, tasks) {
        FanoutCall *call = NEW(FanoutCall);
        *call =
            (FanoutCall){.fanout = fanout, .driver = task->driver->plugin, .run_id = id_format(task->progress->run_id)};
        workers_submit(task->driver->workers, &call->work, fanout->signal ? &signal : &stats, call->run_id.text);
    }
    if (tasks->count == 0)
        finish(fanout);
}

Error *operation_signal(AllocRunner *runner, const char *task_name, const char *name, OperationDone *done,
                        void *context)
{
    int signal;
    AUTO_VEC TaskRunners tasks = {0};
    TRY(signal_parse(name, &signal));
    TRY(choose_running(runner, task_name, &tasks));
    if (tasks.count == 0)
        return none_running(task_name);
    VEC_EACH (task, &tasks)
        task_add_event(task->progress, clock_unix_ns(), "Signaling", "A user sends it SIG%s", sigabbrev_np(signal));
    alloc_runner_wake(runner, true);
    fan_out((Fanout){.client = runner->client, .signal = signal, .done = done, .context = context}, &tasks);
    return NULL;
}

Error *operation_stats(AllocRunner *runner, const char *task_name, OperationDone *done, void *context)
{
    AUTO_VEC TaskRunners tasks = {0};
    TRY(choose_running(runner, task_name, &tasks));
    fan_out((Fanout){.client = runner->client, .done = done, .context = context}, &tasks);
    return NULL;
}

typedef struct {
    Work work;
    const char *alloc_dir;
    int64_t total_mhz;
    Buf json;
    OperationDone *done;
    void *context;
} HostStatsRequest;

static Error *run_host_stats(Work *work)
{
    HostStatsRequest *request = CONTAINER_OF(work, HostStatsRequest, work);
    return host_stats_write(&(JsonWriter){.out = &request->json}, request->alloc_dir, request->total_mhz);
}

static void on_host_stats(Work *work, Error *error)
{
    AUTO_FREE HostStatsRequest *request = CONTAINER_OF(work, HostStatsRequest, work);
    request->done(request->context, error, &request->json);
    buf_free(&request->json);
}

void operation_host_stats(Client *client, OperationDone *done, void *context)
{
    static const WorkKind kind = {"measuring the host", WORK_SESSION, 0, run_host_stats, on_host_stats, NULL};
    HostStatsRequest *request = NEW(HostStatsRequest);
    *request = (HostStatsRequest){.alloc_dir = client->config->client.alloc_dir,
                                  .total_mhz = client->node ? client->node->total.cpu_mhz : 0,
                                  .done = done,
                                  .context = context};
    workers_submit(client->workers, &request->work, &kind, NULL);
}
