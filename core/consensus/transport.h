/* The TCP connections between servers. libraft's own transport knows only IPv4, cannot say why it failed to listen,
 * and then uses freed memory. */
#pragma once

#include <raft.h>
#include <raft/uv.h>

#include "base/error.h"

/* Listens on "HOST:PORT" at once, and fills in `outer`. Peers are dialled by "IP:PORT". */
MUST_USE Error *transport_open(struct raft_uv_transport *outer, uv_loop_t *loop, const char *text);
/* After the transport's own `close` has called back, or if its `listen` was never called. Accepts a zeroed one. */
void transport_free(struct raft_uv_transport *outer);
