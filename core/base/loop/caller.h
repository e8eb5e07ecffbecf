/* Decides whether a caller over loopback is trusted: root, this process's own user and the members of the group "orch"
 * are, unless they call from an isolated task. A caller that cannot be identified is not. */
#pragma once

#include <uv.h>

#include "base/os/net.h"

typedef struct CallerChecker CallerChecker;
typedef struct CallerCheck CallerCheck;

/* `refusal` is borrowed, and says who the caller is and what it can do about that. It is NULL for a trusted caller, and
 * for a connection that does not use loopback. It must not free the checker. */
typedef void CallerChecked(void *context, const char *refusal);

CallerChecker *caller_checker_new(uv_loop_t *loop);
/* Every check must have ended or been cancelled. Accepts NULL. */
void caller_checker_free(CallerChecker *checker);

/* Takes the two ends of an accepted connection. Usually it calls `done` at once and returns NULL. If the user database
 * or the cgroups must be read, which another thread does, it returns a check that is valid until `done` is called. */
CallerCheck *caller_check(CallerChecker *checker, const SocketAddress *local, const SocketAddress *peer,
                          CallerChecked *done, void *context);
/* `done` is not called. Accepts NULL. */
void caller_check_cancel(CallerCheck *check);
