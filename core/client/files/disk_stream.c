/* An allocation's lasting data as a stream of frames, each a counted MessagePack record. A folder or a file is opened
 * by one frame and closed by another, and what comes between is in it. Runs of zeros are left out, and become holes. */
#include "client/files/disk_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/bytes.h"
#include "base/os/file.h"
#include "model/record/record_wire.h"

enum {
    DATA_BYTES = 128 << 10,
    MOST_FRAME_BYTES = 2 * DATA_BYTES,
    FRAMES_PER_PIECE = 256,
    MOST_DEPTH = 256,
    FIXED_LEVELS = 2, /* the allocation's folder, and those right in it */
};

typedef enum {
    FRAME_FOLDER,
    FRAME_FILE,
    FRAME_LINK,
    FRAME_DATA,
    FRAME_CLOSE,
} FrameKind;

typedef struct {
    Record record;
    uint8_t kind; /* FrameKind */
    char *name;
    int64_t mode, user, group, time_ns;
    int64_t position; /* of data; for a file, its size */
    Buf data;         /* also a link's target */
} Frame;

static const char *const kind_names[] = {"folder", "file", "link", "data", "close", NULL};

/* clang-format off */
static const Type frame_type = TYPE(Frame,
    FIELD(Frame, kind, ENUM, 1, NULL, .names = kind_names),
    FIELD(Frame, name, STRING, 2, NULL),
    FIELD(Frame, mode, INT, 3, NULL),
    FIELD(Frame, user, INT, 4, NULL),
    FIELD(Frame, group, INT, 5, NULL),
    FIELD(Frame, time_ns, INT, 6, NULL),
    FIELD(Frame, position, INT, 7, NULL),
    FIELD(Frame, data, BYTES, 8, NULL));
/* clang-format on */

/* A folder or file that is open. */
typedef struct {
    int fd;
    Frame *frame;  /* that opened it; NULL for the outermost */
    Strings names; /* for a reader, what is left of a folder... */
    int64_t at;    /* ...or how far it is in a file */
} Level;

typedef struct {
    char *dir;
    VEC(Level) levels;
} Walk;

struct DiskReader {
    Walk walk;
    Strings outermost;
};

struct DiskWriter {
    Walk walk;
};

static Error *walk_begin(Walk *walk)
{
    int fd = open(walk->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", walk->dir);
    vec_push(&walk->levels, (Level){.fd = fd});
    return NULL;
}

static Error *walk_enter(Walk *walk, const Frame *frame, int flags)
{
    if (walk->levels.count >= MOST_DEPTH)
        return error_new(ERROR_INVALID, "\"%s\" is more than %d folders deep", frame->name, MOST_DEPTH);
    int fd = openat(vec_last(&walk->levels).fd, frame->name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot open \"%s\"", frame->name);
    vec_push(&walk->levels, (Level){fd, .frame = record_ref(frame)});
    return NULL;
}

static void walk_leave(Walk *walk)
{
    Level level = vec_pop(&walk->levels);
    close(level.fd);
    record_unref(level.frame);
    strings_free(&level.names);
}

static void walk_free(Walk *walk)
{
    while (walk->levels.count)
        walk_leave(walk);
    vec_free(&walk->levels);
    free(walk->dir);
}

static bool is_file(const Level *level)
{
    return level->frame && level->frame->kind == FRAME_FILE;
}

static void add_frame(Buf *out, const Frame *frame)
{
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, frame);
    buf_add_counted(out, bytes.data, bytes.size);
}

DiskReader *disk_reader_new(const char *dir, const Group *group)
{
    DiskReader *reader = NEW(DiskReader);
    reader->walk.dir = xstrdup(dir);
    strings_add(&reader->outermost, "alloc");
    VEC_EACH (task, &group->tasks)
        strings_add(&reader->outermost, task->name);
    return reader;
}

