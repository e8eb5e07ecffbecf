/* Network addresses, and sockets that listen on them. */
#include "base/os/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"

char *address_join(const char *host, int64_t port)
{
    return xasprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, (int)port);
}

Error *address_split(const char *address, char **host, int *port)
{
    const char *colon = strrchr(address, ':');
    int64_t number = -1;
    AUTO_ERROR Error *error = colon ? int_parse(colon + 1, &number) : NULL;
    if (!colon || error || colon == address || number < 0 || number > UINT16_MAX)
        return error_new(ERROR_INVALID, "the address \"%s\" is not HOST:PORT", address);
    size_t size = (size_t)(colon - address);
    bool bracketed = address[0] == '[' && colon[-1] == ']';
    *host = bracketed ? xmemdup(address + 1, size - 2) : xmemdup(address, size);
    *port = (int)number;
    return NULL;
}

Error *address_resolve(const char *host, int port, SocketAddress *address)
{
    *address = (SocketAddress){.v4 = {.sin_family = AF_INET}};
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) != 1) {
        struct addrinfo *found;
        int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (status)
            return error_new(ERROR_INVALID, "cannot find the address of \"%s\": %s", host, gai_strerror(status));
        memcpy(address, found->ai_addr, MIN(found->ai_addrlen, sizeof *address));
        freeaddrinfo(found);
    }
    *(address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) = htons((uint16_t)port);
    return NULL;
}

IpText address_ip(const SocketAddress *address)
{
    IpText ip = {""};
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, ip.text, sizeof ip.text);
    else
        inet_ntop(AF_INET6, &address->v6.sin6_addr, ip.text, sizeof ip.text);
    return ip;
}

int address_port(const SocketAddress *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

bool address_is_loopback(const SocketAddress *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    const struct in6_addr *ip = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

Error *socket_listen(SocketAddress *address, int *fd)
{
    socklen_t size = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    int listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener >= 0 && !setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
        !bind(listener, &address->any, size) && !listen(listener, SOMAXCONN) &&
        !getsockname(listener, &address->any, &size)) {
        *fd = listener;
        return NULL;
    }
    int number = errno;
    if (listener >= 0)
        close(listener);
    AUTO_FREE char *name = address_join(address_ip(address).text, address_port(address));
    return error_system(number, "cannot listen on %s", name);
}

char *address_with_port(const char *address, int64_t port)
{
    const char *colon = strchr(address, ':');
    if (address[0] == '[')
        return text_ends_with(address, "]") ? xasprintf("%s:%d", address, (int)port) : xstrdup(address);
    return colon && !strchr(colon + 1, ':') ? xstrdup(address) : address_join(address, port);
}
