/* Connects and accepts for libraft. The dialling server first sends a greeting that says who it is. */
#include "server/raft/transport.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "base/data/bytes.h"
#include "base/data/list.h"
#include "base/data/tally.h"
#include "base/loop/acceptor.h"
#include "base/loop/alarm.h"
#include "base/os/log.h"
#include "base/os/net.h"
#include "net/tls/bridge.h"

#define MAGIC "ORCHRAFT"

enum {
    VERSION = 1,
    MAGIC_BYTES = sizeof MAGIC - 1,
    ADDRESS_BYTES = 108,
    /* After the magic come the version, the id, the cluster, and the address padded with NULs. */
    ID_AT = MAGIC_BYTES + 4,
    CLUSTER_AT = ID_AT + 8,
    GREETING_BYTES = CLUSTER_AT + 8 + ADDRESS_BYTES,
    GREETING_TIMEOUT_MS = 5000,
    UNANSWERED_MS = 10000,
    REFUSAL_LOG_MS = 10000,
    /* Of connections from one address that have not yet said who they are. */
    MOST_STRANGERS = 64,
};

_Static_assert((int)GREETING_BYTES == (int)TRANSPORT_GREETING_BYTES, "the header has the size");

typedef struct {
    struct raft_uv_transport *outer;
    uint64_t cluster, last_stranger;
    uint64_t quiet_until_ms; /* no refusal is logged before then */
    char *answer;
    uv_loop_t *loop;
    int fd; /* until the acceptor has it */
    Acceptor *acceptor;
    char greeting[GREETING_BYTES];
    List handshakes;
    Tally strangers;
    raft_uv_accept_cb accepted;
    raft_uv_transport_close_cb closed;
    Deferred *closer;
} Transport;

/* A connection in either direction that libraft does not have yet. */
typedef struct {
    Link link;
    Transport *transport;
    uv_tcp_t *stream;
    Alarm *deadline;
    struct raft_uv_connect *request; /* NULL for an accepted one */
    IpText peer;                     /* of an accepted one */
    uv_connect_t connect;
    uv_write_t write;
    char greeting[GREETING_BYTES];
    size_t received;
} Handshake;

static void handshake_free(Handshake *handshake)
{
    link_remove(&handshake->link);
    if (*handshake->peer.text)
        tally_remove(&handshake->transport->strangers, handshake->peer.text);
    alarm_free(handshake->deadline);
    free(handshake);
}

static void aborted(uv_handle_t *stream)
{
    Handshake *handshake = stream->data;
    Transport *transport = handshake->transport;
    struct raft_uv_connect *request = handshake->request;
    handshake_free(handshake);
    free(stream);
    if (request)
        request->cb(request, NULL, transport->closer ? RAFT_CANCELED : RAFT_NOCONNECTION);
    if (transport->closer)
        deferred_schedule(transport->closer);
}

static void handshake_abort(void *context)
{
    Handshake *handshake = context;
    if (!uv_is_closing((uv_handle_t *)handshake->stream))
        uv_close((uv_handle_t *)handshake->stream, aborted);
}

static Handshake *handshake_new(Transport *transport)
{
    Handshake *handshake = NEW(Handshake);
    handshake->transport = transport;
    handshake->stream = NEW(uv_tcp_t);
    uv_tcp_init(transport->loop, handshake->stream);
    uv_tcp_nodelay(handshake->stream, 1);
    handshake->stream->data = handshake;
    handshake->deadline = alarm_new(transport->loop, handshake_abort, handshake);
    alarm_set(handshake->deadline, GREETING_TIMEOUT_MS);
    list_append(&transport->handshakes, &handshake->link);
    return handshake;
}

/* TCP doubles its pauses, so after a long partition it would wait minutes to try again, and would never notice that
 * a dialler which has nothing to be sent is gone. */
static void limit_timeout(uv_tcp_t *stream)
{
    int fd, limit_ms = UNANSWERED_MS;
    uv_tcp_keepalive(stream, 1, UNANSWERED_MS / 1000);
    if (!uv_fileno((uv_handle_t *)stream, &fd))
        setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof limit_ms);
}

static int prepare_stream(Handshake *handshake, TlsPurpose purpose)
{
    limit_timeout(handshake->stream);
    return tls_covers_rpc() ? tls_bridge_stream(&handshake->stream, purpose) : 0;
}

