/* Commands to a running qemu, over QMP. */
#pragma once

#include "orch/call.h"

/* Runs a command that has no arguments. Fails, with the cause, if qemu does not do it within a few seconds. */
bool monitor_execute(OrchCall *call, const char *socket_path, const char *command);
