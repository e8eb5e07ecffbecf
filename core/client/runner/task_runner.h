/* Runs one task of an allocation, for that allocation's runner. */
#pragma once

#include "client/context/runners.h"

TaskRunner *task_runner_new(AllocRunner *owner, TaskProgress *progress, bool restored);
void task_runner_free(TaskRunner *runner);
/* Moves it to the present instance of its driver, if there is one, and has its run inspected. */
void task_runner_rebind(TaskRunner *runner);
void task_runner_begin_start(TaskRunner *runner);
/* Submits the call that its stage needs, if none is in flight. */
void task_runner_advance(TaskRunner *runner);
/* Whether it is dead, the driver holds nothing of it, and its steps are released. */
bool task_runner_is_idle(const TaskRunner *runner);
