/* Opens paths inside a folder that someone else can write. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/beneath.h"
#include "base/os/file.h"

typedef struct {
    char text[32];
} FdPath;

static FdPath fd_path(int fd)
{
    FdPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static Error *real_path(int fd, char real[PATH_MAX])
{
    ssize_t size = readlink(fd_path(fd).text, real, PATH_MAX - 1);
    if (size < 0)
        return error_system(errno, "cannot resolve a path through /proc");
    real[size] = '\0';
    return NULL;
}

static Error *leads_out(const char *path)
{
    return error_new(ERROR_DENIED, "the path \"%s\" leads out of its folder", path);
}

/* Spares a caller the answer to whether something outside exists. */
static bool climbs_out(const char *path)
{
    AUTO_STRINGS Strings parts = strings_split(path, '/');
    int depth = 0;
    VEC_EACH (part, &parts) {
        depth += text_equal(part, "..") ? -1 : !text_equal(part, ".");
        if (depth < 0)
            return true;
    }
    return false;
}

static Error *locate(const char *root, const char *path, int *located, char **resolved)
{
    if (climbs_out(path))
        return leads_out(path);
    AUTO_CLOSE int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return error_system(errno, "cannot open %s", root);
    AUTO_CLOSE int fd = openat(root_fd, text_or(path + strspn(path, "/"), "."), O_PATH | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open \"%s\"", path);

    char real_root[PATH_MAX], real[PATH_MAX];
    TRY(real_path(root_fd, real_root));
    TRY(real_path(fd, real));
    const char *rest = text_after(real, real_root);
    if (!rest || (*rest && *rest != '/'))
        return leads_out(path);
    /* A link through /proc can reach a file that has the same path in another mount namespace. */
    struct stat reached, named;
    if (fstat(fd, &reached) != 0 || lstat(real, &named) != 0)
        return error_system(errno, "cannot open \"%s\"", path);
    if (reached.st_dev != named.st_dev || reached.st_ino != named.st_ino)
        return leads_out(path);
    if (resolved)
        *resolved = xstrdup(rest + (*rest == '/'));
    *located = fd;
    fd = -1;
    return NULL;
}

Error *beneath_open(const char *root, const char *path, int flags, int *fd, char **resolved)
{
    if (flags & O_PATH)
        return locate(root, path, fd, resolved);
    AUTO_CLOSE int located = -1;
    TRY(locate(root, path, &located, resolved));
    struct stat file;
    if (fstat(located, &file) != 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        return error_new(ERROR_INVALID, "\"%s\" is neither a regular file nor a folder", path);
    *fd = open(fd_path(located).text, flags | O_CLOEXEC);
    return *fd < 0 ? error_system(errno, "cannot open \"%s\"", path) : NULL;
}

/* Gives what the agent makes in a task's folder to that folder's owner. Only root can, or needs to. */
static Error *inherit_owner(int folder, const char *name)
{
    struct stat parent;
    if (geteuid() != 0)
        return NULL;
    if (fstat(folder, &parent) != 0 || fchownat(folder, name, parent.st_uid, parent.st_gid, AT_SYMLINK_NOFOLLOW) != 0)
        return error_system(errno, "cannot set the owner of \"%s\"", name);
    return NULL;
}

Error *beneath_make_folder(const char *root, const char *path, int *fd)
{
    AUTO_ERROR Error *error = locate(root, path, fd, NULL);
    if (!error || error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    AUTO_FREE char *trimmed = xstrdup(path);
    for (size_t length = strlen(trimmed); length > 0 && trimmed[length - 1] == '/'; length--)
        trimmed[length - 1] = '\0';
    if (!*trimmed || text_equal(trimmed, ".") || strlen(path) >= PATH_MAX)
        return TAKE(error);

    AUTO_CLOSE int parent = -1;
    const char *name = NULL;
    TRY(beneath_make_parent(root, trimmed, &parent, &name));
    if (mkdirat(parent, name, 0755) == 0)
        TRY(inherit_owner(parent, name));
    else if (errno != EEXIST)
        return error_system(errno, "cannot make the folder \"%s\"", path);
    return locate(root, path, fd, NULL);
}

Error *beneath_make_parent(const char *root, const char *path, int *fd, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    AUTO_FREE char *parent = xmemdup(path, (size_t)(*name - path));
    return climbs_out(path) ? leads_out(path) : beneath_make_folder(root, parent, fd);
}

Error *beneath_create(const char *root, const char *path, mode_t mode, int *fd)
{
    AUTO_CLOSE int parent = -1;
    const char *name = NULL;
    TRY(beneath_make_parent(root, path, &parent, &name));
    if (unlinkat(parent, name, 0) != 0 && errno != ENOENT)
        return error_system(errno, "cannot replace \"%s\"", path);
    *fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (*fd < 0 || fchmod(*fd, mode) != 0)
        return error_system(errno, "cannot make \"%s\"", path);
    return inherit_owner(parent, name);
}
