/* Builds an exec task's root: its own folder, with parts of the host mounted in it. Nothing is copied. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "orch/util/base.h"
#include "util/launcher/steps.h"

static bool has_entries(int folder)
{
    DIR *listing = opendir(launcher_fd_path(folder).text);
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
    int own = launcher_open_target(wanted->target, true);
    int hosts = has_entries(own) ? open(wanted->source, O_PATH | O_CLOEXEC) : -1;
    char options[sizeof "lowerdir=:" + 2 * sizeof(FdPath)];
    snprintf(options, sizeof options, "lowerdir=%s:%s", launcher_fd_path(own).text, launcher_fd_path(hosts).text);
    bool done = hosts >= 0 &&
                mount("overlay", launcher_fd_path(own).text, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) == 0;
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
            close(launcher_open_target(each->target, is_folder));
    for (const Mount *each = options->mounts; each < options->mounts + options->mount_count; each++)
        if (stat_source(each, &is_folder) && !(each->system && is_folder && overlay(each)))
            launcher_bind(each->source, each->target, is_folder, each->read_only, each->slave);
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
    int dev = launcher_mount_kernel(options);
    mount_all(options);
    launcher_add_devices(options, dev);
    launcher_pivot(options);
    umask(mask);
}
