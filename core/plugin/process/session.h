/* Runs a command beside a task, on a user's streams or on a terminal, under a shim that ends with the agent. */
#pragma once

#include "plugin/process/launch.h"

/* `launch` needs only its path, task and process. Blocks until the command has ended. See OrchProcesses.exec. */
MUST_USE Error *session_run(const Launch *launch, OrchCall *call, const OrchCommand *command, int *exit_code);
