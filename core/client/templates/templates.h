/* A task's templates: holds its start until their files are written, and keeps those up to date while it lives. */
#pragma once

#include "client/context/runners.h"

/* For a task that is about to start, and has its artifacts. If it is not `ready`, its runner is woken when it may be.
 */
MUST_USE Error *templates_prepare(TaskRunner *runner, bool *ready);
/* Does what the task's stage calls for. Once the task is dead, this frees runner->templates as soon as it can. */
void templates_advance(TaskRunner *runner);
/* For a task that runs: false until a new agent has read back what its templates set. The allocation is woken then. */
bool templates_env_is_known(const TaskRunner *runner);
/* Only when it has no work in flight. Accepts NULL. */
void templates_free(TaskTemplates *templates);
