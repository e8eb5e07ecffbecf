/* What every kind of root has: the kernel's file systems, devices, and the way in. Every mount ends with the
 * namespace. The task may have left anything in its root, so no link there is followed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

#define NO_PRIVILEGES (MS_NOSUID | MS_NODEV | MS_NOEXEC)

FdPath launcher_fd_path(int fd)
{
    FdPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static int open_below(int folder, const char *target, bool is_folder)
{
    char path[PATH_MAX], *rest = NULL;
    snprintf(path, sizeof path, "%s", target);
    int fd = openat(folder, ".", O_PATH | O_CLOEXEC);
    for (char *part = strtok_r(path, "/", &rest), *next; part && fd >= 0; part = next) {
        next = strtok_r(NULL, "/", &rest);
        bool wants_folder = next || is_folder;
        int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC | (wants_folder ? O_DIRECTORY : 0), parent = fd;
        errno = EINVAL;
        fd = strcmp(part, "..") == 0 ? -1 : openat(parent, part, flags);
        if (fd < 0 && errno == ENOENT &&
            (wants_folder ? mkdirat(parent, part, 0755) : mknodat(parent, part, S_IFREG | 0644, 0)) == 0)
            fd = openat(parent, part, flags);
        close(parent);
    }
    if (fd < 0)
        launcher_die("cannot make the mount point %s in the task's root", target);
    return fd;
}

int launcher_open_target(const char *target, bool is_folder)
{
    return open_below(AT_FDCWD, target, is_folder);
}

static void mount_new(const char *type, const char *target, unsigned long flags, const char *data)
{
    ORCH_AUTO_CLOSE int fd = launcher_open_target(target, true);
    /* Not every kernel has message queues. */
    if (mount(type, launcher_fd_path(fd).text, type, flags, data) != 0 &&
        !(errno == ENODEV && orch_equal(type, "mqueue")))
        launcher_die("cannot mount %s in the task's root", target);
}

void launcher_bind(const char *source, const char *target, bool is_folder, bool read_only, bool slave)
{
    /* Before Linux 5.12 a tree cannot be made read-only as a whole, so it comes without what is mounted inside it. */
    bool has_setattr = mount_setattr(-1, "", 0, NULL, 0) == 0 || errno != ENOSYS;
    ORCH_AUTO_CLOSE int covered = launcher_open_target(target, is_folder);
    if (mount(source, launcher_fd_path(covered).text, NULL, MS_BIND | (has_setattr || !read_only ? MS_REC : 0), NULL) !=
        0)
        launcher_die("cannot mount %s on %s", source, target);
    ORCH_AUTO_CLOSE int fd = launcher_open_target(target, is_folder);
    FdPath path = launcher_fd_path(fd);
    struct mount_attr wanted = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0),
                                .propagation = slave ? MS_SLAVE : MS_PRIVATE};
    if (has_setattr ? mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted)
                    : mount(NULL, path.text, NULL,
                            MS_BIND | MS_REMOUNT | MS_NOSUID | MS_NODEV | (read_only ? MS_RDONLY : 0), NULL) ||
                          mount(NULL, path.text, NULL, (unsigned long)wanted.propagation | MS_REC, NULL))
        launcher_die("cannot restrict the mount on %s", target);
}

