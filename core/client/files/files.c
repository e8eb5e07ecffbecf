/* Lists and reads an allocation's files for a user. */
#include "client/files/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/beneath.h"
#include "base/os/file.h"
#include "client/files/folders.h"
#include "orch/util/log_times.h"
#include "orch/util/rotation.h"

#define LOG_FOLDER "alloc/logs"

enum {
    CHUNK_BYTES = 64 * 1024,
    SNIFFED_BYTES = 512,
};

static ShortText mode_text(mode_t mode)
{
    static const struct {
        mode_t mask, bits;
        char letter;
    } marks[] = {
        {S_IFMT, S_IFDIR, 'd'},  {S_IFMT, S_IFLNK, 'L'},  {S_IFMT, S_IFBLK, 'D'},
        {S_IFMT, S_IFCHR, 'c'},  {S_IFMT, S_IFIFO, 'p'},  {S_IFMT, S_IFSOCK, 'S'},
        {S_ISUID, S_ISUID, 'u'}, {S_ISGID, S_ISGID, 'g'}, {S_ISVTX, S_ISVTX, 't'},
    };
    ShortText text = {""};
    char *at = text.text;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if ((mode & marks[i].mask) == marks[i].bits)
            *at++ = marks[i].letter;
    if (at == text.text)
        *at++ = '-';
    for (unsigned bit = 0; bit < 9; bit++)
        *at++ = "-rwx"[mode & S_IRUSR >> bit ? bit % 3 + 1 : 0];
    return text;
}

static void put_entry(JsonWriter *json, const char *name, const struct stat *file)
{
    json_put_string(json, "Name", name);
    json_put_bool(json, "IsDir", S_ISDIR(file->st_mode));
    json_put_int(json, "Size", file->st_size);
    json_put_string(json, "FileMode", mode_text(file->st_mode).text);
    json_put_string(
        json, "ModTime",
        time_format(saturating_add(saturating_multiply(file->st_mtim.tv_sec, SECOND), file->st_mtim.tv_nsec)).text);
}

static Error *list_folder(const char *root, const char *path, int *fd, Strings *names)
{
    TRY(beneath_open(root, path, O_PATH, fd, NULL));
    struct stat folder;
    if (fstat(*fd, &folder) != 0 || !S_ISDIR(folder.st_mode))
        return error_new(ERROR_INVALID, "\"%s\" is not a folder", path);
    AUTO_FREE char *opened = xasprintf("/proc/self/fd/%d", *fd);
    return error_wrap(folder_list(opened, names), "\"%s\"", path);
}

