/* The sockets of the DNS listener, and its look-ups. */
#include "net/dns/listener.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/data/bytes.h"
#include "base/data/list.h"
#include "base/loop/acceptor.h"
#include "base/loop/alarm.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "model/record/record_json.h"
#include "net/dns/answer.h"
#include "net/http/transport.h"
#include "net/http/url.h"

enum {
    QUERY_BYTES = 4096,
    DATAGRAMS_PER_TURN = 32,
    MOST_LOOKUPS = 512,
    MOST_INSTANCES = 1000,
    INSTANCES_PER_TURN = 200,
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
    Random random;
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
    size_t bytes_read;       /* of its reply */
    Registrations instances; /* that those held */
    Deferred *news;
    Alarm *timeout;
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
    records_free(&lookup->instances);
    deferred_free(lookup->news);
    alarm_free(lookup->timeout);
    free(lookup);
}

static void on_connection_ready(uv_poll_t *poll, int status, int events);

static void send_answer(Lookup *lookup, const Registrations *instances)
{
    Connection *connection = lookup->connection;
    Sender *to = &lookup->sender;
    AUTO_BUF Buf answer = {0};
    dns_answer_write(&answer, &lookup->query, instances, connection ? UINT16_MAX : lookup->query.most_udp_bytes);
    if (connection) {
        connection->lookup = NULL;
        buf_add_number(&connection->output, answer.size, 2);
        buf_add(&connection->output, answer.data, answer.size);
        uv_poll_start(connection->socket.poll, UV_WRITABLE, on_connection_ready);
    } else { /* If it is lost, the caller asks again. */
        struct msghdr message = {.msg_name = &to->address,
                                 .msg_namelen = to->address_size,
                                 .msg_iov = &(struct iovec){answer.data, answer.size},
                                 .msg_iovlen = 1,
                                 .msg_control = to->control,
                                 .msg_controllen = to->control_size};
        sendmsg(lookup->listener->udp.fd, &message, 0);
    }
    lookup_free(lookup);
}

static void give_up(void *context)
{
    Lookup *lookup = context;
    lookup->query.code = DNS_SERVER_FAILURE;
    send_answer(lookup, &(Registrations){0});
}

/* One element of the reply's array at a time, since parsing it whole would hold up the loop. */
static Error *read_some_instances(Lookup *lookup, bool *done)
{
    size_t size;
    const char *body = exchange_output(lookup->exchange, &size);
    if (lookup->exchange->aborted || lookup->exchange->status != 200)
        return error_new(ERROR_UNAVAILABLE, "cannot look up %s: %.200s", lookup->query.service, body);
    for (int count = 0; count < INSTANCES_PER_TURN; count++) {
        const char *start = memchr(body + lookup->bytes_read, '{', size - lookup->bytes_read);
        *done = !start;
        if (*done)
            break;
        json_error_t ending;
        AUTO_JSON json_t *json = json_loadb(start, (size_t)(body + size - start), JSON_DISABLE_EOF_CHECK, &ending);
        if (!json)
            return error_new(ERROR_INVALID, "cannot read the instances of %s: %s", lookup->query.service, ending.text);
        lookup->bytes_read = (size_t)(start - body) + (size_t)ending.position;
        Registration *instance = NULL;
        AUTO_STRINGS Strings unknown = {0};
        TRY(record_from_json(&registration_type, json, &unknown, &instance));
        vec_push(&lookup->instances, instance);
    }
    return NULL;
}

static void on_news(void *context)
{
    Lookup *lookup = context;
    bool done = !lookup->exchange;
    if (lookup->exchange && !lookup->exchange->ended) {
        exchange_gather(lookup->exchange);
    } else if (lookup->exchange && lookup->exchange->status == 403) {
        lookup->query.code = DNS_REFUSED;
        send_answer(lookup, &lookup->instances);
    } else if (!done && log_failure(LEVEL_DEBUG, "dns", read_some_instances(lookup, &done))) {
        give_up(lookup);
    } else if (done) {
        send_answer(lookup, &lookup->instances);
    } else {
        deferred_schedule(lookup->news);
    }
}

/* A filter's test that a field is the label, in any letter case. A label may hold any byte. */
static void add_match(Buf *filter, const char *field, const char *label)
{
    bool is_text = utf8_is_valid(label, strlen(label));
    buf_printf(filter, "%s matches `(?i)^", field);
    for (const unsigned char *at = (const unsigned char *)label; *at; at++)
        buf_printf(filter, isalnum(*at) || (is_text && !isascii(*at)) ? "%c" : "\\x%02x", *at);
    buf_add_text(filter, "\\z`");
}

/* Asks for the healthy instances that the query means. Their order is random, which spreads the callers that take the
 * first. */
static void add_target(Buf *target, const DnsQuery *query, Random *random)
{
    AUTO_BUF Buf filter = {0};
    buf_printf(&filter, "Status != %s", check_status_names[CHECK_CRITICAL]);
    if (*query->datacenter)
        add_match(&filter, " and Datacenter", query->datacenter);
    if (*query->tag) {
        add_match(&filter, " and any Tags as tag { tag", query->tag);
        buf_add_text(&filter, " }");
    }
    buf_add_text(target, "/v1/service/");
    url_add_encoded(target, query->service);
    buf_printf(target, "?stale&ignore_case&choose=%d%%7C%" PRIx64 "&filter=", MOST_INSTANCES, random_next(random));
    url_add_encoded(target, filter.data);
    buf_add_text(target, "&namespace=");
    url_add_encoded(target, text_equal(query->namespace_name, "*") ? " " : query->namespace_name);
}

/* NULL if there will be no answer. Otherwise that comes later. */
static Lookup *lookup_start(DnsListener *listener, const void *data, size_t size)
{
    DnsQuery query;
    if (!dns_query_read(data, size, &query))
        return NULL;
    if (listener->lookups.count >= MOST_LOOKUPS)
        query.code = DNS_REFUSED;
    Lookup *lookup = NEW(Lookup);
    *lookup = (Lookup){.listener = listener, .query = query, .news = deferred_new(listener->loop, on_news, lookup)};
    list_append(&listener->lookups, &lookup->link);
    deferred_schedule(lookup->news);
    if (query.code || !*query.service)
        return lookup;
    AUTO_BUF Buf target = {0};
    add_target(&target, &query, &listener->random);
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
        Lookup *lookup = lookup_start(listener, data, (size_t)size);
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
    if (!(connection->lookup = lookup_start(connection->listener, data, size)))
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

Error *dns_listener_start(uv_loop_t *loop, const char *host, int port, ExchangeHandler *api, void *context,
                          DnsListener **started)
{
    DnsListener *listener = NEW(DnsListener);
    *listener = (DnsListener){loop, api, context, .udp.fd = -1, .random = random_seeded()};
    Error *error = open_sockets(listener, host, port);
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
    free(listener);
}
