/* Turns a task into what its driver is told. Make and free these on the loop; in between, any thread may read them. */
#pragma once

#include "client/context/runners.h"
#include "client/environment/environment.h"

typedef struct {
    OrchTask task;
    const Alloc *alloc; /* what `task` borrows from... */
    VEC(void *) blocks; /* ...and what it owns */
} TaskSpec;

/* The task's environment, with paths as the task sees them or, with `host_paths`, as the host does. */
Environment task_environment(const TaskRunner *runner, bool host_paths);
/* The same with these variables, which may be NULL, in place of what its templates set. */
Environment task_environment_with(const TaskRunner *runner, bool host_paths, const StringMap *rendered);

/* Needs a driver and a node. Fails if the task's configuration does not suit the driver. */
MUST_USE Error *task_spec_new(const TaskRunner *runner, TaskSpec **spec);
void task_spec_free(TaskSpec *spec);
