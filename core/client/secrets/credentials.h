/* A task's stored credentials, and the call that has the servers sign one. */
#pragma once

#include "client/context/runners.h"
#include "model/job/identities.h"

/* Whether it has started and not ended. While it starts, `prepare` sees to its credentials. */
static inline bool task_needs_upkeep(const TaskProgress *task)
{
    return task->stage > STAGE_STARTING && task->stage < STAGE_DEAD;
}

/* NULL until it has been got. */
Credential *task_credential(const TaskRunner *runner, const char *name);
/* Takes the lease. With NULL for the secret, only the lease changes. */
void task_keep_credential(TaskRunner *runner, const char *name, const char *secret, Lease *lease);
void task_drop_credential(TaskRunner *runner, const char *name);

/* NULL if no server can be reached. */
RpcCall *identity_request(TaskRunner *runner, const char *name, RpcDone *done, void *context);
/* Takes the arguments of that RpcDone. */
MUST_USE Error *identity_read_reply(Error *failure, const void *data, size_t size, SignReply **reply);
MUST_USE Error *error_no_server(void);
/* Whether the servers will not sign it however long the task waits, as for an allocation that they count as lost. */
bool identity_is_refused(const Error *error);

/* A copy of a message about the task, without the secrets that it may quote from the task's configuration. */
char *task_redact(const TaskRunner *runner, const char *message);
