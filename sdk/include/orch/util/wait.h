/* Waiting that can be cancelled, in a host's call or outside one. */
#pragma once

#include <stdint.h>

#include "orch/call.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* Elapsed time, for deadlines. */
int64_t orch_monotonic_ms(void);
/* Fails if the call is cancelled meanwhile. */
bool orch_sleep(OrchCall *call, int duration_ms);

/* An OrchCall for work that no host has asked for, as on a thread of the plugin's own. Pass `&local.call`. */
typedef struct OrchLocalCall {
    OrchCall call;
    int stop_fd;
    /* The last failure. */
    OrchCode code;
    bool retry;
    char message[ORCH_MESSAGE_MAX];
} OrchLocalCall;

/* It is cancelled once `stop_fd`, which may be -1, is readable. */
OrchLocalCall orch_local_call(int stop_fd);

ORCH_END_C
