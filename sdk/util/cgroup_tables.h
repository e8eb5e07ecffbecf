/* Reads the kernel's tables of a process's cgroups. `controller` names one of version 1, or is NULL for version 2. A
 * file that is NULL counts as empty. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    char point[PATH_MAX];
    char top[PATH_MAX]; /* the cgroup that is there: in a container, a mount shows only a part of the hierarchy */
} CgroupMount;

/* The process's cgroup, from /proc/self/cgroup. */
bool cgroup_membership(FILE *file, const char *controller, char path[PATH_MAX]);
/* The hierarchy's next mount, from /proc/self/mountinfo. */
bool cgroup_next_mount(FILE *file, const char *controller, CgroupMount *mount);
/* What follows the mount point in a cgroup's folder: "" or "/NAME...". NULL if the mount does not show that cgroup. */
const char *cgroup_below(const CgroupMount *mount, const char *path);
