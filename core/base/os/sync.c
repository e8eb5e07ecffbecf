/* Syncs files one by one: syncfs would also wait for all that other tasks have written. */
#include "base/os/sync.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/beneath.h"
#include "base/os/file.h"

enum {
    DEEPEST = 128, /* Each level holds a descriptor, and a task chooses the depth. */
};

/* Each returns 0 or an errno. */
typedef int Flush(int fd);

static int begin_writing(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* only a hint */
    return 0;
}

static int await_disk(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL ? 0 : errno; /* Some file systems cannot sync a folder. */
}

static int walk(int fd, dev_t device, int depth, Flush *flush);

static int walk_entry(int folder, const char *name, dev_t device, int depth, Flush *flush)
{
    struct stat file;
    if (text_equal(name, ".") || text_equal(name, "..") || fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    bool is_folder = S_ISDIR(file.st_mode);
    if (is_folder ? file.st_dev != device : !S_ISREG(file.st_mode))
        return 0;
    /* A task may have put something else there by now. */
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == EMFILE || errno == ENFILE || errno == EIO ? errno : 0;
    return is_folder ? walk(fd, device, depth, flush) : flush(fd);
}

static int walk(int fd, dev_t device, int depth, Flush *flush)
{
    if (depth == DEEPEST)
        return flush == await_disk && syncfs(fd) != 0 ? errno : 0;
    int listing = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), problem = 0;
    DIR *folder = listing < 0 ? NULL : fdopendir(listing);
    if (!folder) {
        close_pointee(&listing);
        return errno == ENOTDIR || errno == EACCES ? flush(fd) : errno;
    }
    for (const struct dirent *entry; !problem && (entry = readdir(folder));)
        problem = walk_entry(fd, entry->d_name, device, depth + 1, flush);
    closedir(folder);
    return problem ?: flush(fd);
}

Error *sync_entry(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int problem = fd >= 0 ? await_disk(fd) : errno == EACCES ? 0 : errno;
    return problem ? error_system(problem, "cannot sync %s", parent) : NULL;
}

Error *sync_tree(const char *root, const char *path)
{
    AUTO_CLOSE int fd = -1;
    AUTO_FREE char *resolved = NULL;
    AUTO_ERROR Error *error = beneath_open(root, path, O_RDONLY, &fd, &resolved);
    if (error)
        return error->code == ERROR_NOT_FOUND || error->system_error == EACCES ? NULL : TAKE(error);
    /* With all of the data on its way first, one commit of the file system's journal serves every file. */
    struct stat top;
    int problem = fstat(fd, &top) != 0 ? errno : walk(fd, top.st_dev, 0, begin_writing);
    problem = problem ?: walk(fd, top.st_dev, 0, await_disk);
    if (problem)
        return error_system(problem, "cannot sync %s/%s", root, resolved);

    AUTO_FREE char *entry = xasprintf("%s%s%s", root, *resolved ? "/" : "", resolved);
    while (strlen(entry) > strlen(root)) {
        TRY(sync_entry(entry));
        *strrchr(entry, '/') = '\0';
    }
    return sync_entry(root);
}
