/* Reads the kernel's tables of a process's cgroups. */
#include "util/cgroup_tables.h"

#include "orch/util/text.h"

/* A line is ID:CONTROLLERS:PATH, and version 2's has no controllers. */
bool cgroup_membership(FILE *file, const char *controller, char path[PATH_MAX])
{
    ORCH_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (controller ? orch_has_word(controllers, ",", controller) : !*controllers)) {
            snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
            return true;
        }
    }
    return false;
}

/* A line is ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS. */
bool cgroup_next_mount(FILE *file, const char *controller, CgroupMount *mount)
{
    ORCH_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        const char *type = strstr(line, controller ? " - cgroup " : " - cgroup2 ");
        if (type && (!controller || orch_has_word(strrchr(type, ' '), " ,\n", controller)) &&
            sscanf(line, "%*s %*s %*s %4095s %4095s", mount->top, mount->point) == 2)
            return true;
    }
    return false;
}

const char *cgroup_below(const CgroupMount *mount, const char *path)
{
    const char *below = orch_equal(mount->top, "/") ? path : orch_skip_prefix(path, mount->top);
    if (!below || (*below && *below != '/'))
        return NULL;
    return orch_equal(below, "/") ? "" : below;
}
