/* Which devices the processes of a cgroup may use. */
#pragma once

#include "orch/task.h"
#include "orch/util/base.h"

/* None for a task from a host of ABI 1.0. */
const OrchDeviceNode *const *orch_task_device_nodes(const OrchTask *task);
/* Allows only these, and those that every sandbox has. `folder` is of version 1's controller "devices", or else of
 * version 2. On failure it sets errno. */
bool cgroup_limit_devices(int version, const char *folder, const OrchDeviceNode *nodes, size_t count);
