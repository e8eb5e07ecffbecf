/* Runs one allocation: starts its tasks in order, sets up and takes down what they share, and has it reported. */
#include "client/runner/alloc_runner.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/context/disk_health.h"
#include "client/context/wall_clock.h"
#include "client/environment/network.h"
#include "client/files/folders.h"
#include "client/lifecycle/health.h"
#include "client/lifecycle/lifecycle.h"
#include "client/runner/clock_step.h"
#include "client/runner/collector.h"
#include "client/runner/shutdown.h"
#include "client/runner/task_runner.h"
#include "client/runner/time_limit.h"
#include "client/steps/disk_migration.h"
#include "client/steps/folder_access.h"
#include "client/steps/services.h"

/* Reports that the servers may have, and that a loss of power took from the store. The clock would not number the next
 * one above them if it has gone back. */
enum {
    MOST_UNSAVED_REPORTS = 1000000
};

/* A worker touches only this, never the runner. */
struct AllocWork {
    Work work;
    AllocRunner *runner;
    NetworkPlace place;
    FolderAccess *access;
    char *dir, *previous_dir, *address;
    bool network_was_ready;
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
    disk_migration_cancel(runner);
    alloc_runner_wake(runner, true);
}

static AllocWork *alloc_work_of(Work *work)
{
    return CONTAINER_OF(work, AllocWork, work);
}

static void alloc_work_free(AllocWork **variable)
{
    AllocWork *work = *variable;
    work->runner->work = NULL;
    record_unref(work->place.node);
    record_unref(work->place.alloc);
    folder_access_free(work->access);
    free(work->dir);
    free(work->previous_dir);
    free(work->address);
    free(work);
}

static Error *run_secure(Work *work)
{
    AllocWork *self = alloc_work_of(work);
    TRY(folders_make(self->dir, alloc_group(self->place.alloc)));
    return folder_access_apply(self->access);
}

/* After a failure, the next start of a task tries again, and fails with the cause. */
static void on_secured(Work *work, Error *result)
{
    CLEANUP(alloc_work_free) AllocWork *self = alloc_work_of(work);
    AUTO_ERROR Error *error = result;
    if (self->runner->client->halted)
        return;
    if (error)
        log_warn("client", "allocation %s: %s", ID_TEXT(self->place.alloc->id), error->message);
    self->runner->secured = true;
    alloc_runner_wake(self->runner, false);
}

static Error *run_set_up(Work *work)
{
    AllocWork *self = alloc_work_of(work);
    TRY(run_secure(work));
    if (self->previous_dir)
        TRY(folders_inherit(self->dir, self->previous_dir, alloc_group(self->place.alloc)));
    return error_wrap(network_up(&self->place, &work->call, self->network_was_ready, &self->address),
                      "cannot set up the network");
}

static void on_set_up(Work *work, Error *result)
{
    CLEANUP(alloc_work_free) AllocWork *self = alloc_work_of(work);
    AUTO_ERROR Error *error = result;
    AllocRunner *runner = self->runner;
    AllocProgress *progress = runner->stored.progress;
    if (runner->client->halted)
        return;
    runner->prepared = !error;
    runner->secured |= !error;
    if (error)
        disk_health_note_failure(runner->client->disk_health, error);
    progress->network_ready = progress->holds_network && !error;
    if (self->address)
        text_set(&progress->address, self->address);
    if (error)
        log_warn("client", "allocation %s: %s", ID_TEXT(progress->id), error->message);
    VEC_EACH (task, &runner->tasks) {
        TaskContext context = task_runner_context(task);
        if (error && task->progress->step == STEP_STARTING && !task->unverified)
            task_on_start_failed(task->progress, &context, "Setup Failure", error);
    }
    alloc_runner_wake(runner, error || progress->holds_network);
}

static Error *run_release(Work *work)
{
    return network_down(&alloc_work_of(work)->place, &work->call);
}

static void on_released(Work *work, Error *result)
{
    CLEANUP(alloc_work_free) AllocWork *self = alloc_work_of(work);
    AUTO_ERROR Error *error = result;
    AllocProgress *progress = self->runner->stored.progress;
    if (self->runner->client->halted)
        return;
    if (error)
        log_warn("client", "allocation %s: cannot take all of its network down: %s", ID_TEXT(progress->id),
                 error->message);
    progress->holds_network = progress->network_ready = false;
    store_put(self->runner->client->store, &self->runner->stored, false);
    alloc_runner_wake(self->runner, false);
}

static Error *run_wipe(Work *work)
{
    return folders_wipe_secrets(alloc_work_of(work)->dir);
}

static void on_wiped(Work *work, Error *result)
{
    CLEANUP(alloc_work_free) AllocWork *self = alloc_work_of(work);
    AUTO_ERROR Error *error = result;
    if (self->runner->client->halted)
        return;
    if (error)
        log_warn("client", "secrets of an allocation that has ended are left for you to remove: %s", error->message);
    self->runner->wiped = true;
    alloc_runner_wake(self->runner, false);
}

static Error *run_remove(Work *work)
{
    return folders_remove(alloc_work_of(work)->dir);
}

