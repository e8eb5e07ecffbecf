/* Brings an allocation's tasks to a stop or a restart, in their order and after their shutdown delays. */
#include "client/runner/shutdown.h"

#include "base/os/clock.h"
#include "client/lifecycle/lifecycle.h"

static bool skips_shutdown_delay(const AllocRunner *runner)
{
    int64_t drain_ns = runner->client->drain_deadline_ns;
    if (drain_ns && clock_monotonic_ns() >= drain_ns)
        return true;
    return runner->client->purging || runner->stored.progress->timed_out ||
           alloc_history(runner->stored.alloc)->no_shutdown_delay;
}

static int64_t shutdown_delay_ns(const AllocRunner *runner, const TaskRunner *task, int64_t now_ns)
{
    const Alloc *alloc = runner->stored.alloc;
    int64_t stop_ns = runner->stored.progress->stop_ns, group_ns = alloc_group(alloc)->shutdown_delay_ns;
    if (skips_shutdown_delay(runner))
        return 0;
    int64_t left_ns = stop_ns ? MAX(group_ns - MAX(now_ns - stop_ns, 0), 0) : 0;
    return saturating_add(left_ns, task_runner_task(task)->shutdown_delay_ns);
}

static bool stop_if_due(AllocRunner *runner, TaskRunner *task)
{
    const char *culprit = NULL;
    StopCause cause =
        lifecycle_stop_cause(alloc_group(runner->stored.alloc), runner->stored.progress, task->progress, &culprit);
    if (cause == STOP_NOT)
        return false;
    TaskContext context = task_runner_context(task);
    if (cause == STOP_SIBLING_FAILED)
        task_add_event(task->progress, context.now_ns, "Sibling Task Failed", "The task \"%s\" has failed", culprit);
    else if (cause == STOP_LEADER_DEAD)
        task_add_event(task->progress, context.now_ns, "Leader Task Dead", "The leader, \"%s\", has ended", culprit);
    else if (cause == STOP_MAIN_TASKS_DEAD)
        task_add_event(task->progress, context.now_ns, "Main Tasks Dead", "The main tasks have ended");
    task_on_stop(task->progress, &context, shutdown_delay_ns(runner, task, context.now_ns));
    return true;
}

/* A task that is to restart leaves the registry and waits, as it would before a stop. */
static void withdraw_restarting(AllocRunner *runner)
{
    const Group *group = alloc_group(runner->stored.alloc);
    VEC_EACH (task, &runner->tasks) {
        if (task->progress->stage != STAGE_RUNNING || !task_is_restarting(task->progress))
            continue;
        int64_t group_ns = lifecycle_is_restarting(group, runner->stored.progress) ? group->shutdown_delay_ns : 0;
        TaskContext context = task_runner_context(task);
        task_on_withdrawn(task->progress, &context,
                          saturating_add(group_ns, task_runner_task(task)->shutdown_delay_ns));
        runner->changed = true;
    }
}

static void on_drain_deadline(void *runner)
{
    alloc_runner_wake(runner, false);
}

static void wake_at_drain_deadline(AllocRunner *runner)
{
    runner->drain_alarm = runner->drain_alarm ?: alarm_new(runner->client->loop, on_drain_deadline, runner);
    alarm_set(runner->drain_alarm, (int64_t)timer_ms(runner->client->drain_deadline_ns - clock_monotonic_ns()) + 1);
}

static void end_lingering(AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks) {
        const TaskProgress *progress = task->progress;
        bool awaits_stop = progress->stage == STAGE_LINGERING && progress->intent == INTENT_STOP;
        bool is_cut_short = awaits_stop && skips_shutdown_delay(runner);
        if (awaits_stop && !is_cut_short && runner->client->drain_deadline_ns)
            wake_at_drain_deadline(runner);
        if (!is_cut_short &&
            !lifecycle_may_end_for_restart(alloc_group(runner->stored.alloc), runner->stored.progress, progress))
            continue;
        TaskContext context = task_runner_context(task);
        task_on_due_to_end(task->progress, &context);
        runner->changed = true;
    }
}

void shutdown_advance(AllocRunner *runner)
{
    for (bool again = true; again;) {
        again = false;
        VEC_EACH (task, &runner->tasks)
            again |= stop_if_due(runner, task);
        runner->changed |= again;
    }
    withdraw_restarting(runner);
    end_lingering(runner);
}
