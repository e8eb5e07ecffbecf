/* A task's secrets folder. It may belong to the task, so no link in its place is followed. */
#include "client/files/secrets_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "client/files/earlier_mounts.h"
#include "client/files/folders.h"

#define UNFILLED_MARK S_ISVTX

enum {
    /* Room to replace a template of the largest size. Only what is used takes memory. */
    DEFAULT_SIZE_MB = 16,
    /* Empty files take memory too, and do not count toward the size. */
    FILES_PER_MB = 256,
    PERMISSIONS = 0777,
};

static char *path_of(const char *task_dir)
{
    return xasprintf("%s/secrets", task_dir);
}

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_mounted(const char *task_dir, const char *path)
{
    struct stat outer, inner;
    return stat(task_dir, &outer) == 0 && lstat(path, &inner) == 0 && inner.st_dev != outer.st_dev;
}

static Error *mount_if_empty(const char *task_dir, const char *path, const SecretsFolder *wanted)
{
    static atomic_bool has_warned;
    AUTO_CLOSE int fd = open_folder(path);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    AUTO_FREE char *target = xasprintf("/proc/self/fd/%d", fd);
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(target, &names));
    if (names.count > 0)
        return NULL;
    /* A mount point is never open to all, so a task was given this very folder, and its root may not show a mount. */
    struct stat folder;
    if (wanted->was_in_use && fstat(fd, &folder) == 0 && (folder.st_mode & S_IRWXO))
        return NULL;
    AUTO_CLOSE int earlier = wanted->was_in_use ? earlier_mount_copy(task_dir, "secrets") : -1;
    if (earlier >= 0 && move_mount(earlier, "", fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
        return error_system(errno, "cannot mount %s again", path);
    if (earlier >= 0)
        return NULL;

    int64_t size_mb = wanted->size_mb ?: DEFAULT_SIZE_MB;
    AUTO_FREE char *options =
        xasprintf("noswap,size=%" PRId64 "m,nr_inodes=%" PRId64 ",mode=%o", size_mb,
                  saturating_multiply(size_mb, FILES_PER_MB), S_IRWXU | (wanted->takes_artifacts ? UNFILLED_MARK : 0));
    unsigned long flags = MS_NOSUID | MS_NODEV;
    /* Linux before 6.4 does not know noswap, and none allows it in a user namespace. */
    if (mount("secrets", target, "tmpfs", flags, options) == 0 ||
        (errno == EINVAL && mount("secrets", target, "tmpfs", flags, text_after(options, "noswap,")) == 0))
        return NULL;
    if (errno != EPERM && errno != EACCES)
        return error_system(errno, "cannot mount a tmpfs on %s", path);
    if (!atomic_exchange(&has_warned, true))
        log_warn("client", "this agent may not mount, so tasks' secrets are on the disk until their allocations end; "
                           "give it CAP_SYS_ADMIN to keep them in memory");
    return NULL;
}

Error *secrets_folder_set_up(const char *task_dir, const SecretsFolder *wanted)
{
    AUTO_FREE char *path = path_of(task_dir);
    if (geteuid() == 0 && !is_mounted(task_dir, path))
        TRY(mount_if_empty(task_dir, path, wanted));
    AUTO_CLOSE int fd = open_folder(path);
    struct stat folder;
    if (fd < 0 || fstat(fd, &folder) != 0)
        return error_system(errno, "cannot open %s", path);
    /* A task that runs as the agent may have handed the folder on to a user of its own. */
    if (wanted->uid != geteuid() && wanted->uid != folder.st_uid && fchown(fd, wanted->uid, wanted->gid) != 0)
        return error_system(errno, "cannot give %s to the user %u", path, wanted->uid);
    if ((folder.st_mode & PERMISSIONS) != wanted->mode &&
        fchmod(fd, wanted->mode | (folder.st_mode & UNFILLED_MARK)) != 0)
        return error_system(errno, "cannot set the mode of %s", path);
    return NULL;
}

bool secrets_folder_is_unfilled(const char *task_dir)
{
    AUTO_FREE char *path = path_of(task_dir);
    struct stat folder;
    return lstat(path, &folder) == 0 && (folder.st_mode & UNFILLED_MARK);
}

Error *secrets_folder_mark_filled(const char *task_dir)
{
    AUTO_FREE char *path = path_of(task_dir);
    AUTO_CLOSE int fd = open_folder(path);
    struct stat folder;
    if (fd < 0 || fstat(fd, &folder) != 0 || fchmod(fd, folder.st_mode & PERMISSIONS) != 0)
        return error_system(errno, "cannot set the mode of %s", path);
    return NULL;
}

static Error *remove_contents(const char *path)
{
    struct stat folder;
    if (lstat(path, &folder) != 0 || !S_ISDIR(folder.st_mode))
        return NULL;
    if (geteuid() != 0 && (folder.st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, S_IRWXU);
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(path, &names));
    Error *first = NULL;
    VEC_EACH (name, &names) {
        AUTO_FREE char *inner = xasprintf("%s/%s", path, name);
        AUTO_ERROR Error *error = folders_remove_tree(inner);
        first = first ?: TAKE(error);
    }
    return first;
}

Error *secrets_folder_wipe(const char *task_dir)
{
    AUTO_FREE char *path = path_of(task_dir);
    if (is_mounted(task_dir, path)) {
        /* Unmounting frees nothing while another mount namespace has a copy. Without one, it frees all. */
        error_free(remove_contents(path));
        if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
            return error_system(errno, "cannot unmount %s", path);
    }
    return remove_contents(path);
}
