/* Waiting that can be cancelled, in a host's call or outside one. */
#include "orch/util/wait.h"

#include <poll.h>
#include <time.h>

int64_t orch_monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void local_fail(OrchCall *call, const OrchError *error)
{
    OrchLocalCall *local = (OrchLocalCall *)call;
    local->code = error->code;
    local->retry = error->retry;
    snprintf(local->message, sizeof local->message, "%s", error->message);
}

static void local_progress(OrchCall *call, const char *message)
{
    (void)call;
    (void)message;
}

static int local_cancel_fd(OrchCall *call)
{
    return ((OrchLocalCall *)call)->stop_fd;
}

static bool local_cancelled(OrchCall *call)
{
    return local_cancel_fd(call) >= 0 &&
           poll(&(struct pollfd){.fd = local_cancel_fd(call), .events = POLLIN}, 1, 0) > 0;
}

OrchLocalCall orch_local_call(int stop_fd)
{
    return (OrchLocalCall){{sizeof(OrchCall), local_fail, local_progress, local_cancelled, local_cancel_fd},
                           .stop_fd = stop_fd};
}

bool orch_sleep(OrchCall *call, int duration_ms)
{
    poll(&(struct pollfd){.fd = call->cancel_fd(call), .events = POLLIN}, 1, duration_ms);
    return !call->cancelled(call) || orch_fail(call, ORCH_CANCELLED, "cancelled");
}
