/* Where tasks' cgroups go. */
#include "util/hierarchy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "orch/util/text.h"
#include "util/cgroup_tables.h"

/* On version 2 a cgroup has either processes or limited children, so the agent moves to this child of its own. */
#define AGENT_LEAF "/orch-agent"

/* systemd starts a unit's process in the unit's own cgroup, which version 2 refuses while that has limited children
 * (status 219/CGROUP). So tasks, which outlive the agent, go here instead. */
#define SYSTEMD_PARENT "orch.slice"

enum {
    MOVE_ATTEMPTS = 8,
    LIST_BYTES = 4096,
};

static const char *const controller_names[CONTROLLER_COUNT] = {"memory", "cpu", "pids", "cpuacct", "cpuset", "devices"};

static int open_in(const char *folder, const char *file, int flags)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return open(path, flags | O_CLOEXEC);
}

bool cgroup_write(const char *folder, const char *file, const char *format, ...)
{
    int fd = open_in(folder, file, O_WRONLY);
    if (fd < 0)
        return false;
    va_list arguments;
    va_start(arguments, format);
    bool written = vdprintf(fd, format, arguments) >= 0;
    va_end(arguments);
    int cause = errno;
    close(fd);
    errno = cause;
    return written;
}

bool cgroup_read(const char *folder, const char *file, char *text, size_t size)
{
    int fd = open_in(folder, file, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

bool cgroup_inherit_cpuset(const char *folder, const char *cpus)
{
    char inherited[LIST_BYTES];
    return cgroup_read(folder, "../cpuset.mems", inherited, sizeof inherited) &&
           cgroup_write(folder, "cpuset.mems", "%s", inherited) &&
           cgroup_read(folder, "../cpuset.cpus", inherited, sizeof inherited) &&
           cgroup_write(folder, "cpuset.cpus", "%s", cpus ? cpus : inherited);
}

void cgroup_each_process(const char *folder, void (*visit)(const char *pid, const void *context), const void *context)
{
    int fd = open_in(folder, "cgroup.procs", O_RDONLY);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    for (char pid[16]; file && fscanf(file, "%15s", pid) == 1;)
        if (strcmp(pid, "0") != 0) /* one of another pid namespace */
            visit(pid, context);
    if (file)
        fclose(file);
}

static bool lists(const char *list, const char *name)
{
    return orch_has_word(list, " \n", name);
}

/* The kernel's tables of the agent's cgroups and mounts, which are read once for each controller. */
typedef struct {
    FILE *cgroups, *mounts; /* either may be NULL */
} Tables;

static FILE *open_proc(const OrchHost *host, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/%s", host->system_root, name);
    return fopen(path, "re");
}

static Tables tables_open(const OrchHost *host)
{
    return (Tables){open_proc(host, "cgroup"), open_proc(host, "mountinfo")};
}

static void tables_close(Tables *tables)
{
    if (tables->cgroups)
        fclose(tables->cgroups);
    if (tables->mounts)
        fclose(tables->mounts);
}
#define AUTO_TABLES __attribute__((cleanup(tables_close)))

static FILE *rewound(FILE *file)
{
    return file && fseek(file, 0, SEEK_SET) == 0 ? file : NULL;
}

static bool is_in_systemd_unit(const OrchHost *host, const Tables *tables)
{
    char marker[PATH_MAX], own[PATH_MAX];
    snprintf(marker, sizeof marker, "%s/run/systemd/system", host->system_root);
    return access(marker, F_OK) == 0 && cgroup_membership(rewound(tables->cgroups), NULL, own) &&
           (strstr(own, ".service") || strstr(own, ".scope"));
}

/* `below` is a path from the top of the mount, or NULL for the agent's own cgroup. */
static bool locate(const Tables *tables, const char *controller, const char *below, char mount[PATH_MAX],
                   char parent[PATH_MAX])
{
    CgroupMount found;
    char own[PATH_MAX];
    /* In this order, a controller that the host lacks costs no search through every task's mounts. */
    if (!cgroup_membership(rewound(tables->cgroups), controller, own) ||
        !cgroup_next_mount(rewound(tables->mounts), controller, &found))
        return false;
    snprintf(mount, PATH_MAX, "%s", found.point);
    size_t length = strlen(own), leaf = strlen(AGENT_LEAF);
    if (length >= leaf && strcmp(own + length - leaf, AGENT_LEAF) == 0)
        own[length - leaf] = '\0';
    if (!below)
        below = cgroup_below(&found, own) ?: own;
    below += strspn(below, "/");
    return snprintf(parent, PATH_MAX, "%s%s%s", mount, *below ? "/" : "", below) < PATH_MAX;
}

void hierarchy_free(Hierarchy *hierarchy)
{
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        free(hierarchy->mount[each]);
        free(hierarchy->parent[each]);
    }
}

bool hierarchy_find(const OrchHost *host, OrchCall *call, Hierarchy *hierarchy)
{
    const char *below = orch_get_string(host->node_settings, "cgroup_parent");
    AUTO_TABLES Tables tables = tables_open(host);
    char mount[PATH_MAX] = "", parent[PATH_MAX], offered[LIST_BYTES];
    hierarchy->version = locate(&tables, "memory", below, mount, parent) ? 1 : 2;
    if (!below && hierarchy->version == 2 && is_in_systemd_unit(host, &tables))
        below = SYSTEMD_PARENT;
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        const char *name = controller_names[each];
        bool found = locate(&tables, hierarchy->version == 1 ? name : NULL, below, mount, parent);
        if (found && hierarchy->version == 2)
            found = cgroup_read(below ? mount : parent, "cgroup.controllers", offered, sizeof offered) &&
                    lists(offered, name);
        hierarchy->mount[each] = orch_format("%s", mount);
        hierarchy->parent[each] = orch_format("%s", found ? parent : "");
        if (!found && each <= CONTROLLER_PIDS)
            return orch_fail_for_now(call, ORCH_UNAVAILABLE,
                                     "the agent has no cgroup controller \"%s\"; enable it for the agent's cgroup, or "
                                     "set client.cgroup_parent",
                                     name);
        if (found && access(mount, W_OK) != 0)
            return orch_fail_for_now(call, ORCH_UNAVAILABLE, "the agent cannot make cgroups in %s: %s", mount,
                                     strerror(errno));
    }
    return true;
}