static void greeted(uv_write_t *write, int status)
{
    Handshake *handshake = CONTAINER_OF(write, Handshake, write);
    uv_stream_t *stream = (uv_stream_t *)handshake->stream;
    if (status || uv_is_closing((uv_handle_t *)stream)) {
        handshake_abort(handshake);
        return;
    }
    struct raft_uv_connect *request = handshake->request;
    handshake_free(handshake);
    request->cb(request, stream, 0);
}

static void connected(uv_connect_t *connect, int status)
{
    Handshake *handshake = CONTAINER_OF(connect, Handshake, connect);
    uv_buf_t greeting = uv_buf_init(handshake->transport->greeting, GREETING_BYTES);
    if (status || uv_is_closing((uv_handle_t *)handshake->stream) || prepare_stream(handshake, TLS_DIAL_SERVER) ||
        uv_write(&handshake->write, (uv_stream_t *)handshake->stream, &greeting, 1, greeted))
        handshake_abort(handshake);
}

Error *transport_parse_address(const char *text, SocketAddress *address)
{
    AUTO_FREE char *host = NULL;
    int port;
    TRY(address_split(text, &host, &port));
    return address_resolve(host, port, address);
}

static int transport_connect(struct raft_uv_transport *outer, struct raft_uv_connect *request, raft_id id,
                             const char *text, raft_uv_connect_cb callback)
{
    (void)id;
    SocketAddress address;
    if (log_failure(LEVEL_WARN, "raft", transport_parse_address(text, &address)))
        return RAFT_NOCONNECTION;
    Handshake *handshake = handshake_new(outer->impl);
    handshake->request = request;
    request->cb = callback;
    if (uv_tcp_connect(&handshake->connect, handshake->stream, &address.any, connected))
        handshake_abort(handshake);
    return 0;
}

/* Only the greeting is read here: what follows it is libraft's. */
static void greeting_room(uv_handle_t *stream, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    Handshake *handshake = stream->data;
    *room = uv_buf_init(handshake->greeting + handshake->received, (unsigned)(GREETING_BYTES - handshake->received));
}

/* A greeting from nobody is an identity query. The answer is short enough for any socket to take at once. */
static void turn_away(Handshake *handshake, uint64_t id, const char *address)
{
    Transport *transport = handshake->transport;
    if (!id && transport->answer)
        uv_try_write((uv_stream_t *)handshake->stream, &(uv_buf_t){transport->answer, strlen(transport->answer)}, 1);
    if (id && transport->cluster && id != transport->last_stranger)
        log_warn("raft", "the server at %s is of another cluster, and is kept out", address);
    transport->last_stranger = id ? id : transport->last_stranger;
    handshake_abort(handshake);
}

static void greeting_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    Handshake *handshake = stream->data;
    if (size < 0) {
        handshake_abort(handshake);
        return;
    }
    handshake->received += (size_t)size;
    if (handshake->received < GREETING_BYTES)
        return;

    TransportGreeting caller;
    if (!transport_read_greeting(handshake->greeting, &caller)) {
        log_warn("raft", "dropped a connection that is not from an orch server of this version");
        handshake_abort(handshake);
        return;
    }
    Transport *transport = handshake->transport;
    if (!caller.id || !caller.cluster || caller.cluster != transport->cluster) {
        turn_away(handshake, caller.id, caller.address);
        return;
    }
    uv_read_stop(stream);
    transport->accepted(transport->outer, caller.id, caller.address, stream);
    handshake_free(handshake);
}

static void log_refusal(Transport *transport, const char *refusal)
{
    if (uv_now(transport->loop) < transport->quiet_until_ms)
        return;
    transport->quiet_until_ms = uv_now(transport->loop) + REFUSAL_LOG_MS;
    log_warn("raft", "refused a connection: %s", refusal);
}

static void entered(void *context, int fd, const SocketAddress *peer, const char *refusal)
{
    Transport *transport = context;
    if (refusal) {
        log_refusal(transport, refusal);
        close(fd);
        return;
    }
    Handshake *handshake = handshake_new(transport);
    handshake->peer = address_ip(peer);
    bool is_taken =
        tally_add(&transport->strangers, handshake->peer.text) <= MOST_STRANGERS && !uv_tcp_open(handshake->stream, fd);
    if (!is_taken)
        close(fd);
    if (!is_taken || prepare_stream(handshake, TLS_ACCEPT_SERVER) ||
        uv_read_start((uv_stream_t *)handshake->stream, greeting_room, greeting_read))
        handshake_abort(handshake);
}

