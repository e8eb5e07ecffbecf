/* Fills a container's new volume with what its image has at that place. No link is followed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define CAPABILITY_ATTRIBUTE "security.capability"

static bool copy_entries(int from, int to);

static const struct dirent *next_entry(DIR *folder)
{
    const struct dirent *entry;
    while ((entry = readdir(folder)) && (orch_equal(entry->d_name, ".") || orch_equal(entry->d_name, "..")))
        continue;
    return entry;
}

static bool copy_opened(int from, int to)
{
    struct stat file;
    if (fstat(from, &file) != 0 || (S_ISDIR(file.st_mode) && !copy_entries(from, to)))
        return false;
    for (ssize_t size; S_ISREG(file.st_mode) && (size = sendfile(to, from, NULL, INT_MAX)) != 0;)
        if (size < 0)
            return false;
    char capabilities[64];
    ssize_t size = fgetxattr(from, CAPABILITY_ATTRIBUTE, capabilities, sizeof capabilities);
    return fchown(to, file.st_uid, file.st_gid) == 0 && fchmod(to, file.st_mode) == 0 &&
           (size <= 0 || fsetxattr(to, CAPABILITY_ATTRIBUTE, capabilities, (size_t)size, 0) == 0) &&
           futimens(to, (struct timespec[]){file.st_atim, file.st_mtim}) == 0;
}

static bool copy_special(int from, int to, const char *name, const struct stat *file)
{
    char link[PATH_MAX] = "";
    bool is_made = S_ISLNK(file->st_mode)
                       ? readlinkat(from, name, link, sizeof link - 1) > 0 && symlinkat(link, to, name) == 0
                       : mknodat(to, name, file->st_mode, file->st_rdev) == 0;
    return is_made && fchownat(to, name, file->st_uid, file->st_gid, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool copy_entry(int from, int to, const char *name)
{
    struct stat file;
    if (fstatat(from, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode))
        return copy_special(from, to, name, &file);
    if (S_ISDIR(file.st_mode) && mkdirat(to, name, 0700) != 0)
        return false;
    ORCH_AUTO_CLOSE int source = openat(from, name, READ_FLAGS);
    ORCH_AUTO_CLOSE int copy = openat(
        to, name, S_ISDIR(file.st_mode) ? READ_FLAGS | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return source >= 0 && copy >= 0 && copy_opened(source, copy);
}

static bool copy_entries(int from, int to)
{
    DIR *folder = fdopendir(openat(from, ".", READ_FLAGS));
    bool is_copied = folder != NULL;
    for (const struct dirent *entry; is_copied && (entry = next_entry(folder));)
        is_copied = copy_entry(from, to, entry->d_name);
    if (folder)
        closedir(folder);
    return is_copied;
}

void launcher_fill_volume(int from, int to, const char *target)
{
    ORCH_AUTO_CLOSE int source = openat(from, ".", READ_FLAGS);
    DIR *volume = fdopendir(openat(to, ".", READ_FLAGS));
    /* Containers that share a volume may start together. */
    if (source < 0 || !volume || flock(dirfd(volume), LOCK_EX) != 0 ||
        (!next_entry(volume) && !copy_opened(source, dirfd(volume))))
        launcher_die("cannot copy the image's %s into its volume", target);
    closedir(volume);
}
