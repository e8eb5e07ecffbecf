/* Runs one allocation: starts its tasks in order, prepares and releases its steps, and has it reported. */
#include "client/runner/alloc_runner.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/context/disk_health.h"
#include "client/context/wall_clock.h"
#include "client/lifecycle/health.h"
#include "client/lifecycle/lifecycle.h"
#include "client/runner/clock_step.h"
#include "client/runner/collector.h"
#include "client/runner/shutdown.h"
#include "client/runner/task_runner.h"
#include "client/runner/time_limit.h"
#include "client/steps/services.h"
#include "client/steps/tables.h"

/* Reports that the servers may have, and that a loss of power took from the store. The clock would not number the next
 * one above them if it has gone back. */
enum {
    MOST_UNSAVED_REPORTS = 1000000
};

static void alloc_runner_queue_report(AllocRunner *runner, bool urgent)
{
    if (runner->stored.progress->abandoned)
        return;
    if (runner->in_report.list != &runner->client->unreported)
        list_append(&runner->client->unreported, &runner->in_report);
    uplink_request_report(runner->client->uplink, urgent);
}

void alloc_runner_stop(AllocRunner *runner)
{
    AllocProgress *progress = runner->stored.progress;
    if (progress->stop_ns || progress->status >= CLIENT_COMPLETE)
        return;
    progress->stop_ns = client_now_ns(runner->client);
    alloc_runner_wake(runner, true);
}

/* Whether something outside the allocation holds the task back. */
static bool must_park(AllocRunner *runner, TaskRunner *task)
{
    const Client *client = runner->client;
    if (!client->node || (task->needs_confirmation && client->pulls_answered == 0))
        return true;
    return step_walk_delays_start(runner->steps, task->progress) || step_walk_delays_start(task->steps, task->progress);
}

static void start_due_tasks(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    AllocProgress *progress = runner->stored.progress;
    shutdown_advance(runner);
    VEC_EACH (task, &runner->tasks) {
        if (task->progress->stage != STAGE_WAITING ||
            !lifecycle_may_start(alloc_group(alloc), progress, task->progress))
            continue;
        if (must_park(runner, task)) {
            alloc_runner_park(runner);
            continue;
        }
        step_walk_note_intent(runner->steps);
        task_runner_begin_start(task);
        runner->changed = true;
    }
}

static void on_health_due(void *runner)
{
    alloc_runner_wake(runner, false);
}

/* A new agent judges for the whole time again, since nobody watched while there was none. */
static void judge_health(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    AllocProgress *progress = runner->stored.progress;
    if (!health_is_wanted(alloc, progress)) {
        alarm_free(TAKE(runner->health_alarm));
        return;
    }
    HealthContext context = {.now_ns = client_now_ns(runner->client)};
    if (!runner->health_alarm || runner->judged_revision != alloc->job_revision) {
        runner->health_alarm = runner->health_alarm ?: alarm_new(runner->client->loop, on_health_due, runner);
        runner->judged_revision = alloc->job_revision;
        runner->judging_began_ns = context.now_ns;
    }
    context.began_ns = runner->judging_began_ns;
    alloc_services_tell_health(runner, &context);
    HealthVerdict verdict = health_judge(alloc, progress, &context);
    AUTO_FREE char *reason = verdict.reason;
    if (verdict.health == HEALTH_UNDECIDED) {
        alarm_set(runner->health_alarm, (int64_t)timer_ms(verdict.next_ns - context.now_ns));
        return;
    }
    VEC_EACH (task, &runner->tasks)
        if (task->unverified && verdict.health == HEALTH_GOOD)
            return;
    if (reason)
        task_add_event(progress->tasks.items[verdict.task], context.now_ns, "Alloc Unhealthy", "%s", reason);
    progress->health = (uint8_t)verdict.health;
    progress->health_revision = alloc->job_revision;
    progress->health_time_ns = context.now_ns;
    runner->changed = true;
}

static void publish(AllocRunner *runner)
{
    AllocProgress *progress = runner->stored.progress;
    ClientStatus status = lifecycle_status(progress);
    if (status != progress->status)
        log_debug("client", "allocation %s is %s", ID_TEXT(progress->id), client_status_names[status]);
    progress->status = (uint8_t)status;
    progress->changed_ns = client_now_ns(runner->client);
    /* Counting from the clock keeps the numbers rising even if a loss of power takes the last of the store. */
    progress->sequence = MAX(progress->sequence + 1, progress->changed_ns / MICROSECOND);
    runner->changed = false;
    store_put(runner->client->store, &runner->stored, false);
    /* That a task is about to start is out of date within milliseconds. */
    alloc_runner_queue_report(runner, status != CLIENT_PENDING || progress->health == HEALTH_BAD);
}

static bool is_any_starting(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks)
        if (task->progress->stage == STAGE_STARTING && !task->unverified)
            return true;
    return false;
}

static bool has_folder(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks)
        if (task->progress->state->started_ns || task->unverified)
            return true;
    return false;
}

static void log_trouble(const AllocRunner *runner, const Error *error)
{
    if (error)
        log_warn("client", "allocation %s: %s", ID_TEXT(runner->stored.progress->id), error->message);
}

static StepsProgressed on_prepare_progressed;

static void prepare(AllocRunner *runner)
{
    if (!step_walk_prepare(runner->steps, on_prepare_progressed))
        return;
    runner->prepared = runner->adopted = true;
    alloc_runner_wake(runner, false);
}

