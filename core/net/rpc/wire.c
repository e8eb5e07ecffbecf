/* The common use of nng. */
#include "net/rpc/wire.h"

#include <string.h>

#include "base/data/memory.h"
#include "net/tls/tls.h"

void wire_must(int status)
{
    if (status == NNG_ENOMEM)
        out_of_memory();
    assert(status == 0);
}

nng_msg *wire_message(const void *head, size_t head_size, const void *data, size_t size)
{
    nng_msg *message;
    wire_must(nng_msg_alloc(&message, head_size + size));
    char *body = nng_msg_body(message);
    memcpy(body, head, head_size);
    if (size)
        memcpy(body + head_size, data, size);
    return message;
}

void wire_configure(nng_socket socket)
{
    /* The slack is for our head and nng's own. */
    wire_must(nng_socket_set_size(socket, NNG_OPT_RECVMAXSZ, RPC_MAX_MESSAGE_BYTES + 64));
    wire_must(nng_socket_set_bool(socket, NNG_OPT_TCP_KEEPALIVE, true));
    wire_must(nng_socket_set_bool(socket, NNG_OPT_TCP_NODELAY, true));
}

char *wire_url(const char *address)
{
    return xasprintf("%s://%s", tls_covers_rpc() ? "tls+tcp" : "tcp", address);
}

SocketAddress wire_address(const nng_sockaddr *address)
{
    if (address->s_family == NNG_AF_INET)
        return (SocketAddress){.v4 = {AF_INET, address->s_in.sa_port, .sin_addr.s_addr = address->s_in.sa_addr}};
    SocketAddress ours = {.v6 = {AF_INET6, .sin6_port = address->s_in6.sa_port}};
    memcpy(&ours.v6.sin6_addr, address->s_in6.sa_addr, sizeof ours.v6.sin6_addr);
    return ours;
}

IpText wire_ip(const nng_sockaddr *address)
{
    SocketAddress ours = wire_address(address);
    return address_ip(&ours);
}

Error *wire_check_size(size_t size, const char *what)
{
    if (size <= RPC_MAX_MESSAGE_BYTES)
        return NULL;
    return error_new(ERROR_INVALID, "the %s has %zu bytes, and a message between agents may have at most %d", what,
                     size, RPC_MAX_MESSAGE_BYTES);
}
