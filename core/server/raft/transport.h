/* The TCP connections between servers. libraft's own transport knows only IPv4, cannot say why it failed to listen,
 * and then uses freed memory. */
#pragma once

#include <raft.h>
#include <raft/uv.h>

#include "base/os/net.h"

enum {
    TRANSPORT_GREETING_BYTES = 136
};
#define TRANSPORT_ANSWER_PREFIX "orch "

/* Listens on "HOST:PORT" at once, and fills in `outer`. Peers are dialled by "IP:PORT". */
MUST_USE Error *transport_open(struct raft_uv_transport *outer, uv_loop_t *loop, const char *text);
/* After the transport's own `close` has called back, or if its `listen` was never called. Accepts a zeroed one. */
void transport_free(struct raft_uv_transport *outer);
/* From "HOST:PORT". It blocks while a name is looked up. */
MUST_USE Error *transport_parse_address(const char *text, SocketAddress *address);
/* Only servers of this cluster get through. Until it is set, none does. */
void transport_set_cluster(struct raft_uv_transport *outer, uint64_t cluster);
/* What an identity query is told: see identity_query.h. */
void transport_set_answer(struct raft_uv_transport *outer, const char *answer);
void transport_write_identity_query(char greeting[TRANSPORT_GREETING_BYTES]);

typedef struct {
    uint64_t id, cluster;
    const char *address; /* in the bytes that were read */
} TransportGreeting;

/* False unless it is from an orch server of this version. */
bool transport_read_greeting(const char bytes[TRANSPORT_GREETING_BYTES], TransportGreeting *greeting);
