/* A client keeps its times by the wall clock, since they must outlast a reboot. When that clock is stepped, every time
 * that a deadline counts from is moved with it, so that deadlines keep to elapsed time. */
#pragma once

#include "client/internal.h"

WallClock *wall_clock_new(Client *client);
void wall_clock_free(WallClock *clock);

/* The time, for whatever a deadline counts from or is compared with. Call it before reading the other time. */
int64_t client_now_ns(Client *client);
/* For progress that an earlier agent stored: follows a clock that has gone back since. */
void wall_clock_restore(Client *client, AllocProgress *progress);
