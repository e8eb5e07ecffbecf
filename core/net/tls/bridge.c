/* A bridge starts on the thread for handshakes, and then moves to that of its port, so that neither a crowd of callers
 * nor a large download holds up Raft. */
#include "net/tls/bridge.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/data/buf.h"
#include "base/data/list.h"
#include "base/data/memory.h"
#include "base/loop/alarm.h"
#include "base/loop/mailbox.h"
#include "base/os/descriptors.h"
#include "base/os/net.h"
#include "net/tls/identity.h"
#include "net/tls/session.h"

#define NOT_TLS_ANSWER                                                                                                 \
    "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 48\r\n\r\n"                                      \
    "this agent speaks TLS: use an https:// address\r\n"

enum {
    RECORD_BYTES = 16 << 10,
    RECORDS_PER_TURN = 16,
    /* For a peer that takes none of what waits for it. */
    STALL_MS = 300000,
};

typedef struct {
    uv_thread_t thread;
    uv_loop_t loop;
    Mailbox *mailbox;
    MailboxMessage stop;
    Deferred *closer;
    List bridges;
} IoThread;

enum {
    IO_THREAD_HANDSHAKES,
    IO_THREAD_HTTP,
    IO_THREAD_RAFT,
    IO_THREAD_COUNT
};
static IoThread *io_threads;

typedef struct {
    int fd, events;
    uv_poll_t *poll;
} Side;

typedef enum {
    AWAITING_HELLO,
    SHAKING_HANDS,
    REFUSED, /* what the peer still sends is dropped, since closing on it would take the reason away unread */
    CARRYING,
} Stage;

typedef struct {
    MailboxMessage arrival;
    IoThread *io_thread;
    Link link;
    TlsPurpose purpose;
    TlsSession *session;
    Stage stage;
    Side wire, plain;
    Alarm *deadline;
    int64_t handshake_timeout_ms;
    Buf inbound, outbound; /* what a full socket has left over */
    bool wire_ended, plain_ended, plain_is_deaf;
} Bridge;

static ssize_t wire_read(void *context, void *out, size_t room)
{
    ssize_t size = recv(((Bridge *)context)->wire.fd, out, room, 0);
    return size < 0 ? -errno : size;
}

