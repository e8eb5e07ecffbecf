/* Network namespaces that a bind mount on a file keeps alive. */
#include "base/os/net_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "base/data/memory.h"
#include "base/os/file.h"
#include "base/os/thread.h"

bool net_namespace_exists(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == NSFS_MAGIC;
}

/* The body of a thread of its own, which takes the new namespace with it when it ends. Returns an Error. */
static void *enter_new_namespace(void *path)
{
    if (unshare(CLONE_NEWNET) != 0)
        return error_system(errno, "cannot make a network namespace, which needs an agent that runs as root");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) != 0)
        return error_system(errno, "cannot bring the loopback interface up");
    if (mount("/proc/thread-self/ns/net", path, NULL, MS_BIND, NULL) != 0)
        return error_system(errno, "cannot mount a network namespace on %s", (const char *)path);
    return NULL;
}

Error *net_namespace_make(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    TRY(folder_make(folder, 0700));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot make %s", path);
    pthread_t thread;
    void *error = NULL;
    int problem = thread_start(&thread, enter_new_namespace, (void *)path);
    if (problem)
        return error_system(problem, "cannot start a thread");
    pthread_join(thread, &error);
    return error;
}

Error *net_namespace_remove(const char *path)
{
    if (net_namespace_exists(path) && umount2(path, MNT_DETACH) != 0)
        return error_system(errno, "cannot unmount %s", path);
    return path_remove(path);
}
