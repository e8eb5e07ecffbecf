/* Moves the allocations' times when the wall clock is stepped. */
#include "client/runner/clock_step.h"

#include "base/os/clock.h"
#include "client/context/wall_clock.h"
#include "client/steps/services.h"

static void shift_progress(AllocProgress *progress, int64_t step_ns)
{
    time_shift(&progress->began_ns, step_ns);
    time_shift(&progress->stop_ns, step_ns);
    time_shift(&progress->changed_ns, step_ns);
    VEC_EACH (task, &progress->tasks) {
        time_shift(&task->deadline_ns, step_ns);
        time_shift(&task->interval_start_ns, step_ns);
        time_shift(&task->state->started_ns, step_ns);
        time_shift(&task->state->finished_ns, step_ns);
    }
}

static void shift_runner(AllocRunner *runner, int64_t step_ns)
{
    time_shift(&runner->settled_ns, step_ns);
    if (runner->stored.progress->status >= CLIENT_COMPLETE)
        return;
    shift_progress(runner->stored.progress, step_ns);
    time_shift(&runner->judging_began_ns, step_ns);
    time_shift(&runner->restarted_ns, step_ns);
    VEC_EACH (task, &runner->tasks) {
        time_shift(&task->armed_ns, step_ns);
        time_shift(&task->sampled_ns, step_ns);
    }
    alloc_services_shift_times(runner, step_ns);
    alloc_runner_wake(runner, true);
}

void clock_step_apply(Client *client, int64_t step_ns)
{
    HASH_EACH (slot, &client->allocs)
        shift_runner(slot->value, step_ns);
}

void clock_step_restore(Client *client, AllocProgress *progress)
{
    int64_t ahead_ns = progress->changed_ns - client_now_ns(client);
    if (ahead_ns > 0)
        shift_progress(progress, -ahead_ns);
}
