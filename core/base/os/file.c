/* Whole files and folders. */
#include "base/os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/sync.h"

enum {
    READ_SIZE = 16384,
    LARGEST_PAGE = 65536,
    OPEN_FOLDERS = 32
};

void close_pointee(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

Error *fd_read_all(int fd, const char *name, size_t limit, Buf *out)
{
    /* The files of /sys claim a page, whatever they hold. */
    struct stat status;
    bool is_too_large = !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size > LARGEST_PAGE &&
                        (uint64_t)MAX(status.st_size - lseek(fd, 0, SEEK_CUR), 0) > limit;
    for (size_t total = 0; !is_too_large && total <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_room(out, READ_SIZE), READ_SIZE));
        if (got <= 0)
            return got ? error_system(errno, "cannot read %s", name) : NULL;
        buf_resize(out, out->size + (size_t)got);
        total += (size_t)got;
    }
    return error_new(ERROR_INVALID, "%s is larger than the limit of %zu bytes", name, limit);
}

Error *file_read(const char *path, size_t limit, Buf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_system(errno, "cannot open %s", path) : fd_read_all(fd, path, limit, out);
}

Error *fd_write_all(int fd, const char *name, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (wrote < 0)
            return error_system(errno, "cannot write %s", name);
        done += (size_t)wrote;
    }
    return NULL;
}

bool path_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? xmemdup(path, slash == path ? 1 : (size_t)(slash - path)) : xstrdup(".");
}

Error *file_replace(const char *path, const void *data, size_t size, mode_t mode, WriteSafety safety)
{
    AUTO_FREE char *draft = xasprintf("%s.tmp-XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot write %s", path);
    Error *error = fd_write_all(fd, path, data, size);
    if (!error && (fchmod(fd, mode) || (safety == WRITE_DURABLE && fsync(fd)) || rename(draft, path)))
        error = error_system(errno, "cannot write %s", path);
    if (error) {
        unlink(draft);
        return error;
    }
    return safety == WRITE_DURABLE ? sync_entry(path) : NULL;
}

Error *folder_make(const char *path, mode_t mode)
{
    int failed = mkdir(path, mode);
    if (failed && errno == ENOENT && strchr(path, '/')) {
        AUTO_FREE char *parent = path_parent(path);
        /* Others may need to pass through the parents of a private folder. */
        TRY(folder_make(parent, mode | S_IXGRP | S_IXOTH));
        failed = mkdir(path, mode);
    }
    if (!failed)
        return sync_entry(path);
    int cause = errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return NULL;
    return error_system(cause, "cannot make the folder %s", path);
}

Error *folder_list(const char *path, Strings *names)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    if (count < 0)
        return error_system(errno, "cannot list %s", path);
    for (int at = 0; at < count; at++) {
        if (!text_equal(entries[at]->d_name, ".") && !text_equal(entries[at]->d_name, ".."))
            strings_add(names, entries[at]->d_name);
        free(entries[at]);
    }
    free(entries);
    strings_sort(names);
    return NULL;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path) && errno != ENOENT ? -1 : 0;
}

Error *path_remove(const char *path)
{
    if (nftw(path, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) && errno != ENOENT)
        return error_system(errno, "cannot remove %s", path);
    return NULL;
}

Error *installation_path(const char *relative, char **path)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return error_system(errno, "cannot find this program's own file through /proc/self/exe");
    AUTO_FREE char *bin = path_parent(program);
    AUTO_FREE char *prefix = path_parent(bin);
    *path = xasprintf("%s/%s", text_equal(prefix, "/") ? "" : prefix, relative);
    return NULL;
}
