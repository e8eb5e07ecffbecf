/* Finds a mount that an earlier agent made in another mount namespace. */
#include "client/files/earlier_mounts.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "cmd/shim/procfs.h"
#include "plugin/process/lost_shims.h"

/* Those in other mount namespaces. They are listed once, since this agent adds none. */
static VEC(pid_t) earlier_shims;

static bool shares_namespace(pid_t pid, const char *kind)
{
    AUTO_FREE char *theirs = xasprintf("/proc/%d/ns/%s", pid, kind), *ours = xasprintf("/proc/self/ns/%s", kind);
    return path_is_same_file(theirs, ours);
}

static void note_if_earlier(void *context, pid_t pid)
{
    (void)context;
    if (!shares_namespace(pid, "mnt") && process_is_shim(pid))
        vec_push(&earlier_shims, pid);
}

static void list_earlier_shims(void)
{
    procfs_each_process(note_if_earlier, NULL);
}

typedef struct {
    int namespace_fd, mount_fd, copy_fd;
} MountCopy;

/* A mount can be copied only from inside its namespace, so this has a thread of its own. */
static void *copy_inside(void *context)
{
    MountCopy *copying = context;
    if (unshare(CLONE_FS) == 0 && setns(copying->namespace_fd, CLONE_NEWNS) == 0)
        copying->copy_fd = open_tree(copying->mount_fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return NULL;
}

static int copy_from(pid_t shim, const char *parent, const char *name)
{
    AUTO_FREE char *theirs = xasprintf("/proc/%d/root%s", shim, parent), *path = xasprintf("%s/%s", theirs, name);
    AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat outer, inner;
    if (fd < 0 || stat(parent, &outer) != 0 || fstat(fd, &inner) != 0 || inner.st_dev == outer.st_dev)
        return -1;
    /* There, the same path may be another agent's folder. And anyone can mount in a user namespace of their own. */
    if (!path_is_same_file(theirs, parent) || !shares_namespace(shim, "user"))
        return -1;
    AUTO_FREE char *namespace_path = xasprintf("/proc/%d/ns/mnt", shim);
    AUTO_CLOSE int namespace_fd = open(namespace_path, O_RDONLY | O_CLOEXEC);
    MountCopy copying = {namespace_fd, fd, .copy_fd = -1};
    pthread_t thread;
    if (pthread_create(&thread, NULL, copy_inside, &copying) == 0)
        pthread_join(thread, NULL);
    return copying.copy_fd;
}

int earlier_mount_copy(const char *parent, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_earlier_shims);
    /* An absolute link on the way would lead back to this namespace. */
    AUTO_FREE char *real_parent = realpath(parent, NULL);
    int fd = -1;
    for (size_t at = 0; real_parent && fd < 0 && at < earlier_shims.count; at++)
        fd = copy_from(earlier_shims.items[at], real_parent, name);
    return fd;
}
