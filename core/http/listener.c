/* Drives libmicrohttpd from the loop. A connection whose handler has nothing to send is suspended.
 *
 * libmicrohttpd does not see a client leave a suspended connection, nor one that leaves right behind a part of a
 * request. A second epoll set watches for both. */
#include "http/listener.h"

#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alarm.h"
#include "base/list.h"
#include "base/net.h"
#include "base/shredder.h"
#include "base/tally.h"
#include "base/text.h"
#include "base/units.h"
#include "http/carrier.h"
#include "http/door.h"
#include "http/intake.h"
#include "http/websocket.h"
#include "tls/tls.h"

#define TOO_SLOW_ANSWER                                                                                                \
    "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 32\r\n\r\nthe request arrived too "          \
    "slowly\r\n"

enum {
    /* This many connections past a limit are kept for a moment, to be told of it. Any more are closed unread. */
    REFUSALS_AT_ONCE = 256,
    REFUSAL_MS = 5000,
    REQUEST_TIMEOUT_MS = 60000,
    /* A body that arrives at least this fast may take as long as it needs. */
    SLOWEST_BYTES_PER_MS = 16,
    SWEEP_MS = 1000,
    /* A connection that neither reads nor writes for this long is closed, unless it is we who keep it waiting. */
    IDLE_TIMEOUT_S = 300,
    STREAM_BLOCK_BYTES = 16 << 10,
};

struct HttpListener {
    uv_loop_t *loop;
    ExchangeHandler *handler;
    void *context;
    int port;
    const char *large_path;
    bool (*trusts)(void *context, const Exchange *exchange);
    int64_t most_in_all, most_per_address, request_timeout_ms, connections;
    Tally addresses;
    List awaited; /* the peers that owe a request, or the rest of one */
    Alarm *sweep;
    Intake intake;
    Door *door;
    struct MHD_Daemon *daemon;
    uv_poll_t *activity, *hangups;
    int hangups_fd;
    Soon *again;
    Alarm *timeout;
    List suspended;
    List websockets;
    bool stopping;
};

typedef enum {
    READING_HEAD,
    READING_BODY,
    DISPATCHED
} Stage;

typedef struct Request Request;

typedef struct {
    int fd;
    Request *request; /* NULL between requests */
    IpText address;
    Link awaited;
    uint64_t due_ms; /* by the loop's clock */
    bool left, one_too_many, too_slow;
} Peer;

/* One request on a connection. */
struct Request {
    HttpListener *listener;
    Peer *peer;
    struct MHD_Connection *connection;
    Link suspension;
    Stage stage;
    Exchange *exchange; /* NULL once the client has left, or a websocket has it */
    size_t body_limit;
    IntakeShare share;
    bool too_large, crowded_out;
};

static void run(void *context)
{
    HttpListener *listener = context;
    MHD_run(listener->daemon);
    MHD_UNSIGNED_LONG_LONG delay_ms;
    if (MHD_get_timeout(listener->daemon, &delay_ms) != MHD_YES)
        alarm_clear(listener->timeout);
    else if (delay_ms)
        alarm_set(listener->timeout, (int64_t)MIN(delay_ms, IDLE_TIMEOUT_S * 1000ULL));
    else
        soon_ask(listener->again);
}

static void on_activity(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    run(poll->data);
}

static void watch_peer(HttpListener *listener, Peer *peer, int operation)
{
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = peer};
    epoll_ctl(listener->hangups_fd, operation, peer->fd, &event);
}

static void await_peer(HttpListener *listener, Peer *peer, int64_t patience_ms)
{
    peer->due_ms = uv_now(listener->loop) + (uint64_t)(peer->one_too_many ? REFUSAL_MS : patience_ms);
    list_append(&listener->awaited, &peer->awaited);
}

