/* The sockets of the DNS listener, and its look-ups. */
#include "net/dns/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/data/bytes.h"
#include "base/data/list.h"
#include "base/loop/acceptor.h"
#include "base/loop/alarm.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "net/dns/answer.h"
#include "net/dns/recursion.h"
#include "net/http/transport.h"
#include "net/http/url.h"

enum {
    QUERY_BYTES = 4096,
    DATAGRAMS_PER_TURN = 32,
    MOST_LOOKUPS = 512,
    MOST_RECURSIONS = 256,           /* so that slow resolvers leave room for the names of services */
    FLAG_RECURSION_AVAILABLE = 0x80, /* in the header's fourth byte */
    MOST_CONNECTIONS = 256,
    LOOKUP_TIMEOUT_MS = 2000,
    IDLE_TIMEOUT_MS = 10000,
};

typedef struct {
    int fd;
    uv_poll_t *poll;
} Socket;

struct DnsListener {
    uv_loop_t *loop;
    ExchangeHandler *api;
    void *context;
    Socket udp;
    Acceptor *tcp;
    List lookups, connections;
    Recursors recursors;
    size_t recursions;
};

/* Who sent a datagram, and to which of this machine's addresses, since the answer must come from that one. */
typedef struct {
    SocketAddress address;
    socklen_t address_size;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    size_t control_size;
} Sender;

typedef struct Lookup Lookup;

/* It has one query answered at a time. */
typedef struct {
    Link link;
    DnsListener *listener;
    Socket socket;
    Alarm *idle;
    Buf input, output;
    Lookup *lookup;
} Connection;

struct Lookup {
    Link link;
    DnsListener *listener;
    DnsQuery query;
    Connection *connection; /* NULL for UDP */
    Sender sender;
    Exchange *exchange;
    Deferred *news;
    Alarm *timeout;
    Recursion *recursion;
    Buf answer; /* while it awaits the addresses of its alias */
};

static void socket_close(Socket *socket)
{
    handle_free(socket->poll);
    close_pointee(&socket->fd);
}

static Error *socket_watch(uv_loop_t *loop, Socket *socket, uv_poll_cb ready, void *context)
{
    AUTO_FREE uv_poll_t *poll = NEW(uv_poll_t);
    int problem = uv_poll_init(loop, poll, socket->fd);
    if (problem)
        return error_system(problem, "cannot watch a socket");
    socket->poll = TAKE(poll);
    socket->poll->data = context;
    uv_poll_start(socket->poll, UV_READABLE, ready);
    return NULL;
}

static void lookup_free(Lookup *lookup)
{
    if (!lookup)
        return;
    link_remove(&lookup->link);
    exchange_detach(lookup->exchange);
    deferred_free(lookup->news);
    alarm_free(lookup->timeout);
    lookup->listener->recursions -= lookup->recursion != NULL;
    recursion_free(lookup->recursion);
    buf_free(&lookup->answer);
    free(lookup);
}

static void on_connection_ready(uv_poll_t *poll, int status, int events);

static void send_answer(Lookup *lookup, Buf *answer)
{
    if (lookup->listener->recursors.count)
        answer->data[3] = (char)(answer->data[3] | FLAG_RECURSION_AVAILABLE);
    Connection *connection = lookup->connection;
    Sender *to = &lookup->sender;
    if (connection) {
        connection->lookup = NULL;
        buf_add_number(&connection->output, answer->size, 2);
        buf_add(&connection->output, answer->data, answer->size);
        uv_poll_start(connection->socket.poll, UV_WRITABLE, on_connection_ready);
    } else { /* If it is lost, the caller asks again. */
        struct msghdr message = {.msg_name = &to->address,
                                 .msg_namelen = to->address_size,
                                 .msg_iov = &(struct iovec){answer->data, answer->size},
                                 .msg_iovlen = 1,
                                 .msg_control = to->control,
                                 .msg_controllen = to->control_size};
        sendmsg(lookup->listener->udp.fd, &message, 0);
    }
    lookup_free(lookup);
}

/* For a query that names no service or node, or has failed. */
static void answer_here(Lookup *lookup, DnsCode code)
{
    AUTO_BUF Buf answer = {0};
    lookup->query.code = code;
    dns_answer_write(&answer, &lookup->query, NULL, lookup->query.most_udp_bytes);
    send_answer(lookup, &answer);
}

static void give_up(void *lookup)
{
    answer_here(lookup, DNS_SERVER_FAILURE);
}

static void on_recursion_done(void *context, Buf *reply)
{
    Lookup *lookup = context;
    if (reply && lookup->answer.size)
        dns_answer_complete(&lookup->answer, &lookup->query, reply,
                            lookup->connection ? UINT16_MAX : lookup->query.most_udp_bytes);
    if (reply || lookup->answer.size)
        send_answer(lookup, lookup->answer.size ? &lookup->answer : reply);
    else
        give_up(lookup);
}

