/* One blocking call: it keeps the error, and carries cancellation and progress between threads. It holds the SDK's
 * OrchCall, so that it can be handed to a plugin as it is. */
#pragma once

#include <stdatomic.h>

#include "base/data/error.h"
#include "orch/call.h"

/* How long something may go without progress. */
typedef struct {
    const char *name;   /* for messages, such as "start"; a constant */
    int64_t timeout_ns; /* 0 for no limit */
} Deadline;

typedef struct Call Call;
struct Call {
    OrchCall table;
    /* Optional. Runs on the calling thread; `message` may be NULL. */
    void (*progress)(Call *call, const char *message);
    /* Optional. See call_set_deadline. */
    void (*set_deadline)(Call *call, const Deadline *deadline);
    Error *_Atomic error;
    atomic_bool cancelled;
    atomic_int cancel_fd;
};

void call_init(Call *call);
/* Has whoever watches the call cancel it by this deadline, in place of its own; NULL goes back to that one. */
void call_set_deadline(Call *call, const Deadline *deadline);
/* Any thread. */
void call_cancel(Call *call);
/* What a plugin's function gave, as an error. One that a retry may fix has the code ERROR_UNAVAILABLE. */
MUST_USE Error *call_result(Call *call, bool succeeded);
void call_free(Call *call);
#define AUTO_CALL CLEANUP(call_free)

/* The other way, for host services: takes the error, if there is one, and returns whether there was none. */
bool call_report(OrchCall *call, Error *error);
/* Waits until `fd` has one of the events, or an error or hang-up. ERROR_CANCELED if the call is cancelled first. */
MUST_USE Error *call_wait(OrchCall *call, int fd, short events);

/* Copies a struct of the SDK, which starts with its size, and zeroes what `from` lacks. */
void sized_copy(void *to, size_t size, const void *from);
