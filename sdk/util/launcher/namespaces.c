/* A task's namespaces, and the kernel's settings for them and for its processes. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

enum {
    CONTAINER_OPEN_FILES = 1 << 20,
};

static void raise_loopback(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    ORCH_AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) != 0)
        launcher_die("cannot bring the loopback interface up");
}

/* /proc/sys shows the namespaces of whoever opens it. */
static void set_sysctl(const char *name, const char *value)
{
    ORCH_AUTO_FREE char *path = orch_format("/proc/sys/%s", name);
    ORCH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, value, strlen(value)) < 0)
        launcher_die("sysctl: cannot set %s to \"%s\"", name, value);
}

void launcher_make_namespaces(const Options *options)
{
    if (unshare(CLONE_NEWNS | (options->private_pids ? CLONE_NEWPID : 0) | (options->private_ipc ? CLONE_NEWIPC : 0) |
                (options->private_network ? CLONE_NEWNET : 0) | (options->private_cgroups ? CLONE_NEWCGROUP : 0) |
                (options->hostname ? CLONE_NEWUTS : 0)) != 0)
        launcher_die("cannot make the task's namespaces");
    if (options->hostname && sethostname(options->hostname, strlen(options->hostname)) != 0)
        launcher_die("cannot set the host name to %s", options->hostname);
    if (options->private_network)
        raise_loopback();
    for (size_t i = 0; i < options->sysctls.count; i += 2)
        set_sysctl(options->sysctls.items[i], options->sysctls.items[i + 1]);
    if (chdir("/") != 0)
        launcher_die("cannot enter /");
}

void launcher_join_namespaces(const Options *options)
{
    /* The mount namespace is last, since /proc is another one there. */
    static const char *const names[] = {"ipc", "uts", "net", "cgroup", "pid_for_children", "mnt"};
    for (size_t i = 0; i < ORCH_COUNT_OF(names); i++) {
        ORCH_AUTO_FREE char *path = orch_format("/proc/%s/ns/%s", options->join, names[i]);
        ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || setns(fd, 0) != 0)
            launcher_die("cannot enter the task's namespace %s", names[i]);
    }
}

void launcher_set_limits(const Options *options)
{
    /* Servers in images count on as many as Docker gives them. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, CONTAINER_OPEN_FILES);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    for (size_t i = 0; i < options->ulimits.count; i += 3) {
        const char *const *given = options->ulimits.items + i;
        limit = (struct rlimit){(rlim_t)strtoll(given[1], NULL, 10), (rlim_t)strtoll(given[2], NULL, 10)};
        if (setrlimit((unsigned)strtol(given[0], NULL, 10), &limit) != 0)
            launcher_die("ulimit: cannot set the limits %s:%s", given[1], given[2]);
    }
}
