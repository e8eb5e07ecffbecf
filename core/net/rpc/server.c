/* Answers calls. Each request has an nng context of its own, so that any number can wait for their answers. nng's
 * threads only post messages to the loop. */
#include <inttypes.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <stdatomic.h>

#include "base/data/bytes.h"
#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/tally.h"
#include "base/loop/alarm.h"
#include "base/loop/caller.h"
#include "base/loop/loop_latency.h"
#include "base/loop/mailbox.h"
#include "base/os/net.h"
#include "net/rpc/wire.h"
#include "net/tls/tls.h"

enum {
    /* Contexts that wait for a request, and so how many requests one turn of the loop can take. */
    RECEIVERS = 48,
    HELLO_TIMEOUT_MS = 5000,
};

typedef struct {
    RpcHandler *handler;
    void *context;
} Method;

typedef struct {
    RpcServer *server;
    MailboxMessage opening;
    nng_pipe pipe;
    SocketAddress local, remote;
    IpText peer;
    bool has_addresses, from_server, one_too_many;
    Id holder;
    CallerCheck *check;     /* until it is known who calls */
    RpcRequest *held_hello; /* which waits for that */
    char *refusal;
    int version; /* 0 until its hello */
    Alarm *hello_deadline;
    List requests, replies;
} Connection;

struct RpcServer {
    uv_loop_t *loop;
    nng_socket socket;
    int port;
    int64_t most_per_address, hello_timeout_ms;
    Tally addresses;
    CallerChecker *checker; /* NULL with TLS, where a certificate says who calls */
    RpcGate *gate;
    void *gate_context;
    Mailbox *mailbox;
    Method methods[RPC_METHOD_LIMIT];
    Hash connections; /* by pipe id */
    List requests;    /* all that hold a context */
    atomic_int free_receivers;
    atomic_bool fell_behind;
    bool stopping;
};

typedef enum {
    RECEIVING,
    HANDLING,
    SENDING
} Stage;

struct RpcRequest {
    RpcServer *server; /* NULL once it has stopped */
    Link in_server, in_connection;
    MailboxMessage mail;
    Stage stage;
    nng_ctx context;
    nng_aio *aio;
    nng_msg *message;
    int64_t timeout_ms;
    int version;
    IpText peer;
    bool from_server;
    Id holder;
    void (*gone)(void *context);
    void *gone_context;
};

typedef struct {
    MailboxMessage mail;
    RpcServer *server;
    uint32_t pipe;
} Closure;

static void request_detach(RpcRequest *request)
{
    if (!request->server)
        return;
    link_remove(&request->in_server);
    link_remove(&request->in_connection);
    nng_aio_free(request->aio);
    nng_ctx_close(request->context);
    request->server = NULL;
}

static void request_free(RpcRequest *request)
{
    request_detach(request);
    if (request->message)
        nng_msg_free(request->message);
    free(request);
}

static void answer(RpcRequest *request, uint8_t code, const void *data, size_t size)
{
    assert(request->stage == HANDLING);
    if (!request->server || request->server->stopping) {
        request_free(request);
        return;
    }
    List *awaited = request->in_connection.list;
    if (awaited)
        list_append(&CONTAINER_OF(awaited, Connection, requests)->replies, &request->in_connection);
    request->stage = SENDING;
    nng_aio_set_msg(request->aio, wire_message(&code, WIRE_REPLY_HEAD_BYTES, data, size));
    nng_ctx_send(request->context, request->aio);
}

void rpc_reply(RpcRequest *request, const void *data, size_t size)
{
    Error *error = wire_check_size(size, "reply");
    if (error)
        rpc_reply_error(request, error);
    else
        answer(request, 0, data, size);
}

void rpc_reply_error(RpcRequest *request, Error *error)
{
    answer(request, (uint8_t)error->code, error->message, MIN(strlen(error->message), (size_t)RPC_MAX_MESSAGE_BYTES));
    error_free(error);
}

