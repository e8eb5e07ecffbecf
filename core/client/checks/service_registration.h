/* Turns a job's service and checks into what is registered and tried on this node. Pure: no clock, no I/O. */
#pragma once

#include "client/environment/environment.h"

/* All is borrowed. */
typedef struct {
    const Alloc *alloc;
    const Task *task; /* NULL for a service of the group */
    const Environment *environment;
    const char *alloc_address;      /* in its own network, or NULL */
    const char *alloc_ipv6_address; /* likewise */
    const char *task_address;       /* as its driver tells it, or NULL */
    bool advertises_task_address;
} ServicePlace;

/* `may_advertise` is whether its driver could ask for that address to be used where the job leaves the choice open. */
bool service_needs_task_address(const Task *task, bool may_advertise);

/* Tells the service from the allocation's others, unless the job names it twice. */
char *service_key(const ServicePlace *place, const Service *service);
/* Without its key and status. */
MUST_USE Error *service_describe(const ServicePlace *place, const Service *service, Registration **registration);
/* A copy with every ${...} filled in, and with `task` set if the check has one. */
Check *service_expand_check(const ServicePlace *place, const Service *service, const Check *check);
/* The HOST:PORT of an expanded check that is no script. */
MUST_USE Error *service_check_address(const ServicePlace *place, const Service *service, const Check *check,
                                      char **address);
