/* Notices a step of the wall clock, and moves the allocations' times by as much. */
#include "client/wall_clock.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/services.h"

/* An idle node looks this often, so that what it stores is right if it is restarted. */
enum {
    CHECK_INTERVAL_MS = 5000
};

struct WallClock {
    Client *client;
    Alarm *check;
    int64_t boot_ns; /* when the machine booted, by the wall clock */
};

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
    VEC_EACH (task, &runner->tasks) {
        time_shift(&task->armed_ns, step_ns);
        time_shift(&task->sampled_ns, step_ns);
    }
    alloc_services_shift_times(runner, step_ns);
    alloc_runner_wake(runner, true);
}

int64_t client_now_ns(Client *client)
{
    WallClock *clock = client->wall_clock;
    int64_t now_ns = clock_unix_ns(), step_ns = now_ns - clock_boot_ns() - clock->boot_ns;
    if (llabs(step_ns) <= CLOCK_STEP)
        return now_ns;
    log_warn("client", "the clock has moved %s by %s; deadlines keep to elapsed time", step_ns > 0 ? "forward" : "back",
             duration_format(llabs(step_ns) / SECOND * SECOND).text);
    clock->boot_ns += step_ns;
    HASH_EACH (slot, &client->allocs)
        shift_runner(slot->value, step_ns);
    return now_ns;
}

void wall_clock_restore(Client *client, AllocProgress *progress)
{
    int64_t ahead_ns = progress->changed_ns - client_now_ns(client);
    if (ahead_ns > 0)
        shift_progress(progress, -ahead_ns);
}

static void check(void *context)
{
    WallClock *clock = context;
    client_now_ns(clock->client);
    alarm_set(clock->check, CHECK_INTERVAL_MS);
}

WallClock *wall_clock_new(Client *client)
{
    WallClock *clock = NEW(WallClock);
    *clock = (WallClock){client, alarm_new(client->loop, check, clock), clock_unix_ns() - clock_boot_ns()};
    alarm_set(clock->check, CHECK_INTERVAL_MS);
    return clock;
}

void wall_clock_free(WallClock *clock)
{
    if (clock)
        alarm_free(clock->check);
    free(clock);
}
