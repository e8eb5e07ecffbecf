/* A quota policy: how many allocations a namespace may have, and which namespace goes next.
 *
 * Policies run in the leading server, while it plans, and they compose: the smallest allowance holds, and shares
 * are added. Both functions are pure and quick. They read no clock and do no I/O, and the same arguments give the
 * same answer, because waiting work is asked about again only when use or the rules have changed, or at the time that a
 * verdict names.
 * Thread: the server's loop. */
#pragma once

#include "orch/plugin.h"

#define ORCH_QUOTA "orch.quota/1"

/* What is counted, besides ORCH_CPU_MHZ (with the speed of reserved cores) and ORCH_MEMORY_MB. */
#define ORCH_CORES "cores"
#define ORCH_MEMORY_MAX_MB "memory_max" /* MB: the hard limit where one is set, else memory */
#define ORCH_ALLOCATIONS "allocations"
#define ORCH_DEVICE_PREFIX "device " /* and then TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL, as it was written */

/* A list of named quantities. NULL is the empty list. */
typedef struct OrchAmount OrchAmount;
struct OrchAmount {
    size_t size;
    const char *name;
    int64_t value;
    const OrchAmount *next;
};

/* 0 if the list does not have the name. */
static inline int64_t orch_amount(const OrchAmount *list, const char *name)
{
    for (; list; list = list->next)
        if (strcmp(list->name, name) == 0)
            return list->value;
    return 0;
}

/* Whether two device names could mean the same device. A job that asks for "gpu" may get an "nvidia/gpu", so
 * it counts against a limit on either. */
static inline bool orch_devices_overlap(const char *a, const char *b)
{
    const char *a_slash = strchr(a, '/'), *b_slash = strchr(b, '/');
    if (a_slash && !b_slash)
        a = a_slash + 1;
    else if (b_slash && !a_slash)
        b = b_slash + 1;
    for (; *a && *a == *b; b++)
        a++;
    return (!*a && (!*b || *b == '/')) || (!*b && *a == '/');
}

/* Since 1.1. The work that is judged. Jobs that a policy cannot tell apart wait together and share one verdict, so a
 * policy is given a job's parent and meta only if its table asks for them. */
typedef struct OrchQuotaJob {
    size_t size;
    const char *type; /* "service", "batch", "system" or "sysbatch" */
    int64_t priority;
    const char *node_pool;
    int64_t longest_stay_ns; /* Its max_run_duration and its time to stop; 0 if it has no limit. */
    const char *parent;      /* The id of its periodic or parameterized job, or NULL. See `reads_parent`. */
    /* The job's value for each of `meta_keys`, in their order, and NULL where it has none or an empty one. */
    const char *const *meta;
} OrchQuotaJob;

#define ORCH_DAY_NS (INT64_C(86400) * 1000000000)

/* Use counts allocations until they have ended, with those of the plan being made. A policy that enforces limits is
 * asked again for each node pool that the quota limits, with that pool's `limits` and `quota_used`. */
typedef struct OrchNamespace OrchNamespace;
struct OrchNamespace {
    size_t size;
    const char *name;
    const OrchAmount *used;
    const char *quota;            /* The name of its quota, or NULL. */
    const OrchAmount *limits;     /* The quota's. What is unlimited is absent, so 0 allows none. */
    const OrchAmount *quota_used; /* By all the namespaces that have that quota. */

    /* Since 1.1. */
    const OrchQuotaJob *job; /* NULL for `share`. */
    int64_t now_unix_ns;
    /* What it reserved on a day of UTC, each amount times seconds: 0 is today until now, and 1 is yesterday. Work that
     * still runs is included. The last 100 days are known. The list lasts until the policy returns. */
    const OrchAmount *(*past_use)(const OrchNamespace *space, int days_ago);
};

typedef struct OrchVerdict {
    size_t size;
    int64_t allowed;    /* Arrives as the number wanted. To refuse some, lower it and fill in the rest. */
    char resource[128]; /* What ran out. */
    char reason[256];   /* For the user, with figures. */
    /* Since 1.1. With a refusal that time alone will lift: when. It is at least a second from now. */
    int64_t ask_again_unix_ns;
} OrchVerdict;

typedef struct OrchQuota {
    size_t size;
    /* It holds namespaces to `limits`. Without such a policy, the work of a namespace that has limits waits. */
    bool enforces_limits;
    /* Judges more allocations, each of which uses `each`. Optional. */
    void (*admit)(void *self, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict);
    /* Among work of one priority, that of the namespace with the lowest share goes first. `capacity` is the CPU,
     * cores and memory of the nodes that are ready, and since 1.1 their devices by type. Optional. */
    double (*share)(void *self, const OrchNamespace *space, const OrchAmount *capacity);

    /* Since 1.1. What `admit` reads of a job. Waiting jobs that differ in these are judged apart, so name no key whose
     * value is another for each dispatch. */
    bool reads_parent;
    /* Called once. The list ends with NULL, and lasts as long as `self`. Optional. */
    const char *const *(*meta_keys)(void *self);
} OrchQuota;
