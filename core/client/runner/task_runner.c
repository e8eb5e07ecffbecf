/* Runs one task: prepares its steps, makes the driver call that is due, and feeds the outcome to the task machine. */
#include "client/runner/task_runner.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/os/signals.h"
#include "base/os/sync.h"
#include "client/context/disk_health.h"
#include "client/context/wall_clock.h"
#include "client/environment/task_spec.h"
#include "client/lifecycle/lifecycle.h"
#include "client/secrets/credentials.h"
#include "client/steps/services.h"
#include "client/steps/tables.h"
#include "plugin/interfaces/driver.h"

enum {
    /* The host's own watch on a supervised process misses nothing, and other drivers' hints are a courtesy. */
    SUPERVISED_POLL_MS = 300000,
    POLL_MS = 10000,
    HURRIED_POLL_MS = 1000,
};

/* A worker touches only this, never the runner. */
struct TaskCall {
    Work work;
    TaskRunner *runner;
    const Plugin *driver;
    Id run;
    IdText run_id;
    int signal;
    TaskSpec *spec;
    OrchRunStatus status;
    char *dir_to_sync;
};

static Client *client_of(const TaskRunner *runner)
{
    return runner->owner->client;
}

static void wake(TaskRunner *runner, bool changed)
{
    alloc_runner_wake(runner->owner, changed);
}

static TaskCall *call_of(Work *work)
{
    return CONTAINER_OF(work, TaskCall, work);
}

static void task_call_free(TaskCall **call)
{
    task_spec_free((*call)->spec);
    free((*call)->dir_to_sync);
    free(*call);
}

/* Begins a `done` function: declares `call`, `error` and `runner`, and returns if the client is stopping. */
#define END_CALL(work, result, slot)                                                                                   \
    CLEANUP(task_call_free) TaskCall *call = call_of(work);                                                            \
    AUTO_ERROR Error *error = (result);                                                                                \
    TaskRunner *runner = call->runner;                                                                                 \
    runner->slot = NULL;                                                                                               \
    if (client_of(runner)->halted)                                                                                     \
    return

static void poll_later(TaskRunner *runner)
{
    bool hurried = runner->paused || runner->removal_paused || runner->progress->stage == STAGE_STOPPING ||
                   runner->progress->stage == STAGE_KILLING;
    int64_t period_ms = hurried                                             ? HURRIED_POLL_MS
                        : driver_traits(runner->driver->plugin)->supervised ? SUPERVISED_POLL_MS
                                                                            : POLL_MS;
    alarm_set(runner->poll, period_ms / 2 + random_below(&client_of(runner)->random, period_ms / 2));
}

static void on_poll(void *context)
{
    TaskRunner *runner = context;
    runner->paused = runner->removal_paused = false;
    runner->stale = true;
    if (runner->progress->stage == STAGE_KILLING)
        runner->signalled_stage = STAGE_WAITING;
    wake(runner, false);
}

/* A driver's error may quote the task's configuration, which may be made from variables. The log must have none. */
static const char *for_log(const TaskRunner *runner, const char *message)
{
    VEC_EACH (block, &task_runner_task(runner)->templates)
        if (block->env)
            return "its events say what went wrong";
    return task_runner_task(runner)->secrets.count ? "its events say what went wrong" : message;
}

/* The engine may be restarting, so the task is left as it is until the driver can tell. */
static void note_trouble(TaskRunner *runner, const TaskCall *call, const Error *error)
{
    TaskProgress *progress = runner->progress;
    AUTO_FREE char *cause = task_redact(runner, error->message);
    AUTO_FREE char *message = xasprintf("The driver cannot %s it, and keeps trying: %s", call->work.kind->name, cause);
    bool is_new =
        progress->state->events.count == 0 || !text_equal(vec_last(&progress->state->events)->message, message);
    if (is_new) {
        log_warn("client", "task %s of %s: %s", progress->name, ID_TEXT(runner->owner->stored.alloc->id),
                 for_log(runner, message));
        task_add_event(progress, clock_unix_ns(), "Driver", "%s", message);
        hosted_probe(runner->driver);
    }
    poll_later(runner);
    wake(runner, is_new);
}