static void sweep(void *context)
{
    HttpListener *listener = context;
    for (Link *link = listener->awaited.first, *next; link; link = next) {
        next = link->next;
        Peer *peer = CONTAINER_OF(link, Peer, awaited);
        if (peer->due_ms > uv_now(listener->loop))
            continue;
        link_remove(link);
        peer->too_slow = true;
        if (peer->request)
            send(peer->fd, TOO_SLOW_ANSWER, sizeof TOO_SLOW_ANSWER - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        shutdown(peer->fd, SHUT_RDWR);
    }
    if (listener->connections)
        alarm_set(listener->sweep, SWEEP_MS);
}

static IpText ip_of(const struct sockaddr *peer)
{
    SocketAddress address;
    memcpy(&address, peer, peer->sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6);
    return address_ip(&address);
}

static bool has_room(const HttpListener *listener, const char *address, int64_t slack)
{
    return listener->connections < listener->most_in_all + slack &&
           (!listener->most_per_address ||
            tally_of(&listener->addresses, address) < listener->most_per_address + slack);
}

static bool admits(void *listener, const SocketAddress *peer)
{
    return has_room(listener, ip_of(&peer->any).text, REFUSALS_AT_ONCE);
}

static enum MHD_Result on_caller(void *listener, const struct sockaddr *peer, socklen_t size)
{
    (void)size;
    return has_room(listener, ip_of(peer).text, REFUSALS_AT_ONCE) ? MHD_YES : MHD_NO;
}

static void entered(void *context, int fd, const SocketAddress *peer)
{
    HttpListener *listener = context;
    MHD_add_connection(listener->daemon, fd, &peer->any,
                       peer->any.sa_family == AF_INET ? sizeof peer->v4 : sizeof peer->v6);
    soon_ask(listener->again);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    HttpListener *listener = context;
    Peer *peer = *state;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        watch_peer(listener, peer, EPOLL_CTL_DEL);
        link_remove(&peer->awaited);
        tally_remove(&listener->addresses, peer->address.text);
        listener->connections--;
        free(peer);
        return;
    }
    peer = *state = NEW(Peer);
    peer->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    peer->address = ip_of(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    peer->one_too_many = !has_room(listener, peer->address.text, 0);
    tally_add(&listener->addresses, peer->address.text);
    if (!listener->connections++)
        alarm_set(listener->sweep, SWEEP_MS);
    watch_peer(listener, peer, EPOLL_CTL_ADD);
    await_peer(listener, peer, listener->request_timeout_ms);
}

static void suspend(Request *request)
{
    HttpListener *listener = request->listener;
    if (request->suspension.list)
        return;
    MHD_suspend_connection(request->connection);
    list_append(&listener->suspended, &request->suspension);
    if (request->peer->left)
        watch_peer(listener, request->peer, EPOLL_CTL_MOD);
}

static void resume(void *context)
{
    Request *request = context;
    if (!request->suspension.list)
        return;
    link_remove(&request->suspension);
    MHD_resume_connection(request->connection);
    soon_ask(request->listener->again);
}

static void hang_up(Request *request)
{
    resume(request);
    exchange_detach(TAKE(request->exchange));
}

static void peer_left(HttpListener *listener, Peer *peer)
{
    Request *request = peer->request;
    int unread = 0;
    peer->left = true;
    if (request && request->suspension.list)
        hang_up(request);
    else if (!(request && request->stage == DISPATCHED) && !ioctl(peer->fd, FIONREAD, &unread) && unread)
        watch_peer(listener, peer, EPOLL_CTL_MOD);
    else
        shutdown(peer->fd, SHUT_RD); /* This makes the socket report itself again, so that its end is read. */
}

static void on_hangups(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    HttpListener *listener = poll->data;
    struct epoll_event found[64];
    int count = epoll_wait(listener->hangups_fd, found, COUNT_OF(found), 0);
    for (int at = 0; at < count; at++)
        peer_left(listener, found[at].data.ptr);
}

/* Has the stream's last write fail. Told of an error here instead, libmicrohttpd would keep the socket of a connection
 * that was suspended until all older ones had gone. */
static ssize_t break_stream(const Request *request)
{
    shutdown(request->peer->fd, SHUT_RDWR);
    return MHD_CONTENT_READER_END_OF_STREAM;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    Request *request = context;
    Exchange *exchange = request->exchange;
    if (!exchange || request->listener->stopping)
        return break_stream(request);
    size_t size;
    const char *data = exchange_output(exchange, &size);
    if (!size && exchange->ended)
        return exchange->aborted ? break_stream(request) : MHD_CONTENT_READER_END_OF_STREAM;
    if (!size) {
        suspend(request);
        return 0;
    }
    size = MIN(size, room);
    memcpy(out, data, size);
    exchange_consume(exchange, size);
    return (ssize_t)size;
}

typedef struct {
    HttpListener *listener;
    struct MHD_UpgradeResponseHandle *handle;
    WebSocket *websocket;
    Link link;
} Upgraded;

static void websocket_ended(void *context)
{
    AUTO_FREE Upgraded *upgraded = context;
    link_remove(&upgraded->link);
    MHD_upgrade_action(upgraded->handle, MHD_UPGRADE_ACTION_CLOSE);
    soon_ask(upgraded->listener->again);
}

static void on_upgrade(void *context, struct MHD_Connection *connection, void *state, const char *early,
                       size_t early_size, MHD_socket fd, struct MHD_UpgradeResponseHandle *handle)
{
    (void)context;
    (void)connection;
    Request *request = state;
    HttpListener *listener = request->listener;
    if (!request->exchange || listener->stopping) {
        MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
        return;
    }
    Upgraded *upgraded = NEW(Upgraded);
    *upgraded = (Upgraded){.listener = listener, .handle = handle};
    list_append(&listener->websockets, &upgraded->link);
    upgraded->websocket =
        websocket_serve(listener->loop, fd, early, early_size, TAKE(request->exchange), websocket_ended, upgraded);
}

static struct MHD_Response *make_response(Request *request)
{
    Exchange *exchange = request->exchange;
    if (exchange->answer == ANSWER_STREAM)
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, request, NULL);
    if (exchange->answer == ANSWER_CHANNEL) {
        fields_add(&exchange->answer_headers, "Upgrade", "websocket");
        AUTO_FREE char *accept = websocket_accept_key(exchange_header(exchange, "Sec-WebSocket-Key"));
        fields_add(&exchange->answer_headers, "Sec-WebSocket-Accept", accept);
        return MHD_create_response_for_upgrade(on_upgrade, NULL);
    }
    size_t size = exchange->output.size;
    return MHD_create_response_from_buffer_with_free_callback(size, buf_take(&exchange->output), block_shred);
}

