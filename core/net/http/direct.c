/* HTTP/1.1 straight over a socket. */
#include "net/http/direct.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/net.h"

enum {
    CONNECT_TIMEOUT_S = 10,
    KEEPALIVE_S = 60,
    CANCEL_CHECK_MS = 200,
    READ_BYTES = 64 << 10,
    MAX_LINE_BYTES = 64 << 10,
    MAX_HEADERS = 1000,
};

#define UNTIL_CLOSED UINT64_MAX

static const char *after_scheme(const char *url)
{
    const char *end = strstr(url, "://");
    return end ? end + 3 : url;
}

bool url_is_loopback(const char *url)
{
    const char *host = after_scheme(url), *rest = text_after(host, "localhost");
    if (!rest && (rest = text_after(host, "127.")))
        rest += strspn(rest, "0123456789.");
    return text_after(host, "[::1]") || (rest && strchr(":/", *rest));
}

static bool is_https(const HttpRequest *request)
{
    return text_after(request->url, "https://");
}

bool direct_suits(const HttpRequest *request)
{
    bool secure = is_https(request);
    if (secure && !(request->to_agent && request->ca_file && !request->ca_folder && !request->skip_verification))
        return false;
    const char *host = text_after(request->url, secure ? "https://" : "http://");
    bool proxied = getenv("all_proxy") || getenv("ALL_PROXY") ||
                   (secure ? getenv("https_proxy") || getenv("HTTPS_PROXY") : getenv("http_proxy") != NULL);
    return host && host[strcspn(host, "@/")] != '@' &&
           (request->peer || (request->to_agent && (!proxied || url_is_loopback(request->url))));
}

static bool has_header(const HttpRequest *request, const char *name)
{
    VEC_EACH (header, &request->headers)
        if (strcasecmp(header.key, name) == 0)
            return true;
    return false;
}

void request_add_head(Buf *out, const HttpRequest *request)
{
    const char *host = after_scheme(request->url), *target = strchrnul(host, '/');
    buf_printf(out, "%s %s HTTP/1.1\r\n", text_or(request->method, "GET"), text_or(target, "/"));
    if (!has_header(request, "Host"))
        buf_printf(out, "Host: %.*s\r\n", (int)(target - host), host);
    if (!has_header(request, "User-Agent"))
        buf_add_text(out, "User-Agent: orch/" ORCH_VERSION "\r\n");
    VEC_EACH (header, &request->headers)
        buf_printf(out, "%s: %s\r\n", header.key, header.value);
}

void response_add_header(HttpResponse *response, const char *line, size_t size)
{
    AUTO_FREE char *name = xmemdup(line, size);
    char *colon = strchr(name, ':');
    if (!colon)
        return;
    *colon = '\0';
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    AUTO_FREE char *value = text_trimmed(colon + 1);
    string_map_set(&response->headers, name, value);
}

Error *response_add_body(HttpResponse *response, const HttpRequest *request, const void *data, size_t size)
{
    if (request->sink && response->status / 100 == 2)
        return request->sink(request->sink_context, data, size);
    buf_add(&response->body, data, request->body_limit ? MIN(size, request->body_limit - response->body.size) : size);
    return NULL;
}

bool response_is_full(const HttpResponse *response, const HttpRequest *request)
{
    return request->body_limit && response->body.size >= request->body_limit;
}

Error *error_cut_short(void)
{
    return error_new(ERROR_FAILED, "the connection was closed before the answer was complete");
}

Error *error_cannot_connect(int number)
{
    Error *error = error_system(number, "cannot connect");
    error->code = ERROR_UNAVAILABLE;
    return error;
}

void direct_close(DirectConnection *connection)
{
    tls_dialer_free(TAKE(connection->tls));
    connection->has_answered = false;
    if (connection->authority)
        close(connection->fd);
    free(TAKE(connection->authority));
    buf_free(&connection->input);
}

