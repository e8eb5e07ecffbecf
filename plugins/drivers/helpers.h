/* Small things that the drivers of engines share. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "orch/call.h"
#include "orch/task.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define AUTO_FREE __attribute__((cleanup(free_pointee)))
#define AUTO_CLOSE __attribute__((cleanup(close_pointee)))

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_pointee(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Running out of memory ends the process, as it does in the agent. */
static inline void *allocated(void *block)
{
    if (!block)
        abort();
    return block;
}

static inline ORCH_PRINTF(1, 2) char *formatted(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

/* What follows the prefix, or NULL if the text does not start with it. */
static inline const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static inline bool same(const char *text, const char *other)
{
    return text && other && strcmp(text, other) == 0;
}

/* A string of a map, or NULL if it is absent or empty. */
static inline const char *given(const OrchValue *map, const char *key)
{
    const char *text = orch_get_string(map, key);
    return text && *text ? text : NULL;
}

static inline bool is_among(const char *text, const OrchValue *list)
{
    ORCH_EACH (item, list)
        if (same(item->string, text))
            return true;
    return false;
}

static inline int64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Whether a path without links or dots is the folder, or lies in it. */
static inline bool is_beneath(const char *real_path, const char *folder)
{
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    const char *rest = real_folder ? after(real_path, real_folder) : NULL;
    return rest && (*rest == '/' || *rest == '\0' || same(real_folder, "/"));
}

static inline bool is_in_allocation(const char *real_path, const OrchTask *task)
{
    AUTO_FREE char *root = formatted("%s/..", task->task_dir);
    return is_beneath(real_path, root);
}

/* Whether another task of the group may be able to change where this path of the allocation leads. */
static inline bool is_in_others_reach(const char *real_path, const OrchTask *task)
{
    AUTO_FREE char *shared = realpath(task->alloc_dir, NULL);
    return is_in_allocation(real_path, task) && !is_beneath(real_path, task->task_dir) && !same(real_path, shared);
}

/* Opens a path that realpath gave, with O_PATH, and fails if a link has come into it since. With `create`, what is
 * missing is made a folder. */
static inline int open_without_links(const char *real_path, bool create)
{
    AUTO_FREE char *names = formatted("%s", real_path);
    int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = names + 1, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int parent = fd;
        struct stat file;
        fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT && create && mkdirat(parent, name, 0755) == 0)
            fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && (fstat(fd, &file) != 0 || S_ISLNK(file.st_mode))) {
            close(fd);
            errno = ELOOP;
            return -1;
        }
    }
    return fd;
}

/* The task's port with this label, which the config's `key` names. Fails the call if there is none. */
static inline const OrchPort *find_port(OrchCall *call, const OrchTask *task, const char *key, const char *label)
{
    for (const OrchPort *const *port = task->ports; *port; port++)
        if (same((*port)->label, label))
            return *port;
    orch_fail(call, ORCH_INVALID, "%s: no network block has a port \"%s\"", key, label);
    return NULL;
}

/* The number that an item of a port_map gives. Fails the call, and returns 0, if it is not a port's. */
static inline int mapped_port(OrchCall *call, const OrchValue *item)
{
    char *end;
    long number = strtol(item->string, &end, 10);
    if (*end || number < 1 || number > 65535)
        return orch_fail(call, ORCH_INVALID, "port_map: %s must be from 1 to 65535, not \"%s\"", item->key,
                         item->string);
    return (int)number;
}
