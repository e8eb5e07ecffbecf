/* A server's reading of steady time (see state/steady_time.h). It is handed the machine's clocks, and reads none. */
#pragma once

#include "state/state.h"

/* A zeroed one takes its time from the state and the wall clock when it is next read. */
typedef struct {
    bool is_set;
    int64_t origin_ns; /* steady time at this machine's boot */
    int64_t offset_ns; /* of the last reading */
} SteadyClock;

typedef struct {
    int64_t wall_ns, offset_ns, steady_ns;
} ClockReading;

ClockReading steady_clock_read(SteadyClock *clock, const State *state, int64_t wall_ns, int64_t boot_ns);
/* Takes over the leader's time, so that it runs on unbroken if this server comes to lead. */
void steady_clock_follow(SteadyClock *clock, int64_t steady_ns, int64_t boot_ns);
