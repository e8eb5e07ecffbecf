/* Checks on the paths that a job names. */
#include "orch/util/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "orch/util/text.h"

bool orch_path_is_beneath(const char *real_path, const char *folder)
{
    ORCH_AUTO_FREE char *real_folder = realpath(folder, NULL);
    const char *rest = real_folder ? orch_skip_prefix(real_path, real_folder) : NULL;
    return rest && (*rest == '/' || *rest == '\0' || orch_equal(real_folder, "/"));
}

bool orch_path_is_in_allocation(const char *real_path, const OrchTask *task)
{
    ORCH_AUTO_FREE char *root = orch_format("%s/..", task->task_dir);
    return orch_path_is_beneath(real_path, root);
}

bool orch_path_is_shared(const char *real_path, const OrchTask *task)
{
    ORCH_AUTO_FREE char *shared = realpath(task->alloc_dir, NULL);
    return orch_path_is_in_allocation(real_path, task) && !orch_path_is_beneath(real_path, task->task_dir) &&
           !orch_equal(real_path, shared);
}

int orch_open_without_links(const char *real_path, bool create)
{
    ORCH_AUTO_FREE char *names = orch_format("%s", real_path);
    int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = names + 1, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        ORCH_AUTO_CLOSE int parent = fd;
        struct stat file;
        fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT && create && mkdirat(parent, name, 0755) == 0)
            fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && (fstat(fd, &file) != 0 || S_ISLNK(file.st_mode))) {
            close(fd);
            errno = ELOOP;
            return -1;
        }
    }
    return fd;
}