static void on_prepare_progressed(void *context, const RunnerStep *failed, const Error *error)
{
    AllocRunner *runner = context;
    alloc_runner_wake(runner, error != NULL);
    if (!error) {
        prepare(runner);
        return;
    }
    disk_health_note_failure(runner->client->disk_health, error);
    log_trouble(runner, error);
    VEC_EACH (task, &runner->tasks) {
        TaskContext task_context = task_runner_context(task);
        if (task->progress->stage == STAGE_STARTING && !task->unverified)
            task_on_start_failed(task->progress, &task_context, step_failure_event(failed), error);
    }
}

/* After a failure, the next start of a task tries again, and fails with the cause. */
static void on_adopt_progressed(void *context, const RunnerStep *failed, const Error *error)
{
    AllocRunner *runner = context;
    log_trouble(runner, error);
    runner->adopted = failed || step_walk_adopt(runner->steps, on_adopt_progressed);
    alloc_runner_wake(runner, false);
}

static void set_up(AllocRunner *runner)
{
    /* Saving comes first, for what the steps have noted of their intent. */
    bool must_prepare = !runner->prepared && is_any_starting(runner) && stored_is_saved(&runner->stored);
    bool must_adopt = !runner->adopted && has_folder(runner);
    if (must_prepare)
        prepare(runner);
    else if (must_adopt && !runner->client->node)
        alloc_runner_park(runner);
    else if (must_adopt && step_walk_adopt(runner->steps, on_adopt_progressed))
        on_adopt_progressed(runner, NULL, NULL);
}

/* A server that has not logged how it ended would have it run again. So would an answer that set out before it did. */
static bool is_forgettable(const AllocRunner *runner)
{
    return runner->stored.progress->abandoned ||
           (!runner->in_report.list && runner->client->pulls_answered > runner->reported_during_pull);
}

static void on_settled(Client *client, AllocRunner *runner)
{
    VEC_EACH (task, &runner->stored.progress->tasks)
        runner->settled_ns = MAX(runner->settled_ns, task->state->finished_ns);
    allocs_unpark(client);
    collector_on_settled(client->collector);
}

static void on_release_progressed(void *context, const RunnerStep *failed, const Error *error)
{
    (void)failed;
    AllocRunner *runner = context;
    log_trouble(runner, error);
    alloc_runner_wake(runner, false);
    if (step_walk_is_released(runner->steps))
        collector_on_removed(runner->client->collector);
}

static void wind_down(AllocRunner *runner)
{
    Client *client = runner->client;
    VEC_EACH (task, &runner->tasks)
        if (!task_runner_is_idle(task))
            return;
    if (!step_walk_release(runner->steps, RELEASE_WHEN_ENDED, on_release_progressed))
        return;
    if (!runner->settled) {
        runner->settled = true;
        on_settled(client, runner);
    }
    bool is_collected = alloc_runner_is_collected(runner);
    ReleaseTime time = is_collected ? RELEASE_WHEN_COLLECTED : RELEASE_WHEN_SETTLED;
    if (step_walk_release(runner->steps, time, on_release_progressed) && is_collected && is_forgettable(runner)) {
        store_remove(client->store, &runner->stored);
        alloc_runner_free(runner);
        if (client->purging && client->allocs.count == 0)
            alarm_set(client->stop_alarm, 0);
    }
}

void alloc_runner_advance(AllocRunner *runner)
{
    link_remove(&runner->in_queue);
    start_due_tasks(runner);
    time_limit_enforce(runner);
    step_walk_advance(runner->steps);
    if (!runner->services_pending)
        judge_health(runner);
    if (runner->changed)
        publish(runner);
    VEC_EACH (task, &runner->tasks)
        task_runner_advance(task);
    if (step_walk_is_busy(runner->steps) || runner->changed)
        return;
    if (runner->stored.progress->status >= CLIENT_COMPLETE)
        wind_down(runner);
    else
        set_up(runner);
}

AllocRunner *alloc_runner_new(Client *client, Alloc *alloc, AllocProgress *progress)
{
    AllocRunner *runner = NEW(AllocRunner);
    runner->client = client;
    if (progress) {
        clock_step_restore(client, progress);
        progress->sequence += MOST_UNSAVED_REPORTS;
    }
    runner->stored.alloc = alloc;
    runner->stored.progress = progress ? progress : alloc_progress_new(alloc, clock_unix_ns());
    runner->dir = xasprintf("%s/%s", client->config->client.alloc_dir, ID_TEXT(alloc->id));
    runner->steps = step_walk_new(alloc_steps, runner, client->workers, &client->halted);
    VEC_EACH (task, &runner->stored.progress->tasks)
        vec_push(&runner->tasks, task_runner_new(runner, task, progress != NULL));
    hash_put(&client->allocs, &alloc->id, sizeof(Id), runner);
    alloc_runner_wake(runner, true);
    return runner;
}

void alloc_runner_free(AllocRunner *runner)
{
    hash_remove(&runner->client->allocs, &runner->stored.alloc->id, sizeof(Id));
    link_remove(&runner->in_queue);
    link_remove(&runner->in_report);
    VEC_EACH (task, &runner->tasks)
        task_runner_free(task);
    vec_free(&runner->tasks);
    step_walk_free(runner->steps);
    alarm_free(runner->health_alarm);
    alarm_free(runner->time_limit);
    alarm_free(runner->drain_alarm);
    record_unref(runner->stored.alloc);
    record_unref(runner->stored.progress);
    free(runner->dir);
    free(runner);
}
