/* Keeps what a container wrote and the engine never read. */
#include "drivers/docker/follower/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

/* Far more than a pipe, the shim's buffer and the container's own pipe hold together. */
enum {
    WIDE_PIPE_BYTES = 1 << 20
};

/* 0 if it has gone. */
static long parent_of(long long pid)
{
    ORCH_AUTO_FREE char *path = orch_format("/proc/%lld/stat", pid);
    ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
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
            orch_equal(strstr(path, ending), ending))
            return openat(dirfd(descriptors), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    return -1;
}

/* Whether its writer has left it full, and so may have had more to write. */
static bool was_given_up(int pipe_fd)
{
    struct pollfd reader = {pipe_fd, POLLIN, 0};
    if (poll(&reader, 1, 0) != 1 || reader.revents != (POLLIN | POLLHUP))
        return false;
    char path[sizeof "/proc/self/fd/2147483647"];
    snprintf(path, sizeof path, "/proc/self/fd/%d", pipe_fd);
    ORCH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) != 1;
}

/* What does not fit in a pipe waits in the shim, which an engine that comes back ends without waiting for. Room made
 * any sooner could be filled too, and to read instead would compete with the engine for the order of the bytes. */
static void widen(Leftovers *leftovers)
{
    for (size_t i = 0; i < ORCH_COUNT_OF(leftovers->pipes); i++) {
        int fd = leftovers->pipes[i];
        if (fd >= 0 && (was_given_up(fd) || fcntl(fd, F_SETPIPE_SZ, WIDE_PIPE_BYTES) < 0))
            leftovers->lacked_room = true;
    }
}

/* A thread, since the follower may be waiting for an engine that is starting. */
static void *widen_at_the_end(void *context)
{
    Leftovers *leftovers = context;
    while (poll(&(struct pollfd){leftovers->process_fd, POLLIN, 0}, 1, -1) < 0)
        continue;
    widen(leftovers);
    return NULL;
}

void leftovers_keep(Leftovers *leftovers, const json_t *container)
{
    static const char *const streams[] = {"stdout", "stderr"};
    if (leftovers->pipes[0] >= 0)
        return;
    long long pid = json_integer_value(orch_json_at(container, "State.Pid"));
    /* The container's parent is the runtime's shim, which writes to them. */
    ORCH_AUTO_FREE char *path = orch_format("/proc/%ld/fd", parent_of(pid));
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return;
    for (size_t i = 0; i < ORCH_COUNT_OF(streams); i++) {
        ORCH_AUTO_FREE char *ending = orch_format("/%s/init-%s", orch_json_text(container, "Id"), streams[i]);
        leftovers->pipes[i] = open_pipe(descriptors, ending);
    }
    closedir(descriptors);
    if (leftovers->pipes[0] < 0)
        return;
    leftovers->process_fd = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
    pthread_t watcher;
    if (leftovers->process_fd >= 0 && pthread_create(&watcher, NULL, widen_at_the_end, leftovers) == 0)
        pthread_detach(watcher);
    else
        leftovers->lacked_room = true;
}

bool leftovers_copy(const Leftovers *leftovers)
{
    bool is_cut = was_given_up(leftovers->pipes[0]) || was_given_up(leftovers->pipes[1]);
    char bytes[PIPE_BUF];
    for (int stream = 0; stream < (int)ORCH_COUNT_OF(leftovers->pipes); stream++)
        for (ssize_t size; (size = read(leftovers->pipes[stream], bytes, sizeof bytes)) > 0;)
            if (write(STDOUT_FILENO + stream, bytes, (size_t)size) != size)
                exit(EXIT_FAILURE);
    return leftovers->pipes[0] >= 0 && !is_cut && !leftovers->lacked_room;
}
