/* TLS for libraries that want a plain socket. The caller gets one end of a pair of sockets, and threads of this folder
 * stand between the other end and the network. No byte passes either way until the peer has proved who it is; if it
 * does not, the caller only sees the connection end. */
#pragma once

#include <uv.h>

#include "net/tls/tls.h"

/* Takes a connected TCP socket that does not block. Returns the plain end, or -1 if no descriptor is left. */
int tls_bridge(int fd, TlsPurpose purpose);
/* The same for a stream in an allocation of its own, which it replaces. Returns a libuv status. */
int tls_bridge_stream(uv_tcp_t **stream, TlsPurpose purpose);
/* Closes every bridge, and ends the threads. All of this header is for one thread, the loop's. */
void tls_bridges_stop(void);
