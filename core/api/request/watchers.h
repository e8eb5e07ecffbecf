/* Finds the blocking queries that a command may have answered, at a cost that the others do not add to. */
#pragma once

#include "api/request/route.h"

Watchers *watchers_start(uv_loop_t *loop, State *state);
/* Once no request waits. Accepts NULL. */
void watchers_stop(Watchers *watchers);

/* The request's handler runs again once the subject has changed, or what its token may do. */
void watchers_add(Watchers *watchers, Request *request, Watched subject);
/* Does nothing unless it is a watcher. */
void watchers_remove(Request *request);
/* Has the handlers of those that watch the subject run again, soon. */
void watchers_wake(Watchers *watchers, Watched subject);
