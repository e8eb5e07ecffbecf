/* Writes the files that hold a task's secrets. The task can write its folder, so paths go through base/os/beneath.h. */
#pragma once

#include <sys/types.h>

#include "base/data/error.h"

/* A reader sees the old content or the new. It is not synced, since each agent writes it anew. Blocks. */
MUST_USE Error *secret_file_replace(const char *task_dir, const char *path, mode_t mode, const void *data, size_t size);
