/* Writes one stream of output to numbered files. The task can write to their folder too, so no link is followed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "orch/util/log_times.h"
#include "orch/util/rotation.h"

enum {
    FILE_NAME_SIZE = NAME_MAX + 24,
    INDEX_DIGITS_MAX = 18,
};

int64_t orch_rotation_index(const char *name, const char *file_name)
{
    size_t length = strlen(name);
    if (strncmp(file_name, name, length) != 0 || file_name[length] != '.')
        return -1;
    const char *digits = file_name + length + 1;
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > INDEX_DIGITS_MAX || digits[count] != '\0')
        return -1;
    return strtoll(digits, NULL, 10);
}

/* Removes the files numbered below `oldest`, and returns the highest number, or 0. */
static int64_t sweep(const OrchRotation *log, int64_t oldest)
{
    int fd = openat(log->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return 0;
    int64_t newest = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int64_t index = orch_rotation_index(log->name, entry->d_name);
        if (index >= 0 && index < oldest)
            unlinkat(log->folder, entry->d_name, 0);
        if (index > newest)
            newest = index;
    }
    closedir(folder);
    return newest;
}

static int open_to_write(const OrchRotation *log, const char *name, int flags, struct stat *file)
{
    int fd = openat(log->folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0644);
    if (fd < 0 || (fstat(fd, file) == 0 && S_ISREG(file->st_mode) && file->st_nlink == 1))
        return fd;
    close(fd);
    errno = EEXIST;
    return -1;
}

static bool open_current(OrchRotation *log)
{
    char name[FILE_NAME_SIZE];
    snprintf(name, sizeof name, "%s.%lld", log->name, (long long)log->index);
    struct stat file;
    log->file = open_to_write(log, name, O_APPEND, &file);
    if (log->file < 0)
        return false;
    log->line_offset = log->file_bytes = file.st_size;
    if (file.st_size > 0)
        log->written_second = file.st_mtime;
    return true;
}

/* A task that writes within one second only, as most short ones do, gets no file of marks. */
static void mark_time(OrchRotation *log)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    OrchLogMark mark = {log->written_second, log->index, log->line_offset};
    log->written_second = now.tv_sec;
    if (mark.unix_second == 0 || mark.unix_second == now.tv_sec)
        return;
    char name[FILE_NAME_SIZE];
    snprintf(name, sizeof name, ORCH_LOG_TIMES_NAME, log->name);
    int fd = open_to_write(log, name, 0, &(struct stat){0});
    if (fd >= 0)
        orch_log_times_add(fd, mark, now.tv_sec);
    orch_close_pointee(&fd);
}

bool orch_rotation_open(OrchRotation *log, const char *path, int64_t max_files, int64_t max_file_bytes)
{
    *log = (OrchRotation){.folder = -1, .file = -1, .max_files = max_files, .max_file_bytes = max_file_bytes};
    const char *slash = strrchr(path, '/');
    errno = EINVAL;
    if (!slash || max_files < 1 || max_file_bytes < 1)
        return false;
    errno = ENAMETOOLONG;
    if (snprintf(log->name, sizeof log->name, "%s", slash + 1) >= (int)sizeof log->name)
        return false;
    char *folder = strndup(path, (size_t)(slash - path));
    if (!folder)
        return false;
    log->folder = open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    free(folder);
    if (log->folder < 0)
        return false;
    log->index = sweep(log, 0);
    return open_current(log);
}

static void rotate(OrchRotation *log)
{
    close(log->file);
    log->file = -1;
    log->file_bytes = 0;
    log->index++;
    sweep(log, log->index - log->max_files + 1);
}

/* How many of these bytes go in the current file: whole lines, unless a line has begun there and does not fit. */
static size_t share(const OrchRotation *log, const char *bytes, size_t size)
{
    int64_t room = log->max_file_bytes - log->file_bytes;
    if (room <= 0)
        return 0;
    if ((int64_t)size <= room)
        return size;
    const char *newline = memrchr(bytes, '\n', (size_t)room);
    if (newline)
        return (size_t)(newline - bytes) + 1;
    return log->mid_line || log->file_bytes == 0 ? (size_t)room : 0;
}

void orch_rotation_write(OrchRotation *log, const char *bytes, size_t size)
{
    while (size > 0 && (log->file >= 0 || open_current(log))) {
        size_t wanted = share(log, bytes, size);
        if (wanted == 0) {
            rotate(log);
            continue;
        }
        mark_time(log);
        ssize_t written = write(log->file, bytes, wanted);
        if (written <= 0)
            break;
        log->mid_line = bytes[written - 1] != '\n';
        const char *newline = memrchr(bytes, '\n', (size_t)written);
        if (newline)
            log->line_offset = log->file_bytes + (newline - bytes) + 1;
        log->file_bytes += written;
        bytes += written;
        size -= (size_t)written;
    }
    if (size > 0) {
        log->lost_bytes += (int64_t)size;
        log->lost_errno = errno;
    }
}

void orch_rotation_close(OrchRotation *log)
{
    orch_close_pointee(&log->file);
    orch_close_pointee(&log->folder);
    log->file = log->folder = -1;
}
