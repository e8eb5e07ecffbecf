/* Finds the agent's cgroup in the file system, on either version. */
#include "fingerprint/common/cgroup.h"

/* In /proc/self/cgroup, a line is ID:CONTROLLERS:PATH, and version 2's has no controllers. */
static bool find_membership(char *lines, const char *controller, int *version, char path[PATH_MAX])
{
    *version = 0;
    for (char *line; *version != 1 && (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || text_has_word(controllers, ",", controller))) {
            *version = *controllers ? 1 : 2;
            snprintf(path, PATH_MAX, "%s", line);
        }
    }
    return *version;
}

/* In mountinfo, a line is ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS. */
static bool place_below(char *line, const char *controller, const char *path, Cgroup *cgroup)
{
    char *kind = strstr(line, " - ");
    if (!kind)
        return false;
    kind += strlen(" - ");
    const char *type = strsep(&kind, " "), *root = NULL;
    strsep(&kind, " ");
    if (!kind || strcmp(type, cgroup->version == 1 ? "cgroup" : "cgroup2") != 0 ||
        (cgroup->version == 1 && !text_has_word(kind, ",", controller)))
        return false;
    for (int field = 0; field < 4; field++)
        root = strsep(&line, " ");
    const char *mount_point = strsep(&line, " ");
    if (!mount_point)
        return false;

    /* In a container, the mount shows only a part of the hierarchy. */
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, hidden) != 0 || (path[hidden] && path[hidden] != '/'))
        return false;
    const char *below = strcmp(path + hidden, "/") == 0 ? "" : path + hidden;
    cgroup->top = strlen(mount_point);
    return snprintf(cgroup->folder, sizeof cgroup->folder, "%s%s", mount_point, below) < (int)sizeof cgroup->folder;
}

bool cgroup_find(const Prober *prober, const char *controller, Cgroup *cgroup)
{
    char path[PATH_MAX];
    AUTO_FREE char *memberships = probe_read(prober, FILE_OPTIONAL, "/proc/self/cgroup");
    if (memberships && memberships[strlen(memberships) - 1] != '\n') {
        orch_warn(prober->facts, "/proc/self/cgroup is cut short, so any %s limit on the agent is unknown", controller);
        return false;
    }
    if (!memberships || !find_membership(memberships, controller, &cgroup->version, path))
        return false;
    AUTO_FREE char *mounts = probe_read(prober, FILE_EXPECTED, "/proc/self/mountinfo");
    for (char *lines = mounts, *line; (line = strsep(&lines, "\n"));)
        if (place_below(line, controller, path, cgroup))
            return true;
    if (strcmp(path, "/") != 0)
        orch_warn(prober->facts,
                  "the agent is in the %s cgroup %s, which is not mounted, so any limit on it is unknown", controller,
                  path);
    return false;
}

bool cgroup_ascend(Cgroup *cgroup)
{
    char *slash = strrchr(cgroup->folder + cgroup->top, '/');
    if (slash)
        *slash = '\0';
    return slash;
}

CgroupPath cgroup_file(const Cgroup *cgroup, const char *name)
{
    CgroupPath path;
    snprintf(path.text, sizeof path.text, "%s/%s", cgroup->folder, name);
    return path;
}

bool cgroup_limit(const Prober *prober, const char *path, int64_t *limit, int64_t *period)
{
    AUTO_FREE char *text = probe_read(prober, FILE_OPTIONAL, path);
    if (!text || strncmp(text, "max", strlen("max")) == 0 || strcmp(text, "-1\n") == 0)
        return false;
    const char *rest = text_number(text, limit);
    if (rest && period && *rest == ' ')
        rest = text_number(rest + 1, period);
    if (rest && strcmp(rest, "\n") == 0 && *limit > 0)
        return true;
    orch_warn(prober->facts, "%s is cut short or does not hold a limit: \"%.*s\"", path, (int)strcspn(text, "\n"),
              text);
    return false;
}
