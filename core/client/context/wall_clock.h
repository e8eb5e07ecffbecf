/* A client keeps its times by the wall clock, since they must outlast a reboot. When that clock is stepped, every time
 * that a deadline counts from is moved with it, so that deadlines keep to elapsed time. */
#pragma once

#include "client/context/context.h"

typedef void ClockStepped(Client *client, int64_t step_ns);

WallClock *wall_clock_new(Client *client, ClockStepped *stepped);
void wall_clock_free(WallClock *clock);

/* The time, for whatever a deadline counts from or is compared with. Call it before reading the other time. */
int64_t client_now_ns(Client *client);
