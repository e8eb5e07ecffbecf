/* A file of checksummed entries: a line that names the format, and then each entry's size, checksum and bytes. */
#include "client/store/journal.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"

#define MAGIC "orch client state, format "
#define HEADER MAGIC "1\n"

typedef struct {
    uint32_t size, checksum; /* little-endian */
} Frame;

enum {
    LARGEST_FILE_BYTES = 1 << 30,
};

/* CRC-32, which unlike a hash table's function is fixed for good. */
static uint32_t checksum(const void *data, size_t size)
{
    static const uint32_t nibbles[] = {0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4,
                                       0x4db26158, 0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
                                       0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
    uint32_t crc = UINT32_MAX;
    for (const uint8_t *byte = data; size-- > 0; byte++) {
        crc = nibbles[(crc ^ *byte) & 15] ^ crc >> 4;
        crc = nibbles[(crc ^ *byte >> 4) & 15] ^ crc >> 4;
    }
    return ~crc;
}

void journal_frame(Buf *batch, const void *data, size_t size)
{
    Frame frame = {htole32((uint32_t)size), htole32(checksum(data, size))};
    buf_add(batch, &frame, sizeof frame);
    buf_add(batch, data, size);
}

/* The size of the whole entry at `offset`, or 0 if there is none. */
static size_t entry_at(const Buf *file, size_t offset)
{
    Frame frame;
    if (file->size - offset <= sizeof frame)
        return 0;
    memcpy(&frame, file->data + offset, sizeof frame);
    size_t size = le32toh(frame.size);
    bool whole = size > 0 && size <= file->size - offset - sizeof frame &&
                 checksum(file->data + offset + sizeof frame, size) == le32toh(frame.checksum);
    return whole ? size : 0;
}

/* A crash leaves the last entry short, and a loss of power may leave zeros where writes had not reached the disk.
 * Anything else that is followed by a whole entry is damage. */
static bool is_torn_end(const Buf *file, size_t offset)
{
    static const char zeros[64];
    for (size_t next = offset + 1; next < file->size; next++)
        if (entry_at(file, next))
            return memmem(file->data + offset, next - offset, zeros, sizeof zeros) != NULL;
    return true;
}

static Error *replay(Journal *journal, const Buf *file, JournalVisitor *visit, void *context)
{
    const char *format = text_after(buf_text(file), MAGIC);
    if (!format)
        return error_new(ERROR_INVALID, "%s is not the state of an orch client", journal->path);
    if (!text_after(buf_text(file), HEADER))
        return error_new(ERROR_UNSUPPORTED, "%s has format %.*s, from a newer orch; this one reads format 1",
                         journal->path, (int)strspn(format, "0123456789"), format);
    size_t offset = strlen(HEADER);
    for (size_t size; (size = entry_at(file, offset)); offset += sizeof(Frame) + size)
        TRY_WRAP(visit(context, file->data + offset + sizeof(Frame), size), "%s at byte %zu", journal->path, offset);
    journal->size = (int64_t)offset;
    if (offset == file->size)
        return NULL;
    if (!is_torn_end(file, offset))
        return error_new(ERROR_INVALID, "%s is damaged at byte %zu; remove it to have this node start its tasks anew",
                         journal->path, offset);
    log_warn("client", "dropping the last %zu bytes of %s, which were not written whole", file->size - offset,
             journal->path);
    return ftruncate(journal->fd, journal->size) == 0 ? NULL : error_system(errno, "cannot truncate %s", journal->path);
}

Error *journal_open(Journal *journal, const char *path, JournalVisitor *visit, void *context)
{
    *journal = (Journal){.path = xstrdup(path), .fd = open(path, O_RDWR | O_CLOEXEC)};
    if (journal->fd < 0)
        return errno == ENOENT ? journal_rewrite(journal, &(Buf){0}) : error_system(errno, "cannot open %s", path);
    AUTO_BUF Buf file = {0};
    TRY(fd_read_all(journal->fd, path, LARGEST_FILE_BYTES, &file));
    return replay(journal, &file, visit, context);
}

void journal_close(Journal *journal)
{
    if (journal->path)
        close_pointee(&journal->fd);
    free(TAKE(journal->path));
}

Error *journal_append(Journal *journal, const Buf *batch)
{
    if (journal->fd < 0)
        journal->fd = open(journal->path, O_RDWR | O_CLOEXEC);
    if (journal->fd < 0 || lseek(journal->fd, journal->size, SEEK_SET) < 0)
        return error_system(errno, "cannot open %s", journal->path);
    Error *error = fd_write_all(journal->fd, journal->path, batch->data, batch->size);
    if (!error)
        journal->size += (int64_t)batch->size;
    else if (ftruncate(journal->fd, journal->size) != 0)
        error = error_wrap(error, "a part of an entry is left");
    return error;
}

Error *journal_rewrite(Journal *journal, const Buf *batch)
{
    AUTO_BUF Buf file = {0};
    buf_add_text(&file, HEADER);
    buf_add(&file, buf_text(batch), batch->size);
    Error *error = file_replace(journal->path, file.data, file.size, 0600, WRITE_DURABLE);
    /* Even a failure may have come after the new file took the name. */
    close_pointee(&journal->fd);
    journal->fd = open(journal->path, O_RDWR | O_CLOEXEC);
    if (journal->fd >= 0)
        journal->size = lseek(journal->fd, 0, SEEK_END);
    else if (!error)
        journal->size = (int64_t)file.size;
    return error;
}

Error *journal_sync(Journal *journal)
{
    return fdatasync(journal->fd) == 0 ? NULL : error_system(errno, "cannot sync %s", journal->path);
}