static enum MHD_Result respond(Request *request)
{
    Exchange *exchange = request->exchange;
    if (!exchange || (exchange->aborted && exchange->answer == ANSWER_NONE))
        return MHD_NO;
    if (exchange->answer == ANSWER_NONE) {
        suspend(request);
        return MHD_YES;
    }
    struct MHD_Response *response = make_response(request);
    if (!response)
        out_of_memory();
    VEC_EACH (header, &exchange->answer_headers)
        MHD_add_response_header(response, header.key, header.value);
    enum MHD_Result result = MHD_queue_response(request->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result copy_header(void *context, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    fields_add(context, name, text_or_empty(value));
    return MHD_YES;
}

static void read_head(Request *request, const char *method, const char *path)
{
    Exchange *exchange = request->exchange;
    exchange->method = xstrdup(method);
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, copy_header, &exchange->headers);
    exchange->peer = xstrdup(request->peer->address.text);
    exchange->wants_upgrade = text_equal(method, "GET") && exchange_header(exchange, "Sec-WebSocket-Key") &&
                              !strcasecmp(text_or_empty(exchange_header(exchange, "Upgrade")), "websocket");

    int64_t length = 0;
    AUTO_ERROR Error *unknown = int_parse(text_or_empty(exchange_header(exchange, "Content-Length")), &length);
    bool large = request->listener->large_path && text_equal(path, request->listener->large_path) &&
                 request->listener->trusts(request->listener->context, exchange);
    request->body_limit = large ? EXCHANGE_MAX_LARGE_BODY_BYTES : EXCHANGE_MAX_BODY_BYTES;
    request->too_large = !unknown && length > (int64_t)request->body_limit;
}

static void read_body(Request *request, const char *data, size_t size)
{
    Buf *body = &request->exchange->body;
    bool refused = request->too_large || request->crowded_out || request->peer->one_too_many;
    if (refused)
        return;
    request->too_large = body->size + size > request->body_limit;
    request->crowded_out = !request->too_large && !intake_claim(&request->listener->intake, &request->share, size);
    if (request->too_large || request->crowded_out) {
        intake_release(&request->listener->intake, &request->share);
        buf_free(body);
        return;
    }
    request->peer->due_ms += size / SLOWEST_BYTES_PER_MS;
    buf_add(body, data, size);
}

static void refuse_connection(Request *request)
{
    const HttpListener *listener = request->listener;
    exchange_set_header(request->exchange, "Connection", "close");
    exchange_fail(request->exchange, 429,
                  "too many connections: limits.http_max_conns_per_client allows %" PRId64
                  " from one address, and an agent takes %" PRId64 " in all",
                  listener->most_per_address ? listener->most_per_address : listener->most_in_all,
                  listener->most_in_all);
}

/* Browsers let any page open a websocket to any address, and say only where the page came from. */
static bool is_foreign_websocket(const Exchange *exchange)
{
    const char *origin = exchange_header(exchange, "Origin");
    if (!exchange->wants_upgrade || !origin)
        return false;
    const char *host = strstr(origin, "://");
    return !host || strcasecmp(host + 3, text_or_empty(exchange_header(exchange, "Host"))) != 0;
}

static void dispatch(Request *request)
{
    request->stage = DISPATCHED;
    link_remove(&request->peer->awaited);
    if (request->peer->one_too_many)
        refuse_connection(request);
    else if (request->crowded_out)
        exchange_fail(request->exchange, 429, "too many large requests are open at once; try again");
    else if (request->too_large)
        exchange_fail(request->exchange, 413, "a request's body may have at most %zu bytes", request->body_limit);
    else if (is_foreign_websocket(request->exchange))
        exchange_fail(request->exchange, 403, "a page from another origin may not open a websocket here");
    else
        exchange_dispatch(request->exchange, request->listener->handler, request->listener->context);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body, size_t *body_size,
                                  void **state)
{
    (void)connection;
    (void)version;
    Request *request = *state;
    if (((HttpListener *)context)->stopping || request->peer->too_slow)
        return MHD_NO;
    if (request->stage == READING_HEAD) {
        read_head(request, method, path);
        request->stage = READING_BODY;
        /* A client that waits for leave to send can be refused now. Any other would not read the refusal. */
        if (!request->too_large || !exchange_header(request->exchange, "Expect"))
            return MHD_YES;
    }
    if (*body_size) {
        read_body(request, body, *body_size);
        *body_size = 0;
        return MHD_YES;
    }
    if (request->stage == READING_BODY)
        dispatch(request);
    return respond(request);
}

static void *on_target(void *context, const char *target, struct MHD_Connection *connection)
{
    Request *request = NEW(Request);
    request->listener = context;
    request->connection = connection;
    request->peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->peer->request = request;
    request->share.address = request->peer->address.text;
    await_peer(context, request->peer, request->listener->request_timeout_ms);
    request->exchange = exchange_new(resume, request);
    request->exchange->target = xstrdup(text_or_empty(target));
    return request;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode reason)
{
    (void)context;
    (void)connection;
    (void)reason;
    AUTO_FREE Request *request = TAKE(*state);
    if (!request)
        return;
    assert(!request->suspension.list);
    request->peer->request = NULL;
    intake_release(&request->listener->intake, &request->share);
    if (request->exchange)
        await_peer(request->listener, request->peer, IDLE_TIMEOUT_S * INT64_C(1000));
    if (request->stage != DISPATCHED)
        exchange_abort(request->exchange);
    exchange_detach(request->exchange);
}

static uv_poll_t *watch(HttpListener *listener, int fd, uv_poll_cb callback)
{
    uv_poll_t *poll = NEW(uv_poll_t);
    if (uv_poll_init(listener->loop, poll, fd))
        out_of_memory();
    poll->data = listener;
    uv_poll_start(poll, UV_READABLE, callback);
    return poll;
}

Error *http_listener_start(uv_loop_t *loop, const char *host, int port, ExchangeHandler *handler, void *context,
                           HttpListener **listener)
{
    SocketAddress address;
    int fd;
    TRY(address_resolve(host, port, &address));
    TRY(socket_listen(&address, &fd));
    HttpListener *started = NEW(HttpListener);
    *started = (HttpListener){.loop = loop,
                              .handler = handler,
                              .context = context,
                              .port = address_port(&address),
                              .most_in_all = HTTP_MAX_CONNECTIONS,
                              .request_timeout_ms = REQUEST_TIMEOUT_MS};
    bool has_door = tls_covers_http();
    unsigned flags =
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | (has_door ? MHD_USE_NO_LISTEN_SOCKET : 0);

    struct MHD_OptionItem limits[] = {
        {MHD_OPTION_CONNECTION_LIMIT, HTTP_MAX_CONNECTIONS + 2 * REFUSALS_AT_ONCE, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, NULL},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, NULL},
        {has_door ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    started->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (started->hangups_fd >= 0)
        started->daemon =
            MHD_start_daemon(flags, 0, on_caller, started, on_request, started, MHD_OPTION_ARRAY, limits,
                             MHD_OPTION_URI_LOG_CALLBACK, on_target, started, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
                             NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, started, MHD_OPTION_END);
    if (!started->daemon) {
        Error *error = error_system(errno, "cannot serve HTTP");
        /* libmicrohttpd closes a socket that it was given, even when it fails. */
        if (started->hangups_fd < 0 || has_door)
            close(fd);
        if (started->hangups_fd >= 0)
            close(started->hangups_fd);
        free(started);
        return error;
    }
    int activity_fd = MHD_get_daemon_info(started->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    started->activity = watch(started, activity_fd, on_activity);
    started->hangups = watch(started, started->hangups_fd, on_hangups);
    started->again = soon_new(loop, run, started);
    started->timeout = alarm_new(loop, run, started);
    started->sweep = alarm_new(loop, sweep, started);
    static const DoorKeeper keeper = {admits, entered};
    started->door = has_door ? door_open(loop, fd, &keeper, started) : NULL;
    soon_ask(started->again);
    *listener = started;
    return NULL;
}

void http_listener_allow_large(HttpListener *listener, const char *path,
                               bool (*trusts)(void *context, const Exchange *exchange))
{
    listener->trusts = trusts;
    listener->large_path = path;
}

void http_listener_limit(HttpListener *listener, int64_t in_all, int64_t per_address, int64_t request_timeout_ms)
{
    assert(in_all <= HTTP_MAX_CONNECTIONS);
    listener->most_in_all = in_all;
    listener->most_per_address = per_address;
    listener->request_timeout_ms = request_timeout_ms;
}

int http_listener_port(const HttpListener *listener)
{
    return listener->port;
}

void http_listener_stop(HttpListener *listener)
{
    if (!listener)
        return;
    listener->stopping = true;
    door_close(listener->door);
    while (listener->websockets.first)
        websocket_close(CONTAINER_OF(listener->websockets.first, Upgraded, link)->websocket);
    /* libmicrohttpd cannot stop with a connection suspended. */
    while (listener->suspended.first)
        hang_up(CONTAINER_OF(listener->suspended.first, Request, suspension));
    MHD_run(listener->daemon);
    handle_free(listener->activity);
    handle_free(listener->hangups);
    MHD_stop_daemon(listener->daemon);
    close(listener->hangups_fd);
    soon_free(listener->again);
    alarm_free(listener->timeout);
    alarm_free(listener->sweep);
    free(listener);
}
