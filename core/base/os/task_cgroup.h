/* Tells the cgroups of isolated tasks from others, by their names in the hierarchy of version 2. */
#pragma once

#include <stdint.h>

#include "base/data/error.h"

/* Whether the cgroup with this id is an isolated task's or a container's, or below one. One that holds this very
 * process does not count. It reads the whole hierarchy, so call it off the loop. */
MUST_USE Error *cgroup_is_isolated_task(uint64_t id, bool *is_task);
