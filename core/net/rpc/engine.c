/* Gives nng the process's TLS sessions as its engine. Its own engine cannot tell a peer's names, takes ten times as
 * long over a handshake, and would need a second TLS library. The linker's --wrap puts this one in its place. What nng
 * is told about certificates is not used, and it reports a peer as "verified" if that is a server. */
#include <errno.h>
#include <nng/nng.h>
#include <nng/supplemental/tls/engine.h>

#include "net/rpc/wire.h"
#include "net/tls/session.h"

int __wrap_nng_tls_engine_init_mbed(void);
void __wrap_nng_tls_engine_fini_mbed(void);

struct nng_tls_engine_config {
    TlsPurpose purpose;
};

/* Zeroed until `open_session`, which a connection may never reach. */
struct nng_tls_engine_conn {
    TlsSession *session;
};

static ssize_t from_nng(int status, size_t size)
{
    return !status ? (ssize_t)size : status == NNG_EAGAIN ? -EAGAIN : -ECONNRESET;
}

static ssize_t transport_read(void *stream, void *out, size_t room)
{
    int status = nng_tls_engine_recv(stream, out, &room);
    return from_nng(status, room);
}

static ssize_t transport_write(void *stream, const void *data, size_t size)
{
    int status = nng_tls_engine_send(stream, data, &size);
    return from_nng(status, size);
}

/* After any other failure than this one, a listener would rest before it accepts again. */
static int to_nng(ssize_t result, size_t *size)
{
    if (result <= 0)
        return result == -EAGAIN ? NNG_EAGAIN : NNG_ECONNRESET;
    *size = (size_t)result;
    return 0;
}

static int open_session(nng_tls_engine_conn *connection, void *stream, nng_tls_engine_config *config)
{
    static const TlsTransport transport = {transport_read, transport_write};
    nng_sockaddr remote;
    IpText peer = nng_stream_get_addr(stream, NNG_OPT_REMADDR, &remote) ? (IpText){"?"} : wire_ip(&remote);
    connection->session = tls_session_new(config->purpose, peer.text, &transport, stream);
    return connection->session ? 0 : NNG_ECONNRESET;
}

static void free_session(nng_tls_engine_conn *connection)
{
    tls_session_free(TAKE(connection->session));
}

/* Messages carry their sizes, so one that is cut short is noticed without a farewell. */
static void close_session(nng_tls_engine_conn *connection)
{
    (void)connection;
}

static int shake_hands(nng_tls_engine_conn *connection)
{
    int status = tls_session_handshake(connection->session);
    return !status ? 0 : status == -EAGAIN ? NNG_EAGAIN : NNG_ECONNRESET;
}

static int receive_bytes(nng_tls_engine_conn *connection, uint8_t *out, size_t *size)
{
    return to_nng(tls_session_read(connection->session, out, *size), size);
}

static int send_bytes(nng_tls_engine_conn *connection, const uint8_t *data, size_t *size)
{
    return to_nng(tls_session_write(connection->session, data, *size), size);
}

/* nng asks an engine only yes or no about a peer, so this comes back beside that answer, on the thread that asks. */
static _Thread_local Id asked_holder;

void wire_identify_peer(nng_pipe pipe, bool *is_server, Id *holder)
{
    asked_holder = (Id){0};
    nng_pipe_get_bool(pipe, NNG_OPT_TLS_VERIFIED, is_server);
    *holder = asked_holder;
}

static bool peer_is_server(nng_tls_engine_conn *connection)
{
    asked_holder = tls_session_peer_holder(connection->session);
    return tls_session_peer_is_server(connection->session);
}

static int open_config(nng_tls_engine_config *config, nng_tls_mode mode)
{
    config->purpose = mode == NNG_TLS_MODE_SERVER ? TLS_ACCEPT_AGENT : TLS_DIAL_SERVER;
    return 0;
}

static void free_config(nng_tls_engine_config *config)
{
    (void)config;
}

static int pass_over_name(nng_tls_engine_config *config, const char *name)
{
    (void)config, (void)name;
    return 0;
}

static int pass_over_mode(nng_tls_engine_config *config, nng_tls_auth_mode mode)
{
    (void)config, (void)mode;
    return 0;
}

int __wrap_nng_tls_engine_init_mbed(void)
{
    static nng_tls_engine_config_ops configs = {.size = sizeof(nng_tls_engine_config),
                                                .init = open_config,
                                                .fini = free_config,
                                                .server = pass_over_name,
                                                .auth = pass_over_mode};
    static nng_tls_engine_conn_ops connections = {.size = sizeof(nng_tls_engine_conn),
                                                  .init = open_session,
                                                  .fini = free_session,
                                                  .close = close_session,
                                                  .handshake = shake_hands,
                                                  .recv = receive_bytes,
                                                  .send = send_bytes,
                                                  .verified = peer_is_server};
    static const nng_tls_engine engine = {NNG_TLS_ENGINE_VERSION, &configs, &connections, "orch", "GnuTLS", false};
    return nng_tls_engine_register(&engine);
}

void __wrap_nng_tls_engine_fini_mbed(void)
{
}