static Error *greet(RpcRequest *request, Connection *connection, ByteReader *reader)
{
    if (connection->check && connection->held_hello)
        return error_new(ERROR_INVALID, "the connection has said hello already");
    if (connection->check) {
        connection->held_hello = request;
        return NULL;
    }
    if (connection->refusal)
        return error_new(ERROR_DENIED, "the server refuses this agent: %s", connection->refusal);
    if (connection->one_too_many)
        return error_new(ERROR_UNAVAILABLE,
                         "%s has too many connections to this server: limits.rpc_max_conns_per_client is %" PRId64,
                         connection->peer.text, request->server->most_per_address);
    int oldest = (int)bytes_read_number(reader, 2), newest = (int)bytes_read_number(reader, 2);
    int version = MIN(newest, RPC_VERSION_NEWEST);
    if (version < MAX(oldest, RPC_VERSION_OLDEST))
        return error_new(ERROR_UNSUPPORTED, "the caller speaks protocol versions %d to %d, and the server %d to %d",
                         oldest, newest, RPC_VERSION_OLDEST, RPC_VERSION_NEWEST);
    if (connection->version)
        return error_new(ERROR_INVALID, "the connection has said hello already");
    connection->version = version;
    alarm_free(TAKE(connection->hello_deadline));

    char chosen[2];
    bytes_store(chosen, (uint64_t)version, sizeof chosen);
    rpc_reply(request, chosen, sizeof chosen);
    return NULL;
}

static Error *dispatch(RpcRequest *request)
{
    LOOP_ACTIVITY("answering another agent");
    RpcServer *server = request->server;
    nng_pipe pipe = nng_msg_get_pipe(request->message);
    Connection *connection = hash_get(&server->connections, &pipe.id, sizeof pipe.id);
    if (!connection)
        return error_new(ERROR_UNAVAILABLE, "the connection has closed");
    if (connection->requests.count + connection->replies.count >= RPC_MAX_OPEN_REQUESTS) {
        nng_pipe_close(pipe);
        return error_new(ERROR_UNAVAILABLE, "the connection has too many open requests");
    }
    list_append(&connection->requests, &request->in_connection);
    ByteReader reader = {.at = nng_msg_body(request->message), .left = nng_msg_len(request->message)};
    int number = (int)bytes_read_number(&reader, 2);
    request->timeout_ms = (int64_t)bytes_read_number(&reader, 4);
    if (reader.overrun)
        return error_new(ERROR_INVALID, "the request is cut short");
    if (server->gate && id_is_set(connection->holder))
        TRY(server->gate(server->gate_context, connection->holder));
    if (number == WIRE_HELLO)
        return greet(request, connection, &reader);
    if (!connection->version)
        return error_new(ERROR_UNAVAILABLE, "the connection has not said hello");
    const Method *method = number < RPC_METHOD_LIMIT ? &server->methods[number] : NULL;
    if (!method || !method->handler)
        return error_new(ERROR_UNSUPPORTED, "the server has no method %d", number);
    request->version = connection->version;
    request->peer = connection->peer;
    request->from_server = connection->from_server;
    request->holder = connection->holder;
    method->handler(method->context, request, reader.at, reader.left);
    return NULL;
}

static void receive_next(RpcServer *server);

static void operation_finished(MailboxMessage *mail)
{
    RpcRequest *request = CONTAINER_OF(mail, RpcRequest, mail);
    RpcServer *server = request->server;
    bool failed = nng_aio_result(request->aio) != 0;
    nng_msg *message = nng_aio_get_msg(request->aio);
    if (request->stage == SENDING) {
        if (failed && message)
            nng_msg_free(message);
        request_free(request);
        return;
    }
    request->message = failed ? NULL : message;
    if (!server->stopping)
        receive_next(server);
    if (failed || server->stopping) {
        request_free(request);
        return;
    }
    request->stage = HANDLING;
    Error *error = dispatch(request);
    if (error)
        rpc_reply_error(request, error);
}

