/* An image can name other files: a backing file, a data file, extents. qemu opens them all, so it is kept to the files
 * that the task may have. */
#pragma once

#include <sys/syscall.h>

#include "drivers/exec/words.h"
#include "drivers/helpers.h"

/* Below 1 if the kernel has no Landlock. */
static inline long landlock_version(void)
{
    const unsigned ask_version = 1;
    return syscall(SYS_landlock_create_ruleset, NULL, 0, ask_version);
}

/* Adds the options of orch-qemu-launcher that say what this `program` may open. */
void confinement_describe(const OrchValue *settings, const OrchTask *task, const char *program, Words *args);