/* Returns 0 once the socket is ready, or else an errno. */
static int await(const DirectConnection *connection, int fd, short events, int64_t deadline_ns)
{
    const atomic_bool *cancelled = connection->request->cancelled;
    for (;;) {
        int64_t left_ns = deadline_ns - clock_monotonic_ns();
        if (left_ns <= 0)
            return ETIMEDOUT;
        if (cancelled && *cancelled)
            return ECANCELED;
        int wait_ms = (int)MIN(timer_ms(left_ns), cancelled ? CANCEL_CHECK_MS : INT32_MAX);
        int ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, wait_ms);
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return ready > 0 ? 0 : errno;
    }
}

static Error *await_peer(const DirectConnection *connection, short events)
{
    int number = await(connection, connection->fd, events, connection->deadline_ns);
    if (number == ETIMEDOUT)
        return error_new(ERROR_TIMEOUT, "there was no answer in time");
    return number ? error_system(number, "cannot wait for the answer") : NULL;
}

/* Returns the socket, or a negative errno. */
static int dial(const DirectConnection *connection, const struct addrinfo *address)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS))
        return -errno;
    int64_t latest_ns = clock_monotonic_ns() + CONNECT_TIMEOUT_S * SECOND;
    int number = await(connection, fd, POLLOUT, MIN(connection->deadline_ns, latest_ns));
    if (!number)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    if (number)
        return -number;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_S}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    int connected = fd;
    fd = -1;
    return connected;
}

/* `authority` is HOST[:PORT]. The port is left in the result. */
static Error *split_authority(const char *authority, bool secure, char **address, char **host)
{
    bool has_port = strchr(authority, ':') && !text_ends_with(authority, "]");
    *address = xasprintf("%s%s", authority, has_port ? "" : secure ? ":443" : ":80");
    int port;
    return address_split(*address, host, &port);
}

static Error *shake_hands(DirectConnection *connection, const HttpRequest *request)
{
    const char *start = after_scheme(request->url);
    AUTO_FREE char *authority = xmemdup(start, strcspn(start, "/"));
    AUTO_FREE char *address = NULL, *host = NULL;
    TRY(split_authority(authority, true, &address, &host));
    connection->tls =
        tls_dialer_new(connection->fd, host, request->ca_file, request->certificate_file, request->key_file);
    int64_t latest_ns = MIN(connection->deadline_ns, clock_monotonic_ns() + CONNECT_TIMEOUT_S * SECOND);
    while (connection->tls) {
        if (!tls_dialer_handshake(connection->tls))
            return NULL;
        if (errno != EAGAIN)
            break;
        int number =
            await(connection, connection->fd, tls_dialer_waits_to_write(connection->tls) ? POLLOUT : POLLIN, latest_ns);
        if (number)
            return error_new(number == ETIMEDOUT ? ERROR_TIMEOUT : ERROR_FAILED,
                             "the TLS handshake got no answer in time");
    }
    connection->tls_failed = true;
    return error_new(ERROR_FAILED, "the TLS handshake failed");
}

