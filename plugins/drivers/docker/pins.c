/* The engine opens what it binds by its path, some time after that was checked. Where another task of the group could
 * put a link in its way by then, the engine is given a mount of it instead, in a folder that no task can reach. A
 * tmpfs with secrets is pinned too, for the sake of what follows.
 *
 * An engine in another mount namespace, as when systemd gives the agent one of its own, is given a copy of the pin. The
 * kernel unmounts that when the pin's folder is removed. Where that cannot be done, the engine would bind the empty
 * mount point. So that lies in a tmpfs, which covers a link of the same name that leads only to itself. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "drivers/docker/docker.h"
#include "orch/util/paths.h"

#define SOURCE "pinned-by-orch"

static char *pin_path(const Docker *driver, const char *run_id, int number)
{
    return orch_format("%s/%s.pin-%d", driver->host->data_dir, run_id, number);
}

/* False if there was none, or it stays. */
static bool remove_pin(const char *path)
{
    umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
    ORCH_AUTO_FREE char *link = orch_format("%s/" SOURCE, path);
    unlink(link);
    return rmdir(path) == 0;
}

typedef struct {
    int tree, namespace, target;
} Export;

/* The body of a thread of its own, which cannot come back from the engine's namespace. */
static void *mount_in_namespace(void *context)
{
    const Export *export = context;
    if (unshare(CLONE_FS) == 0 && setns(export->namespace, CLONE_NEWNS) == 0)
        move_mount(export->tree, "", export->target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
    return NULL;
}

/* Acts only if the engine sees the very folder that the pin covers. A failure shows when the engine tries the pin. */
static void export_pin(const Docker *driver, const char *pin, const struct stat *covered)
{
    pid_t engine = engine_pid(&driver->engine);
    ORCH_AUTO_FREE char *theirs = orch_format("/proc/%d/root%s", engine, pin);
    ORCH_AUTO_CLOSE int target = open(theirs, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat seen;
    if (target < 0 || fstat(target, &seen) != 0 || seen.st_dev != covered->st_dev || seen.st_ino != covered->st_ino)
        return;
    ORCH_AUTO_FREE char *namespace_path = orch_format("/proc/%d/ns/mnt", engine);
    ORCH_AUTO_CLOSE int namespace = open(namespace_path, O_RDONLY | O_CLOEXEC);
    ORCH_AUTO_CLOSE int tree = open_tree(AT_FDCWD, pin, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    Export export = {tree, namespace, target};
    pthread_t thread;
    if (pthread_create(&thread, NULL, mount_in_namespace, &export) == 0)
        pthread_join(thread, NULL);
}

char *pin_source(Plan *plan, const char *real, bool may_create)
{
    ORCH_AUTO_CLOSE int fd = orch_open_without_links(real, may_create);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0) {
        orch_fail(plan->call, ORCH_INVALID, "cannot open %s: %s", real, strerror(errno));
        return NULL;
    }
    ORCH_AUTO_FREE char *pin = pin_path(plan->driver, plan->task->run_id, plan->pins++);
    char *source = orch_format("%s/" SOURCE, pin);
    ORCH_AUTO_FREE char *opened = orch_format("/proc/self/fd/%d", fd);
    struct stat covered;
    if (mkdir(pin, 0700) == 0 && stat(pin, &covered) == 0 && symlink(SOURCE, source) == 0 &&
        mount("tmpfs", pin, "tmpfs", 0, "mode=711") == 0 &&
        (S_ISDIR(file.st_mode) ? mkdir(source, 0700) : mknod(source, S_IFREG | 0600, 0)) == 0 &&
        mount(opened, source, NULL, MS_BIND, NULL) == 0) {
        export_pin(plan->driver, pin, &covered);
        return source;
    }
    orch_fail(plan->call, ORCH_DENIED,
              "the agent cannot hold %s in place with a mount (%s); if another task could replace it with a link, use "
              "it under /alloc instead, or have the operator set volumes.enabled",
              real, strerror(errno));
    remove_pin(pin);
    free(source);
    return NULL;
}

bool pins_explain(OrchCall *call, const Request *failed)
{
    return strstr(failed->message, SOURCE) &&
           (strstr(failed->message, "symbolic links") || strstr(failed->message, "file exists")) &&
           orch_fail(call, ORCH_DENIED,
                     "the engine does not see the agent's mounts, which hold the task's secrets; have the operator "
                     "name the engine's own unix socket as its endpoint, in the agent's process namespace, or make the "
                     "agent's data folder a shared mount");
}

bool pins_remove(const Docker *driver, OrchCall *call, const char *run_id)
{
    /* The last goes first, so that those that are left are always found. */
    int count = 0;
    for (bool more = true; more; count += more) {
        ORCH_AUTO_FREE char *pin = pin_path(driver, run_id, count);
        more = access(pin, F_OK) == 0;
    }
    while (count-- > 0) {
        ORCH_AUTO_FREE char *pin = pin_path(driver, run_id, count);
        if (!remove_pin(pin))
            return orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", pin, strerror(errno));
    }
    return true;
}
