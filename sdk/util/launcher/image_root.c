/* Builds a container's root: an overlay of its image's layers, with its volumes mounted in it. An image has links of
 * its own, such as /var/run, so a mount point is found as the container would find it, and never outside its root. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

enum {
    LINKS_MAX = 40,
};

static int open_resolved(const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve | RESOLVE_NO_MAGICLINKS};
    long fd;
    do /* Any rename or mount on the host can interrupt a walk through "..". */
        fd = syscall(SYS_openat2, AT_FDCWD, *path ? path : ".", &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return (int)fd;
}

int launcher_find_in_image(const char *path)
{
    return open_resolved(path, 0);
}

/* Opens a path in the root, and makes what is missing, even where a link leads. */
static int make_path(const char *path, bool is_folder, int *links_left)
{
    int fd = open_resolved(path, RESOLVE_IN_ROOT);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    ORCH_AUTO_FREE char *above = orch_format("%.*s", slash ? (int)(slash - path) : 0, path);
    ORCH_AUTO_CLOSE int parent = make_path(above, true, links_left);
    if (parent < 0)
        return -1;
    char link[PATH_MAX] = "";
    if (*name && readlinkat(parent, name, link, sizeof link - 1) > 0) {
        ORCH_AUTO_FREE char *followed = orch_format("%s/%s", *link == '/' ? "" : above, link);
        errno = ELOOP;
        return --*links_left < 0 ? -1 : make_path(followed, is_folder, links_left);
    }
    if (*name && (is_folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) != 0 &&
        errno != EEXIST)
        return -1;
    return open_resolved(path, RESOLVE_IN_ROOT);
}

static int open_in_root(const char *path, bool is_folder)
{
    int links_left = LINKS_MAX, fd = make_path(path, is_folder, &links_left);
    if (fd < 0)
        launcher_die("cannot make %s in the container", path);
    return fd;
}

/* The driver has checked where the source leads, so a link that has come into it since is refused. */
static int clone_source(const Mount *wanted)
{
    ORCH_AUTO_CLOSE int source = open_resolved(wanted->source, RESOLVE_NO_SYMLINKS);
    int tree =
        source < 0 ? -1 : open_tree(source, "", AT_EMPTY_PATH | AT_RECURSIVE | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0)
        launcher_die("cannot mount %s", wanted->source);
    return tree;
}

/* One that is mounted nowhere yet, so that it can be filled. */
static int make_tmpfs(const Mount *wanted)
{
    ORCH_AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    int tree = context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0
                   ? -1
                   : fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (tree < 0)
        launcher_die("cannot make a tmpfs for %s", wanted->target);
    return tree;
}

/* Returns -1 for a tmpfs that starts empty. */
static int open_source(const Mount *wanted)
{
    if (!wanted->tmpfs)
        return clone_source(wanted);
    return wanted->fill ? make_tmpfs(wanted) : -1;
}

/* A tmpfs where the image has nothing keeps its own mode, which lets any user write. */
static void fill(const Mount *wanted, int tree)
{
    ORCH_AUTO_CLOSE int covered =
        wanted->tmpfs ? open_resolved(wanted->target, RESOLVE_IN_ROOT) : open_in_root(wanted->target, true);
    if (covered >= 0)
        launcher_fill_volume(covered, tree, wanted->target);
}

static uint64_t restrictions_of(const Mount *wanted)
{
    return (wanted->read_only ? MOUNT_ATTR_RDONLY : 0u) | (wanted->noexec ? MOUNT_ATTR_NOEXEC : 0u) |
           (wanted->nosuid ? MOUNT_ATTR_NOSUID : 0u) | (wanted->nodev ? MOUNT_ATTR_NODEV : 0u);
}

