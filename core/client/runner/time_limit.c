/* Ends an allocation that runs past its max_run_duration. */
#include "client/runner/time_limit.h"

#include "base/os/clock.h"
#include "client/context/wall_clock.h"
#include "client/lifecycle/lifecycle.h"
#include "client/runner/alloc_runner.h"

/* 0 while every task waits. */
static int64_t first_start_ns(const AllocRunner *runner)
{
    int64_t first_ns = INT64_MAX;
    VEC_EACH (task, &runner->stored.progress->tasks) {
        if (task->state->started_ns)
            first_ns = MIN(first_ns, task->state->started_ns);
        else if (task->stage == STAGE_STARTING)
            first_ns = MIN(first_ns, client_now_ns(runner->client));
    }
    return first_ns == INT64_MAX ? 0 : first_ns;
}

/* A task that has been signalled has its kill_timeout, and a sidecar ends with the others. */
static bool has_work_left(const TaskRunner *task)
{
    const TaskProgress *progress = task->progress;
    if (progress->stage == STAGE_LINGERING)
        return true;
    return progress->stage != STAGE_DEAD && progress->intent != INTENT_STOP && !task_is_sidecar(task_runner_task(task));
}

static void time_out(AllocRunner *runner, int64_t limit_ns, int64_t now_ns)
{
    /* An earlier agent's task may have finished in time. */
    VEC_EACH (task, &runner->tasks)
        if (task->unverified)
            return;
    VEC_EACH (task, &runner->tasks) {
        if (!has_work_left(task))
            continue;
        TaskEvent *event =
            task_add_event(task->progress, now_ns, "Timed Out",
                           "The allocation has run past its max_run_duration of %s", duration_format(limit_ns).text);
        event->fails_task = task->progress->state->failed = runner->stored.progress->timed_out = true;
    }
    if (runner->stored.progress->timed_out) {
        alloc_runner_stop(runner);
        alloc_runner_wake(runner, true);
    }
}

static void on_due(void *runner)
{
    alloc_runner_wake(runner, false);
}

void time_limit_enforce(AllocRunner *runner)
{
    AllocProgress *progress = runner->stored.progress;
    if (!progress->began_ns)
        progress->began_ns = first_start_ns(runner);
    int64_t limit_ns = alloc_group(runner->stored.alloc)->max_run_duration_ns;
    if (!limit_ns || !progress->began_ns || progress->timed_out || progress->status >= CLIENT_COMPLETE) {
        alarm_free(TAKE(runner->time_limit));
        return;
    }
    int64_t now_ns = client_now_ns(runner->client), left_ns = limit_ns - MAX(now_ns - progress->began_ns, 0);
    if (left_ns <= 0) {
        time_out(runner, limit_ns, now_ns);
        return;
    }
    runner->time_limit = runner->time_limit ?: alarm_new(runner->client->loop, on_due, runner);
    alarm_set(runner->time_limit, (int64_t)timer_ms(left_ns));
}
