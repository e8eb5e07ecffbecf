/* Takes connections, and reads their requests with libmicrohttpd.
 *
 * libmicrohttpd does not see a client leave a suspended connection, nor one that leaves right behind a part of a
 * request. A second epoll set watches for both. */
#include "net/http/listener.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "net/http/serving.h"
#include "net/http/transport.h"
#include "net/tls/bridge.h"
#include "net/tls/tls.h"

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
    CLOSINGS_PER_SWEEP = 256,
    /* A connection that neither reads nor writes for this long is closed, unless it is we who keep it waiting. */
    IDLE_TIMEOUT_S = 300,
};

static void await_peer(HttpListener *listener, Peer *peer, int64_t idle_timeout_ms)
{
    peer->due_ms = uv_now(listener->loop) + (uint64_t)(peer->one_too_many ? REFUSAL_MS : idle_timeout_ms);
    list_append(&listener->awaited, &peer->awaited);
}

static void sweep(void *context)
{
    HttpListener *listener = context;
    int closings = 0;
    for (Link *link = listener->awaited.first, *next; link && closings < CLOSINGS_PER_SWEEP; link = next) {
        next = link->next;
        Peer *peer = CONTAINER_OF(link, Peer, awaited);
        if (peer->due_ms > uv_now(listener->loop))
            continue;
        link_remove(link);
        peer->too_slow = true;
        closings++;
        if (peer->request)
            send(peer->fd, TOO_SLOW_ANSWER, sizeof TOO_SLOW_ANSWER - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        shutdown(peer->fd, SHUT_RDWR);
    }
    if (listener->connections)
        alarm_set(listener->sweep, closings < CLOSINGS_PER_SWEEP ? SWEEP_MS : 1);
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

/* libmicrohttpd accepts nothing itself: it would shake hands on the loop, and spin when descriptors run out. */
static void entered(void *context, int fd, const SocketAddress *peer, const char *refusal)
{
    HttpListener *listener = context;
    if (!has_room(listener, address_ip(peer).text, REFUSALS_AT_ONCE)) {
        close(fd);
        return;
    }
    if (listener->has_tls && (fd = tls_bridge(fd, TLS_ACCEPT_HTTP)) < 0)
        return;
    free(hash_remove(&listener->restrictions, &fd, sizeof fd));
    if (refusal)
        hash_put(&listener->restrictions, &fd, sizeof fd, xstrdup(refusal));
    shards_add_connection(listener, fd, peer);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    Shard *shard = context;
    HttpListener *listener = shard->listener;
    Peer *peer = *state;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        watch_peer(listener, peer, EPOLL_CTL_DEL);
        link_remove(&peer->awaited);
        tally_remove(&listener->addresses, peer->address.text);
        listener->connections--;
        shard->connections--;
        free(peer->restriction);
        free(peer);
        return;
    }
    peer = *state = NEW(Peer);
    peer->shard = shard;
    shard->connections++;
    peer->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    peer->restriction = hash_remove(&listener->restrictions, &peer->fd, sizeof peer->fd);
    peer->address = ip_of(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    peer->one_too_many = !has_room(listener, peer->address.text, 0);
    tally_add(&listener->addresses, peer->address.text);
    if (!listener->connections++)
        alarm_set(listener->sweep, SWEEP_MS);
    watch_peer(listener, peer, EPOLL_CTL_ADD);
    await_peer(listener, peer, listener->request_timeout_ms);
}

static void peer_left(HttpListener *listener, Peer *peer)
{
    Request *request = peer->request;
    int unread = 0;
    peer->left = true;
    if (request && request->exchange && request->exchange->queued)
        return; /* It is watched again if its handler leaves it unanswered. */
    if (request && request->suspension.list)
        reply_hang_up(request);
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
    if (request->peer->restriction)
        fields_add(&exchange->headers, RESTRICTION_HEADER, request->peer->restriction);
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

static bool lacks_title(const Request *request)
{
    const Buf *body = &request->exchange->body;
    const char *title = request->listener->large_title;
    return request->body_limit > EXCHANGE_MAX_BODY_BYTES && body->size &&
           memcmp(body->data, title, MIN(body->size, strlen(title))) != 0;
}

static void read_body(Request *request, const char *data, size_t size)
{
    Buf *body = &request->exchange->body;
    bool refused = request->too_large || request->crowded_out || request->peer->one_too_many;
    if (refused || lacks_title(request))
        return;
    request->too_large = body->size + size > request->body_limit;
    request->crowded_out =
        !request->too_large && !body_budget_claim(&request->listener->body_budget, &request->share, size);
    if (request->too_large || request->crowded_out) {
        body_budget_release(&request->listener->body_budget, &request->share);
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
    return reply_begin(request);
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
    request->exchange = exchange_new(reply_resume, request);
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
    body_budget_release(&request->listener->body_budget, &request->share);
    if (request->exchange)
        await_peer(request->listener, request->peer, IDLE_TIMEOUT_S * INT64_C(1000));
    if (request->stage != DISPATCHED)
        exchange_abort(request->exchange);
    exchange_detach(request->exchange);
}

struct MHD_Daemon *listener_start_daemon(Shard *shard)
{
    HttpListener *listener = shard->listener;
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_ALLOW_UPGRADE | MHD_USE_NO_LISTEN_SOCKET;
    struct MHD_OptionItem limits[] = {
        /* It goes on counting a connection for a moment after it has announced its end. */
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)2 * CONNECTIONS_PER_SHARD, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, NULL},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, listener, MHD_OPTION_ARRAY, limits,
                            MHD_OPTION_URI_LOG_CALLBACK, on_target, listener, MHD_OPTION_NOTIFY_COMPLETED, on_completed,
                            NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, shard, MHD_OPTION_END);
}

Error *http_listener_start_unbound(uv_loop_t *loop, ExchangeHandler *handler, void *context, HttpListener **listener)
{
    AUTO_FREE HttpListener *started = NEW(HttpListener);
    *started = (HttpListener){.loop = loop,
                              .handler = handler,
                              .context = context,
                              .most_in_all = HTTP_MAX_CONNECTIONS,
                              .request_timeout_ms = REQUEST_TIMEOUT_MS};
    started->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (started->hangups_fd < 0)
        return error_system(errno, "cannot serve HTTP");
    Error *error = shards_start(started);
    if (error) {
        close(started->hangups_fd);
        return error;
    }
    started->hangups = poll_new(loop, started->hangups_fd, started);
    uv_poll_start(started->hangups, UV_READABLE, on_hangups);
    started->sweep = alarm_new(loop, sweep, started);
    *listener = TAKE(started);
    return NULL;
}

Error *http_listener_start(uv_loop_t *loop, const char *host, int port, ExchangeHandler *handler, void *context,
                           HttpListener **listener)
{
    SocketAddress address;
    int fd;
    TRY(address_resolve(host, port, &address));
    TRY(socket_listen(&address, &fd));
    Error *error = http_listener_start_unbound(loop, handler, context, listener);
    if (error) {
        close(fd);
        return error;
    }
    (*listener)->port = address_port(&address);
    (*listener)->has_tls = tls_covers_http();
    (*listener)->acceptor = acceptor_open(loop, fd, entered, *listener);
    return NULL;
}

void http_listener_adopt(HttpListener *listener, int fd, const SocketAddress *peer)
{
    entered(listener, fd, peer, NULL);
}

void http_listener_allow_large(HttpListener *listener, const char *path, const char *title,
                               bool (*trusts)(void *context, const Exchange *exchange))
{
    listener->trusts = trusts;
    listener->large_path = path;
    listener->large_title = title;
}

void http_listener_limit(HttpListener *listener, int64_t in_all, int64_t per_address, int64_t request_timeout_ms)
{
    assert(in_all <= HTTP_MAX_CONNECTIONS);
    listener->most_in_all = in_all;
    listener->most_per_address = per_address;
    listener->request_timeout_ms = request_timeout_ms;
}

void http_listener_check_callers(HttpListener *listener)
{
    acceptor_check_callers(listener->acceptor);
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
    acceptor_close(listener->acceptor);
    replies_abandon(listener);
    handle_free(listener->hangups);
    shards_stop(listener);
    HASH_EACH (slot, &listener->restrictions)
        free(slot->value);
    hash_free(&listener->restrictions);
    close(listener->hangups_fd);
    alarm_free(listener->sweep);
    free(listener);
}
