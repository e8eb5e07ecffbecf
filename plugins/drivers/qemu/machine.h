/* The command line that makes a task's virtual machine. */
#pragma once

#include "orch/task.h"
#include "orch/util/text.h"

/* In the task's folder. qemu runs there, so the folder's own path may be longer than a socket's can. */
#define MONITOR_SOCKET "qmp.sock"

/* Checks the config against what the operator allows, and adds the options to `args`. With `only_raw`, the image is
 * taken as a raw disk, which can name no other file. */
bool machine_describe(const OrchValue *settings, OrchCall *call, const OrchTask *task, bool only_raw,
                      OrchStrings *args);
