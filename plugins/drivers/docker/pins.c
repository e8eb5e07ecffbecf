/* The engine opens what it binds by its path, some time after that was checked. Where another task of the group could
 * put a link in its way by then, the engine is given a mount of it instead, in a folder that no task can reach. */
#include <fcntl.h>
#include <sys/mount.h>

#include "drivers/docker/docker.h"

static char *pin_path(const Docker *driver, const char *run_id, int number)
{
    return formatted("%s/%s.pin-%d", driver->host->data_dir, run_id, number);
}

/* False if there was none, or it stays. */
static bool remove_pin(const char *path)
{
    umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
    return remove(path) == 0;
}

char *pin_source(Plan *plan, const char *real, bool may_create)
{
    AUTO_CLOSE int fd = open_without_links(real, may_create);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0) {
        orch_fail(plan->call, ORCH_INVALID, "cannot open %s: %s", real, strerror(errno));
        return NULL;
    }
    char *pin = pin_path(plan->driver, plan->task->run_id, plan->pins++);
    AUTO_FREE char *opened = formatted("/proc/self/fd/%d", fd);
    if ((S_ISDIR(file.st_mode) ? mkdir(pin, 0700) : mknod(pin, S_IFREG | 0600, 0)) == 0 &&
        mount(opened, pin, NULL, MS_BIND, NULL) == 0)
        return pin;
    orch_fail(plan->call, ORCH_DENIED,
              "another task could replace %s with a link, and the agent cannot hold it in place (%s); use it under "
              "/alloc instead, or have the operator set volumes.enabled",
              real, strerror(errno));
    remove_pin(pin);
    free(pin);
    return NULL;
}

bool pins_remove(const Docker *driver, OrchCall *call, const char *run_id)
{
    /* The last goes first, so that those that are left are always found. */
    int count = 0;
    for (bool more = true; more; count += more) {
        AUTO_FREE char *pin = pin_path(driver, run_id, count);
        more = access(pin, F_OK) == 0;
    }
    while (count-- > 0) {
        AUTO_FREE char *pin = pin_path(driver, run_id, count);
        if (!remove_pin(pin))
            return orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", pin, strerror(errno));
    }
    return true;
}
