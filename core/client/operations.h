/* What a user can ask of an allocation on its node. */
#pragma once

#include "client/context/runners.h"

/* One whose folder is still here. */
MUST_USE Error *operation_find_alloc(const Client *client, const char *id, AllocRunner **runner);

/* With no name: the tasks that run, or with `all_tasks` the whole lifecycle from its beginning. */
MUST_USE Error *operation_restart(AllocRunner *runner, const char *task_name, bool all_tasks, bool no_shutdown_delay);
/* Removes the folder of an allocation that has ended. */
MUST_USE Error *operation_collect(AllocRunner *runner);

/* Owns the error. Without one, it may take the bytes of `json`. Not called if the function that took it fails. */
typedef void OperationDone(void *context, Error *error, Buf *json);

/* These two apply to the named task, or with no name to all that run. */
MUST_USE Error *operation_signal(AllocRunner *runner, const char *task_name, const char *signal, OperationDone *done,
                                 void *context);
/* May call `done` before it returns. */
MUST_USE Error *operation_stats(AllocRunner *runner, const char *task_name, OperationDone *done, void *context);
void operation_host_stats(Client *client, OperationDone *done, void *context);
