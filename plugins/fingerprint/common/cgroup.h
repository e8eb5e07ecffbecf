/* The agent's own cgroup, and those above it, any of which may limit it. */
#pragma once

#include "fingerprint/common/probe.h"

typedef struct {
    int version; /* 1 or 2 */
    char folder[PATH_MAX];
    size_t top; /* the length of the part of `folder` that is the mount point */
} Cgroup;

/* False if no hierarchy with this controller is mounted. */
bool cgroup_find(const Prober *prober, const char *controller, Cgroup *cgroup);
/* Moves to the parent. False at the top of what can be seen. */
bool cgroup_ascend(Cgroup *cgroup);

typedef struct {
    char text[PATH_MAX + 32];
} CgroupPath;
CgroupPath cgroup_file(const Cgroup *cgroup, const char *name);

/* Reads a limit, and for cpu.max the period after it. False if there is no limit. */
bool cgroup_limit(const Prober *prober, const char *path, int64_t *limit, int64_t *period);