/* False if there are no recursors, or too many queries wait for them. */
static bool pass_on(Lookup *lookup, const Buf *query, bool over_tcp)
{
    DnsListener *listener = lookup->listener;
    if (!listener->recursors.count || listener->recursions == MOST_RECURSIONS)
        return false;
    listener->recursions++;
    alarm_free(TAKE(lookup->timeout));
    exchange_detach(TAKE(lookup->exchange));
    deferred_free(TAKE(lookup->news));
    lookup->recursion =
        recursion_start(listener->loop, &listener->recursors, query, over_tcp, on_recursion_done, lookup);
    return true;
}

/* The C library's resolver takes an alias without addresses for a name that has none. */
static void on_answer(Lookup *lookup, const char *answer, size_t size)
{
    AUTO_BUF Buf next_query = {0};
    buf_add(&lookup->answer, answer, size);
    if (!lookup->listener->recursors.count || !dns_answer_needs_more(&lookup->answer, &lookup->query, &next_query) ||
        !pass_on(lookup, &next_query, lookup->connection))
        send_answer(lookup, &lookup->answer);
}

static void on_news(void *context)
{
    Lookup *lookup = context;
    Exchange *exchange = lookup->exchange;
    size_t size = 0;
    const char *body = exchange ? exchange_output(exchange, &size) : NULL;
    if (!exchange) {
        answer_here(lookup, lookup->query.code);
    } else if (!exchange->ended) {
        exchange_gather(exchange);
    } else if (exchange->status == 200 && !exchange->aborted && size >= DNS_HEADER_BYTES && size <= UINT16_MAX) {
        on_answer(lookup, body, size);
    } else {
        log_debug("dns", "cannot look up %s: %.200s", text_or(lookup->query.service, lookup->query.node), body);
        answer_here(lookup, exchange->status == 403 ? DNS_REFUSED : DNS_SERVER_FAILURE);
    }
}

static void add_target(Buf *target, const DnsQuery *query, const void *data, size_t size, bool over_tcp)
{
    AUTO_BUF Buf encoded = {0};
    base64_encode(&encoded, data, size);
    buf_add_text(target, "/v1/services/dns?stale&");
    buf_add_text(target, over_tcp ? "tcp&query=" : "query=");
    url_add_encoded(target, encoded.data);
    buf_add_text(target, "&namespace=");
    url_add_encoded(target, text_equal(query->namespace_name, "*") ? " " : query->namespace_name);
}

/* NULL if there will be no answer. Otherwise that comes later. */
static Lookup *lookup_start(DnsListener *listener, const void *data, size_t size, bool over_tcp)
{
    DnsQuery query;
    if (!dns_query_read(data, size, &query))
        return NULL;
    if (listener->lookups.count >= MOST_LOOKUPS)
        query.code = DNS_REFUSED;
    Lookup *lookup = NEW(Lookup);
    *lookup = (Lookup){.listener = listener, .query = query, .news = deferred_new(listener->loop, on_news, lookup)};
    list_append(&listener->lookups, &lookup->link);
    if (query.is_foreign && pass_on(lookup, &(Buf){.data = (char *)data, .size = size}, over_tcp))
        return lookup;
    deferred_schedule(lookup->news);
    if (!dns_query_needs_state(&query))
        return lookup;
    AUTO_BUF Buf target = {0};
    add_target(&target, &query, data, size, over_tcp);
    lookup->timeout = alarm_new(listener->loop, give_up, lookup);
    alarm_set(lookup->timeout, LOOKUP_TIMEOUT_MS);
    lookup->exchange = exchange_ask(target.data, listener->api, listener->context, lookup->news);
    return lookup;
}

static void on_datagrams(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    DnsListener *listener = poll->data;
    for (int count = 0; count < DATAGRAMS_PER_TURN; count++) {
        char data[QUERY_BYTES];
        Sender from = {0};
        struct msghdr message = {.msg_name = &from.address,
                                 .msg_namelen = sizeof from.address,
                                 .msg_iov = &(struct iovec){data, sizeof data},
                                 .msg_iovlen = 1,
                                 .msg_control = from.control,
                                 .msg_controllen = sizeof from.control};
        ssize_t size = recvmsg(listener->udp.fd, &message, 0);
        if (size < 0)
            return;
        from.address_size = message.msg_namelen;
        from.control_size = message.msg_controllen;
        Lookup *lookup = lookup_start(listener, data, (size_t)size, false);
        if (lookup)
            lookup->sender = from;
    }
}

