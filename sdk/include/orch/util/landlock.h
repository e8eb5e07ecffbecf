/* Keeps a process to some files, with Landlock. It needs no privilege and changes no path, unlike orch/util/sandbox.h.
 * It cannot be undone, so it is for a launcher, just before that runs the task. On failure these set errno. */
#pragma once

#include <stdbool.h>

#include "orch/util/base.h"

ORCH_BEGIN_C

/* 0 if the kernel has no Landlock. */
int orch_landlock_version(void);
/* A descriptor for rules that allow nothing yet, or -1. */
int orch_landlock_new(void);
/* Allows reading and running what is beneath a path. One that is missing, or out of the user's reach, is passed over.
 */
bool orch_landlock_allow(int rules, const char *path, bool writable);
/* For this thread and all that it starts, which can gain no privileges either. */
bool orch_landlock_enforce(int rules);

ORCH_END_C