Error *files_list(const char *root, const char *path, JsonWriter *json)
{
    AUTO_CLOSE int fd = -1;
    AUTO_STRINGS Strings names = {0};
    TRY(list_folder(root, path, &fd, &names));
    json_begin_array(json);
    VEC_EACH (name, &names) {
        struct stat file;
        if (fstatat(fd, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        json_begin_object(json);
        put_entry(json, name, &file);
        json_end_object(json);
    }
    json_end_array(json);
    return NULL;
}

static Error *open_file(const char *root, const char *path, int *fd, struct stat *file)
{
    AUTO_FREE char *resolved = NULL;
    AUTO_CLOSE int opened = -1;
    TRY(beneath_open(root, path, O_RDONLY, &opened, &resolved));
    if (folders_is_secret(resolved))
        return error_new(ERROR_DENIED, "\"%s\" is in a task's secrets folder, which only the task may read", path);
    if (fstat(opened, file) != 0 || !S_ISREG(file->st_mode))
        return error_new(ERROR_INVALID, "\"%s\" is a folder, not a file", path);
    *fd = opened;
    opened = -1;
    return NULL;
}

static const char *content_type(const char *root, const char *path)
{
    AUTO_CLOSE int fd = -1;
    struct stat file;
    AUTO_ERROR Error *error = open_file(root, path, &fd, &file);
    char bytes[SNIFFED_BYTES];
    ssize_t size = error ? -1 : read(fd, bytes, sizeof bytes);
    if (size < 0 || memchr(bytes, '\0', (size_t)size))
        return "application/octet-stream";
    return text_ends_with(path, ".json") ? "application/json" : "text/plain; charset=utf-8";
}

Error *files_stat(const char *root, const char *path, JsonWriter *json)
{
    AUTO_CLOSE int fd = -1;
    AUTO_FREE char *resolved = NULL;
    struct stat file;
    TRY(beneath_open(root, path, O_PATH, &fd, &resolved));
    if (fstat(fd, &file) != 0)
        return error_system(errno, "cannot look at \"%s\"", path);
    json_begin_object(json);
    put_entry(json, basename(text_or(resolved, root)), &file);
    json_put_string(json, "ContentType", S_ISREG(file.st_mode) ? content_type(root, path) : "");
    json_end_object(json);
    return NULL;
}

typedef struct {
    int64_t index, size, modified_s;
} LogFile;
typedef VEC(LogFile) LogFiles;

static int compare_logs(const void *a, const void *b)
{
    return COMPARE(((const LogFile *)a)->index, ((const LogFile *)b)->index);
}

/* Those after the one that is open, oldest first. */
static Error *find_logs(const FileReader *reader, LogFiles *logs)
{
    AUTO_CLOSE int fd = -1;
    AUTO_STRINGS Strings names = {0};
    AUTO_ERROR Error *error = list_folder(reader->root, LOG_FOLDER, &fd, &names);
    if (error && (reader->is_open || error->code != ERROR_NOT_FOUND))
        return TAKE(error);
    VEC_EACH (name, &names) {
        int64_t index = orch_rotation_index(reader->log_name, name);
        struct stat file;
        if (index >= (reader->is_open ? reader->log_index + 1 : 0) &&
            fstatat(fd, name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file.st_mode))
            vec_push(logs, (LogFile){index, file.st_size, file.st_mtime});
    }
    vec_sort(logs, compare_logs);
    return NULL;
}

static Error *open_log(FileReader *reader, int64_t index, int64_t offset)
{
    AUTO_FREE char *path = xasprintf(LOG_FOLDER "/%s.%" PRId64, reader->log_name, index);
    int fd = -1;
    struct stat file;
    TRY(open_file(reader->root, path, &fd, &file));
    if (reader->is_open) {
        close(reader->fd);
        reader->skipped_logs = index - reader->log_index - 1;
    }
    text_set(&reader->path, path);
    reader->fd = fd;
    reader->is_open = true;
    reader->log_index = index;
    reader->offset = offset;
    return NULL;
}

/* Opens the first of these logs that is still there and has something from `offset` on, or else the last. */
static Error *open_log_at(FileReader *reader, const LogFiles *logs, int64_t offset)
{
    VEC_EACH (log, logs) {
        if (offset < log.size || log.index == vec_last(logs).index) {
            AUTO_ERROR Error *error = open_log(reader, log.index, MIN(offset, log.size));
            if (!error || error->code != ERROR_NOT_FOUND)
                return TAKE(error);
        }
        offset = MAX(offset - log.size, 0);
    }
    return NULL;
}

/* How many bytes of these logs are known to have been written before `since_ns`. */
static int64_t count_older_bytes(const FileReader *reader, const LogFiles *logs)
{
    int64_t second = reader->since_ns / SECOND, bytes = 0;
    AUTO_FREE char *path = xasprintf(LOG_FOLDER "/" ORCH_LOG_TIMES_NAME, reader->log_name);
    AUTO_CLOSE int fd = -1;
    struct stat file;
    AUTO_ERROR Error *none = open_file(reader->root, path, &fd, &file);
    OrchLogMark mark = none ? (OrchLogMark){0} : orch_log_times_find(fd, second);
    VEC_EACH (log, logs) {
        if (log.index >= mark.index && log.modified_s >= second)
            return saturating_add(bytes, log.index == mark.index ? MIN(mark.offset, log.size) : 0);
        bytes = saturating_add(bytes, log.size);
    }
    return bytes;
}

static Error *open_first(FileReader *reader)
{
    if (!reader->log_name) {
        struct stat file;
        TRY(open_file(reader->root, reader->path, &reader->fd, &file));
        reader->is_open = true;
        reader->offset = reader->from_end ? MAX(file.st_size - reader->offset, 0) : MIN(reader->offset, file.st_size);
        return NULL;
    }
    AUTO_VEC LogFiles logs = {0};
    TRY(find_logs(reader, &logs));
    int64_t total = 0;
    VEC_EACH (log, &logs)
        total = saturating_add(total, log.size);
    bool wants_all = !reader->from_end && reader->offset == 0 && !reader->since_ns;
    int64_t older = reader->since_ns ? count_older_bytes(reader, &logs) : 0;
    reader->offset = reader->from_end ? MAX(total - reader->offset, older) : saturating_add(reader->offset, older);
    reader->from_end = false;
    TRY(open_log_at(reader, &logs, reader->offset));
    reader->skipped_logs = wants_all && reader->is_open ? reader->log_index : 0;
    reader->skipped_start = true;
    return NULL;
}

static Error *read_chunk(FileReader *reader, Buf *out)
{
    struct stat file;
    if (fstat(reader->fd, &file) == 0 && file.st_size < reader->offset) {
        reader->truncated = true;
        reader->offset = 0;
    }
    size_t wanted = (size_t)MIN(reader->limit, CHUNK_BYTES);
    ssize_t size = pread(reader->fd, buf_room(out, wanted), wanted, reader->offset);
    if (size < 0)
        return error_system(errno, "cannot read \"%s\"", reader->path);
    buf_resize(out, out->size + (size_t)size);
    reader->offset += size;
    reader->limit -= size;
    if (size == 0 && !reader->log_name && file.st_nlink == 0)
        return error_new(ERROR_NOT_FOUND, "\"%s\" has been removed", reader->path);
    return NULL;
}

Error *file_reader_read(FileReader *reader, Buf *out)
{
    size_t before = out->size;
    reader->truncated = reader->skipped_start = false;
    reader->skipped_logs = 0;
    if (!reader->is_open)
        TRY(open_first(reader));
    if (!reader->is_open)
        return NULL;
    TRY(read_chunk(reader, out));
    if (out->size > before || !reader->log_name || reader->skipped_logs)
        return NULL;
    /* A log is complete once a later one exists, but it may have grown since it was last read. */
    AUTO_VEC LogFiles later = {0};
    TRY(find_logs(reader, &later));
    TRY(read_chunk(reader, out));
    if (out->size > before || later.count == 0)
        return NULL;
    reader->skipped_start = false;
    TRY(open_log_at(reader, &later, 0));
    return read_chunk(reader, out);
}

void file_reader_free(FileReader *reader)
{
    if (reader->is_open)
        close(reader->fd);
    free(reader->root);
    free(reader->path);
    free(reader->log_name);
}