static ssize_t wire_write(void *context, const void *data, size_t size)
{
    ssize_t sent = send(((Bridge *)context)->wire.fd, data, size, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

static void leave_io_thread(Bridge *bridge)
{
    link_remove(&bridge->link);
    alarm_free(TAKE(bridge->deadline));
    handle_free(TAKE(bridge->wire.poll));
    handle_free(TAKE(bridge->plain.poll));
    bridge->wire.events = bridge->plain.events = 0;
}

static void bridge_free(void *context)
{
    Bridge *bridge = context;
    leave_io_thread(bridge);
    close(bridge->wire.fd);
    close(bridge->plain.fd);
    tls_session_free(bridge->session);
    buf_free(&bridge->inbound);
    buf_free(&bridge->outbound);
    free(bridge);
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void await(Side *side, int events)
{
    if (events != side->events)
        uv_poll_start(side->poll, events, on_ready);
    side->events = events;
}

/* Returns how much of it needs no further try. */
static size_t give_to_plain(Bridge *bridge, const char *data, size_t size)
{
    ssize_t sent = send(bridge->plain.fd, data, size, MSG_NOSIGNAL);
    bridge->plain_is_deaf |= sent < 0 && errno != EAGAIN;
    return bridge->plain_is_deaf ? size : (size_t)MAX(sent, 0);
}

/* These two return whether the bridge lives on. */
static bool carry_in(Bridge *bridge)
{
    Buf *left = &bridge->inbound;
    if (left->size)
        buf_consume(left, give_to_plain(bridge, left->data, left->size));
    if (left->size)
        return true;
    buf_free(left);
    for (int count = 0; !left->size && !bridge->wire_ended; count++) {
        if (count >= RECORDS_PER_TURN && !tls_session_has_unread(bridge->session))
            break;
        char record[RECORD_BYTES];
        ssize_t size = tls_session_read(bridge->session, record, sizeof record);
        if (size < 0)
            return size == -EAGAIN;
        size_t given = size ? give_to_plain(bridge, record, (size_t)size) : 0;
        if (given < (size_t)size)
            buf_add(left, record + given, (size_t)size - given);
        bridge->wire_ended = !size;
        if (!size)
            shutdown(bridge->plain.fd, SHUT_WR);
    }
    return true;
}

static bool carry_out(Bridge *bridge)
{
    Buf *left = &bridge->outbound;
    if (left->size) {
        ssize_t sent = tls_session_write(bridge->session, left->data, left->size);
        if (sent < 0)
            return sent == -EAGAIN;
        buf_consume(left, (size_t)sent);
        if (left->size)
            return true;
        buf_free(left);
        alarm_clear(bridge->deadline);
    }
    for (int count = 0; count < RECORDS_PER_TURN && !left->size && !bridge->plain_ended; count++) {
        char record[RECORD_BYTES];
        ssize_t size = recv(bridge->plain.fd, record, sizeof record, 0);
        if (size < 0 && errno == EAGAIN)
            break;
        bridge->plain_ended = size <= 0;
        ssize_t sent = size > 0 ? tls_session_write(bridge->session, record, (size_t)size) : 0;
        if (sent < 0 && sent != -EAGAIN)
            return false;
        sent = MAX(sent, 0);
        if (sent < size)
            buf_add(left, record + sent, (size_t)(size - sent));
        if (left->size || bridge->plain_ended)
            alarm_set(bridge->deadline, STALL_MS);
    }
    return !bridge->plain_ended || tls_session_finish(bridge->session) == -EAGAIN;
}

static void carry(Bridge *bridge)
{
    if (!carry_in(bridge) || !carry_out(bridge)) {
        bridge_free(bridge);
        return;
    }
    bool wire_is_full = bridge->outbound.size || bridge->plain_ended, plain_is_full = bridge->inbound.size;
    await(&bridge->wire, (plain_is_full || bridge->wire_ended ? 0 : UV_READABLE) | (wire_is_full ? UV_WRITABLE : 0));
    await(&bridge->plain, (wire_is_full ? 0 : UV_READABLE) | (plain_is_full ? UV_WRITABLE : 0));
}

static void drain(Bridge *bridge)
{
    char dropped[RECORD_BYTES];
    ssize_t size = wire_read(bridge, dropped, sizeof dropped);
    if (size > 0 || size == -EAGAIN)
        await(&bridge->wire, UV_READABLE);
    else
        bridge_free(bridge);
}

static void refuse(Bridge *bridge)
{
    bridge->stage = REFUSED;
    shutdown(bridge->wire.fd, SHUT_WR);
    drain(bridge);
}

static void shake_hands(Bridge *bridge)
{
    unsigned char first = 0;
    if (bridge->stage == AWAITING_HELLO && recv(bridge->wire.fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN) {
        await(&bridge->wire, UV_READABLE);
        return;
    }
    bridge->stage = SHAKING_HANDS;
    if (isupper(first)) {
        wire_write(bridge, NOT_TLS_ANSWER, sizeof NOT_TLS_ANSWER - 1);
        refuse(bridge);
        return;
    }
    int status = tls_session_handshake(bridge->session);
    if (status == -EAGAIN) {
        await(&bridge->wire, tls_session_waits_to_write(bridge->session) ? UV_WRITABLE : UV_READABLE);
    } else if (status) {
        refuse(bridge);
    } else {
        leave_io_thread(bridge);
        bridge->stage = CARRYING;
        bridge->io_thread = &io_threads[bridge->purpose == TLS_ACCEPT_HTTP ? IO_THREAD_HTTP : IO_THREAD_RAFT];
        mailbox_post(bridge->io_thread->mailbox, &bridge->arrival);
    }
}

static void advance(Bridge *bridge)
{
    (bridge->stage == CARRYING ? carry : bridge->stage == REFUSED ? drain : shake_hands)(bridge);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)events;
    Bridge *bridge = poll->data;
    /* libuv stops watching a socket that has an error, which the next read or write then finds. */
    if (status)
        (poll == bridge->wire.poll ? &bridge->wire : &bridge->plain)->events = 0;
    advance(bridge);
}

static void watch(Bridge *bridge, Side *side)
{
    side->poll = poll_new(&bridge->io_thread->loop, side->fd, bridge);
}

static void arrive(MailboxMessage *mail)
{
    Bridge *bridge = CONTAINER_OF(mail, Bridge, arrival);
    list_append(&bridge->io_thread->bridges, &bridge->link);
    bridge->deadline = alarm_new(&bridge->io_thread->loop, bridge_free, bridge);
    watch(bridge, &bridge->wire);
    if (bridge->stage == CARRYING)
        watch(bridge, &bridge->plain);
    else
        alarm_set(bridge->deadline, bridge->handshake_timeout_ms);
    advance(bridge);
}

static void io_thread_close(void *context)
{
    IoThread *io_thread = context;
    mailbox_close(io_thread->mailbox);
    deferred_free(io_thread->closer);
    while (io_thread->bridges.first) {
        Bridge *bridge = CONTAINER_OF(io_thread->bridges.first, Bridge, link);
        if (bridge->stage == CARRYING)
            carry_out(bridge);
        bridge_free(bridge);
    }
}

static void io_thread_stop(MailboxMessage *mail)
{
    deferred_schedule(CONTAINER_OF(mail, IoThread, stop)->closer);
}

static void io_thread_run(void *context)
{
    uv_run(&((IoThread *)context)->loop, UV_RUN_DEFAULT);
}

static void io_threads_start(void)
{
    io_threads = xcalloc(IO_THREAD_COUNT, sizeof *io_threads);
    for (IoThread *io_thread = io_threads; io_thread < io_threads + IO_THREAD_COUNT; io_thread++) {
        if (uv_loop_init(&io_thread->loop))
            out_of_memory();
        io_thread->mailbox = mailbox_open(&io_thread->loop);
        io_thread->closer = deferred_new(&io_thread->loop, io_thread_close, io_thread);
        io_thread->stop.deliver = io_thread_stop;
        if (uv_thread_create(&io_thread->thread, io_thread_run, io_thread))
            out_of_memory();
    }
}

void tls_bridges_stop(void)
{
    /* In this order, since the first hands bridges to the others. */
    for (int at = 0; io_threads && at < IO_THREAD_COUNT; at++) {
        mailbox_post(io_threads[at].mailbox, &io_threads[at].stop);
        uv_thread_join(&io_threads[at].thread);
        uv_loop_close(&io_threads[at].loop);
    }
    free(TAKE(io_threads));
}

int tls_bridge(int fd, TlsPurpose purpose)
{
    static const TlsTransport transport = {wire_read, wire_write};
    if (!io_threads)
        io_threads_start();
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair)) {
        close(fd);
        return -1;
    }
    /* A caller costs three descriptors here, and only the first was checked when it was accepted. */
    if (purpose == TLS_ACCEPT_HTTP && !descriptor_is_within(pair[1], SHARE_OF_USERS)) {
        close(pair[0]);
        close(pair[1]);
        close(fd);
        return -1;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    SocketAddress peer = {.any.sa_family = AF_INET};
    getpeername(fd, &peer.any, &(socklen_t){sizeof peer});
    TlsIdentity *identity = identity_current();
    Bridge *bridge = NEW(Bridge);
    *bridge = (Bridge){.arrival.deliver = arrive,
                       .io_thread = &io_threads[IO_THREAD_HANDSHAKES],
                       .purpose = purpose,
                       .session = tls_session_new(purpose, address_ip(&peer).text, &transport, bridge),
                       .stage = purpose == TLS_ACCEPT_HTTP ? AWAITING_HELLO : SHAKING_HANDS,
                       .wire.fd = fd,
                       .plain.fd = pair[0],
                       .handshake_timeout_ms = identity->settings.handshake_timeout_ms};
    tls_identity_unref(identity);
    mailbox_post(bridge->io_thread->mailbox, &bridge->arrival);
    return pair[1];
}

int tls_bridge_stream(uv_tcp_t **stream, TlsPurpose purpose)
{
    uv_tcp_t *former = *stream;
    int fd;
    if (uv_fileno((uv_handle_t *)former, &fd) || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (fd = tls_bridge(fd, purpose)) < 0)
        return UV_EMFILE;
    *stream = NEW(uv_tcp_t);
    uv_tcp_init(former->loop, *stream);
    (*stream)->data = former->data;
    handle_free(former);
    int status = uv_tcp_open(*stream, fd);
    if (status)
        close(fd);
    return status;
}
