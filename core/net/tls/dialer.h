/* A command's TLS connection to an agent, with files of its own in place of the process's identity. Nothing blocks but
 * reading those. It gives no reason for a failure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct TlsDialer TlsDialer;

/* For a connected socket, which is borrowed. The peer's certificate must be for `host`, and signed by an authority in
 * `ca_file`. The other two files may be NULL. Returns NULL if a file cannot be used. */
TlsDialer *tls_dialer_new(int fd, const char *host, const char *ca_file, const char *certificate_file,
                          const char *key_file);
/* Accepts NULL. */
void tls_dialer_free(TlsDialer *dialer);

/* These give -1 and errno, as recv and send do. EAGAIN: call again with the same arguments once the socket is ready.
 * EPROTO: one end refused the other. */
int tls_dialer_handshake(TlsDialer *dialer);
ssize_t tls_dialer_read(TlsDialer *dialer, void *out, size_t room);
ssize_t tls_dialer_write(TlsDialer *dialer, const void *data, size_t size);
/* After EAGAIN: whether it waits for room to write, and not for bytes to read. */
bool tls_dialer_waits_to_write(const TlsDialer *dialer);