/* The path of a task's socket may be too long for an address, so this goes by a descriptor. */
static int dial_path(const DirectConnection *connection, const char *path)
{
    AUTO_CLOSE int file = open(path, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    struct addrinfo found = {
        .ai_family = AF_UNIX, .ai_addr = (struct sockaddr *)&address, .ai_addrlen = sizeof address};
    return file < 0 ? -errno : dial(connection, &found);
}

static Error *dial_host(const DirectConnection *connection, const char *authority, int *fd)
{
    AUTO_FREE char *address = NULL, *host = NULL;
    TRY(split_authority(authority, is_https(connection->request), &address, &host));
    struct addrinfo *found;
    int status = getaddrinfo(host, strrchr(address, ':') + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status)
        return error_new(ERROR_UNAVAILABLE, "cannot find the address of \"%s\": %s", host, gai_strerror(status));
    for (const struct addrinfo *each = found; each && *fd < 0; each = each->ai_next)
        *fd = dial(connection, each);
    freeaddrinfo(found);
    return NULL;
}

static Error *connect_to(DirectConnection *connection, const HttpRequest *request)
{
    connection->request = request;
    connection->deadline_ns =
        request->timeout_ms
            ? saturating_add(clock_monotonic_ns(), saturating_multiply(request->timeout_ms, MILLISECOND))
            : INT64_MAX;
    const char *start = request->peer ? request->peer : after_scheme(request->url);
    AUTO_FREE char *authority = xmemdup(start, strcspn(start, "/"));
    /* Between requests, only the end of the connection can be there to read. */
    if (connection->authority && text_equal(connection->authority, authority) &&
        !connection->tls == !is_https(request) && !poll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1, 0))
        return NULL;
    direct_close(connection);

    int fd = request->socket_path ? dial_path(connection, request->socket_path) : -EHOSTUNREACH;
    if (!request->socket_path)
        TRY(dial_host(connection, authority, &fd));
    if (fd < 0)
        return error_cannot_connect(fd);
    connection->fd = fd;
    connection->authority = TAKE(authority);
    return NULL;
}

static Error *send_all(DirectConnection *connection, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        TRY(await_peer(connection, POLLOUT));
        ssize_t sent = connection->tls ? tls_dialer_write(connection->tls, data + at, size - at)
                                       : send(connection->fd, data + at, size - at, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) {
            connection->tls_failed = connection->tls && !connection->has_answered;
            return error_system(errno, "cannot send the request");
        }
        at += (size_t)MAX(sent, 0);
    }
    return NULL;
}

static Error *send_request(DirectConnection *connection, const HttpRequest *request)
{
    AUTO_BUF Buf out = {0};
    request_add_head(&out, request);
    if (request->body)
        buf_printf(&out, "Content-Length: %zu\r\n", request->body_size);
    buf_add_text(&out, "\r\n");
    /* A short body shares the head's packet, and a long one is not copied. */
    bool is_short = request->body_size <= READ_BYTES;
    buf_add(&out, request->body, is_short ? request->body_size : 0);
    TRY(send_all(connection, out.data, out.size));
    return is_short ? NULL : send_all(connection, request->body, request->body_size);
}

/* If `closed` is NULL, the end of the connection is an error. */
static Error *read_more(DirectConnection *connection, bool *closed)
{
    Buf *input = &connection->input;
    /* There is room for a whole record, so TLS holds back no bytes that the socket would not announce. */
    TRY(await_peer(connection, POLLIN));
    char *room = buf_room(input, READ_BYTES);
    ssize_t size = connection->tls ? tls_dialer_read(connection->tls, room, READ_BYTES)
                                   : recv(connection->fd, room, READ_BYTES, 0);
    if (size < 0 && errno == EAGAIN)
        return NULL;
    /* A server refuses a client's certificate only once that has ended its part of the handshake. */
    connection->tls_failed = size < 0 && errno == EPROTO && !connection->has_answered;
    connection->has_answered = connection->has_answered || size > 0;
    if (size < 0 && errno != ECONNRESET)
        return error_system(errno, "cannot read the answer");
    if (size < 0 || (!size && !closed))
        return error_cut_short();
    buf_resize(input, input->size + (size_t)size);
    if (closed)
        *closed = !size;
    return NULL;
}

static Error *not_http(void)
{
    return error_new(ERROR_FAILED, "the answer is not HTTP; is that the right port?");
}

static Error *read_line(DirectConnection *connection, Buf *line)
{
    Buf *input = &connection->input;
    const char *end;
    while (!(end = memchr(buf_text(input), '\n', input->size))) {
        if (input->size > MAX_LINE_BYTES || memchr(buf_text(input), '\0', input->size))
            return not_http();
        TRY(read_more(connection, NULL));
    }
    size_t size = (size_t)(end - input->data);
    buf_resize(line, 0);
    buf_add(line, input->data, size - (size && end[-1] == '\r'));
    buf_consume(input, size + 1);
    return NULL;
}

