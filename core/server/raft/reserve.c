/* Keeps disk space for the log where tasks can fill the disk, so that the server can still start, and stop them.
 *
 * The reserve is spare segments, allocated and never written. One becomes a segment by a rename, so its space is not
 * free even for a moment. The linker puts the function named __wrap_ in place. Any thread. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "server/raft/internal.h"

enum {
    SPARES_KEPT = 4,
    /* The segments that libraft prepared and did not use come back as spares too. */
    SPARE_SLOTS = SPARES_KEPT + 4,
    FEW_INODES = 16,
};

typedef int AllocateFile(const char *folder, const char *name, size_t size, uv_file *fd, char *message);
AllocateFile __real_UvFsAllocateFile, __wrap_UvFsAllocateFile;

static atomic_bool is_kept;

void reserve_enable(bool enabled)
{
    is_kept = enabled;
}

static char *spare_path(const char *folder, int slot)
{
    return xasprintf("%s/spare-%d", folder, slot);
}

static bool has_room(const char *folder, uint64_t bytes)
{
    struct statvfs disk;
    return statvfs(folder, &disk) != 0 ||
           ((uint64_t)disk.f_bavail * disk.f_frsize >= bytes && (!disk.f_files || disk.f_favail >= FEW_INODES));
}

bool reserve_is_needed(const char *folder, uint64_t bytes)
{
    return is_kept && !has_room(folder, bytes + SEGMENT_BYTES);
}

/* -1 unless the file is as large as a segment. */
static int open_whole(const char *path)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    struct stat file;
    if (fd >= 0 && fstat(fd, &file) == 0 && file.st_size == SEGMENT_BYTES)
        return fd;
    close_pointee(&fd);
    return -1;
}

/* It may say no of a file that was only read, as by a backup. So it is not asked of a spare. */
static bool is_unwritten(int fd)
{
    return lseek(fd, 0, SEEK_DATA) < 0 && errno == ENXIO;
}

bool reserve_is_left(const char *folder)
{
    for (int slot = 0; slot < SPARE_SLOTS; slot++) {
        AUTO_FREE char *spare = spare_path(folder, slot);
        AUTO_CLOSE int fd = open_whole(spare);
        if (fd >= 0)
            return true;
    }
    return false;
}

bool reserve_take_back(const char *folder, const char *path)
{
    AUTO_CLOSE int fd = reserve_is_needed(folder, SEGMENT_BYTES) ? open_whole(path) : -1;
    if (fd < 0 || !is_unwritten(fd))
        return false;
    for (int slot = 0; slot < SPARE_SLOTS; slot++) {
        AUTO_FREE char *spare = spare_path(folder, slot);
        if (access(spare, F_OK) != 0 && rename(path, spare) == 0)
            return true;
    }
    return false;
}

static void fill(const char *folder)
{
    for (int slot = 0; slot < SPARES_KEPT && has_room(folder, 4 * (uint64_t)SEGMENT_BYTES); slot++) {
        AUTO_FREE char *spare = spare_path(folder, slot);
        AUTO_CLOSE int fd = open(spare, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        struct stat file;
        /* Its size does not tell: in a folder that was copied, it may be all one hole. */
        if (fd >= 0 && fstat(fd, &file) == 0 && file.st_blocks < SEGMENT_BYTES / S_BLKSIZE &&
            fallocate(fd, 0, 0, SEGMENT_BYTES))
            unlink(spare);
    }
}

static int take(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    for (int slot = SPARE_SLOTS; access(path, F_OK) != 0 && slot-- > 0;) {
        AUTO_FREE char *spare = spare_path(folder, slot);
        int fd = open_whole(spare);
        if (fd >= 0 && rename(spare, path) == 0)
            return fd;
        close_pointee(&fd);
    }
    return -1;
}

/* Makes the next segment, off the loop. */
int __wrap_UvFsAllocateFile(const char *folder, const char *name, size_t size, uv_file *fd, char *message)
{
    int status = __real_UvFsAllocateFile(folder, name, size, fd, message);
    if (!is_kept || size != SEGMENT_BYTES)
        return status;
    if (!status) {
        fill(folder);
        return 0;
    }
    *fd = take(folder, name);
    return *fd >= 0 ? 0 : status;
}
