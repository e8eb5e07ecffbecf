/* The ports that a task's config names. */
#pragma once

#include "orch/call.h"
#include "orch/task.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* The task's port with this label. `key` is the key of the config that names it, for the error. */
const OrchPort *orch_port_find(OrchCall *call, const OrchTask *task, const char *key, const char *label);
/* The number that an item of a port_map gives. Fails the call, and returns 0, if it is not a port's. */
int orch_port_mapped(OrchCall *call, const OrchValue *item);

ORCH_END_C
