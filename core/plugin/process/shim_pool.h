/* The shims that this process has started for runs. One whose short run has ended waits a moment in its supervisor's
 * pool for another, since starting a shim is a fifth of what a short task costs. Any thread may call. */
#pragma once

#include "plugin/process/launch.h"

typedef struct ShimPool ShimPool;

ShimPool *shim_pool_new(void);
/* Ends the idle shims. The others exit with their runs, and any pool can release them. */
void shim_pool_free(ShimPool *pool);

/* As launch_shim, with an idle shim if there is one. */
MUST_USE Error *shim_pool_launch(ShimPool *pool, const Launch *launch, pid_t *shim, int *ready_fd);
/* After launch_await: notes the shim's run. Takes `ready_fd`, which is -1 if the shim is not to be used again. */
void shim_pool_assign(ShimPool *pool, pid_t shim, const char *run_id, int ready_fd);
/* Once a run has ended: reaps its shim, unless that is now idle. It does nothing the second time, nor for a shim that
 * another process started. Returns whether it has become idle, which without a `pool` it never does. */
bool shim_pool_release(ShimPool *pool, pid_t shim, const char *run_id);
/* Ends one shim that has been idle too long. Returns the milliseconds until it is to be called again, or -1. */
int shim_pool_expire(ShimPool *pool);
