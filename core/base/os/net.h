/* Network addresses, and sockets that listen on them. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/data/error.h"

enum {
    HIGHEST_PORT = 65535
};

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} SocketAddress;

typedef struct {
    char text[INET6_ADDRSTRLEN];
} IpText;

/* "HOST:PORT", with an IPv6 host in brackets. The caller frees it. */
char *address_join(const char *host, int64_t port);
/* The same for an address that may have a port of its own. */
char *address_with_port(const char *address, int64_t port);
/* The reverse. The caller frees the host. */
MUST_USE Error *address_split(const char *address, char **host, int *port);

/* For a name, this blocks while it is looked up. */
MUST_USE Error *address_resolve(const char *host, int port, SocketAddress *address);
IpText address_ip(const SocketAddress *address);
int address_port(const SocketAddress *address);
bool address_is_loopback(const SocketAddress *address);

/* Opens a TCP socket that listens and does not block. Port 0 takes a free one, and `address` is updated. */
MUST_USE Error *socket_listen(SocketAddress *address, int *fd);