static int mount_dev(const Options *options)
{
    static const struct {
        const char *name;
        unsigned major, minor;
    } nodes[] = {{"null", 1, 3}, {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {
        {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
        {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
    };
    mount_new("tmpfs", "/dev", MS_NOSUID | (options->image ? 0 : MS_NOEXEC),
              options->image ? "mode=755,size=64m" : "mode=755,size=64k");
    int dev = launcher_open_target("/dev", true);
    for (size_t i = 0; i < ORCH_COUNT_OF(nodes); i++)
        if (mknodat(dev, nodes[i].name, S_IFCHR | 0666, makedev(nodes[i].major, nodes[i].minor)) != 0)
            launcher_die("cannot make /dev/%s", nodes[i].name);
    for (size_t i = 0; i < ORCH_COUNT_OF(links); i++)
        if (symlinkat(links[i][1], dev, links[i][0]) != 0)
            launcher_die("cannot make /dev/%s", links[i][0]);
    char shm_options[64];
    snprintf(shm_options, sizeof shm_options, "mode=1777,size=%s", options->shm_bytes ?: "64m");
    mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC,
              options->image ? "newinstance,ptmxmode=0666,mode=0620,gid=5" : "newinstance,ptmxmode=0666,mode=0620");
    mount_new("tmpfs", "/dev/shm", NO_PRIVILEGES, shm_options);
    if (options->image)
        mount_new("mqueue", "/dev/mqueue", NO_PRIVILEGES, NULL);
    return dev;
}

/* What tells root about the host's memory, keys, timing and hardware. */
static void mask_kernel(void)
{
    static const char *const masked[] = {
        "proc/acpi",       "proc/asound",        "proc/interrupts",  "proc/kcore",
        "proc/keys",       "proc/latency_stats", "proc/sched_debug", "proc/scsi",
        "proc/timer_list", "proc/timer_stats",   "sys/firmware",     "sys/devices/virtual/powercap",
    };
    struct stat file;
    for (size_t i = 0; i < ORCH_COUNT_OF(masked); i++)
        if (stat(masked[i], &file) == 0 &&
            (S_ISDIR(file.st_mode) ? mount("tmpfs", masked[i], "tmpfs", MS_RDONLY | NO_PRIVILEGES, NULL)
                                   : mount("dev/null", masked[i], NULL, MS_BIND, NULL)) != 0)
            launcher_die("cannot hide /%s", masked[i]);
}

int launcher_mount_kernel(const Options *options)
{
    static const char *const guarded[] = {"proc/sys", "proc/sysrq-trigger", "proc/irq", "proc/bus", "proc/fs"};
    int dev = mount_dev(options);
    mount_new("proc", "/proc", NO_PRIVILEGES, NULL);
    mount_new("sysfs", "/sys", NO_PRIVILEGES | (options->privileged ? 0 : MS_RDONLY), NULL);
    struct stat file;
    for (size_t i = 0; !options->privileged && i < ORCH_COUNT_OF(guarded); i++)
        if (stat(guarded[i], &file) == 0)
            launcher_bind(guarded[i], guarded[i], S_ISDIR(file.st_mode), true, false);
    if (options->image && !options->privileged)
        mask_kernel();
    return dev;
}

/* A container's is as the host's, as with Docker. An exec task's user is not in the host's groups, so it owns its own.
 */
static void make_device(const Options *options, int folder, const char *name, const char *source)
{
    struct stat device;
    if (stat(source, &device) != 0)
        launcher_die("cannot find the device %s", source);
    errno = ENODEV;
    if (S_ISCHR(device.st_mode) || S_ISBLK(device.st_mode)) {
        unlinkat(folder, name, 0);
        if (mknodat(folder, name, device.st_mode, device.st_rdev) == 0 &&
            fchownat(folder, name, options->image ? device.st_uid : options->uid, device.st_gid, AT_SYMLINK_NOFOLLOW) ==
                0)
            return;
    }
    launcher_die("cannot give the task the device %s", source);
}

/* Only /dev may hold devices, so one that belongs elsewhere is mounted from there. */
static void add_device(const Options *options, int dev, const char *source, const char *target)
{
    const char *in_dev = orch_skip_prefix(target, "/dev/"), *slash = in_dev ? strrchr(in_dev, '/') : NULL;
    ORCH_AUTO_FREE char *folder = orch_format("%.*s", slash ? (int)(slash - in_dev) : 0, in_dev ?: "");
    ORCH_AUTO_CLOSE int parent = open_below(dev, folder, true);
    make_device(options, parent, slash ? slash + 1 : in_dev ?: ".device", source);
    if (in_dev)
        return;
    ORCH_AUTO_CLOSE int node = openat(dev, ".device", O_PATH | O_CLOEXEC), point = launcher_open_target(target, false);
    if (mount(launcher_fd_path(node).text, launcher_fd_path(point).text, NULL, MS_BIND, NULL) != 0 ||
        unlinkat(dev, ".device", 0) != 0)
        launcher_die("cannot mount the device %s on %s", source, target);
}

void launcher_add_devices(const Options *options, int dev)
{
    for (size_t i = 0; i < options->devices.count; i += 2)
        add_device(options, dev, options->devices.items[i], options->devices.items[i + 1]);
    /* Root could otherwise make a node for any disk here. A container's cgroup keeps it from using one. */
    if (!options->image && mount(NULL, launcher_fd_path(dev).text, NULL,
                                 MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NOEXEC, NULL) != 0)
        launcher_die("cannot make /dev read-only");
    close(dev);
}

/* The namespace began as a copy of all the host's mounts, which include other tasks' secrets. By now the task's root
 * covers the host's, but absolute paths still start beneath it, and so lead only to the host's mounts. One that is
 * covered by another can be reached only once that has gone, hence the passes. */
static void detach_host_mounts(void)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        launcher_die("cannot list the host's mounts");
    for (bool detached = true; detached; rewind(table)) {
        detached = false;
        for (const struct mntent *each; (each = getmntent(table));)
            if (strcmp(each->mnt_dir, "/") != 0 && umount2(each->mnt_dir, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                detached = true;
    }
    endmntent(table);
}

/* The host's root cannot be taken out of the namespace. It is made private, so that no later mount arrives in it. */
static void enter_by_chroot(void)
{
    if (mount(NULL, "/", NULL, MS_PRIVATE, NULL) != 0 || mount(".", "/", NULL, MS_MOVE, NULL) != 0)
        launcher_die("cannot enter the task's root");
    detach_host_mounts();
    if (chroot(".") != 0)
        launcher_die("cannot enter the task's root");
}

void launcher_pivot(const Options *options)
{
    if (options->no_pivot)
        enter_by_chroot();
    else if (syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0)
        launcher_die("cannot enter the task's root; on an initramfs, set no_pivot_root");
    if (chdir("/") != 0)
        launcher_die("cannot enter the task's root");
}