static Error *read_headers(DirectConnection *connection, HttpResponse *response)
{
    AUTO_BUF Buf line = {0};
    for (int count = 0; count < MAX_HEADERS; count++) {
        TRY(read_line(connection, &line));
        if (!line.size)
            return NULL;
        response_add_header(response, line.data, line.size);
    }
    return not_http();
}

static Error *read_head(DirectConnection *connection, HttpResponse *response, bool *stays_open)
{
    AUTO_BUF Buf line = {0};
    do {
        TRY(read_line(connection, &line));
        if (!text_after(line.data, "HTTP/1.") || line.size < 12 || strspn(line.data + 9, "0123456789") != 3)
            return not_http();
        response->status = (int)strtol(line.data + 9, NULL, 10);
        TRY(read_headers(connection, response));
    } while (response->status < 200);
    *stays_open =
        line.data[7] == '1' && !strcasestr(text_or_empty(string_map_get(&response->headers, "connection")), "close");
    return NULL;
}

static Error *pass_bytes(DirectConnection *connection, uint64_t wanted, const HttpRequest *request,
                         HttpResponse *response)
{
    Buf *input = &connection->input;
    for (uint64_t left = wanted; left && !response_is_full(response, request);) {
        bool closed = false;
        if (!input->size)
            TRY(read_more(connection, wanted == UNTIL_CLOSED ? &closed : NULL));
        if (closed)
            break;
        size_t size = (size_t)MIN(left, input->size);
        TRY(response_add_body(response, request, input->data, size));
        buf_consume(input, size);
        left -= size;
    }
    return NULL;
}

static Error *read_chunks(DirectConnection *connection, const HttpRequest *request, HttpResponse *response)
{
    AUTO_BUF Buf line = {0};
    for (;;) {
        TRY(read_line(connection, &line));
        uint64_t size = strtoull(line.data, NULL, 16);
        if (hex_digit(line.data[0]) < 0 || size == UNTIL_CLOSED)
            return not_http();
        if (!size)
            return read_headers(connection, response);
        TRY(pass_bytes(connection, size, request, response));
        if (response_is_full(response, request))
            return NULL;
        TRY(read_line(connection, &line));
        if (line.size)
            return not_http();
    }
}

static Error *converse(DirectConnection *connection, const HttpRequest *request, HttpResponse *response,
                       bool *stays_open)
{
    TRY(connect_to(connection, request));
    if (is_https(request) && !connection->tls)
        TRY(shake_hands(connection, request));
    TRY(send_request(connection, request));
    TRY(read_head(connection, response, stays_open));
    if (text_equal(request->method, "HEAD") || response->status == 204 || response->status == 304)
        return NULL;
    if (strcasestr(text_or_empty(string_map_get(&response->headers, "transfer-encoding")), "chunked"))
        return read_chunks(connection, request, response);
    const char *length_text = string_map_get(&response->headers, "content-length");
    int64_t length = 0;
    AUTO_ERROR Error *wrong = length_text ? int_parse(length_text, &length) : NULL;
    if (wrong || length < 0)
        return not_http();
    return pass_bytes(connection, length_text ? (uint64_t)length : UNTIL_CLOSED, request, response);
}

Error *direct_send(DirectConnection *connection, const HttpRequest *request, HttpResponse *response)
{
    bool stays_open = false;
    Error *error = converse(connection, request, response, &stays_open);
    if (error || !stays_open || connection->input.size || response_is_full(response, request))
        direct_close(connection);
    return error;
}

Error *http_reach(const HttpRequest *request)
{
    CLEANUP(direct_close) DirectConnection connection = {0};
    return connect_to(&connection, request);
}
