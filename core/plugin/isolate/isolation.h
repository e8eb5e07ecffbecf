/* The helper process in which an isolated plugin runs. If it crashes, hangs or sends nonsense it is killed and started
 * again, with growing pauses. Any thread may call; every call blocks. */
#pragma once

#include "orch/host.h"
#include "plugin/isolate/message.h"

typedef struct Isolation Isolation;

/* Starts a helper and has it answer `open`, which it takes. That answer, the description, lasts as long as this does.
 * Free the isolation even after an error. */
MUST_USE Error *isolation_start(const char *helper_path, Value *open, Isolation **isolation, const Value **description);
/* Has it answer `create`, which it takes. From then on the helper is kept alive, each new one is sent both requests,
 * and its log lines and hints go to `host`. After a restart, the host is told that the run "" has changed.
 * One that `is_urgent` is replaced within a second of a crash, however often that happens. */
MUST_USE Error *isolation_create(Isolation *isolation, Value *create, const OrchHost *host, bool is_urgent);
/* After every call has returned. Accepts NULL. */
void isolation_free(Isolation *isolation);

/* Fails if no answer comes, at once while the helper is down; the answer itself may tell of a failure. */
MUST_USE Error *isolation_call(Isolation *isolation, OrchCall *call, const Value *request, const MessageFds *fds,
                               Value **answer);
/* The failure that an answer tells of, or NULL. */
MUST_USE Error *answer_error(const Value *answer);
/* Returns when the helper is up, or false when the call is cancelled. */
bool isolation_await(Isolation *isolation, OrchCall *call);