/* On a thread of nng. */
static void post_operation(void *context)
{
    RpcRequest *request = context;
    RpcServer *server = request->server;
    if (request->stage == RECEIVING && !--server->free_receivers)
        server->fell_behind = true;
    mailbox_post(server->mailbox, &request->mail);
}

static void receive_next(RpcServer *server)
{
    RpcRequest *request = NEW(RpcRequest);
    request->server = server;
    request->mail.deliver = operation_finished;
    list_append(&server->requests, &request->in_server);
    wire_must(nng_ctx_open(&request->context, server->socket));
    wire_must(nng_aio_alloc(&request->aio, post_operation, request));
    server->free_receivers++;
    nng_ctx_recv(request->context, request->aio);
}

static void connection_free(Connection *connection)
{
    if (!connection)
        return;
    caller_check_cancel(connection->check);
    if (connection->held_hello)
        request_free(connection->held_hello);
    while (connection->requests.first) {
        RpcRequest *request = CONTAINER_OF(connection->requests.first, RpcRequest, in_connection);
        link_remove(&request->in_connection);
        if (request->gone)
            request->gone(request->gone_context);
    }
    while (connection->replies.first)
        link_remove(connection->replies.first);
    tally_remove(&connection->server->addresses, connection->peer.text);
    alarm_free(connection->hello_deadline);
    free(connection->refusal);
    free(connection);
}

static void hello_is_late(void *connection)
{
    nng_pipe_close(((Connection *)connection)->pipe);
}

static void caller_checked(void *context, const char *refusal)
{
    Connection *connection = context;
    connection->check = NULL;
    connection->refusal = xstrdup(refusal);
    RpcRequest *hello = TAKE(connection->held_hello);
    Error *error = hello ? dispatch(hello) : NULL;
    if (error)
        rpc_reply_error(hello, error);
}

static void connection_opened(MailboxMessage *mail)
{
    Connection *connection = CONTAINER_OF(mail, Connection, opening);
    RpcServer *server = connection->server;
    hash_put(&server->connections, &connection->pipe.id, sizeof connection->pipe.id, connection);
    int64_t count = tally_add(&server->addresses, connection->peer.text);
    connection->one_too_many = server->most_per_address && count > server->most_per_address;
    connection->hello_deadline = alarm_new(server->loop, hello_is_late, connection);
    alarm_set(connection->hello_deadline, server->hello_timeout_ms);
    if (!connection->has_addresses)
        connection->refusal = xstrdup("its connection has no address");
    else if (server->checker)
        connection->check =
            caller_check(server->checker, &connection->local, &connection->remote, caller_checked, connection);
}

/* On a thread of nng, before any request of the connection is read. */
static void post_opening(nng_pipe pipe, nng_pipe_ev event, void *context)
{
    (void)event;
    RpcServer *server = context;
    Connection *connection = NEW(Connection);
    *connection = (Connection){server, {.deliver = connection_opened}, pipe, .from_server = !tls_covers_rpc()};
    nng_sockaddr local, remote;
    connection->has_addresses =
        !nng_pipe_get_addr(pipe, NNG_OPT_LOCADDR, &local) && !nng_pipe_get_addr(pipe, NNG_OPT_REMADDR, &remote);
    if (connection->has_addresses) {
        connection->local = wire_address(&local);
        connection->remote = wire_address(&remote);
        connection->peer = address_ip(&connection->remote);
    }
    if (tls_covers_rpc())
        wire_identify_peer(pipe, &connection->from_server, &connection->holder);
    mailbox_post(server->mailbox, &connection->opening);
}

static void connection_closed(MailboxMessage *mail)
{
    AUTO_FREE Closure *closure = CONTAINER_OF(mail, Closure, mail);
    RpcServer *server = closure->server;

    connection_free(hash_remove(&server->connections, &closure->pipe, sizeof closure->pipe));
}