static Error *read_data(Level *file, Buf *out)
{
    AUTO_RECORD Frame *frame = record_new(&frame_type);
    frame->kind = FRAME_DATA;
    frame->position = file->at;
    size_t wanted = (size_t)MIN(file->frame->position - file->at, DATA_BYTES);
    ssize_t size = pread(file->fd, buf_room(&frame->data, wanted), wanted, file->at);
    if (size <= 0)
        return error_system(size ? errno : ENODATA, "cannot read \"%s\"", file->frame->name);
    buf_resize(&frame->data, (size_t)size);
    file->at += size;
    if (frame->data.data[0] || memcmp(frame->data.data, frame->data.data + 1, (size_t)size - 1) != 0)
        add_frame(out, frame);
    return NULL;
}

static Error *list_names(Walk *walk)
{
    Level *level = &vec_last(&walk->levels);
    if (walk->levels.count == FIXED_LEVELS) {
        strings_add(&level->names, text_equal(level->frame->name, "alloc") ? "data" : "local");
        return NULL;
    }
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", level->fd);
    return error_wrap(folder_list(path, &level->names), "\"%s\"", level->frame->name);
}

/* Sockets, pipes and devices mean nothing without the processes that made them, and stay behind. */
static Error *read_entry(Walk *walk, Buf *out)
{
    Level *folder = &vec_last(&walk->levels);
    bool is_fixed = walk->levels.count <= FIXED_LEVELS;
    AUTO_RECORD Frame *frame = record_new(&frame_type);
    frame->name = vec_pop(&folder->names);
    struct stat file;
    if (fstatat(folder->fd, frame->name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return is_fixed && errno == ENOENT ? NULL : error_system(errno, "cannot look at \"%s\"", frame->name);
    frame->mode = file.st_mode & ALLPERMS;
    frame->user = file.st_uid;
    frame->group = file.st_gid;
    frame->time_ns = saturating_add(saturating_multiply(file.st_mtim.tv_sec, SECOND), file.st_mtim.tv_nsec);
    if (S_ISDIR(file.st_mode)) {
        TRY(walk_enter(walk, frame, O_RDONLY | O_DIRECTORY));
        TRY(list_names(walk));
    } else if (S_ISREG(file.st_mode) && !is_fixed) {
        frame->kind = FRAME_FILE;
        frame->position = file.st_size;
        TRY(walk_enter(walk, frame, O_RDONLY));
    } else if (S_ISLNK(file.st_mode) && !is_fixed) {
        frame->kind = FRAME_LINK;
        ssize_t size = readlinkat(folder->fd, frame->name, buf_room(&frame->data, PATH_MAX), PATH_MAX);
        if (size < 0)
            return error_system(errno, "cannot read the link \"%s\"", frame->name);
        buf_resize(&frame->data, (size_t)size);
    } else {
        return NULL;
    }
    add_frame(out, frame);
    return NULL;
}

Error *disk_reader_read(DiskReader *reader, Buf *out, bool *ended)
{
    Walk *walk = &reader->walk;
    if (!walk->levels.count) {
        TRY(walk_begin(walk));
        VEC_EACH (name, &reader->outermost)
            strings_add(&walk->levels.items[0].names, name);
    }
    for (int steps = 0; steps < FRAMES_PER_PIECE && walk->levels.count && out->size < DATA_BYTES; steps++) {
        Level *level = &vec_last(&walk->levels);
        if (is_file(level) && level->at < level->frame->position) {
            TRY(read_data(level, out));
        } else if (level->names.count) {
            TRY(read_entry(walk, out));
        } else {
            add_frame(out, &(Frame){RECORD_OF(frame_type), .kind = FRAME_CLOSE});
            walk_leave(walk);
        }
    }
    *ended = !walk->levels.count;
    return NULL;
}

void disk_reader_free(DiskReader *reader)
{
    walk_free(&reader->walk);
    strings_free(&reader->outermost);
    free(reader);
}

DiskWriter *disk_writer_new(const char *dir)
{
    DiskWriter *writer = NEW(DiskWriter);
    writer->walk.dir = xstrdup(dir);
    return writer;
}

/* Without root, all belongs to the agent's user, as whom its tasks run. */
static Error *give_owner(int fd, const char *name, const Frame *frame)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    if (geteuid() == 0 && fchownat(fd, name, (uid_t)frame->user, (gid_t)frame->group, flags) != 0)
        return error_system(errno, "cannot set the owner of \"%s\"", frame->name);
    return NULL;
}

static Error *close_level(const Level *level)
{
    const Frame *frame = level->frame;
    if (!frame)
        return NULL;
    int64_t time_ns = MAX(frame->time_ns, 0);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {(time_t)(time_ns / SECOND), (long)(time_ns % SECOND)}};
    mode_t mode = (mode_t)frame->mode & (is_file(level) ? ACCESSPERMS : ALLPERMS);
    TRY(give_owner(level->fd, "", frame));
    if ((is_file(level) && ftruncate(level->fd, frame->position)) || fchmod(level->fd, mode) ||
        futimens(level->fd, times))
        return error_system(errno, "cannot finish \"%s\"", frame->name);
    return NULL;
}

