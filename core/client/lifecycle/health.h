/* Whether an allocation has come up well, for its deployment or for a drain. Pure: no clock, no I/O. */
#pragma once

#include "client/lifecycle/progress.h"

/* Everything else that a verdict may read. */
typedef struct {
    int64_t now_ns;
    int64_t began_ns;                 /* when this agent began to judge this revision */
    const char *unregistered_service; /* one that cannot be registered, or NULL */
    const char *failing_check;        /* one that counts and does not pass, or NULL */
    int64_t checks_passing_ns;        /* without one, since when they have all passed; 0 if there are none */
    bool is_of_restart;               /* it is judged by its group's update block, with no deployment */
} HealthContext;

typedef struct {
    Health health;
    int64_t next_ns; /* while undecided, when time alone decides it; or 0 */
    size_t task;     /* if it is bad, the position in the progress of the task to blame... */
    char *reason;    /* ...and why, for the caller to free */
} HealthVerdict;

/* Whether someone waits for a verdict on its present revision that the node has not given. */
bool health_is_wanted(const Alloc *alloc, const AllocProgress *progress);
/* Only while it is wanted, or of a restart. */
HealthVerdict health_judge(const Alloc *alloc, const AllocProgress *progress, const HealthContext *context);