static void fail_start(TaskRunner *runner, const char *event_type, const Error *error)
{
    TaskContext context = task_runner_context(runner);
    AUTO_FREE char *message = task_redact(runner, error->message);
    AUTO_ERROR Error *redacted = error_new(error->code, "%s", message);
    if (runner->progress->intent == INTENT_NONE)
        log_warn("client", "task %s of %s did not start: %s", runner->progress->name,
                 ID_TEXT(runner->owner->stored.alloc->id), for_log(runner, message));
    task_on_start_failed(runner->progress, &context, event_type, redacted);
    disk_health_note_failure(client_of(runner)->disk_health, error);
    wake(runner, true);
}

static void on_prepare_progressed(void *runner, const RunnerStep *failed, const Error *error)
{
    if (failed)
        fail_start(runner, step_failure_event(failed), error);
    else
        wake(runner, false);
}

static void on_release_progressed(void *context, const RunnerStep *failed, const Error *error)
{
    TaskRunner *runner = context;
    if (failed)
        log_warn("client", "task %s of %s: %s", runner->progress->name, ID_TEXT(runner->owner->stored.alloc->id),
                 error->message);
    wake(runner, false);
}

static Error *run_start(Work *work)
{
    TaskCall *call = call_of(work);
    return driver_start(call->driver, &work->call, &call->spec->task);
}

static void on_start_progress(Work *work, const char *message)
{
    TaskRunner *runner = call_of(work)->runner;
    if (client_of(runner)->halted)
        return;
    AUTO_FREE char *redacted = task_redact(runner, message);
    task_add_event(runner->progress, clock_unix_ns(), "Driver", "%s", redacted);
    wake(runner, true);
}

static void on_started(Work *work, Error *result)
{
    END_CALL(work, result, call);
    if (error) {
        fail_start(runner, "Driver Failure", error);
        return;
    }
    TaskContext context = task_runner_context(runner);
    task_on_started(runner->progress, &context);
    poll_later(runner);
    wake(runner, true);
}

static Error *run_inspect(Work *work)
{
    TaskCall *call = call_of(work);
    return driver_inspect(call->driver, &work->call, call->run_id.text, &call->status);
}

static Error *run_sync(Work *work)
{
    /* A task's end must be recorded even so. */
    log_failure(LEVEL_WARN, "client", sync_tree(call_of(work)->dir_to_sync, ""));
    return NULL;
}

/* A prestart task that has succeeded does not run again, even after a reboot, and the others count on what it wrote. */
static bool must_sync_output(const TaskRunner *runner, const TaskCall *call)
{
    const Task *task = task_runner_task(runner);
    bool has_succeeded = call->status.state == ORCH_RUN_EXITED && call->status.exit_code == 0;
    return has_succeeded && !call->dir_to_sync && task_role(task) == ROLE_PRESTART && !task_is_sidecar(task);
}

static const WorkKind sync_kind;
static TaskCall *submit(TaskRunner *runner, const WorkKind *kind, Id run, TaskCall given);

static void on_inspected(Work *work, Error *result)
{
    END_CALL(work, result, call);
    TaskProgress *progress = runner->progress;
    if (error) {
        runner->paused = true;
        note_trouble(runner, call, error);
        return;
    }
    if (must_sync_output(runner, call)) {
        runner->call = submit(runner, &sync_kind, call->run,
                              (TaskCall){.status = call->status, .dir_to_sync = xstrdup(runner->owner->dir)});
        return;
    }
    TaskContext context = task_runner_context(runner);
    OrchRunState state = call->status.state;
    uint8_t stage = progress->stage;
    bool is_known = state == ORCH_RUN_RUNNING || state == ORCH_RUN_EXITED;
    if (is_known && stage == STAGE_STARTING)
        task_on_started(progress, &context);
    if (state == ORCH_RUN_RUNNING) {
        runner->needs_confirmation = false;
        text_set(&runner->address, call->status.address);
        runner->advertises_address = call->status.advertise_address;
        poll_later(runner);
    } else if (!is_known && runner->unverified) {
        task_on_vanished(progress, &context, call->status.message);
    } else {
        task_on_exit(progress, &context, &call->status);
    }
    for (Link *link = client_of(runner)->streams.first; link && state != ORCH_RUN_RUNNING; link = link->next) {
        ClientStream *stream = CONTAINER_OF(link, ClientStream, link);
        if (stream->work && id_equal(stream->run, call->run))
            work_cancel(stream->work);
    }
    runner->unverified = false;
    wake(runner, progress->stage != stage);
}

