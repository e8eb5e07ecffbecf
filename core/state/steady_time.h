/* Steady time: the cluster's own time, on which every deadline runs. It starts out as the wall clock's, and goes on at
 * the same pace when a server's wall clock is stepped or a server with another time comes to lead. Each command says by
 * how much the leader's wall clock was then ahead of it, which is its `clock_offset_ns`.
 *
 * Deadlines are stored in steady time. Times that are there to be shown are stored by the wall clock. */
#pragma once

#include "model/record/record.h"

/* From the command at `index` on, the offset was this. */
typedef struct {
    Record record;
    int64_t index, offset_ns;
} ClockStep;
typedef VEC(ClockStep *) ClockSteps; /* oldest first */
extern const Type clock_step_type;

/* The offset of the command at this index. */
int64_t clock_steps_offset_at(const ClockSteps *steps, int64_t index);
/* Adds a step if the offset has changed. */
void clock_steps_note(ClockSteps *steps, int64_t index, int64_t offset_ns);
