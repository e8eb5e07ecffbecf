/* The periodic jobs, ordered by their next launch. */
#include "server/periodic.h"

#include <inttypes.h>

#include "base/os/clock.h"
#include "base/os/log.h"
#include "model/cluster/reschedule.h"
#include "model/job/cron.h"

/* In jobs looked at. A cron line is parsed, and its job's time zone read from disk. */
enum {
    LOAD_EFFORT = 20000,
    CRON_LINE_EFFORT = 100
};

typedef struct {
    Job *job;
    Cron *cron;
    int64_t due_ns;   /* 0 while it is not in the timetable */
    int64_t after_ns; /* the time that `due_ns` follows */
    int64_t last_launch_ns;
} Schedule;

struct Periodics {
    State *state;
    Random random;
    Hash by_revision;
    Tree timetable;
    int64_t latest_after_ns; /* no schedule's is later */
    JobRow *next_to_load;    /* NULL once every job is in the timetable */
};

static uint64_t due_time(const void *schedule)
{
    return (uint64_t)((const Schedule *)schedule)->due_ns;
}

static int compare_revisions(const void *a, const void *b)
{
    return COMPARE(((const Schedule *)a)->job->revision, ((const Schedule *)b)->job->revision);
}

static void set_due(Periodics *periodics, Schedule *schedule, int64_t due_ns)
{
    if (schedule->due_ns)
        tree_remove(&periodics->timetable, schedule);
    schedule->due_ns = due_ns;
    if (due_ns)
        tree_put(&periodics->timetable, schedule);
}

static void schedule_after(Periodics *periodics, Schedule *schedule, int64_t after_ns)
{
    schedule->after_ns = after_ns;
    periodics->latest_after_ns = MAX(periodics->latest_after_ns, after_ns);
    set_due(periodics, schedule, cron_next(schedule->cron, after_ns));
}

/* A clock that was ahead has left times in the future. Nothing waits for those to come. */
static void follow_clock_back(Periodics *periodics, int64_t now_ns)
{
    if (periodics->latest_after_ns <= now_ns + CLOCK_STEP || !state_has(periodics->state, CHANGE_STEADY_TIME))
        return;
    periodics->latest_after_ns = now_ns;
    HASH_EACH (slot, &periodics->by_revision) {
        Schedule *schedule = slot->value;
        if (schedule->after_ns > now_ns)
            schedule_after(periodics, schedule, now_ns);
    }
}

static void schedule_free(Periodics *periodics, Schedule *schedule)
{
    if (!schedule)
        return;
    set_due(periodics, schedule, 0);
    cron_free(schedule->cron);
    record_unref(schedule->job);
    free(schedule);
}

static void track(Periodics *periodics, const JobRow *row)
{
    Job *job = job_row_job(row);
    if (!job || !job->periodic || !job->periodic->enabled || job->stop || (job->parameterized && !job->dispatched))
        return;
    Schedule *schedule = hash_get(&periodics->by_revision, &job->revision, sizeof job->revision);
    if (!schedule) {
        Cron *cron = NULL;
        if (log_failure(
                LEVEL_ERROR, "periodic",
                error_wrap(cron_new(job->periodic, &cron), "job \"%s\" cannot be launched by this server", job->id)))
            return;
        schedule = xmemdup(&(Schedule){record_ref(job), .cron = cron}, sizeof *schedule);
        hash_put(&periodics->by_revision, &job->revision, sizeof job->revision, schedule);
    }
    schedule->last_launch_ns = row->last_launch_ns;
    schedule_after(periodics, schedule, MAX(row->last_launch_ns, job->submit_time_ns));
}

static void changed(void *context, const Change *change)
{
    Periodics *periodics = context;
    if (change->table != TABLE_JOBS)
        return;
    const Job *before = job_row_job(change->before);
    if (before && before->periodic && before != job_row_job(change->after))
        schedule_free(periodics, hash_remove(&periodics->by_revision, &before->revision, sizeof before->revision));
    track(periodics, change->after);
}

/* Goes on through the jobs that were there before this leader, for some milliseconds. */
static void load_some(Periodics *periodics)
{
    AUTO_RECORD JobRow *from = TAKE(periodics->next_to_load);
    TreeCursor cursor;
    JobRow *row = tree_seek(&periodics->state->tables[TABLE_JOBS], from, &cursor);
    for (size_t effort = 0; row && effort < LOAD_EFFORT; row = tree_next(&cursor), effort++) {
        const Job *job = job_row_job(row);
        if (!job || !job->periodic)
            continue;
        effort += CRON_LINE_EFFORT * MAX(job->periodic->specs.count, 1U);
        track(periodics, row);
    }
    periodics->next_to_load = row ? record_ref(row) : NULL;
}

Periodics *periodics_new(State *state, Random random)
{
    static const TreeOrder order = {.prefix = due_time, .compare = compare_revisions};
    static const StateObserver observer = {.changed = changed};
    Periodics *periodics = NEW(Periodics);
    *periodics = (Periodics){state, random, .timetable = {.order = &order}};
    load_some(periodics);
    state_observe(state, &observer, periodics);
    return periodics;
}

void periodics_free(Periodics *periodics)
{
    if (!periodics)
        return;
    state_forget_observer(periodics->state, periodics);
    record_unref(periodics->next_to_load);
    HASH_EACH (slot, &periodics->by_revision)
        schedule_free(periodics, slot->value);
    hash_free(&periodics->by_revision);
    free(periodics);
}

int64_t periodics_next_time(const Periodics *periodics)
{
    if (periodics->next_to_load)
        return 0;
    const Schedule *first = tree_first(&periodics->timetable);
    return first ? first->due_ns : NEVER;
}

LaunchChild *periodic_child(const Job *parent, int64_t time_ns, Id eval_id)
{
    LaunchChild *command = record_new(&launch_child_type);
    command->namespace_name = xstrdup(parent->namespace_name);
    command->parent_id = xstrdup(parent->id);
    command->child_id = xasprintf("%s/periodic-%" PRId64, parent->id, time_ns / SECOND);
    command->parent_revision = parent->revision;
    command->eval_id = eval_id;
    return command;
}

LaunchChild *periodics_launch(Periodics *periodics, int64_t now_ns)
{
    if (periodics->next_to_load) {
        load_some(periodics);
        return NULL;
    }
    follow_clock_back(periodics, now_ns);
    Schedule *first = tree_first(&periodics->timetable);
    if (!first || first->due_ns > now_ns)
        return NULL;
    LaunchChild *command = periodic_child(first->job, first->due_ns, id_from(&periodics->random));
    command->due_ns = first->due_ns;
    command->future_launch_ns = first->due_ns <= first->last_launch_ns ? first->last_launch_ns : 0;
    log_failure(
        LEVEL_WARN, "periodic",
        error_wrap(namespace_check_limits(state_namespace(periodics->state, command->namespace_name), first->job),
                   "a launch of job \"%s\" is skipped", first->job->id));
    set_due(periodics, first, 0);
    return command;
}
