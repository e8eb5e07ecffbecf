/* Runs one check of a service. */
#include "client/checks/checks.h"

#include <inttypes.h>

#include "base/os/clock.h"
#include "client/context/wall_clock.h"
#include "client/lifecycle/lifecycle.h"

/* A check that names no task is of all those that are meant to last. */
static bool is_about(const CheckRunner *runner, const TaskRunner *task)
{
    const Task *spec = task_runner_task(task);
    if (!text_is_empty(runner->check->task))
        return text_equal(runner->check->task, spec->name);
    return task_role(spec) == ROLE_MAIN || task_is_sidecar(spec);
}

static void restart_tasks(CheckRunner *runner)
{
    AUTO_FREE char *reason = xasprintf("The check \"%s\" has failed %" PRId64 " times in a row: %.200s",
                                       runner->check->name, runner->state.strikes, runner->output);
    VEC_EACH (task, &runner->owner->tasks) {
        TaskContext context = task_runner_context(task);
        if (is_about(runner, task))
            task_on_sick(task->progress, &context, reason);
    }
    alloc_runner_wake(runner->owner, true);
}

static void on_result(void *context, const CheckProbeResult *result)
{
    CheckRunner *runner = context;
    runner->time_ns = client_now_ns(runner->owner->client);
    CheckState before = runner->state, *state = &runner->state;
    runner->probe = NULL;
    runner->http_status = result->http_status;
    text_set(&runner->output, result->output);
    if (check_on_result(state, runner->check, result->status, runner->time_ns))
        restart_tasks(runner);
    if (state->status != before.status || state->good_since_ns != before.good_since_ns)
        alloc_runner_wake(runner->owner, false);
    alarm_set(runner->alarm, (int64_t)timer_ms(check_pause_ns(state, runner->check, runner->time_ns)));
}

static Error *begin_try(CheckRunner *runner)
{
    TRY(error_copy(runner->defect));
    if (runner->address) {
        runner->probe = check_probe_address(runner->owner->client, runner->check, runner->address, on_result, runner);
        return NULL;
    }
    TaskRunner *task = NULL;
    TRY(alloc_runner_find_task(runner->owner, runner->check->task, &task));
    return check_probe_script(task, runner->check, on_result, runner, &runner->probe);
}

static void on_due(void *context)
{
    AUTO_ERROR Error *error = begin_try(context);
    if (error)
        on_result(context, &(CheckProbeResult){CHECK_CRITICAL, .output = error->message});
}

/* When the last of its tasks started; or 0 if none runs, or one has yet to. */
static int64_t started_ns(const CheckRunner *runner)
{
    int64_t latest_ns = 0;
    VEC_EACH (task, &runner->owner->tasks) {
        if (!is_about(runner, task) || task->progress->stage == STAGE_DEAD)
            continue;
        if (task->progress->stage != STAGE_RUNNING)
            return 0;
        latest_ns = MAX(latest_ns, task->progress->state->started_ns);
    }
    return latest_ns;
}

/* A poststart sidecar may be waiting for the service to pass, so the first main task to run starts the probes. */
static bool has_anything_to_try(const CheckRunner *runner)
{
    VEC_EACH (task, &runner->owner->tasks)
        if (is_about(runner, task) && task->progress->stage == STAGE_RUNNING &&
            (!text_is_empty(runner->check->task) || task_role(task_runner_task(task)) == ROLE_MAIN))
            return true;
    return false;
}

void check_runner_advance(CheckRunner *runner)
{
    int64_t now_started_ns = started_ns(runner);
    bool is_new = now_started_ns != runner->state.started_ns;
    if (is_new)
        check_on_started(&runner->state, now_started_ns);
    if (runner->is_started ? !is_new : !has_anything_to_try(runner))
        return;
    /* A try that is under way is of the earlier run. */
    check_probe_abandon(TAKE(runner->probe));
    runner->is_started = true;
    alarm_set(runner->alarm, 0);
}

CheckRunner *check_runner_new(AllocRunner *owner, const ServicePlace *place, const Service *service, const Check *check,
                              const Registration *inherited)
{
    CheckRunner *runner = NEW(CheckRunner);
    runner->owner = owner;
    runner->check = service_expand_check(place, service, check);
    runner->state = check_state_new(runner->check, inherited);
    runner->alarm = alarm_new(owner->client->loop, on_due, runner);
    if (!text_equal(check->type, "script"))
        runner->defect = service_check_address(place, service, runner->check, &runner->address);
    return runner;
}

void check_runner_free(CheckRunner *runner)
{
    if (!runner)
        return;
    if (!runner->owner->client->halted) /* Otherwise its probe has ended, or never will. */
        check_probe_abandon(runner->probe);
    alarm_free(runner->alarm);
    record_unref(runner->check);
    error_free(runner->defect);
    free(runner->address);
    free(runner->output);
    free(runner);
}

bool check_runners_are_alike(const CheckRunner *a, const CheckRunner *b)
{
    return record_equal(a->check, b->check) && text_equal(a->address, b->address);
}

void check_runner_write_json(const CheckRunner *runner, const Registration *service, size_t position, JsonWriter *json)
{
    static const char *const words[] = {
        [CHECK_PASSING] = "success", [CHECK_WARNING] = "warning", [CHECK_CRITICAL] = "failure"};
    const Alloc *alloc = runner->owner->stored.alloc;
    AUTO_FREE char *whole = xasprintf("%s %s %zu", ID_TEXT(alloc->id), service->key, position);
    AUTO_FREE char *id = xasprintf("%016" PRIx64, hash_bytes(whole, strlen(whole))), *group = alloc_name(alloc);
    json_put_object(json, id);
    json_put_string(json, "ID", id);
    json_put_string(json, "Check", runner->check->name);
    json_put_string(json, "Service", service->name);
    json_put_string(json, "Group", group);
    json_put_string(json, "Task", runner->check->task);
    json_put_string(json, "Mode", text_equal(runner->check->on_update, "ignore") ? "readiness" : "healthiness");
    json_put_string(json, "Status", runner->state.results ? words[runner->state.status] : "pending");
    if (runner->http_status)
        json_put_int(json, "StatusCode", runner->http_status);
    json_put_string(json, "Output", runner->output);
    json_put_int(json, "Timestamp", runner->time_ns / SECOND);
    json_end_object(json);
}
