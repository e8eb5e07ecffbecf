/* An allocation's folder:
 *
 *     alloc/{data,logs,tmp}      shared by its tasks
 *     TASK/{local,secrets,tmp}   one for each task
 *
 * These calls block, and all are safe to repeat. */
#pragma once

#include "model/cluster/alloc.h"

MUST_USE Error *folders_make(const char *dir, const Group *group);
/* Moves alloc/data and each task's local/ here from an earlier allocation's folder, as far as that has them. */
MUST_USE Error *folders_inherit(const char *dir, const char *previous_dir, const Group *group);
/* For an allocation that has ended: empties and unmounts its tasks' secrets folders. */
MUST_USE Error *folders_wipe_secrets(const char *dir);
/* Removes an allocation's folder, with its mounts. */
MUST_USE Error *folders_remove(const char *dir);
/* Removes anything in one. Works even where a task has taken away the permission to write. */
MUST_USE Error *folders_remove_tree(const char *dir);

/* Whether a path without links, relative to the allocation's folder, is a task's secrets folder or in one. */
bool folders_is_secret(const char *path);
