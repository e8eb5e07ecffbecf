/* Slow work on a thread of its own. libuv's pool is left to the log, whose writes must not wait. */
#pragma once

#include "base/alarm.h"
#include "base/error.h"

/* Calls `work` on a new thread, and then `done` on the loop, which does not end before that. */
MUST_USE Error *errand_start(uv_loop_t *loop, Callback *work, Callback *done, void *context);