static void attach(const Mount *wanted, int tree)
{
    struct stat source, covered;
    struct mount_attr attributes = {.attr_set = restrictions_of(wanted),
                                    .propagation = wanted->shared  ? MS_SHARED
                                                   : wanted->slave ? MS_SLAVE
                                                                   : MS_PRIVATE};
    bool is_folder = fstat(tree, &source) == 0 && S_ISDIR(source.st_mode);
    ORCH_AUTO_CLOSE int target = open_in_root(wanted->target, is_folder);
    errno = 0;
    if (fstat(target, &covered) == 0 && S_ISDIR(covered.st_mode) != is_folder)
        launcher_die("cannot mount %s on %s, since only one of them is a folder", wanted->source, wanted->target);
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) != 0 ||
        move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
        launcher_die("cannot mount %s on %s", wanted->source, wanted->target);
    close(tree);
}

static void mount_tmpfs(const Mount *wanted)
{
    ORCH_AUTO_CLOSE int target = open_in_root(wanted->target, true);
    if (mount("tmpfs", launcher_fd_path(target).text, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, wanted->source) != 0)
        launcher_die("cannot mount a tmpfs on %s", wanted->target);
}

static void make_read_only(const char *target)
{
    ORCH_AUTO_CLOSE int fd = open_resolved(target, RESOLVE_IN_ROOT);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes) != 0)
        launcher_die("cannot make %s read-only", target);
}

/* The options may take only a page, so each folder is named by a descriptor's number. What the container writes ends
 * with it, so `volatile` spares its end a sync of the whole disk. */
static void mount_overlay(const Options *options)
{
    if (chdir(options->root) != 0 || mkdir("upper", 0755) != 0 || mkdir("work", 0700) != 0)
        launcher_die("cannot make the container's folders in %s", options->root);
    ORCH_AUTO_CLOSE int scratch = open(".", O_PATH | O_CLOEXEC);
    ORCH_AUTO_STRINGS OrchStrings numbers = {0};
    int layers[options->layers.count];
    for (size_t i = 0; i < options->layers.count; i++) {
        if ((layers[i] = open(options->layers.items[i], O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            launcher_die("cannot open the layer %s", options->layers.items[i]);
        orch_strings_add(&numbers, "%d", layers[i]);
    }
    ORCH_AUTO_FREE char *lower = orch_join(&numbers, ":");
    ORCH_AUTO_FREE char *settings =
        orch_format("lowerdir=%s,upperdir=%d/upper,workdir=%d/work,index=off,volatile", lower, scratch, scratch);
    if (chdir("/proc/self/fd") != 0 || mount("overlay", options->root, "overlay", 0, settings) != 0 ||
        chdir(options->root) != 0)
        launcher_die("cannot mount an overlay in %s, which must be on a local file system such as ext4, XFS or btrfs",
                     options->root);
    for (size_t i = 0; i < options->layers.count; i++)
        close(layers[i]);
}

void launcher_enter_image(const Options *options)
{
    mode_t mask = umask(0);
    /* These come first: only a copy of a mount that is still the host's peer can pass mounts back to the host. */
    int trees[options->mount_count + 1];
    for (size_t i = 0; i < options->mount_count; i++)
        trees[i] = open_source(&options->mounts[i]);
    if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) != 0)
        launcher_die("cannot detach the task's mounts from the host's");
    mount_overlay(options);
    for (size_t i = 0; i < options->mount_count; i++) /* While nothing covers the image. */
        if (options->mounts[i].fill)
            fill(&options->mounts[i], trees[i]);
    int dev = launcher_mount_kernel(options);
    for (size_t i = 0; i < options->mount_count; i++) {
        if (trees[i] < 0)
            mount_tmpfs(&options->mounts[i]);
        else
            attach(&options->mounts[i], trees[i]);
    }
    launcher_add_devices(options, dev);
    close(open_in_root(options->work_dir, true));
    /* Only now, since mount points were made in them. */
    for (size_t i = 0; i < options->mount_count; i++)
        if (options->mounts[i].tmpfs && options->mounts[i].read_only)
            make_read_only(options->mounts[i].target);
    if (options->read_only)
        make_read_only("/");
    launcher_pivot(options);
    umask(mask);
}
