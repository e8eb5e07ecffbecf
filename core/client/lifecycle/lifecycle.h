/* The order in which a group's tasks start and stop, and what their states add up to. Pure: no clock, no I/O. */
#pragma once

#include "client/lifecycle/progress.h"

typedef enum {
    ROLE_PRESTART,
    ROLE_MAIN,
    ROLE_POSTSTART,
    ROLE_POSTSTOP,
} TaskRole;

TaskRole task_role(const Task *task);
bool task_is_sidecar(const Task *task);
/* Whether an exit with status 0 is the end of it. */
bool task_runs_to_completion(const Job *job, const Task *task);

typedef enum {
    STOP_NOT,
    STOP_ALLOC, /* `stop_ns` is set */
    STOP_SIBLING_FAILED,
    STOP_LEADER_DEAD,
    STOP_MAIN_TASKS_DEAD, /* it is a sidecar */
} StopCause;

/* Whether a task must be told to stop now. The leader goes first, and sidecars last. `culprit` gets the name of the
 * task that failed or led. */
StopCause lifecycle_stop_cause(const Group *group, const AllocProgress *alloc, const TaskProgress *task,
                               const char **culprit);
/* Whether its tasks are being stopped for any of those causes. */
bool lifecycle_is_ending(const Group *group, const AllocProgress *alloc);
/* Whether the group serves nothing for the moment, since each main task that runs is about to restart. */
bool lifecycle_is_restarting(const Group *group, const AllocProgress *alloc);
/* Whether a task whose delay before a restart is over may now be asked to end. The order is that of a stop. */
bool lifecycle_may_end_for_restart(const Group *group, const AllocProgress *alloc, const TaskProgress *task);
/* Whether it is a waiting task's turn. */
bool lifecycle_may_start(const Group *group, const AllocProgress *alloc, const TaskProgress *task);
/* An allocation has ended only once all its tasks have, so that its resources are really free. */
ClientStatus lifecycle_status(const AllocProgress *alloc);