bool hierarchy_find_unified(const OrchHost *host, char folder[PATH_MAX])
{
    char mount[PATH_MAX];
    AUTO_TABLES Tables tables = tables_open(host);
    int fd = locate(&tables, NULL, NULL, mount, folder) ? open_in(folder, "cgroup.procs", O_WRONLY) : -1;
    return fd >= 0 && close(fd) == 0 && access(folder, W_OK) == 0;
}

static void move_process(const char *pid, const void *leaf)
{
    cgroup_write(leaf, "cgroup.procs", "%s", pid); /* It may have ended. */
}

static bool enable(const char *folder, const char *controller)
{
    char enabled[LIST_BYTES], leaf[PATH_MAX + sizeof AGENT_LEAF];
    if (cgroup_read(folder, "cgroup.subtree_control", enabled, sizeof enabled) && lists(enabled, controller))
        return true;
    snprintf(leaf, sizeof leaf, "%s" AGENT_LEAF, folder);
    for (int attempt = 0; attempt < MOVE_ATTEMPTS; attempt++) {
        if (cgroup_write(folder, "cgroup.subtree_control", "+%s", controller))
            return true;
        if (errno != EBUSY || (mkdir(leaf, 0755) != 0 && errno != EEXIST))
            return false;
        cgroup_each_process(folder, move_process, leaf);
    }
    errno = EBUSY;
    return false;
}

/* Makes `folder`, which is below `mount`, and sees that it has the controller. Only a cgroup_parent can be missing. */
static bool provide(const Hierarchy *hierarchy, Controller controller, char *folder)
{
    char offered[LIST_BYTES];
    const char *name = controller_names[controller];
    bool exists = hierarchy->version == 1
                      ? access(folder, F_OK) == 0
                      : cgroup_read(folder, "cgroup.controllers", offered, sizeof offered) && lists(offered, name);
    char *slash = strrchr(folder, '/');
    if (!exists && strlen(folder) > strlen(hierarchy->mount[controller])) {
        *slash = '\0';
        bool has_parent = provide(hierarchy, controller, folder);
        *slash = '/';
        if (!has_parent || (mkdir(folder, 0755) != 0 && errno != EEXIST))
            return false;
        if (hierarchy->version == 1 && controller == CONTROLLER_CPUSET && !cgroup_inherit_cpuset(folder, NULL))
            return false;
    }
    return hierarchy->version == 1 || enable(folder, name);
}

bool hierarchy_prepare(const Hierarchy *hierarchy, OrchCall *call)
{
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s", hierarchy->parent[each]);
        if (folder[0] && !provide(hierarchy, each, folder))
            return orch_fail_for_now(call, ORCH_UNAVAILABLE, "cannot use the controller \"%s\" in %s: %s",
                                     controller_names[each], folder, strerror(errno));
    }
    return true;
}
