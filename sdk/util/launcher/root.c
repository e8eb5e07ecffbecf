/* Builds a task's root: its own folder, with parts of the host mounted in it. Nothing is copied, and every mount ends
 * with the namespace. The task may have left anything in its folder, so no link there is followed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "orch/util/base.h"
#include "util/launcher/options.h"

#define NO_PRIVILEGES (MS_NOSUID | MS_NODEV | MS_NOEXEC)

typedef struct {
    char text[32];
} FdPath;

static FdPath fd_path(int fd)
{
    FdPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

/* Opens a mount point below the working directory, making what is missing. -1 if that fails. */
static int open_target(const char *target, bool is_folder)
{
    char path[PATH_MAX], *rest = NULL;
    snprintf(path, sizeof path, "%s", target);
    int fd = open(".", O_PATH | O_CLOEXEC);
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
    return fd;
}

static int must_open_target(const char *target, bool is_folder)
{
    int fd = open_target(target, is_folder);
    if (fd < 0)
        launcher_die("cannot make the mount point %s in the task's root", target);
    return fd;
}

static void mount_new(const char *type, const char *target, unsigned long flags, const char *data)
{
    int fd = must_open_target(target, true);
    if (mount(type, fd_path(fd).text, type, flags, data) != 0)
        launcher_die("cannot mount %s in the task's root", target);
    close(fd);
}

static void bind(const char *source, const char *target, bool is_folder, bool read_only, bool slave)
{
    /* Before Linux 5.12 a tree cannot be made read-only as a whole, so it comes without what is mounted inside it. */
    bool has_setattr = mount_setattr(-1, "", 0, NULL, 0) == 0 || errno != ENOSYS;
    int fd = must_open_target(target, is_folder);
    if (mount(source, fd_path(fd).text, NULL, MS_BIND | (has_setattr || !read_only ? MS_REC : 0), NULL) != 0)
        launcher_die("cannot mount %s on %s", source, target);
    close(fd);
    fd = must_open_target(target, is_folder);
    struct mount_attr wanted = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (read_only ? MOUNT_ATTR_RDONLY : 0),
                                .propagation = slave ? MS_SLAVE : MS_PRIVATE};
    if (has_setattr ? mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &wanted, sizeof wanted)
                    : mount(NULL, fd_path(fd).text, NULL,
                            MS_BIND | MS_REMOUNT | MS_NOSUID | MS_NODEV | (read_only ? MS_RDONLY : 0), NULL) ||
                          mount(NULL, fd_path(fd).text, NULL, (unsigned long)wanted.propagation | MS_REC, NULL))
        launcher_die("cannot restrict the mount on %s", target);
    close(fd);
}

static bool has_entries(int folder)
{
    DIR *listing = opendir(fd_path(folder).text);
    int count = 0;
    while (listing && count <= 2 && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count > 2;
}

/* Where the task's folder has something of its own in a folder of the host's, such as an artifact in etc/ or the mount
 * point of a volume, shows both. */
static bool overlay(const Mount *wanted)
{
    int own = must_open_target(wanted->target, true);
    int hosts = has_entries(own) ? open(wanted->source, O_PATH | O_CLOEXEC) : -1;
    char options[sizeof "lowerdir=:" + 2 * sizeof(FdPath)];
    snprintf(options, sizeof options, "lowerdir=%s:%s", fd_path(own).text, fd_path(hosts).text);
    bool done =
        hosts >= 0 && mount("overlay", fd_path(own).text, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) == 0;
    close(own);
    if (hosts >= 0)
        close(hosts);
    return done;
}

/* False for a part of the host's root that this host lacks. */
static bool stat_source(const Mount *wanted, bool *is_folder)
{
    struct stat source;
    bool exists = stat(wanted->source, &source) == 0;
    if (!exists && !(wanted->system && errno == ENOENT))
        launcher_die("cannot mount %s", wanted->source);
    *is_folder = exists && S_ISDIR(source.st_mode);
    return exists;
}

static int compare_mounts(const void *a, const void *b)
{
    const Mount *first = a, *second = b;
    int order = strcmp(first->target + strspn(first->target, "/"), second->target + strspn(second->target, "/"));
    return order ? order : second->system - first->system;
}

static void mount_all(const Options *options)
{
    qsort(options->mounts, options->mount_count, sizeof *options->mounts, compare_mounts);
    bool is_folder;
    for (const Mount *each = options->mounts; each < options->mounts + options->mount_count; each++)
        if (stat_source(each, &is_folder))
            close(must_open_target(each->target, is_folder));
    for (const Mount *each = options->mounts; each < options->mounts + options->mount_count; each++)
        if (stat_source(each, &is_folder) && !(each->system && is_folder && overlay(each)))
            bind(each->source, each->target, is_folder, each->read_only, each->slave);
}

static void mount_devices(void)
{
    static const struct {
        const char *name;
        unsigned major, minor;
    } nodes[] = {{"null", 1, 3}, {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {
        {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
        {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
    };
    mount_new("tmpfs", "/dev", MS_NOSUID | MS_NOEXEC, "mode=755,size=64k");
    int dev = must_open_target("/dev", true);
    for (size_t i = 0; i < ORCH_COUNT_OF(nodes); i++)
        if (mknodat(dev, nodes[i].name, S_IFCHR | 0666, makedev(nodes[i].major, nodes[i].minor)) != 0)
            launcher_die("cannot make /dev/%s", nodes[i].name);
    for (size_t i = 0; i < ORCH_COUNT_OF(links); i++)
        if (symlinkat(links[i][1], dev, links[i][0]) != 0)
            launcher_die("cannot make /dev/%s", links[i][0]);
    close(dev);
    mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620");
    mount_new("tmpfs", "/dev/shm", NO_PRIVILEGES, "mode=1777,size=64m");
    /* Root could otherwise make a node for any disk here. */
    if (mount(NULL, "dev", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NOEXEC, NULL) != 0)
        launcher_die("cannot make /dev read-only");
}

static void mount_kernel(void)
{
    static const char *const guarded[] = {"proc/sys", "proc/sysrq-trigger", "proc/irq", "proc/bus"};
    mount_new("proc", "/proc", NO_PRIVILEGES, NULL);
    mount_new("sysfs", "/sys", NO_PRIVILEGES | MS_RDONLY, NULL);
    struct stat file;
    for (size_t i = 0; i < ORCH_COUNT_OF(guarded); i++)
        if (stat(guarded[i], &file) == 0)
            bind(guarded[i], guarded[i], S_ISDIR(file.st_mode), true, false);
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

void launcher_enter_root(const Options *options)
{
    mode_t mask = umask(0);
    if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) != 0)
        launcher_die("cannot detach the task's mounts from the host's");
    if (mount(options->root, options->root, NULL, MS_BIND | MS_REC, NULL) != 0 ||
        mount(NULL, options->root, NULL, MS_BIND | MS_REMOUNT | MS_NOSUID | MS_NODEV, NULL) != 0 ||
        chdir(options->root) != 0)
        launcher_die("cannot make %s the task's root", options->root);
    mount_devices();
    mount_kernel();
    mount_all(options);
    if (options->no_pivot)
        enter_by_chroot();
    else if (syscall(SYS_pivot_root, ".", ".") != 0 || umount2(".", MNT_DETACH) != 0)
        launcher_die("cannot enter the task's root; on an initramfs, set no_pivot_root");
    if (chdir("/") != 0)
        launcher_die("cannot enter the task's root");
    umask(mask);
}
