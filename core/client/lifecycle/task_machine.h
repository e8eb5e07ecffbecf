/* What happens to one task, as pure transitions of its TaskProgress: no clock, no I/O. The task runner reports what it
 * sees by these functions, and then does what the new stage calls for.
 *
 *   WAITING ─▶ STARTING ─▶ RUNNING ─▶ LINGERING ─▶ STOPPING ─▶ KILLING
 *      ▲          └───────────┴───────────┴────┬──────┴───────────┘ the run ends
 *      └───────────── BACKING_OFF ◀────────────┴─▶ DEAD
 */
#pragma once

#include "client/lifecycle/progress.h"
#include "orch/driver.h"

/* Everything else that a transition may read. */
typedef struct {
    int64_t now_ns;
    uint64_t random;
    const RestartPolicy *restart;
    bool runs_to_completion; /* an exit with status 0 is its end */
    int64_t kill_timeout_ns;
} TaskContext;

/* Only the last few events are kept. */
TaskEvent *task_add_event(TaskProgress *task, int64_t now_ns, const char *type, const char *format, ...)
    PRINTF_LIKE(4, 5);

static inline bool task_has_run(const TaskProgress *task)
{
    return task->stage >= STAGE_STARTING && task->stage <= STAGE_KILLING;
}

/* From WAITING. */
void task_on_due_to_start(TaskProgress *task, Id run_id);
/* From STARTING. */
void task_on_started(TaskProgress *task, const TaskContext *context);
/* From WAITING or STARTING. The restart policy applies only to an ERROR_UNAVAILABLE; any other error is final. */
void task_on_start_failed(TaskProgress *task, const TaskContext *context, const char *event_type, const Error *error);
/* While it has a run: the driver says that the run is not running. */
void task_on_exit(TaskProgress *task, const TaskContext *context, const OrchRunStatus *status);
/* While it has a run: a new agent finds that the run is gone without a status. That is not the task's fault. */
void task_on_vanished(TaskProgress *task, const TaskContext *context, const char *reason);
/* `deadline_ns` has passed. */
void task_on_deadline(TaskProgress *task, const TaskContext *context);

/* From RUNNING, once it is to restart: it serves no more, and is left alone for this long. */
void task_on_withdrawn(TaskProgress *task, const TaskContext *context, int64_t delay_ns);
/* If it is to restart and has not been asked to end yet, it waits for no delay. */
void task_on_restart_hurried(TaskProgress *task);
/* From LINGERING: it waits no longer. */
void task_on_due_to_end(TaskProgress *task, const TaskContext *context);

/* Whether its present run is ending, or about to, so that it can start again. */
static inline bool task_is_restarting(const TaskProgress *task)
{
    return task->intent == INTENT_RESTART || task->intent == INTENT_RETRY;
}

/* These may come at any stage. The last two leave a task that runs in RUNNING, for task_on_withdrawn: its delay depends
 * on which others restart with it. */
void task_on_stop(TaskProgress *task, const TaskContext *context, int64_t delay_ns);
/* Does not count against the restart policy. A task that is dead starts again. */
void task_on_restart(TaskProgress *task, const TaskContext *context, const char *reason);
/* Ends a task that runs, as if it had failed. */
void task_on_sick(TaskProgress *task, const TaskContext *context, const char *reason);
