/* Finds the agent's cgroup in the file system, on either version. */
#include "orch/util/probe.h"

#include "util/cgroup_tables.h"

static FILE *open_text(char *text)
{
    return orch_allocated(fmemopen(text, strlen(text), "r"));
}

/* A hybrid host has both versions, and the controller is version 1's if that lists it. Returns the version, or 0. */
static int find_membership(char *memberships, const char *controller, char path[PATH_MAX])
{
    FILE *file = open_text(memberships);
    int version = cgroup_membership(file, controller, path) ? 1 : 0;
    rewind(file);
    if (!version && cgroup_membership(file, NULL, path))
        version = 2;
    fclose(file);
    return version;
}

static bool find_folder(char *mounts, const char *controller, const char *path, OrchCgroup *cgroup)
{
    FILE *file = open_text(mounts);
    CgroupMount mount;
    const char *below = NULL;
    while (!below && cgroup_next_mount(file, cgroup->version == 1 ? controller : NULL, &mount))
        below = cgroup_below(&mount, path);
    fclose(file);
    if (!below)
        return false;
    cgroup->top = strlen(mount.point);
    return snprintf(cgroup->folder, sizeof cgroup->folder, "%s%s", mount.point, below) < (int)sizeof cgroup->folder;
}

bool orch_probe_cgroup(const OrchProber *prober, const char *controller, OrchCgroup *cgroup)
{
    char path[PATH_MAX];
    ORCH_AUTO_FREE char *memberships = orch_probe_read(prober, ORCH_FILE_OPTIONAL, "/proc/self/cgroup");
    if (memberships && memberships[strlen(memberships) - 1] != '\n') {
        orch_warn(prober->facts, "/proc/self/cgroup is cut short, so any %s limit on the agent is unknown", controller);
        return false;
    }
    if (!memberships || !(cgroup->version = find_membership(memberships, controller, path)))
        return false;
    ORCH_AUTO_FREE char *mounts = orch_probe_read(prober, ORCH_FILE_EXPECTED, "/proc/self/mountinfo");
    if (mounts && find_folder(mounts, controller, path, cgroup))
        return true;
    if (strcmp(path, "/") != 0)
        orch_warn(prober->facts,
                  "the agent is in the %s cgroup %s, which is not mounted, so any limit on it is unknown", controller,
                  path);
    return false;
}

bool orch_cgroup_ascend(OrchCgroup *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->top, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

OrchCgroupPath orch_cgroup_file(const OrchCgroup *cgroup, const char *name)
{
    OrchCgroupPath path;
    snprintf(path.text, sizeof path.text, "%s/%s", cgroup->folder, name);
    return path;
}

bool orch_probe_cgroup_limit(const OrchProber *prober, const char *path, int64_t *limit, int64_t *period)
{
    ORCH_AUTO_FREE char *text = orch_probe_read(prober, ORCH_FILE_OPTIONAL, path);
    if (!text || strncmp(text, "max", strlen("max")) == 0 || strcmp(text, "-1\n") == 0)
        return false;
    const char *rest = orch_parse_number(text, limit);
    if (rest && period && *rest == ' ')
        rest = orch_parse_number(rest + 1, period);
    if (rest && strcmp(rest, "\n") == 0 && *limit > 0)
        return true;
    orch_warn(prober->facts, "%s is cut short or does not hold a limit: \"%.*s\"", path, (int)strcspn(text, "\n"),
              text);
    return false;
}
