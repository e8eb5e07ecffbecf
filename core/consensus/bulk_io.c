/* Writes and removes libraft's large files a piece at a time. The log's next write waits for all that the disk was
 * given before it, which is half a second after a snapshot of 400 MB, and a fifth after discarding one.
 *
 * The linker puts the functions named __wrap_ in place. They run on libuv's pool. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "consensus/internal.h"

enum {
    WRITE_BYTES = 2 << 20,
    DISCARD_BYTES = 8 << 20,
};

typedef int WriteFile(uv_file fd, const uv_buf_t buffers[], unsigned count, int64_t offset);
WriteFile __real_UvOsWrite, __wrap_UvOsWrite;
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

/* Gives the size, or a negative errno. The caller flushes what is left. */
int __wrap_UvOsWrite(uv_file fd, const uv_buf_t buffers[], unsigned count, int64_t offset)
{
    int64_t written = 0;
    for (const uv_buf_t *buffer = buffers; buffer < buffers + count; buffer++)
        for (size_t done = 0; done < buffer->len;) {
            size_t room = (size_t)(WRITE_BYTES - written % WRITE_BYTES);
            uv_buf_t piece = {.base = buffer->base + done, .len = MIN(buffer->len - done, room)};
            int size = __real_UvOsWrite(fd, &piece, 1, offset + written);
            if (size <= 0)
                return size;
            done += (size_t)size;
            written += size;
            if (written % WRITE_BYTES == 0 && !flush_piece(fd))
                return -errno;
        }
    return (int)written;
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
    AUTO_CLOSE int fd = text_after(name, "open-") ? -1 : open(path, O_WRONLY | O_CLOEXEC);
    int status = __real_UvFsRemoveFile(folder, name, message);
    if (!status && fd >= 0)
        discard(folder, fd);
    return status;
}
