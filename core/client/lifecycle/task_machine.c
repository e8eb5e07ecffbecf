/* What happens to one task: its stages, its restart policy, and the events that tell of them. */
#include "client/lifecycle/task_machine.h"

#include <inttypes.h>

enum {
    EVENTS_KEPT = 10,
    /* A restart's delay grows by up to this fraction, so that tasks which failed together do not return together. */
    JITTER_DIVISOR = 4,
    EXIT_CODE_UNKNOWN = -1,
};

TaskEvent *task_add_event(TaskProgress *task, int64_t now_ns, const char *type, const char *format, ...)
{
    TaskState *state = task->state;
    if (state->events.count >= EVENTS_KEPT) {
        record_unref(state->events.items[0]);
        vec_remove(&state->events, 0);
    }
    TaskEvent *event = records_add_new(&state->events, &task_event_type);
    event->type = xstrdup(type);
    event->time_ns = now_ns;
    va_list arguments;
    va_start(arguments, format);
    event->message = xvasprintf(format, arguments);
    va_end(arguments);
    return event;
}

static void add_detail(TaskEvent *event, const char *key, int64_t number)
{
    AUTO_FREE char *text = xasprintf("%" PRId64, number);
    string_map_set(&event->details, key, text);
}

static void enter(TaskProgress *task, TaskStage stage, int64_t deadline_ns)
{
    task->stage = (uint8_t)stage;
    task->deadline_ns = deadline_ns;
    bool runs = task_has_run(task) && stage != STAGE_STARTING;
    task->state->phase = runs ? TASK_RUNNING : stage == STAGE_DEAD ? TASK_DEAD : TASK_PENDING;
    if (task_has_run(task))
        return;
    if (id_is_set(task->run_id))
        vec_push(&task->spent_runs, task->run_id);
    task->run_id = (Id){0};
    task->intent = INTENT_NONE;
}

static void finish(TaskProgress *task, int64_t now_ns)
{
    enter(task, STAGE_DEAD, 0);
    task->state->finished_ns = now_ns;
}

static void give_up(TaskProgress *task, const TaskContext *context, const char *reason)
{
    TaskEvent *event = task_add_event(task, context->now_ns, "Not Restarting", "%s", reason);
    event->fails_task = task->state->failed = true;
    string_map_set(&event->details, "restart_reason", reason);
    finish(task, context->now_ns);
}

static void restart_after(TaskProgress *task, const TaskContext *context, int64_t delay_ns, const char *reason)
{
    TaskEvent *event = task_add_event(task, context->now_ns, "Restarting", "Starting again in %s: %s",
                                      duration_format(delay_ns / MILLISECOND * MILLISECOND).text, reason);
    add_detail(event, "start_delay", delay_ns);
    string_map_set(&event->details, "restart_reason", reason);
    task->state->restarts++;
    task->state->last_restart_ns = context->now_ns;
    if (delay_ns > 0)
        enter(task, STAGE_BACKING_OFF, saturating_add(context->now_ns, delay_ns));
    else
        enter(task, STAGE_WAITING, 0);
}

static void apply_restart_policy(TaskProgress *task, const TaskContext *context)
{
    const RestartPolicy *policy = context->restart;
    if (task->attempts == 0 || context->now_ns > saturating_add(task->interval_start_ns, policy->interval_ns)) {
        task->interval_start_ns = context->now_ns;
        task->attempts = 0;
    }
    if (++task->attempts <= policy->attempts) {
        int64_t jitter_ns = random_below(&(Random){context->random}, policy->delay_ns / JITTER_DIVISOR);
        AUTO_FREE char *reason = xasprintf("attempt %" PRId64 " of %" PRId64, task->attempts, policy->attempts);
        restart_after(task, context, saturating_add(policy->delay_ns, jitter_ns), reason);
        return;
    }
    AUTO_FREE char *reason = policy->attempts == 0
                                 ? xstrdup("The restart policy allows no attempts")
                                 : xasprintf("The restart policy's %" PRId64 " attempts in %s are used up",
                                             policy->attempts, duration_format(policy->interval_ns).text);
    if (!text_equal(policy->mode, "delay")) {
        give_up(task, context, reason);
        return;
    }
    int64_t rest_ns = saturating_add(task->interval_start_ns, policy->interval_ns) - context->now_ns;
    task->attempts = 0;
    restart_after(task, context, MIN(rest_ns, policy->interval_ns), reason);
}

