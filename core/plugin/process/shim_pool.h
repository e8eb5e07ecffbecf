/* The shims that one supervisor has started. One whose run has ended waits a moment for another, since starting a shim
 * is a fifth of what a short task costs. Any thread may call. */
#pragma once

#include "plugin/process/launch.h"

typedef struct ShimPool ShimPool;

ShimPool *shim_pool_new(void);
/* Ends the idle shims. The others exit with their runs. */
void shim_pool_free(ShimPool *pool);

/* As launch_shim, with an idle shim if there is one. */
MUST_USE Error *shim_pool_launch(ShimPool *pool, const Launch *launch, pid_t *shim, int *ready_fd);
/* Once launch_await has succeeded, and before the run is released: takes `ready_fd`, so that the shim can be reused. */
void shim_pool_keep(ShimPool *pool, pid_t shim, int ready_fd);
/* For any shim that is this process's child, once its run has ended. Reaps it, unless it is now idle. */
void shim_pool_release(ShimPool *pool, pid_t shim);
/* Ends one shim that has been idle too long. Returns the milliseconds until it is to be called again, or -1. */
int shim_pool_expire(ShimPool *pool);
/* Whether the shim was launched here, and is not yet reaped. */
bool shim_pool_has(ShimPool *pool, pid_t shim);
