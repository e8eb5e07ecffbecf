/* Asks the kernel who owns the other end of a TCP connection within this host. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/os/net.h"

typedef struct {
    uid_t uid;
    uint64_t cgroup; /* the id of its cgroup of version 2, or 0 if the kernel does not say */
} SocketOwner;

/* Returns a socket for socket_owner_ask, and this process's own identity; or -1 if TCP has no sock_diag. */
int socket_owner_open(SocketOwner *self);
/* False unless a process has the other end open. It does not block. */
bool socket_owner_ask(int diag_fd, const SocketAddress *local, const SocketAddress *peer, SocketOwner *owner);
/* The same from /proc/net, which is slow and has no cgroups. */
bool socket_owner_search(const SocketAddress *local, const SocketAddress *peer, SocketOwner *owner);
