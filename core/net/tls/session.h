/* One TLS connection over any transport of bytes. Nothing blocks, and one thread uses a session at a time. The
 * functions that can fail give a negative errno: -EAGAIN to be called again once the transport is ready, and any other
 * for good. */
#pragma once

#include <sys/types.h>

#include "base/data/id.h"
#include "net/tls/tls.h"

typedef struct TlsSession TlsSession;

/* As recv and send, but with a negative errno for a failure. */
typedef struct {
    ssize_t (*read)(void *context, void *out, size_t room);
    ssize_t (*write)(void *context, const void *data, size_t size);
} TlsTransport;

/* `peer` is an address, which is copied, for the log. NULL if no identity is in force. */
TlsSession *tls_session_new(TlsPurpose purpose, const char *peer, const TlsTransport *transport, void *context);
/* Accepts NULL. */
void tls_session_free(TlsSession *session);

/* Gives 0 once the peer has proved to be one that the purpose allows. A refusal is logged. */
int tls_session_handshake(TlsSession *session);
/* These two first finish the handshake. Reading gives 0 at the end. After -EAGAIN, write the same bytes again. */
ssize_t tls_session_read(TlsSession *session, void *out, size_t room);
ssize_t tls_session_write(TlsSession *session, const void *data, size_t size);
/* Tells the peer that nothing more will be written. */
int tls_session_finish(TlsSession *session);

/* After -EAGAIN: whether it was a write that the transport put off. */
bool tls_session_waits_to_write(const TlsSession *session);
/* Whether bytes can be read without the transport. */
bool tls_session_has_unread(const TlsSession *session);
bool tls_session_peer_is_server(const TlsSession *session);
/* See certificate_holder. */
Id tls_session_peer_holder(const TlsSession *session);