static void connection_free(void *context)
{
    Connection *connection = context;
    link_remove(&connection->link);
    lookup_free(connection->lookup);
    socket_close(&connection->socket);
    alarm_free(connection->idle);
    buf_free(&connection->input);
    buf_free(&connection->output);
    free(connection);
}

/* These two return whether the connection goes on. */
static bool transfer(Connection *connection)
{
    Buf *input = &connection->input, *output = &connection->output;
    ssize_t size = output->size ? send(connection->socket.fd, output->data, output->size, MSG_NOSIGNAL)
                                : recv(connection->socket.fd, buf_room(input, QUERY_BYTES), QUERY_BYTES, 0);
    if (size > 0 && output->size)
        buf_consume(output, (size_t)size);
    else if (size > 0)
        buf_resize(input, input->size + (size_t)size);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static bool take_query(Connection *connection)
{
    ByteReader reader = {.at = buf_text(&connection->input), .left = connection->input.size};
    size_t size = (size_t)bytes_read_number(&reader, 2);
    const char *data = bytes_read(&reader, size);
    if (reader.overrun)
        return uv_poll_start(connection->socket.poll, UV_READABLE, on_connection_ready) == 0;
    if (!(connection->lookup = lookup_start(connection->listener, data, size, true)))
        return false;
    connection->lookup->connection = connection;
    buf_consume(&connection->input, 2 + size);
    alarm_set(connection->idle, IDLE_TIMEOUT_MS);
    return uv_poll_stop(connection->socket.poll) == 0;
}

static void on_connection_ready(uv_poll_t *poll, int status, int events)
{
    (void)events;
    Connection *connection = poll->data;
    if (status < 0 || !transfer(connection) || (!connection->output.size && !take_query(connection)))
        connection_free(connection);
}

static void entered(void *context, int fd, const SocketAddress *peer, const char *refusal)
{
    (void)peer, (void)refusal;
    DnsListener *listener = context;
    if (listener->connections.count >= MOST_CONNECTIONS)
        connection_free(CONTAINER_OF(listener->connections.first, Connection, link));
    Connection *connection = NEW(Connection);
    *connection = (Connection){
        .listener = listener, .socket.fd = fd, .idle = alarm_new(listener->loop, connection_free, connection)};
    list_append(&listener->connections, &connection->link);
    alarm_set(connection->idle, IDLE_TIMEOUT_MS);
    if (log_failure(LEVEL_WARN, "dns",
                    socket_watch(listener->loop, &connection->socket, on_connection_ready, connection)))
        connection_free(connection);
}

static Error *open_sockets(DnsListener *listener, const char *host, int port)
{
    SocketAddress address;
    TRY(address_resolve(host, port, &address));
    int tcp_fd;
    TRY(socket_listen(&address, &tcp_fd));
    listener->tcp = acceptor_open(listener->loop, tcp_fd, entered, listener);
    bool is_v4 = address.any.sa_family == AF_INET;
    int fd = listener->udp.fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        setsockopt(fd, is_v4 ? IPPROTO_IP : IPPROTO_IPV6, is_v4 ? IP_PKTINFO : IPV6_RECVPKTINFO, &(int){1},
                   sizeof(int)) ||
        bind(fd, &address.any, is_v4 ? sizeof address.v4 : sizeof address.v6))
        return error_system(errno, "cannot listen on UDP port %d of %s", port, host);
    return socket_watch(listener->loop, &listener->udp, on_datagrams, listener);
}

static Error *add_recursors(DnsListener *listener, const Strings *recursors)
{
    VEC_EACH (recursor, recursors) {
        AUTO_FREE char *host = NULL;
        int port;
        SocketAddress address;
        TRY(address_split(recursor, &host, &port));
        TRY(address_resolve(host, port, &address));
        vec_push(&listener->recursors, address);
    }
    return NULL;
}

Error *dns_listener_start(uv_loop_t *loop, const char *host, int port, const Strings *recursors, ExchangeHandler *api,
                          void *context, DnsListener **started)
{
    DnsListener *listener = NEW(DnsListener);
    *listener = (DnsListener){loop, api, context, .udp.fd = -1};
    Error *error = add_recursors(listener, recursors) ?: open_sockets(listener, host, port);
    if (error)
        dns_listener_stop(listener);
    else
        *started = listener;
    return error_wrap(error, "DNS");
}

void dns_listener_stop(DnsListener *listener)
{
    if (!listener)
        return;
    while (listener->connections.first)
        connection_free(CONTAINER_OF(listener->connections.first, Connection, link));
    while (listener->lookups.first)
        lookup_free(CONTAINER_OF(listener->lookups.first, Lookup, link));
    socket_close(&listener->udp);
    acceptor_close(listener->tcp);
    vec_free(&listener->recursors);
    free(listener);
}
