/* Writes, reads and discards snapshots a piece at a time. The log's next write waits for all that the disk was given
 * before it, which is half a second after a snapshot of 400 MB, and a fifth after discarding one.
 *
 * The linker puts the functions named __wrap_ in place. Large files are handled only off the loop. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "server/raft/internal.h"

enum {
    WRITE_BYTES = 2 << 20,
    READ_BYTES = 1 << 20,
    DISCARD_BYTES = 8 << 20,
};

int __wrap_UvFsCreateTempFile(const char *folder, struct raft_buffer *buffers, unsigned count, uv_file *fd,
                              char *message);
typedef int ReadFile(const char *folder, const char *name, struct raft_buffer *buffer, char *message);
ReadFile __real_UvFsReadFile, __wrap_UvFsReadFile;
typedef int RemoveFile(const char *folder, const char *name, char *message);
RemoveFile __real_UvFsRemoveFile, __wrap_UvFsRemoveFile;

static atomic_uint pieces_done;

unsigned bulk_io_progress(void)
{
    return pieces_done;
}

static bool flush_piece(int fd)
{
    bool flushed = fdatasync(fd) == 0;
    pieces_done += flushed;
    return flushed;
}

BulkFile bulk_file_open(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    return (BulkFile){fd, .failure = fd < 0 ? errno : 0};
}

/* What is flushed leaves the page cache too, where it would only crowd out what is read. */
void bulk_file_write(BulkFile *file, const void *data, size_t size)
{
    for (const char *at = data, *end = at + size; at < end && !file->failure;) {
        ssize_t written =
            write(file->fd, at, MIN((size_t)(end - at), (size_t)(WRITE_BYTES - file->size % WRITE_BYTES)));
        if (written < 0) {
            file->failure = errno == EINTR ? 0 : errno;
            continue;
        }
        at += written;
        file->size += (uint64_t)written;
        if (file->size % WRITE_BYTES)
            continue;
        file->failure = flush_piece(file->fd) ? 0 : errno;
        posix_fadvise(file->fd, (off_t)file->size - WRITE_BYTES, WRITE_BYTES, POSIX_FADV_DONTNEED);
    }
}

void bulk_file_finish(BulkFile *file, const void *header, size_t size)
{
    if (!file->failure && ((size && pwrite(file->fd, header, size, 0) < 0) || fsync(file->fd)))
        file->failure = errno;
}

struct raft_buffer bulk_file_as_buffer(BulkFile *file)
{
    return (struct raft_buffer){.base = file, .len = 0};
}

/* Gives a file without a name that holds the buffers' bytes, or that of bulk_file_as_buffer. */
int __wrap_UvFsCreateTempFile(const char *folder, struct raft_buffer *buffers, unsigned count, uv_file *fd,
                              char *message)
{
    if (count == 1 && !buffers->len) {
        BulkFile *written = buffers->base;
        *fd = written->fd;
        written->fd = -1;
        return 0;
    }
    size_t size = 0;
    for (unsigned at = 0; at < count; at++)
        size += buffers[at].len;
    BulkFile file = bulk_file_open(folder);
    /* libraft tries again for ever, and filling the disk each time would look like progress. */
    file.failure = file.failure ?: posix_fallocate(file.fd, 0, (off_t)size);
    for (unsigned at = 0; at < count; at++)
        bulk_file_write(&file, buffers[at].base, buffers[at].len);
    bulk_file_finish(&file, NULL, 0);
    *fd = file.fd;
    if (!file.failure)
        return 0;
    if (file.fd >= 0)
        close(file.fd);
    snprintf(message, RAFT_ERRMSG_BUF_SIZE, "%s", uv_strerror(-file.failure));
    return RAFT_IOERR;
}

/* Without reading ahead, and with pauses: the log's writes need the disk, and the core that clears the new pages. */
static bool read_gently(const char *folder, const char *name, struct raft_buffer *buffer)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) || status.st_size < READ_BYTES || status.st_size > SSIZE_MAX)
        return false;
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    size_t size = (size_t)status.st_size;
    char *bytes = raft_malloc(size);
    for (size_t at = 0; bytes && at < size; at += READ_BYTES) {
        size_t piece = MIN(size - at, (size_t)READ_BYTES);
        if (read(fd, bytes + at, piece) != (ssize_t)piece)
            raft_free(TAKE(bytes));
        uv_sleep(1);
    }
    *buffer = (struct raft_buffer){bytes, size};
    return bytes;
}

/* The main thread reads only while it starts, when nothing is written. A failure is left to libraft to name. */
int __wrap_UvFsReadFile(const char *folder, const char *name, struct raft_buffer *buffer, char *message)
{
    if (gettid() != getpid() && read_gently(folder, name, buffer))
        return 0;
    return __real_UvFsReadFile(folder, name, buffer, message);
}

/* Someone may be copying it. Only the sole holder of a file is given a lease. */
static bool is_only_ours(int fd, const struct stat *status)
{
    return status->st_nlink == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/* After any failure, closing it frees the rest at once. */
static void discard(const char *folder, int fd)
{
    struct stat status;
    if (fstat(fd, &status) || status.st_size < WRITE_BYTES || !is_only_ours(fd, &status))
        return;
    /* Or a crash could bring back its name, with only a part of it. */
    AUTO_CLOSE int names = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool going = names >= 0 && fsync(names) == 0;
    for (off_t size = status.st_size; going && size > 0; size -= DISCARD_BYTES)
        going = ftruncate(fd, MAX(size - DISCARD_BYTES, 0)) == 0 && flush_piece(fd);
}

int __wrap_UvFsRemoveFile(const char *folder, const char *name, char *message)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    /* Open segments are removed only if nothing was written to them, and on the loop. */
    bool is_open_segment = text_after(name, "open-");
    if (is_open_segment && reserve_take_back(folder, path))
        return 0;
    AUTO_CLOSE int fd = is_open_segment ? -1 : open(path, O_WRONLY | O_CLOEXEC);
    int status = __real_UvFsRemoveFile(folder, name, message);
    if (!status && fd >= 0)
        discard(folder, fd);
    return status;
}
