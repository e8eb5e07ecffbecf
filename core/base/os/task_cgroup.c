/* Finds a cgroup by its id, which is its folder's inode number. Opening it by handle would need a capability. */
#include "base/os/task_cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/data/id.h"
#include "base/data/text.h"
#include "base/os/file.h"

/* Drivers are told of this in orch/driver.h. */
#define RUN_PREFIX "orch-"

enum {
    ROOT_CGROUP_ID = 1,
    CONTAINER_ID_DIGITS = 64,
    LINKS_OF_A_LEAF = 2,
    OWN_CGROUPS_BYTES = 64 << 10,
};

typedef struct {
    uint32_t inode;  /* a 32-bit kernel shows no more of the id */
    Buf own_cgroups; /* /proc/self/cgroup */
    bool found, is_task, is_partial;
} Search;

/* Engines name a container's cgroup "ID", or under systemd "ENGINE-ID.scope". */
static bool names_container(const char *name)
{
    const char *id = strrchr(name, '-') ? strrchr(name, '-') + 1 : name;
    return strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS;
}

static bool names_task(const Search *search, const char *name)
{
    Id run;
    const char *run_id = text_after(name, RUN_PREFIX);
    return (names_container(name) || (run_id && id_parse(run_id, &run))) &&
           !strstr(buf_text(&search->own_cgroups), name);
}

static Error *visit(Search *search, int parent_fd, const char *name, bool in_task)
{
    struct stat status;
    if (fstatat(parent_fd, name, &status, 0))
        return errno == ENOENT ? NULL : error_system(errno, "cannot read the cgroup %s", name);
    search->found = (uint32_t)status.st_ino == search->inode;
    search->is_task = in_task || names_task(search, name);
    if (search->found || status.st_nlink == LINKS_OF_A_LEAF)
        return NULL;
    int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    search->is_partial |= fd < 0 && errno == EACCES;
    if (fd < 0)
        return errno == ENOENT || errno == EACCES ? NULL : error_system(errno, "cannot read the cgroup %s", name);
    DIR *folder = fdopendir(fd);
    if (!folder)
        out_of_memory();
    Error *error = NULL;
    in_task = search->is_task;
    for (const struct dirent *entry; !error && !search->found && (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            error = visit(search, fd, entry->d_name, in_task);
    closedir(folder);
    return error;
}

static const char *find_hierarchy(void)
{
    static const char *const mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct statfs system;
    for (size_t at = 0; at < COUNT_OF(mounts); at++)
        if (!statfs(mounts[at], &system) && system.f_type == CGROUP2_SUPER_MAGIC)
            return mounts[at];
    return NULL;
}

Error *cgroup_is_isolated_task(uint64_t id, bool *is_task)
{
    *is_task = false;
    const char *mount = find_hierarchy();
    struct stat top;
    if (!mount || stat(mount, &top))
        return NULL;
    Search search = {.inode = (uint32_t)id};
    Error *error = file_read("/proc/self/cgroup", OWN_CGROUPS_BYTES, &search.own_cgroups);
    if (!error)
        error = visit(&search, AT_FDCWD, mount, false);
    buf_free(&search.own_cgroups);
    /* In a container only a part of the hierarchy shows, and what is outside it is no task of this agent's. */
    bool saw_all = top.st_ino == ROOT_CGROUP_ID && !search.is_partial;
    if (!error && !search.found && saw_all)
        return error_new(ERROR_NOT_FOUND, "its cgroup is gone");
    *is_task = search.found && search.is_task;
    return error;
}
