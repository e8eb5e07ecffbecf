/* A thread that notices when runs end, and releases their shims. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "plugin/process/shim_pool.h"

typedef struct Watcher Watcher;
typedef void WatchEnded(void *context, const char *run_id, bool shim_lives);

/* `on_end` runs on the watcher's thread, which starts with the first watch. */
Watcher *watcher_new(ShimPool *pool, WatchEnded *on_end, void *context);
void watcher_free(Watcher *watcher);

/* Takes `control_fd`, the writing end of the shim's control FIFO. Unless the run `is_new`, a run that is watched
 * already is left as it is. */
MUST_USE Error *watcher_add(Watcher *watcher, const char *run_id, int control_fd, pid_t shim, bool is_new);
bool watcher_has(Watcher *watcher, const char *run_id);
