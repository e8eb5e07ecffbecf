/* Looks a name up, and sends each of its addresses a greeting from nobody. */
#include "server/raft/identity_query.h"

#include "base/data/list.h"
#include "base/data/text.h"
#include "base/loop/alarm.h"
#include "base/os/net.h"
#include "net/tls/bridge.h"
#include "server/raft/transport.h"

enum {
    TIMEOUT_MS = 2000
};

struct IdentityQueries {
    uv_loop_t *loop;
    IdentityAnswered *done;
    void *context;
    List lookups, calls;
};

/* These two outlive their IdentityQueries if they must, and then have none. */
typedef struct {
    Link link;
    IdentityQueries *identity_queries;
    char *asked;
    uv_getaddrinfo_t request;
} Lookup;

typedef struct {
    Link link;
    IdentityQueries *identity_queries;
    char *asked;
    uv_tcp_t *stream;
    uv_connect_t connect;
    uv_write_t write;
    Alarm *deadline;
    char greeting[TRANSPORT_GREETING_BYTES], answer[256];
    size_t received;
    int status;
} Call;

static void tell(const IdentityQueries *identity_queries, const char *asked, const char *answer, int status)
{
    AUTO_ERROR Error *error = NULL;
    if (text_is_empty(answer))
        error = error_new(ERROR_UNAVAILABLE, "%s: %s", asked,
                          status == UV_EOF || status == UV_ECONNRESET
                              ? "it is not the Raft port of an orch server, or the two do not agree on TLS"
                              : uv_strerror(status));
    if (identity_queries)
        identity_queries->done(identity_queries->context, asked, error ? NULL : answer, error);
}

static void call_closed(uv_handle_t *stream)
{
    AUTO_FREE Call *call = stream->data;
    link_remove(&call->link);
    const char *answer = call->status == UV_EOF ? text_after(call->answer, TRANSPORT_ANSWER_PREFIX) : NULL;
    tell(call->identity_queries, call->asked, answer, call->status);
    free(call->asked);
    free(stream);
}

static void call_end(Call *call, int status)
{
    if (uv_is_closing((uv_handle_t *)call->stream))
        return;
    call->status = status;
    alarm_free(TAKE(call->deadline));
    uv_close((uv_handle_t *)call->stream, call_closed);
}

static void call_expired(void *call)
{
    call_end(call, UV_ETIMEDOUT);
}

static void answer_room(uv_handle_t *stream, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    Call *call = stream->data;
    *room = uv_buf_init(call->answer + call->received, (unsigned)(sizeof call->answer - 1 - call->received));
}

static void answer_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    Call *call = stream->data;
    if (size < 0)
        call_end(call, (int)size);
    else
        call->received += (size_t)size;
}

static void connected(uv_connect_t *connect, int status)
{
    Call *call = CONTAINER_OF(connect, Call, connect);
    transport_write_identity_query(call->greeting);
    uv_buf_t greeting = uv_buf_init(call->greeting, sizeof call->greeting);
    if (!status && tls_covers_rpc())
        status = tls_bridge_stream(&call->stream, TLS_DIAL_SERVER);
    status = status ? status : uv_write(&call->write, (uv_stream_t *)call->stream, &greeting, 1, NULL);
    status = status ? status : uv_read_start((uv_stream_t *)call->stream, answer_room, answer_read);
    if (status)
        call_end(call, status);
}

static Call *call_new(IdentityQueries *identity_queries, const char *asked)
{
    Call *call = NEW(Call);
    *call = (Call){.identity_queries = identity_queries,
                   .asked = xstrdup(asked),
                   .deadline = alarm_new(identity_queries->loop, call_expired, call)};
    list_append(&identity_queries->calls, &call->link);
    alarm_set(call->deadline, TIMEOUT_MS);
    call->stream = NEW(uv_tcp_t);
    uv_tcp_init(identity_queries->loop, call->stream);
    call->stream->data = call;
    return call;
}

static void looked_up(uv_getaddrinfo_t *request, int status, struct addrinfo *found)
{
    AUTO_FREE Lookup *lookup = CONTAINER_OF(request, Lookup, request);
    link_remove(&lookup->link);
    if (status)
        tell(lookup->identity_queries, lookup->asked, NULL, status);
    for (const struct addrinfo *each = found; each && lookup->identity_queries; each = each->ai_next) {
        Call *call = call_new(lookup->identity_queries, lookup->asked);
        status = uv_tcp_connect(&call->connect, call->stream, each->ai_addr, connected);
        if (status)
            call_end(call, status);
    }
    uv_freeaddrinfo(found);
    free(lookup->asked);
}

IdentityQueries *identity_queries_new(uv_loop_t *loop, IdentityAnswered *done, void *context)
{
    return xmemdup(&(IdentityQueries){loop, done, .context = context}, sizeof(IdentityQueries));
}

void identity_queries_ask(IdentityQueries *identity_queries, const char *address, int64_t default_port)
{
    AUTO_FREE char *whole = address_with_port(address, default_port);
    AUTO_FREE char *host = NULL;
    int port = 0;
    AUTO_ERROR Error *malformed = address_split(whole, &host, &port);
    AUTO_FREE char *service = xasprintf("%d", port);
    Lookup *lookup = NEW(Lookup);
    *lookup = (Lookup){.identity_queries = identity_queries, .asked = xstrdup(address)};
    if (!malformed && !uv_getaddrinfo(identity_queries->loop, &lookup->request, looked_up, host, service,
                                      &(struct addrinfo){.ai_socktype = SOCK_STREAM})) {
        list_append(&identity_queries->lookups, &lookup->link);
        return;
    }
    free(lookup->asked);
    free(lookup);
    call_end(call_new(identity_queries, address), UV_EINVAL);
}

bool identity_queries_is_idle(const IdentityQueries *identity_queries)
{
    return !identity_queries->lookups.count && !identity_queries->calls.count;
}

void identity_queries_free(IdentityQueries *identity_queries)
{
    if (!identity_queries)
        return;
    while (identity_queries->lookups.first) {
        Lookup *lookup = CONTAINER_OF(identity_queries->lookups.first, Lookup, link);
        link_remove(&lookup->link);
        lookup->identity_queries = NULL;
        uv_cancel((uv_req_t *)&lookup->request);
    }
    while (identity_queries->calls.first) {
        Call *call = CONTAINER_OF(identity_queries->calls.first, Call, link);
        link_remove(&call->link);
        call->identity_queries = NULL;
        call_end(call, UV_ECANCELED);
    }
    free(identity_queries);
}