static Error *run_stop(Work *work)
{
    TaskCall *call = call_of(work);
    return driver_stop(call->driver, &work->call, call->run_id.text, call->signal);
}

static Error *run_kill(Work *work)
{
    return driver_kill(call_of(work)->driver, &work->call, call_of(work)->run_id.text);
}

static void on_signalled(Work *work, Error *result)
{
    END_CALL(work, result, call);
    if (error && !work->call.cancelled) {
        runner->signalled_stage = STAGE_WAITING;
        runner->paused = true;
        note_trouble(runner, call, error);
        return;
    }
    runner->stale |= !driver_traits(call->driver)->supervised;
    poll_later(runner);
    wake(runner, false);
}

static Error *run_remove(Work *work)
{
    return driver_remove(call_of(work)->driver, &work->call, call_of(work)->run_id.text);
}

static void on_removed(Work *work, Error *result)
{
    END_CALL(work, result, removal);
    if (error) {
        runner->removal_paused = true;
        note_trouble(runner, call, error);
        return;
    }
    /* Removing is safe to repeat, so this is not worth a write of its own. */
    hash_remove(&client_of(runner)->runs, &call->run, sizeof call->run);
    vec_remove(&runner->progress->spent_runs, 0);
    wake(runner, false);
}

static const WorkKind start_kind = {"start", WORK_START, 2 * MINUTE, run_start, on_started, on_start_progress};
static const WorkKind inspect_kind = {"inspect", WORK_QUICK, 0, run_inspect, on_inspected, NULL};
static const WorkKind sync_kind = {"sync", WORK_START, 0, run_sync, on_inspected, NULL};
static const WorkKind stop_kind = {"stop", WORK_STOP, 0, run_stop, on_signalled, NULL};
static const WorkKind kill_kind = {"kill", WORK_STOP, 0, run_kill, on_signalled, NULL};
static const WorkKind remove_kind = {"remove", WORK_STOP, 0, run_remove, on_removed, NULL};

static TaskCall *submit(TaskRunner *runner, const WorkKind *kind, Id run, TaskCall given)
{
    TaskCall *call = NEW(TaskCall);
    *call = given;
    call->runner = runner;
    call->driver = runner->driver->plugin;
    call->run = run;
    call->run_id = id_format(run);
    Workers *workers = kind == &sync_kind ? client_of(runner)->workers : runner->driver->workers;
    workers_submit(workers, &call->work, kind, call->run_id.text);
    return call;
}

static bool has_runs(const TaskRunner *runner)
{
    return task_has_run(runner->progress) || runner->progress->spent_runs.count > 0;
}

/* The driver that the node would give a new run to, if that is not the one that the task names. */
static const char *present_server(const TaskRunner *runner)
{
    return string_map_get(&client_of(runner)->served_drivers, task_runner_task(runner)->driver);
}

static const char *driver_name(const TaskRunner *runner)
{
    return text_or(runner->progress->served_by, task_runner_task(runner)->driver);
}

static void bind_driver(TaskRunner *runner)
{
    Hosted *hosted = hosting_find(client_of(runner)->hosting, driver_name(runner));
    if (hosted && plugin_serves(hosted->plugin, &driver_interface))
        runner->driver = hosted;
}

static bool must_change_driver(const TaskRunner *runner)
{
    return !text_equal(text_or_empty(runner->progress->served_by), text_or_empty(present_server(runner)));
}

static void change_driver(TaskRunner *runner)
{
    text_set(&runner->progress->served_by, present_server(runner));
    runner->driver = NULL;
    bind_driver(runner);
}

/* If the driver ever returns, it sweeps them up as strays. */
static void forget_spent_runs(TaskRunner *runner)
{
    VEC_EACH (run, &runner->progress->spent_runs)
        hash_remove(&client_of(runner)->runs, &run, sizeof run);
    vec_free(&runner->progress->spent_runs);
}

/* Just before a start. The old driver first removes its runs, unless it cannot; then the change is saved. */
static void change_driver_when_free(TaskRunner *runner)
{
    if (runner->removal || (runner->progress->spent_runs.count > 0 && !runner->removal_paused))
        return;
    forget_spent_runs(runner);
    runner->removal_paused = false;
    change_driver(runner);
    wake(runner, true);
}

