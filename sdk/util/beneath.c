/* Opens paths inside a folder that someone else can write. Neither free nor a close that succeeds changes errno. */
#include "orch/util/beneath.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "orch/util/text.h"

typedef struct {
    char text[32];
} FdPath;

static FdPath fd_path(int fd)
{
    FdPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool real_path(int fd, char real[PATH_MAX])
{
    ssize_t size = readlink(fd_path(fd).text, real, PATH_MAX - 1);
    real[size < 0 ? 0 : size] = '\0';
    return size >= 0;
}

static int failure(int number)
{
    errno = number;
    return -1;
}

static int take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Spares a caller the answer to whether something outside exists. */
static bool climbs_out(const char *path)
{
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(path, "/");
    int depth = 0;
    for (size_t i = 0; i < parts.count && depth >= 0; i++)
        depth += orch_equal(parts.items[i], "..") ? -1 : !orch_equal(parts.items[i], ".");
    return depth < 0;
}

static int locate(const char *root, const char *path, char **resolved)
{
    if (climbs_out(path))
        return failure(ORCH_ERRNO_LEADS_OUT);
    const char *relative = path + strspn(path, "/");
    ORCH_AUTO_CLOSE int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    ORCH_AUTO_CLOSE int fd = root_fd < 0 ? -1 : openat(root_fd, *relative ? relative : ".", O_PATH | O_CLOEXEC);
    char real_root[PATH_MAX], real[PATH_MAX];
    if (fd < 0 || !real_path(root_fd, real_root) || !real_path(fd, real))
        return -1;
    const char *rest = orch_skip_prefix(real, real_root);
    if (!rest || (*rest && *rest != '/'))
        return failure(ORCH_ERRNO_LEADS_OUT);
    /* A link through /proc can reach a file that has the same path in another mount namespace. */
    struct stat reached, named;
    if (fstat(fd, &reached) != 0 || lstat(real, &named) != 0)
        return -1;
    if (reached.st_dev != named.st_dev || reached.st_ino != named.st_ino)
        return failure(ORCH_ERRNO_LEADS_OUT);
    if (resolved)
        *resolved = orch_format("%s", rest + (*rest == '/'));
    return take(&fd);
}

int orch_beneath_open(const char *root, const char *path, int flags, char **resolved)
{
    ORCH_AUTO_CLOSE int located = locate(root, path, resolved);
    if (located < 0 || flags & O_PATH)
        return take(&located);
    struct stat file;
    if (fstat(located, &file) != 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        return failure(ORCH_ERRNO_SPECIAL_FILE);
    return open(fd_path(located).text, flags | O_CLOEXEC);
}

/* Only root can, or needs to. */
static bool inherit_owner(int folder, const char *name)
{
    struct stat parent;
    return geteuid() != 0 || (fstat(folder, &parent) == 0 &&
                              fchownat(folder, name, parent.st_uid, parent.st_gid, AT_SYMLINK_NOFOLLOW) == 0);
}

int orch_beneath_make_folder(const char *root, const char *path)
{
    int fd = locate(root, path, NULL);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    ORCH_AUTO_FREE char *trimmed = orch_format("%s", path);
    for (size_t length = strlen(trimmed); length > 0 && trimmed[length - 1] == '/'; length--)
        trimmed[length - 1] = '\0';
    if (!*trimmed || orch_equal(trimmed, ".") || strlen(path) >= PATH_MAX)
        return failure(ENOENT);

    const char *name = NULL;
    ORCH_AUTO_CLOSE int parent = orch_beneath_make_parent(root, trimmed, &name);
    if (parent < 0)
        return -1;
    bool exists = mkdirat(parent, name, 0755) == 0 ? inherit_owner(parent, name) : errno == EEXIST;
    return exists ? locate(root, path, NULL) : -1;
}

int orch_beneath_make_parent(const char *root, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    ORCH_AUTO_FREE char *parent = orch_format("%.*s", (int)(*name - path), path);
    return climbs_out(path) ? failure(ORCH_ERRNO_LEADS_OUT) : orch_beneath_make_folder(root, parent);
}

int orch_beneath_create(const char *root, const char *path, mode_t mode)
{
    const char *name = NULL;
    ORCH_AUTO_CLOSE int parent = orch_beneath_make_parent(root, path, &name);
    if (parent < 0 || (unlinkat(parent, name, 0) != 0 && errno != ENOENT))
        return -1;
    ORCH_AUTO_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd >= 0 && fchmod(fd, mode) == 0 && inherit_owner(parent, name) ? take(&fd) : -1;
}

char *orch_beneath_explain(const char *verb, const char *path)
{
    if (errno == ORCH_ERRNO_LEADS_OUT)
        return orch_format("the path \"%s\" leads out of its folder", path);
    if (errno == ORCH_ERRNO_SPECIAL_FILE)
        return orch_format("\"%s\" is neither a regular file nor a folder", path);
    return orch_format("cannot %s \"%s\": %s", verb, path, strerror(errno));
}

bool orch_beneath_fail(OrchCall *call, const char *verb, const char *path)
{
    OrchCode code = errno == ORCH_ERRNO_LEADS_OUT ? ORCH_DENIED : ORCH_FAILED;
    ORCH_AUTO_FREE char *reason = orch_beneath_explain(verb, path);
    return orch_fail(call, code, "%s", reason);
}
