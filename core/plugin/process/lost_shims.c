/* Looks through /proc for shims that have lost their files. */
#include "plugin/process/lost_shims.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "cmd/shim/procfs.h"

#define DELETED " (deleted)"

typedef struct {
    const char *folder;
    char real_folder[PATH_MAX];
    LostShims found;
} Search;

char *shim_descriptor_path(pid_t shim, int fd)
{
    return xasprintf("/proc/%d/fd/%d", shim, fd);
}

/* The file's name, if the path is of a file in the folder. */
static const char *name_in(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && *rest == '/' && !strchr(rest + 1, '/') ? rest + 1 : NULL;
}

/* An agent may have been started on the folder under its new name. It then holds a shared lock on the FIFO. */
static bool is_watched(const char *fifo)
{
    AUTO_CLOSE int fd = open(fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0;
}

static bool was_moved_away(const Search *search, pid_t pid, const char *fifo, const char *name)
{
    AUTO_FREE char *environment = xasprintf("/proc/%d/environ", pid), *mounts = xasprintf("/proc/%d/ns/mnt", pid);
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(environment, 2 * (size_t)PATH_MAX, &text);
    const char *original = error ? NULL : text_after(buf_text(&text), SHIM_CONTROL_VARIABLE);
    /* The variable is of the shim's first run, so only its folder counts. */
    AUTO_FREE char *in_place = xasprintf("%s/%s", search->folder, name);
    if (!original || !name_in(original, search->folder) || path_is_same_file(in_place, fifo))
        return false;
    /* In another mount namespace, the same path may be another agent's folder. */
    return path_is_same_file(mounts, "/proc/self/ns/mnt") && !is_watched(fifo);
}

bool process_is_shim(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", pid);
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(path, PATH_MAX, &text);
    return !error && text_equal(buf_text(&text), "orch-shim");
}

static void examine(void *context, pid_t pid)
{
    Search *search = context;
    AUTO_FREE char *fifo = shim_descriptor_path(pid, SHIM_FD_CONTROL);
    char target[PATH_MAX] = "";
    if (readlink(fifo, target, sizeof target - 1) < 0)
        return;
    bool is_deleted = text_ends_with(target, DELETED);
    if (is_deleted)
        target[strlen(target) - strlen(DELETED)] = '\0';
    struct stat file;
    if (!text_ends_with(target, SHIM_CONTROL_SUFFIX) || stat(fifo, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    if (file.st_uid != geteuid() || !process_is_shim(pid))
        return;
    const char *name = strrchr(target, '/') + 1;
    if (!(is_deleted && name_in(target, search->real_folder)) && !was_moved_away(search, pid, fifo, name))
        return;
    vec_push(&search->found, (LostShim){pid, xmemdup(name, strlen(name) - strlen(SHIM_CONTROL_SUFFIX))});
}

/* As realpath, for a path whose last parts may be missing. */
static void resolve(const char *path, char real[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    if (realpath(path, real) || !slash)
        return;
    AUTO_FREE char *parent = path_parent(path);
    resolve(parent, real);
    size_t length = text_equal(real, "/") ? 0 : strlen(real);
    snprintf(real + length, PATH_MAX - length, "%s", slash);
}

LostShims lost_shims_find(const char *folder)
{
    Search search = {.folder = folder};
    resolve(folder, search.real_folder);
    procfs_each_process(examine, &search);
    return search.found;
}

void lost_shims_free(LostShims *shims)
{
    VEC_EACH (shim, shims)
        free(shim.run_id);
    vec_free(shims);
}