static Error *check_driver(const TaskRunner *runner)
{
    if (runner->driver && !runner->driver->retired)
        return NULL;
    const char *name = driver_name(runner);
    const Plugin *plugin = plugin_registry_find(client_of(runner)->registry, name);
    const char *reason = plugin ? text_or(plugin_trouble(plugin), plugin->note) : NULL;
    return error_new(ERROR_NOT_FOUND, "this node does not run the driver \"%s\": %s", name,
                     text_or(reason, "it has no such driver"));
}

/* Returns the type of the event for a failure. */
static const char *begin_start(TaskRunner *runner, Error **error)
{
    TaskProgress *progress = runner->progress;
    const Error *unsaved = store_failure(client_of(runner)->store);
    bool saved = stored_is_saved(&runner->owner->stored);
    if (progress->intent == INTENT_STOP)
        *error = error_new(ERROR_CANCELED, "stopped before it started");
    else if (!saved && unsaved)
        *error = error_new(ERROR_UNAVAILABLE, "the node cannot save its state: %s", unsaved->message);
    if (*error || !saved || !runner->owner->prepared)
        return "Setup Failure";
    if (must_change_driver(runner)) {
        change_driver_when_free(runner);
        return NULL;
    }
    if ((*error = check_driver(runner)))
        return "Driver Failure";
    if (!step_walk_prepare(runner->steps, on_prepare_progressed))
        return NULL;
    TaskSpec *spec = NULL;
    if ((*error = task_spec_new(runner, &spec)))
        return "Failed Validation";
    runner->call = submit(runner, &start_kind, progress->run_id, (TaskCall){.spec = spec});
    return NULL;
}

static void begin_signal(TaskRunner *runner)
{
    TaskProgress *progress = runner->progress;
    const char *name = task_runner_task(runner)->kill_signal;
    int signal = 0;
    if (!text_is_empty(name))
        log_failure(LEVEL_WARN, "client", signal_parse(name, &signal));
    runner->signalled_stage = progress->stage;
    runner->call = submit(runner, progress->stage == STAGE_STOPPING ? &stop_kind : &kill_kind, progress->run_id,
                          (TaskCall){.signal = signal});
}

static void advance_run(TaskRunner *runner)
{
    TaskProgress *progress = runner->progress;
    bool must_signal = progress->stage >= STAGE_STOPPING && runner->signalled_stage != progress->stage;
    if (progress->stage == STAGE_STARTING && !runner->unverified) {
        AUTO_ERROR Error *error = NULL;
        const char *event_type = begin_start(runner, &error);
        if (error)
            fail_start(runner, event_type, error);
    } else if (!runner->driver || runner->paused) {
        return;
    } else if (runner->unverified || runner->stale || task_runner_awaits_address(runner)) {
        runner->stale = false;
        runner->call = submit(runner, &inspect_kind, progress->run_id, (TaskCall){0});
    } else if (must_signal) {
        begin_signal(runner);
    }
}

static void on_deadline(void *context)
{
    TaskRunner *runner = context;
    if (runner->progress->deadline_ns != runner->armed_ns) /* The stage has changed since the alarm was set. */
        return;
    TaskContext task_context = task_runner_context(runner);
    runner->armed_ns = 0;
    task_on_deadline(runner->progress, &task_context);
    wake(runner, true);
}

static void arm_deadline(TaskRunner *runner)
{
    if (runner->progress->deadline_ns == runner->armed_ns)
        return;
    int64_t now_ns = client_now_ns(client_of(runner));
    int64_t deadline_ns = runner->armed_ns = runner->progress->deadline_ns;
    /* The loop's clock dates from the start of its iteration, and a restart or a kill must not come early. */
    uv_update_time(client_of(runner)->loop);
    if (deadline_ns)
        alarm_set(runner->deadline, (int64_t)timer_ms(deadline_ns - now_ns) + 1);
    else
        alarm_clear(runner->deadline);
}

/* On a full disk only the servers can keep it, and the allocation must end before its folder can make room. */
static bool is_exit_recorded(const TaskRunner *runner)
{
    const AllocRunner *owner = runner->owner;
    if (owner->changed)
        return false;
    bool end_is_reported = owner->stored.progress->status >= CLIENT_COMPLETE && !owner->in_report.list;
    return stored_is_saved(&owner->stored) || (store_failure(owner->client->store) && end_is_reported);
}

