/* Moves the allocations' times when the wall clock is stepped: see wall_clock.h. */
#pragma once

#include "client/context/wall_clock.h"

ClockStepped clock_step_apply;
/* For progress that an earlier agent stored: follows a clock that has gone back since. */
void clock_step_restore(Client *client, AllocProgress *progress);
