/* Keeps a reference to each large job that leaves the state, until it is the last: allocations, events and pinned views
 * may hold the job for longer. */
#include "server/job_disposal.h"

#include "base/loop/alarm.h"
#include "base/loop/deferred_free.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"

#define SLICE (4 * MILLISECOND)
enum {
    LEAST_TASKS = 16,
    LOOK_MS = 1000,
};

struct JobDisposal {
    State *state;
    VEC(Job *) jobs;
    size_t next; /* to be looked at */
    Alarm *look;
};

static bool is_large(const Job *job)
{
    size_t tasks = 0;
    for (size_t at = 0; at < job->groups.count && tasks < LEAST_TASKS; at++)
        tasks += job->groups.items[at]->tasks.count;
    return tasks >= LEAST_TASKS;
}

static bool row_has(const JobRow *row, const Job *job)
{
    for (size_t at = 0; row && at < row->versions.count; at++)
        if (row->versions.items[at]->job == job)
            return true;
    return false;
}

static void changed(void *context, const Change *change)
{
    JobDisposal *disposal = context;
    if (change->table != TABLE_JOBS || !change->before)
        return;
    const JobRow *before = change->before;
    VEC_EACH (version, &before->versions) {
        if (!is_large(version->job) || row_has(change->after, version->job))
            continue;
        if (!disposal->jobs.count)
            alarm_set(disposal->look, LOOK_MS);
        vec_push(&disposal->jobs, record_ref(version->job));
    }
}

static void free_some(void *context)
{
    LOOP_ACTIVITY("freeing jobs");
    JobDisposal *disposal = context;
    int64_t end_ns = clock_monotonic_ns() + SLICE;
    while (disposal->next < disposal->jobs.count && clock_monotonic_ns() < end_ns) {
        Job **job = &disposal->jobs.items[disposal->next];
        if ((*job)->record.references > 1) {
            disposal->next++;
            continue;
        }
        record_unref(*job);
        *job = vec_last(&disposal->jobs);
        disposal->jobs.count--;
        freed_blocks_merge();
    }
    if (disposal->next == disposal->jobs.count)
        disposal->next = 0;
    if (disposal->jobs.count)
        alarm_set(disposal->look, clock_monotonic_ns() < end_ns ? LOOK_MS : 1);
}

JobDisposal *job_disposal_start(uv_loop_t *loop, State *state)
{
    static const StateObserver observer = {.changed = changed};
    JobDisposal *disposal = NEW(JobDisposal);
    *disposal = (JobDisposal){state, .look = alarm_new(loop, free_some, disposal)};
    state_observe(state, &observer, disposal);
    return disposal;
}

void job_disposal_stop(JobDisposal *disposal)
{
    if (!disposal)
        return;
    state_forget_observer(disposal->state, disposal);
    records_free(&disposal->jobs);
    alarm_free(disposal->look);
    free(disposal);
}
