/* The common use of nng. */
#include "rpc/wire.h"

#include <string.h>

#include "base/memory.h"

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

Error *wire_check_size(size_t size, const char *what)
{
    if (size <= RPC_MAX_MESSAGE_BYTES)
        return NULL;
    return error_new(ERROR_INVALID, "the %s has %zu bytes, and a message between agents may have at most %d", what,
                     size, RPC_MAX_MESSAGE_BYTES);
}
