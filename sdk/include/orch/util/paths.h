/* Checks on the paths that a job names, for a driver that opens them with the agent's rights. A `real_path` is one that
 * realpath gave: it has no links and no dots. */
#pragma once

#include "orch/call.h"
#include "orch/task.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* Whether it is the folder, or lies in it. */
bool orch_path_is_beneath(const char *real_path, const char *folder);
bool orch_path_is_in_allocation(const char *real_path, const OrchTask *task);
/* Whether it is in the allocation, and another task of the group may be able to change where it leads. */
bool orch_path_is_shared(const char *real_path, const OrchTask *task);
/* Opens it with O_PATH. Returns -1, with errno set, if that fails or a link has come into it since it was checked. With
 * `create`, what is missing is made a folder. */
int orch_open_without_links(const char *real_path, bool create);

/* Removes a file, or a folder of any depth, as unlinkat names it. It follows no link, and stops at a mount with EBUSY.
 * Nothing may be writing there. Succeeds if there is no such file; otherwise it sets errno, and does not fail the call,
 * which may be NULL, and whose deadline it renews. Since 1.1. */
bool orch_remove_tree(OrchCall *call, int parent, const char *name);

ORCH_END_C
