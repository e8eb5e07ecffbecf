/* What the two ends of a connection agree on, and their common use of nng.
 *
 *   request: method (2 bytes), the caller's timeout in ms (4), payload
 *   reply:   0 (1 byte), payload; or an ErrorCode (1 byte), message
 *   hello:   method 0, oldest version (2), newest version (2); answered by the chosen version (2)
 */
#pragma once

#include <nng/nng.h>

#include "base/data/id.h"
#include "base/os/net.h"
#include "net/rpc/rpc.h"

enum {
    WIRE_HELLO = 0,
    WIRE_REQUEST_HEAD_BYTES = 6,
    WIRE_REPLY_HEAD_BYTES = 1,
};

/* For the calls that fail only when memory runs out. */
void wire_must(int status);
nng_msg *wire_message(const void *head, size_t head_size, const void *data, size_t size);
/* Sets the limits that nng leaves off. */
void wire_configure(nng_socket socket);
/* With TLS if the process has it. The caller frees it. */
char *wire_url(const char *address);
SocketAddress wire_address(const nng_sockaddr *address);
IpText wire_ip(const nng_sockaddr *address);
/* What the certificate at the other end of a TLS connection says. */
void wire_identify_peer(nng_pipe pipe, bool *is_server, Id *holder);
MUST_USE Error *wire_check_size(size_t size, const char *what);
