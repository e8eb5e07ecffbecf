/* Takes one runner through a table of steps, and back. Everything here is called on the loop. */
#pragma once

#include "client/steps/step.h"

typedef struct StepWalk StepWalk;

/* `steps` ends with NULL. Once `*halted` is true, jobs that end are only freed. */
StepWalk *step_walk_new(const RunnerStep *const *steps, void *runner, Workers *workers, const bool *halted);
/* Only with no job in flight, or once the workers have stopped. */
void step_walk_free(StepWalk *walk);
/* Where a step of the table may keep a pointer for this runner. NULL at first. */
void **step_walk_state(StepWalk *walk, const RunnerStep *step);

/* Called when a trip to a worker has ended, and when a step has failed, which may be before the walk's function has
 * returned. `failed` and `error` are both NULL or both set. */
typedef void StepsProgressed(void *runner, const RunnerStep *failed, const Error *error);

/* These three go as far as they can without blocking, and return whether all is done. If not, call them again after
 * `progressed`, or when the runner is woken. */

/* After a failure, the next call begins with the step that failed. */
bool step_walk_prepare(StepWalk *walk, StepsProgressed *progressed);
/* Prepares only the steps that are needed to adopt. step_walk_prepare does those again. */
bool step_walk_adopt(StepWalk *walk, StepsProgressed *progressed);
/* Releases the steps that are due by `time`. One that has been released must be prepared again. */
bool step_walk_release(StepWalk *walk, ReleaseTime time, StepsProgressed *progressed);

/* Whether every step has been released since the last one was prepared. */
bool step_walk_is_released(const StepWalk *walk);
/* Whether a job is in flight. */
bool step_walk_is_busy(const StepWalk *walk);
/* Asks a preparation that is in flight to end, as a failure. A release is left to finish. */
void step_walk_cancel(StepWalk *walk);

/* Each calls that function of every step, in order. The first stops at a step that says yes. */
bool step_walk_delays_start(StepWalk *walk, TaskProgress *task);
void step_walk_note_intent(StepWalk *walk);
void step_walk_advance(StepWalk *walk);
