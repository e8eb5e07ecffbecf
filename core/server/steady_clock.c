/* Tells a step of the wall clock from the passing of time. */
#include "server/steady_clock.h"

#include "base/os/clock.h"

ClockReading steady_clock_read(SteadyClock *clock, const State *state, int64_t wall_ns, int64_t boot_ns)
{
    if (!state_cluster(state) || !state_has(state, CHANGE_STEADY_TIME)) {
        /* Deadlines follow the wall clock until then, so steady time must begin where that has got to. */
        *clock = (SteadyClock){0};
        return (ClockReading){wall_ns, 0, wall_ns};
    }
    int64_t logged_ns = state_clock_offset_ns(state);
    /* Only the wall clock knows how long no server was running. */
    if (!clock->is_set)
        steady_clock_follow(clock, wall_ns - logged_ns, boot_ns);
    if (clock->origin_ns + boot_ns < state_steady_ns(state) - CLOCK_STEP)
        steady_clock_follow(clock, state_steady_ns(state), boot_ns);

    int64_t measured_ns = wall_ns - (clock->origin_ns + boot_ns);
    if (llabs(measured_ns - logged_ns) <= CLOCK_STEP)
        clock->offset_ns = logged_ns;
    else if (llabs(measured_ns - clock->offset_ns) > CLOCK_STEP)
        clock->offset_ns = measured_ns;
    return (ClockReading){wall_ns, clock->offset_ns, wall_ns - clock->offset_ns};
}

void steady_clock_follow(SteadyClock *clock, int64_t steady_ns, int64_t boot_ns)
{
    clock->is_set = true;
    clock->origin_ns = steady_ns - boot_ns;
}