static void on_removed(Work *work, Error *result)
{
    CLEANUP(alloc_work_free) AllocWork *self = alloc_work_of(work);
    AUTO_ERROR Error *error = result;
    AllocRunner *runner = self->runner;
    if (runner->client->halted)
        return;
    if (error)
        log_warn("client", "a part of an old allocation is left for you to remove: %s", error->message);
    runner->stored.progress->folder_removed = true;
    store_put(runner->client->store, &runner->stored, false);
    alloc_runner_wake(runner, false);
    collector_on_removed(runner->client->collector);
}

static const WorkKind set_up_kind = {"set-up", WORK_START, 2 * MINUTE, run_set_up, on_set_up, NULL};
/* Downloads may fill the queue for starts, and folders alone are quick. */
static const WorkKind quick_set_up_kind = {"set-up", WORK_QUICK, 0, run_set_up, on_set_up, NULL};
static const WorkKind secure_kind = {"set-up", WORK_QUICK, 0, run_secure, on_secured, NULL};
static const WorkKind wipe_kind = {"wiping secrets", WORK_STOP, 0, run_wipe, on_wiped, NULL};
static const WorkKind release_kind = {"release", WORK_STOP, 2 * MINUTE, run_release, on_released, NULL};
static const WorkKind remove_kind = {"removal", WORK_STOP, 0, run_remove, on_removed, NULL};

static void submit(AllocRunner *runner, const WorkKind *kind)
{
    Client *client = runner->client;
    const Alloc *alloc = runner->stored.alloc;
    const AllocRunner *previous = allocs_disk_donor(client, alloc);
    AllocWork *work = runner->work = NEW(AllocWork);
    *work = (AllocWork){
        .runner = runner,
        .place = {client->config, client->shim_path, record_ref(client->node), record_ref(alloc)},
        .access = kind->run == run_set_up || kind->run == run_secure ? folder_access_new(runner) : NULL,
        .dir = xstrdup(runner->dir),
        .previous_dir = previous && previous->settled ? xstrdup(previous->dir) : NULL,
        .network_was_ready = runner->stored.progress->network_ready,
    };
    workers_submit(client->workers, &work->work, kind, NULL);
}

/* Whether something outside the allocation holds the task back. */
static bool must_park(AllocRunner *runner, TaskRunner *task)
{
    Client *client = runner->client;
    if (!client->node || (task->needs_word && client->pulls_answered == 0))
        return true;
    if (client->stray_networks && !runner->prepared && group_network(alloc_group(runner->stored.alloc)))
        return true;
    const AllocRunner *obstacle = runner->prepared ? NULL : allocs_find_obstacle(client, runner->stored.alloc);
    if (obstacle && !runner->waited) {
        task_add_event(task->progress, clock_unix_ns(), "Task Setup", "Waiting for the allocation %.8s to stop",
                       ID_TEXT(obstacle->stored.alloc->id));
        runner->waited = runner->changed = true;
    }
    return obstacle || disk_migration_is_awaited(runner);
}

static void start_due_tasks(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    AllocProgress *progress = runner->stored.progress;
    shutdown_advance(runner);
    VEC_EACH (task, &runner->tasks) {
        if (task->progress->step != STEP_WAITING || !lifecycle_may_start(alloc_group(alloc), progress, task->progress))
            continue;
        if (must_park(runner, task)) {
            alloc_runner_park(runner);
            continue;
        }
        AUTO_FREE char *namespace_path = network_namespace_path(&runner->client->config->client, alloc);
        progress->holds_network = namespace_path != NULL;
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
    /* That a task is about to start is old news within milliseconds. */
    alloc_runner_queue_report(runner, status != CLIENT_PENDING || progress->health == HEALTH_BAD);
}

static bool is_any_starting(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks)
        if (task->progress->step == STEP_STARTING && !task->unverified)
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

static void set_up(AllocRunner *runner)
{
    bool must_prepare = !runner->prepared && is_any_starting(runner) && stored_is_saved(&runner->stored);
    /* One that an earlier agent began has no mounts after a reboot, and its templates wait for them. */
    bool must_secure = !runner->secured && has_folder(runner);
    if (must_prepare)
        submit(runner, runner->stored.progress->holds_network ? &set_up_kind : &quick_set_up_kind);
    else if (must_secure && runner->client->node)
        submit(runner, &secure_kind);
    else if (must_secure)
        alloc_runner_park(runner);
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

static void wind_down(AllocRunner *runner)
{
    Client *client = runner->client;
    const AllocProgress *progress = runner->stored.progress;
    VEC_EACH (task, &runner->tasks)
        if (!task_runner_is_idle(task))
            return;
    if (progress->holds_network) {
        submit(runner, &release_kind);
        return;
    }
    if (!runner->settled) {
        runner->settled = true;
        on_settled(client, runner);
    }
    if (!progress->folder_removed) {
        if (runner->evicted || progress->abandoned)
            submit(runner, &remove_kind);
        else if (!runner->wiped)
            submit(runner, &wipe_kind);
    } else if (is_forgettable(runner)) {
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
    if (alloc_services_advance(runner))
        judge_health(runner);
    if (runner->changed)
        publish(runner);
    VEC_EACH (task, &runner->tasks)
        task_runner_advance(task);
    if (runner->work || runner->migration || runner->changed)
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
    alloc_services_free(runner->services);
    disk_migration_free(runner->migration);
    alarm_free(runner->health_alarm);
    alarm_free(runner->time_limit);
    alarm_free(runner->drain_alarm);
    record_unref(runner->stored.alloc);
    record_unref(runner->stored.progress);
    free(runner->dir);
    free(runner);
}