/* The run is over. Returns false if nobody had asked for that. */
static bool follow_intent(TaskProgress *task, const TaskContext *context)
{
    TaskIntent intent = task->intent;
    if (intent == INTENT_RESTART) {
        restart_after(task, context, 0, RESTART_WAS_ASKED_FOR);
    } else if (intent == INTENT_RETRY) {
        apply_restart_policy(task, context);
    } else if (intent == INTENT_STOP) {
        task_add_event(task, context->now_ns, "Killed", "The task has been stopped");
        finish(task, context->now_ns);
    }
    return intent != INTENT_NONE;
}

static void ask_to_end(TaskProgress *task, const TaskContext *context)
{
    TaskEvent *event =
        task_add_event(task, context->now_ns, "Killing", "Asked to stop; it is killed if it has not within %s",
                       duration_format(context->kill_timeout_ns).text);
    string_map_set(&event->details, "kill_timeout", duration_format(context->kill_timeout_ns).text);
    enter(task, STAGE_STOPPING, saturating_add(context->now_ns, context->kill_timeout_ns));
}

void task_on_due_to_start(TaskProgress *task, Id run_id)
{
    assert(task->stage == STAGE_WAITING);
    task->run_id = run_id;
    enter(task, STAGE_STARTING, 0);
}

void task_on_started(TaskProgress *task, const TaskContext *context)
{
    assert(task->stage == STAGE_STARTING);
    task_add_event(task, context->now_ns, "Started", "The task has started");
    task->state->started_ns = context->now_ns;
    enter(task, STAGE_RUNNING, 0);
    if (task->intent != INTENT_NONE)
        ask_to_end(task, context);
}

void task_on_start_failed(TaskProgress *task, const TaskContext *context, const char *event_type, const Error *error)
{
    assert(task->stage == STAGE_WAITING || task->stage == STAGE_STARTING);
    if (follow_intent(task, context))
        return;
    task_add_event(task, context->now_ns, event_type, "%s", error->message);
    if (error->code == ERROR_UNAVAILABLE)
        apply_restart_policy(task, context);
    else
        give_up(task, context, "Trying again would not help");
}

static void tell_of_exit(TaskProgress *task, const TaskContext *context, const OrchRunStatus *status)
{
    bool known = status->state == ORCH_RUN_EXITED;
    AUTO_BUF Buf text = {0};
    if (known)
        buf_printf(&text, "Exit Code: %d", status->exit_code);
    else
        buf_add_text(&text, "Its exit status is lost");
    if (status->signal)
        buf_printf(&text, ", Signal: %d", status->signal);
    if (status->out_of_memory)
        buf_add_text(&text, ", killed for running out of memory (OOM)");
    if (status->message[0])
        buf_printf(&text, "; %s", status->message);

    TaskEvent *event = task_add_event(task, context->now_ns, "Terminated", "%s", buf_text(&text));
    event->exit_code = known ? status->exit_code : EXIT_CODE_UNKNOWN;
    event->signal = status->signal;
    add_detail(event, "exit_code", event->exit_code);
    add_detail(event, "signal", event->signal);
    string_map_set(&event->details, "oom_killed", status->out_of_memory ? "true" : "false");
    if (status->message[0])
        string_map_set(&event->details, "exit_message", status->message);
}

void task_on_exit(TaskProgress *task, const TaskContext *context, const OrchRunStatus *status)
{
    assert(task_has_run(task));
    tell_of_exit(task, context, status);
    task->oom_kills += status->out_of_memory;
    task->state->cpu_time_ns = saturating_add(task->state->cpu_time_ns, MAX(status->cpu_time_ns, 0));
    task->state->peak_memory_bytes = MAX(task->state->peak_memory_bytes, status->peak_memory_bytes);
    if (follow_intent(task, context))
        return;
    if (context->runs_to_completion && status->state == ORCH_RUN_EXITED && status->exit_code == 0 &&
        !status->out_of_memory)
        finish(task, status->exited_unix_ns ? MAX(status->exited_unix_ns, task->state->started_ns) : context->now_ns);
    else
        apply_restart_policy(task, context);
}

