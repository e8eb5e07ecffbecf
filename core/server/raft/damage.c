/* Looks in the log's folder for damage that libraft would pass over in silence. It cuts the segment that was being
 * written at the first fault, however many writes follow, and it falls back on an older snapshot. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "server/raft/internal.h"

/* A segment is a format number and then batches. A batch is two checksums, a count of entries, a header for each that
 * ends with its size, and their data. */
enum {
    WORD = 8,
    ENTRY_HEADER_BYTES = 16,
};

static uint32_t little_32(const char *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return le32toh(number);
}

/* 0 unless a whole batch starts here. */
static size_t batch_size(const char *batch, size_t left)
{
    if (left < 2 * (size_t)WORD || little_32(batch + WORD + 4))
        return 0;
    const char *header = batch + WORD;
    uint64_t count = little_32(header), header_size = WORD + count * ENTRY_HEADER_BYTES, data_size = 0;
    if (!count || WORD + header_size > left || log_checksum(header, (size_t)header_size, 0) != little_32(batch))
        return 0;
    for (size_t entry = 1; entry <= count; entry++)
        data_size += little_32(header + WORD + entry * ENTRY_HEADER_BYTES - 4);
    uint64_t size = WORD + header_size + data_size;
    return size <= left && log_checksum(header + header_size, (size_t)data_size, 0) == little_32(batch + 4)
               ? (size_t)size
               : 0;
}

/* Where the last whole batch ends, of those that begin before `written`. */
static size_t sound_size(const Buf *file, size_t written)
{
    size_t sound = WORD;
    for (size_t size = 1; size && sound < written; sound += size)
        size = batch_size(file->data + sound, file->size - sound);
    return sound;
}

static size_t without_zeros(const Buf *file)
{
    size_t written = file->size;
    while (written && !file->data[written - 1])
        written--;
    return written;
}

/* libraft takes two words of zeros for the end of the batches, and less for a failure to read. */
static bool end_batches_at(int fd, size_t size)
{
    return ftruncate(fd, (off_t)size) == 0 && ftruncate(fd, (off_t)(size + 2 * (size_t)WORD)) == 0;
}

/* Most of an open segment is room that was never written, which takes longer to read than the rest of a start. If the
 * file system knows where that begins, and all before it is sound, this cuts it off. */
static bool trim_open_segment(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    off_t hole = fd < 0 ? -1 : lseek(fd, 0, SEEK_HOLE);
    if (hole < 0 || lseek(fd, hole, SEEK_DATA) >= 0 || errno != ENXIO)
        return false;
    AUTO_BUF Buf file = {0};
    if (pread(fd, buf_room(&file, (size_t)hole), (size_t)hole, 0) != hole)
        return false;
    buf_resize(&file, (size_t)hole);
    size_t written = without_zeros(&file), sound = sound_size(&file, written);
    return sound >= written && end_batches_at(fd, sound);
}

static Error *check_open_segment(const char *path)
{
    if (trim_open_segment(path))
        return NULL;
    AUTO_BUF Buf file = {0};
    TRY(file_read(path, SIZE_MAX / 2, &file));
    size_t written = without_zeros(&file), sound = sound_size(&file, written);
    for (size_t at = sound + WORD; at < written; at += WORD)
        if (batch_size(file.data + at, file.size - at))
            return error_new(ERROR_INVALID, "%s is damaged at byte %zu, and later writes follow", path, sound);
    if (sound < written)
        log_warn("raft", "%s ends in a write that was not finished, at byte %zu; it is dropped", path, sound);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && end_batches_at(fd, sound) ? NULL : error_system(errno, "cannot trim %s", path);
}

/* Its ".meta" is four words and the set of servers: a format, a checksum of what follows it, an index and a size. */
static Error *check_snapshot(const char *path)
{
    AUTO_FREE char *meta_path = xasprintf("%s.meta", path);
    AUTO_BUF Buf meta = {0};
    TRY(file_read(meta_path, SIZE_MAX / 2, &meta));
    const size_t summed_at = 2 * (size_t)WORD;
    if (meta.size <= 2 * summed_at || little_32(meta.data) != 1 || little_32(meta.data + 4) ||
        log_checksum(meta.data + summed_at, meta.size - summed_at, 0) != little_32(meta.data + WORD))
        return error_new(ERROR_INVALID, "%s is damaged", meta_path);
    struct stat status;
    if (stat(path, &status))
        return error_system(errno, "cannot read %s", path);
    return status.st_size ? NULL : error_new(ERROR_INVALID, "%s is damaged: it is empty", path);
}

Error *log_folder_check(const char *folder)
{
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(folder, &names));
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (text_after(name, "open-") && !reserve_take_back(folder, path))
            TRY(check_open_segment(path));
    }
    AUTO_FREE char *snapshot = log_folder_newest_snapshot(folder);
    return snapshot ? check_snapshot(snapshot) : NULL;
}

char *log_folder_newest_snapshot(const char *folder)
{
    AUTO_STRINGS Strings names = {0};
    log_failure(LEVEL_WARN, "raft", folder_list(folder, &names));
    const char *newest = NULL;
    uint64_t index = 0;
    VEC_EACH (name, &names) {
        /* snapshot-TERM-INDEX-TIME counts once the same with ".meta" is there too. */
        AUTO_FREE char *meta = xasprintf("%s.meta", name);
        const char *term = text_after(name, "snapshot-"), *dash = term ? strchr(term, '-') : NULL;
        uint64_t its_index = dash && strings_contain(&names, meta) ? strtoull(dash + 1, NULL, 10) : 0;
        if (its_index && its_index >= index) {
            newest = name;
            index = its_index;
        }
    }
    return newest ? xasprintf("%s/%s", folder, newest) : NULL;
}