/* On a thread of nng. */
static void post_closure(nng_pipe pipe, nng_pipe_ev event, void *context)
{
    (void)event;
    RpcServer *server = context;
    Closure *closure = NEW(Closure);
    *closure = (Closure){.mail.deliver = connection_closed, .server = server, .pipe = pipe.id};
    mailbox_post(server->mailbox, &closure->mail);
}

RpcServer *rpc_server_new(uv_loop_t *loop)
{
    RpcServer *server = NEW(RpcServer);
    server->loop = loop;
    server->hello_timeout_ms = HELLO_TIMEOUT_MS;
    server->checker = tls_covers_rpc() ? NULL : caller_checker_new(loop);
    server->mailbox = mailbox_open(loop);
    wire_must(nng_rep0_open(&server->socket));
    wire_configure(server->socket);
    wire_must(nng_pipe_notify(server->socket, NNG_PIPE_EV_ADD_PRE, post_opening, server));
    wire_must(nng_pipe_notify(server->socket, NNG_PIPE_EV_REM_POST, post_closure, server));
    return server;
}

Error *rpc_server_listen(RpcServer *server, const char *host, int port)
{
    AUTO_FREE char *address = address_join(host, port);
    AUTO_FREE char *url = wire_url(address);
    nng_listener listener;
    int status = nng_listen(server->socket, url, &listener, 0);
    if (!status)
        status = nng_listener_get_int(listener, NNG_OPT_TCP_BOUND_PORT, &server->port);
    if (status)
        return error_new(ERROR_FAILED, "cannot listen on %s: %s", address, nng_strerror(status));
    for (int count = 0; count < RECEIVERS; count++)
        receive_next(server);
    return NULL;
}

void rpc_server_limit(RpcServer *server, int64_t per_address, int64_t hello_timeout_ms)
{
    server->most_per_address = per_address;
    server->hello_timeout_ms = hello_timeout_ms;
}

int rpc_server_port(const RpcServer *server)
{
    return server->port;
}

bool rpc_server_fell_behind(RpcServer *server)
{
    return atomic_exchange(&server->fell_behind, false);
}

void rpc_server_handle(RpcServer *server, int method, RpcHandler *handler, void *context)
{
    assert(method > WIRE_HELLO && method < RPC_METHOD_LIMIT);
    server->methods[method] = (Method){handler, context};
}

void rpc_server_stop(RpcServer *server)
{
    if (!server)
        return;
    server->stopping = true;
    /* nng is not safe to close with operations in flight. */
    for (Link *link = server->requests.first; link; link = link->next)
        nng_aio_stop(CONTAINER_OF(link, RpcRequest, in_server)->aio);
    nng_close(server->socket);
    mailbox_close(server->mailbox);

    HASH_EACH (slot, &server->connections)
        connection_free(slot->value);
    hash_free(&server->connections);
    caller_checker_free(server->checker);
    while (server->requests.first)
        request_detach(CONTAINER_OF(server->requests.first, RpcRequest, in_server));
    free(server);
}

void rpc_request_watch(RpcRequest *request, void (*gone)(void *context), void *context)
{
    request->gone = gone;
    request->gone_context = context;
}

int64_t rpc_request_timeout_ms(const RpcRequest *request)
{
    return request->timeout_ms;
}

const char *rpc_request_peer(const RpcRequest *request)
{
    return request->peer.text;
}

bool rpc_request_is_from_server(const RpcRequest *request)
{
    return request->from_server;
}

Id rpc_request_holder(const RpcRequest *request)
{
    return request->holder;
}

void rpc_server_set_gate(RpcServer *server, RpcGate *gate, void *context)
{
    server->gate = gate;
    server->gate_context = context;
}

int rpc_request_version(const RpcRequest *request)
{
    return request->version;
}