static int transport_listen(struct raft_uv_transport *outer, raft_uv_accept_cb accepted)
{
    Transport *transport = outer->impl;
    transport->accepted = accepted;
    transport->acceptor = acceptor_open(transport->loop, transport->fd, entered, transport);
    if (!tls_covers_rpc())
        acceptor_check_callers(transport->acceptor);
    acceptor_set_share(transport->acceptor, SHARE_OF_SERVERS);
    transport->fd = -1;
    return 0;
}

static int transport_init(struct raft_uv_transport *outer, raft_id id, const char *address)
{
    Transport *transport = outer->impl;
    if (strlen(address) >= ADDRESS_BYTES)
        return RAFT_NAMETOOLONG;
    transport_write_identity_query(transport->greeting);
    bytes_store(transport->greeting + ID_AT, id, 8);
    transport_set_cluster(outer, transport->cluster);
    memcpy(transport->greeting + GREETING_BYTES - ADDRESS_BYTES, address, strlen(address) + 1);
    return 0;
}

static void finish_closing(void *context)
{
    Transport *transport = context;
    if (!transport->handshakes.count)
        transport->closed(transport->outer);
}

static void transport_close(struct raft_uv_transport *outer, raft_uv_transport_close_cb closed)
{
    Transport *transport = outer->impl;
    transport->closed = closed;
    transport->closer = deferred_new(transport->loop, finish_closing, transport);
    deferred_schedule(transport->closer);
    acceptor_close(TAKE(transport->acceptor));
    for (Link *link = transport->handshakes.first; link; link = link->next)
        handshake_abort(CONTAINER_OF(link, Handshake, link));
}

Error *transport_open(struct raft_uv_transport *outer, uv_loop_t *loop, const char *text)
{
    SocketAddress address;
    int fd;
    TRY(transport_parse_address(text, &address));
    TRY(socket_listen(&address, &fd));
    Transport *transport = NEW(Transport);
    *transport = (Transport){.outer = outer, .loop = loop, .fd = fd};
    *outer = (struct raft_uv_transport){.version = 1,
                                        .impl = transport,
                                        .init = transport_init,
                                        .listen = transport_listen,
                                        .connect = transport_connect,
                                        .close = transport_close};
    return NULL;
}

void transport_free(struct raft_uv_transport *outer)
{
    Transport *transport = TAKE(outer->impl);
    if (!transport)
        return;
    if (transport->fd >= 0)
        close(transport->fd);
    deferred_free(transport->closer);
    free(transport->answer);
    free(transport);
}

void transport_set_cluster(struct raft_uv_transport *outer, uint64_t cluster)
{
    Transport *transport = outer->impl;
    transport->cluster = cluster;
    bytes_store(transport->greeting + CLUSTER_AT, cluster, 8);
}

void transport_set_answer(struct raft_uv_transport *outer, const char *answer)
{
    Transport *transport = outer->impl;
    free(transport->answer);
    transport->answer = answer ? xasprintf(TRANSPORT_ANSWER_PREFIX "%s", answer) : NULL;
}

void transport_write_identity_query(char greeting[TRANSPORT_GREETING_BYTES])
{
    memset(greeting, 0, GREETING_BYTES);
    memcpy(greeting, MAGIC, MAGIC_BYTES);
    bytes_store(greeting + MAGIC_BYTES, VERSION, 4);
}

bool transport_read_greeting(const char bytes[TRANSPORT_GREETING_BYTES], TransportGreeting *greeting)
{
    ByteReader reader = {.at = bytes + MAGIC_BYTES, .left = GREETING_BYTES - MAGIC_BYTES};
    uint64_t version = bytes_read_number(&reader, 4);
    greeting->id = bytes_read_number(&reader, 8);
    greeting->cluster = bytes_read_number(&reader, 8);
    greeting->address = reader.at;
    return memcmp(bytes, MAGIC, MAGIC_BYTES) == 0 && version == VERSION && !bytes[GREETING_BYTES - 1];
}