void task_on_vanished(TaskProgress *task, const TaskContext *context, const char *reason)
{
    assert(task_has_run(task));
    if (follow_intent(task, context))
        return;
    if (task->stage != STAGE_STARTING)
        task_add_event(task, context->now_ns, "Failed Restoring Task",
                       "It is gone (%s), and starts again if it is still wanted here",
                       text_or(reason, "the driver does not know it"));
    enter(task, STAGE_WAITING, 0);
}

void task_on_deadline(TaskProgress *task, const TaskContext *context)
{
    if (task->stage == STAGE_LINGERING && task_is_restarting(task))
        enter(task, STAGE_LINGERING, 0);
    else if (task->stage == STAGE_LINGERING)
        ask_to_end(task, context);
    else if (task->stage == STAGE_STOPPING)
        enter(task, STAGE_KILLING, 0);
    else if (task->stage == STAGE_BACKING_OFF)
        enter(task, STAGE_WAITING, 0);
}

static void wait_for_delay(TaskProgress *task, const TaskContext *context, int64_t delay_ns)
{
    task_add_event(task, context->now_ns, "Waiting for shutdown delay", "It is asked to stop in %s",
                   duration_format(delay_ns / MILLISECOND * MILLISECOND).text);
    enter(task, STAGE_LINGERING, saturating_add(context->now_ns, delay_ns));
}

void task_on_withdrawn(TaskProgress *task, const TaskContext *context, int64_t delay_ns)
{
    assert(task->stage == STAGE_RUNNING && task_is_restarting(task));
    if (delay_ns > 0)
        wait_for_delay(task, context, delay_ns);
    else
        enter(task, STAGE_LINGERING, 0);
}

void task_on_restart_hurried(TaskProgress *task)
{
    if (task_is_restarting(task) && (task->stage == STAGE_RUNNING || task->stage == STAGE_LINGERING))
        enter(task, STAGE_LINGERING, 0);
}

void task_on_due_to_end(TaskProgress *task, const TaskContext *context)
{
    assert(task->stage == STAGE_LINGERING);
    ask_to_end(task, context);
}

void task_on_stop(TaskProgress *task, const TaskContext *context, int64_t delay_ns)
{
    if (task->stage == STAGE_DEAD)
        return;
    bool is_unsignalled = task->stage == STAGE_RUNNING || (task->stage == STAGE_LINGERING && task_is_restarting(task));
    task->intent = INTENT_STOP;
    if (!task_has_run(task)) {
        follow_intent(task, context);
    } else if (is_unsignalled && delay_ns > 0) {
        wait_for_delay(task, context, delay_ns);
    } else if (is_unsignalled) {
        ask_to_end(task, context);
    }
}

void task_on_restart(TaskProgress *task, const TaskContext *context, const char *reason)
{
    if (task->intent != INTENT_NONE || task->stage == STAGE_WAITING)
        return;
    TaskEvent *event = task_add_event(task, context->now_ns, "Restart Signaled", "%s", reason);
    string_map_set(&event->details, "restart_reason", reason);
    if (task->stage == STAGE_BACKING_OFF) {
        enter(task, STAGE_WAITING, 0);
        return;
    }
    task->intent = INTENT_RESTART;
    if (task->stage == STAGE_DEAD) {
        task->state->finished_ns = 0;
        follow_intent(task, context);
    }
}

void task_on_sick(TaskProgress *task, const TaskContext *context, const char *reason)
{
    if (task->stage != STAGE_RUNNING || task->intent != INTENT_NONE)
        return;
    TaskEvent *event = task_add_event(task, context->now_ns, "Restart Signaled", "%s", reason);
    string_map_set(&event->details, "restart_reason", reason);
    task->intent = INTENT_RETRY;
}
