/* The clocks. Code that decides takes the time as an argument instead. */
#pragma once

#include <time.h>

#include "base/data/units.h"

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t clock_unix_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

static inline int64_t clock_monotonic_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

/* As the monotonic one, but it also runs while the machine is suspended. */
static inline int64_t clock_boot_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

/* The wall clock counts as stepped once it is this far from where elapsed time would have it. */
#define CLOCK_STEP SECOND

/* Moves a time by a step of its clock. 0 stands for none, and stays. */
static inline void time_shift(int64_t *time_ns, int64_t step_ns)
{
    *time_ns = *time_ns ? saturating_add(*time_ns, step_ns) : 0;
}

/* A delay as a libuv timer wants it, rounded up. */
static inline uint64_t timer_ms(int64_t delay_ns)
{
    return delay_ns > 0 ? (uint64_t)(delay_ns - 1) / MILLISECOND + 1 : 0;
}
