/* Where tasks' cgroups go, on version 1 or 2: beneath the operator's cgroup_parent, else beneath the agent's own,
 * unless that is a systemd unit's on version 2. */
#pragma once

#include <limits.h>

#include "orch/host.h"

typedef enum {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_CPUACCT, /* the rest are optional */
    CONTROLLER_CPUSET,
    CONTROLLER_DEVICES, /* only on version 1 */
    CONTROLLER_COUNT,
} Controller;

/* The paths are on the heap: many threads start tasks at once, and each keeps the stack that it has touched. */
typedef struct {
    int version;
    char *mount[CONTROLLER_COUNT];
    char *parent[CONTROLLER_COUNT]; /* "" for one that is missing; on version 2 the others are all the same */
} Hierarchy;

void hierarchy_free(Hierarchy *hierarchy);
#define AUTO_HIERARCHY __attribute__((cleanup(hierarchy_free)))

/* Changes nothing. `hierarchy` starts zeroed. */
bool hierarchy_find(const OrchHost *host, OrchCall *call, Hierarchy *hierarchy);
/* The agent's own cgroup in the hierarchy of version 2, with or without controllers. False unless the agent may make
 * cgroups there and move its children to them. */
bool hierarchy_find_unified(const OrchHost *host, char folder[PATH_MAX]);
/* Makes the parents ready to have children with limits. Safe to repeat, from any number of threads. */
bool hierarchy_prepare(const Hierarchy *hierarchy, OrchCall *call);

/* These give false with errno set. */
bool cgroup_write(const char *folder, const char *file, const char *format, ...) ORCH_PRINTF(3, 4);
bool cgroup_read(const char *folder, const char *file, char *text, size_t size);
/* Version 1 takes no process into a cpuset until it has both CPUs and memory nodes. `cpus` may be NULL. */
bool cgroup_inherit_cpuset(const char *folder, const char *cpus);
/* Visits each process in the cgroup. */
void cgroup_each_process(const char *folder, void (*visit)(const char *pid, const void *context), const void *context);
