/* The engine opens what it binds by its path, some time after that was checked. Where another task of the group could
 * put a link in its way by then, the engine is given a mount of it instead, in a folder that no task can reach. A
 * tmpfs with secrets is pinned too, for the sake of what follows.
 *
 * An engine that does not see the agent's mounts would bind the empty mount point. So that lies in a tmpfs, which
 * covers a link of the same name that leads only to itself. */
#include <fcntl.h>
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
    if (mkdir(pin, 0700) == 0 && symlink(SOURCE, source) == 0 && mount("tmpfs", pin, "tmpfs", 0, "mode=711") == 0 &&
        (S_ISDIR(file.st_mode) ? mkdir(source, 0700) : mknod(source, S_IFREG | 0600, 0)) == 0 &&
        mount(opened, source, NULL, MS_BIND, NULL) == 0)
        return source;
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
                     "the engine does not see the agent's mounts, which hold the task's secrets; have the operator run "
                     "both in one mount namespace, or make the agent's data folder a shared mount");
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