/* A run's exit status stays with the driver until it is recorded. */
static void remove_spent_runs(TaskRunner *runner)
{
    TaskProgress *progress = runner->progress;
    if (progress->spent_runs.count == 0 || runner->removal || runner->removal_paused || !is_exit_recorded(runner))
        return;
    if (runner->driver) {
        runner->removal = submit(runner, &remove_kind, progress->spent_runs.items[0], (TaskCall){0});
        return;
    }
    forget_spent_runs(runner);
    if (progress->stage == STAGE_STARTING) /* It may have waited to change its driver. */
        wake(runner, false);
}

static bool is_gone_from_driver(const TaskRunner *runner)
{
    return runner->progress->stage == STAGE_DEAD && runner->progress->spent_runs.count == 0 && !runner->call &&
           !runner->removal;
}

void task_runner_advance(TaskRunner *runner)
{
    TaskProgress *progress = runner->progress;
    arm_deadline(runner);
    bool start_is_pointless =
        progress->stage == STAGE_STARTING && progress->intent == INTENT_STOP && !runner->unverified;
    if (runner->call) {
        if (start_is_pointless || (progress->stage == STAGE_KILLING && runner->call->work.kind == &stop_kind))
            work_cancel(&runner->call->work);
    } else if (step_walk_is_busy(runner->steps)) {
        if (start_is_pointless)
            step_walk_cancel(runner->steps);
    } else if (task_has_run(progress)) {
        advance_run(runner);
    }
    step_walk_advance(runner->steps);
    remove_spent_runs(runner);
    if (is_gone_from_driver(runner))
        step_walk_release(runner->steps, RELEASE_WHEN_COLLECTED, on_release_progressed);
}

/* A run stays with the driver that started it. */
static void choose_driver(TaskRunner *runner)
{
    if (!has_runs(runner) && runner->progress->stage != STAGE_DEAD && must_change_driver(runner))
        change_driver(runner);
    bind_driver(runner);
}

void task_runner_rebind(TaskRunner *runner)
{
    choose_driver(runner);
    if (task_runner_is_idle(runner))
        return;
    runner->stale = true;
    runner->paused = runner->removal_paused = false;
    wake(runner, false);
}

void task_runner_begin_start(TaskRunner *runner)
{
    Id run = id_new();
    task_on_due_to_start(runner->progress, run);
    step_walk_note_intent(runner->steps);
    hash_put(&client_of(runner)->runs, &run, sizeof run, runner);
    runner->signalled_stage = STAGE_WAITING;
    runner->stale = runner->paused = runner->needs_confirmation = false;
    text_set(&runner->address, NULL);
}

bool task_runner_is_idle(const TaskRunner *runner)
{
    return is_gone_from_driver(runner) && step_walk_is_released(runner->steps);
}

TaskRunner *task_runner_new(AllocRunner *owner, TaskProgress *progress, bool restored)
{
    Client *client = owner->client;
    TaskRunner *runner = NEW(TaskRunner);
    *runner = (TaskRunner){
        .owner = owner,
        .progress = progress,
        .steps = step_walk_new(task_steps, runner, client->workers, &client->halted),
        .deadline = alarm_new(client->loop, on_deadline, runner),
        .poll = alarm_new(client->loop, on_poll, runner),
        .unverified = task_has_run(progress),
        /* A system job cannot have been moved elsewhere. A sysbatch one may have ended just before a loss of power. */
        .needs_confirmation = restored && owner->stored.alloc->job->kind != JOB_SYSTEM,
    };
    choose_driver(runner);
    if (id_is_set(progress->run_id))
        hash_put(&client->runs, &progress->run_id, sizeof(Id), runner);
    VEC_EACH (run, &progress->spent_runs)
        hash_put(&client->runs, &run, sizeof run, runner);

    AUTO_ERROR Error *error = runner->unverified ? check_driver(runner) : NULL;
    if (error) {
        log_error("client", "task %s of %s is left alone, since %s", progress->name, ID_TEXT(owner->stored.alloc->id),
                  error->message);
        task_add_event(progress, clock_unix_ns(), "Failed Restoring Task", "It cannot be watched or stopped, since %s",
                       error->message);
    }
    return runner;
}

void task_runner_free(TaskRunner *runner)
{
    step_walk_free(runner->steps);
    alarm_free(runner->deadline);
    alarm_free(runner->poll);
    free(runner->address);
    free(runner);
}
