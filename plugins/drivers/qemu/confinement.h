/* An image can name other files: a backing file, a data file, extents. qemu opens them all, so it is kept to the files
 * that the task may have. */
#pragma once

#include "orch/task.h"
#include "orch/util/text.h"

/* Adds the options of orch-qemu-launcher that say what this `program` may open. */
void confinement_describe(const OrchValue *settings, const OrchTask *task, const char *program, OrchStrings *args);
