/* Keeps callers from using up the process's descriptors. The kernel always gives the lowest number that is free, so a
 * connection that gets a high one is closed, and the numbers above stay for what matters more. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <unistd.h>

/* Who may use how many sixteenths of the limit. The last is for the log's files, tasks, and the agent's own calls. */
typedef enum {
    SHARE_OF_IDLE_SHIMS = 1,
    SHARE_OF_USERS = 12, /* the API and DNS */
    SHARE_OF_NODES = 14,
    SHARE_OF_SERVERS = 15,
} DescriptorShare;

/* Any thread. */
static inline bool descriptor_is_within(int fd, DescriptorShare share)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd < limit.rlim_cur / 16 * share;
}

/* For a descriptor that a task holds as long as it runs. Many of those would leave the API no number, and then nobody
 * could stop them. So one in the last sixteenth of the users' share moves above it, while there is room there. */
static inline int descriptor_make_way(int fd)
{
    struct rlimit limit;
    if (descriptor_is_within(fd, SHARE_OF_USERS - 1) || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, (int)(limit.rlim_cur / 16 * SHARE_OF_USERS));
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}
