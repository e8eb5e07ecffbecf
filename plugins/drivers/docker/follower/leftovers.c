/* Keeps what a container wrote and the engine never read. */
#include "drivers/docker/follower/leftovers.h"

#include <dirent.h>
#include <limits.h>

/* 0 if it has gone. */
static long parent_of(long long pid)
{
    AUTO_FREE char *path = formatted("/proc/%lld/stat", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[256] = "";
    const char *name_end = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strlen(name_end) > strlen(") S ") ? strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Only to read: with another writer, the engine would wait for ever for the pipe's end. */
static int open_pipe(DIR *descriptors, const char *ending)
{
    rewinddir(descriptors);
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char path[PATH_MAX] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, path, sizeof path - 1) > 0 &&
            same(strstr(path, ending), ending))
            return openat(dirfd(descriptors), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    return -1;
}

void leftovers_keep(Leftovers *leftovers, const json_t *container)
{
    static const char *const streams[] = {"stdout", "stderr"};
    if (leftovers->pipes[0] >= 0)
        return;
    /* The container's parent is the runtime's shim, which writes to them. */
    AUTO_FREE char *path = formatted("/proc/%ld/fd", parent_of(json_integer_value(json_at(container, "State.Pid"))));
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return;
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        AUTO_FREE char *ending = formatted("/%s/init-%s", json_text(container, "Id"), streams[i]);
        leftovers->pipes[i] = open_pipe(descriptors, ending);
    }
    closedir(descriptors);
}

bool leftovers_copy(const Leftovers *leftovers)
{
    char bytes[PIPE_BUF];
    for (int stream = 0; stream < (int)COUNT_OF(leftovers->pipes); stream++)
        for (ssize_t size; (size = read(leftovers->pipes[stream], bytes, sizeof bytes)) > 0;)
            if (write(STDOUT_FILENO + stream, bytes, (size_t)size) != size)
                exit(EXIT_FAILURE);
    return leftovers->pipes[0] >= 0;
}