static Error *write_frame(Walk *walk, const Frame *frame)
{
    const Level *level = &vec_last(&walk->levels);
    const char *name = frame->name;
    if (frame->kind == FRAME_CLOSE) {
        TRY(close_level(level));
        walk_leave(walk);
        return NULL;
    }
    if (frame->kind == FRAME_DATA && is_file(level)) {
        if (lseek(level->fd, frame->position, SEEK_SET) < 0)
            return error_system(errno, "cannot write \"%s\"", level->frame->name);
        return fd_write_all(level->fd, level->frame->name, frame->data.data, frame->data.size);
    }
    bool fits = frame->kind == FRAME_FOLDER || (frame->kind != FRAME_DATA && walk->levels.count > FIXED_LEVELS);
    if (!fits || is_file(level) || text_is_empty(name) || strchr(name, '/'))
        return error_new(ERROR_INVALID, "the other node sent a %s \"%s\" that has no place", kind_names[frame->kind],
                         text_or_empty(name));
    if (frame->kind == FRAME_FILE)
        return walk_enter(walk, frame, O_WRONLY | O_CREAT | O_EXCL);
    if (frame->kind == FRAME_LINK ? symlinkat(buf_text(&frame->data), level->fd, name) : mkdirat(level->fd, name, 0700))
        return error_system(errno, "cannot make \"%s\"", name);
    return frame->kind == FRAME_LINK ? give_owner(level->fd, name, frame)
                                     : walk_enter(walk, frame, O_RDONLY | O_DIRECTORY);
}

Error *disk_writer_write(DiskWriter *writer, Buf *in, bool *ended)
{
    Walk *walk = &writer->walk;
    if (!walk->levels.count)
        TRY(walk_begin(walk));
    size_t left = in->size;
    for (ByteReader reader = {.at = in->data, .left = left}; walk->levels.count; left = reader.left) {
        size_t size = (size_t)bytes_read_number(&reader, 4);
        if (size > MOST_FRAME_BYTES)
            return error_new(ERROR_INVALID, "the other node sent something else than a disk");
        const void *bytes = bytes_read(&reader, size);
        if (reader.overrun)
            break;
        AUTO_RECORD Frame *frame = NULL;
        TRY(record_unpack(&frame_type, bytes, size, WIRE_MESSAGE, &frame));
        TRY(write_frame(walk, frame));
    }
    buf_consume(in, in->size - left);
    *ended = !walk->levels.count;
    return NULL;
}

void disk_writer_free(DiskWriter *writer)
{
    if (!writer)
        return;
    walk_free(&writer->walk);
    free(writer);
}
