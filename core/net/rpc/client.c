/* Makes calls. An nng socket lasts for one connection only, so that nng never moves a call to another one behind our
 * back, and every connection starts with a hello. nng's threads only post messages to the loop. */
#include <inttypes.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <stdatomic.h>

#include "base/data/bytes.h"
#include "base/data/list.h"
#include "base/loop/alarm.h"
#include "base/loop/mailbox.h"
#include "net/rpc/wire.h"

enum {
    CONNECT_TIMEOUT_MS = 2000,
    /* A deadline that rings later than this shows that the caller itself was held up. */
    PAUSE_MS = 250,
    /* nng picks each pause between attempts at random, below a bound that doubles. */
    FIRST_REDIAL_MS = 20,
    LAST_REDIAL_MS = 500,
};

/* This and a call are freed by whichever comes last: being let go of, or the delivery of a message on its way. */
typedef struct {
    RpcClient *client; /* NULL once it is closed */
    Mailbox *mailbox;
    nng_socket socket;
    RpcCall *hello; /* until it is answered */
    MailboxMessage loss;
    atomic_bool lost;
    bool loss_delivered;
} Connection;

struct RpcClient {
    uv_loop_t *loop;
    char *address;
    Mailbox *mailbox;
    Connection *connection;
    List calls;
};

struct RpcCall {
    RpcClient *client; /* NULL once it is finished */
    Link link;
    RpcDone *done;
    void *done_context;
    Alarm *deadline;
    int64_t timeout_ms;
    uint64_t due_ms;  /* by the loop's clock; 0 once it has been put off */
    Error *verdict;   /* a failure that `deadline` is about to report */
    nng_msg *request; /* until it is sent */

    nng_ctx context;
    nng_aio *aio;
    MailboxMessage mail;
    bool sent, posted; /* nng's threads own these while the aio runs */
};

/* Takes the call away from nng, and returns the message that it was left with. */
static nng_msg *call_unhook(RpcCall *call)
{
    if (!call->aio)
        return TAKE(call->request);
    nng_aio_stop(call->aio);
    nng_msg *message = nng_aio_get_msg(call->aio);
    nng_aio_free(TAKE(call->aio));
    nng_ctx_close(call->context);
    return message;
}

static void message_free(nng_msg **message)
{
    if (*message)
        nng_msg_free(*message);
}

void rpc_cancel(RpcCall *call)
{
    if (!call)
        return;
    message_free(&(nng_msg *){call_unhook(call)});
    call->client = NULL;
    link_remove(&call->link);
    alarm_free(call->deadline);
    error_free(call->verdict);
    if (!call->posted)
        free(call);
}

static void call_report(RpcCall *call, Error *error, const void *data, size_t size)
{
    RpcDone *done = call->done;
    void *context = call->done_context;
    rpc_cancel(call);
    done(context, error, data, size);
}

/* Fails the call from a later turn of the loop. */
static void call_condemn(RpcCall *call, const Error *error)
{
    if (call->verdict)
        return;
    message_free(&(nng_msg *){call_unhook(call)});
    call->verdict = error_copy(error);
    alarm_set(call->deadline, 1);
}

static void deadline_passed(void *context)
{
    RpcCall *call = context;
    RpcClient *client = call->client;
    /* Then the answer may be here unread, and giving up on the server would only add to its load. */
    if (!call->verdict && call->due_ms && uv_now(client->loop) > call->due_ms + PAUSE_MS) {
        call->due_ms = 0;
        alarm_set(call->deadline, MIN(call->timeout_ms, CONNECT_TIMEOUT_MS));
        return;
    }
    Error *error = TAKE(call->verdict);
    if (!error && (!client->connection || client->connection->hello))
        error = error_new(ERROR_UNAVAILABLE, "no server answers at %s", client->address);
    if (!error)
        error = error_new(ERROR_TIMEOUT, "the server at %s did not answer within %" PRId64 " ms", client->address,
                          call->timeout_ms);
    call_report(call, error, NULL, 0);
}

static Error *connection_lost(const RpcClient *client)
{
    return error_new(ERROR_UNAVAILABLE, "the connection to the server at %s was lost", client->address);
}

static void disconnect(RpcClient *client, Error *error);

static void reply_arrived(MailboxMessage *mail)
{
    RpcCall *call = CONTAINER_OF(mail, RpcCall, mail);
    call->posted = false;
    if (!call->client) {
        free(call);
        return;
    }
    if (call->verdict)
        return;
    bool failed = nng_aio_result(call->aio) != 0;
    CLEANUP(message_free) nng_msg *message = call_unhook(call);
    if (failed || nng_msg_len(message) < WIRE_REPLY_HEAD_BYTES) {
        /* Now, and not when nng tells of the loss, so that a retry gets a new connection. */
        if (call != call->client->connection->hello)
            disconnect(call->client, connection_lost(call->client));
        call_report(call, connection_lost(call->client), NULL, 0);
        return;
    }
    const char *body = nng_msg_body(message), *data = body + WIRE_REPLY_HEAD_BYTES;
    size_t size = nng_msg_len(message) - WIRE_REPLY_HEAD_BYTES;
    uint8_t code = (uint8_t)body[0];
    if (code)
        call_report(call, error_new(code <= ERROR_CANCELED ? code : ERROR_FAILED, "%.*s", (int)size, data), NULL, 0);
    else
        call_report(call, NULL, data, size);
}

/* On a thread of nng. */
static void operation_finished(void *context)
{
    RpcCall *call = context;
    if (!call->sent && !nng_aio_result(call->aio)) {
        call->sent = true;
        nng_aio_set_msg(call->aio, NULL);
        nng_ctx_recv(call->context, call->aio);
        return;
    }
    call->posted = true;
    mailbox_post(call->client->mailbox, &call->mail);
}

static void call_send(RpcCall *call)
{
    wire_must(nng_ctx_open(&call->context, call->client->connection->socket));
    wire_must(nng_aio_alloc(&call->aio, operation_finished, call));
    nng_aio_set_msg(call->aio, TAKE(call->request));
    nng_ctx_send(call->context, call->aio);
}

static RpcCall *call_new(RpcClient *client, int method, const void *data, size_t size, int64_t timeout_ms)
{
    char head[WIRE_REQUEST_HEAD_BYTES];
    bytes_store(head, (uint64_t)method, 2);
    bytes_store(head + 2, (uint64_t)MIN(MAX(timeout_ms, 0), INT32_MAX), 4);
    RpcCall *call = NEW(RpcCall);
    call->client = client;
    call->timeout_ms = timeout_ms;
    call->request = wire_message(head, sizeof head, data, size);
    call->mail.deliver = reply_arrived;
    call->deadline = alarm_new(client->loop, deadline_passed, call);
    alarm_set(call->deadline, MAX(timeout_ms, 1));
    call->due_ms = uv_now(client->loop) + (uint64_t)MAX(timeout_ms, 1);
    return call;
}

/* Fails every call with this error, which it takes. */
static void disconnect(RpcClient *client, Error *error)
{
    for (Link *link = client->calls.first; link; link = link->next)
        call_condemn(CONTAINER_OF(link, RpcCall, link), error);
    error_free(error);
    Connection *connection = TAKE(client->connection);
    if (!connection)
        return;
    rpc_cancel(connection->hello);
    nng_close(connection->socket);
    connection->client = NULL;
    if (!connection->lost || connection->loss_delivered)
        free(connection);
}

static void loss_arrived(MailboxMessage *mail)
{
    Connection *connection = CONTAINER_OF(mail, Connection, loss);
    connection->loss_delivered = true;
    if (connection->client)
        disconnect(connection->client, connection_lost(connection->client));
    else
        free(connection);
}

/* On a thread of nng. */
static void post_loss(nng_pipe pipe, nng_pipe_ev event, void *context)
{
    (void)pipe;
    (void)event;
    Connection *connection = context;
    if (!atomic_exchange(&connection->lost, true))
        mailbox_post(connection->mailbox, &connection->loss);
}

static void hello_answered(void *context, Error *error, const void *data, size_t size)
{
    RpcClient *client = context;
    client->connection->hello = NULL;
    int version = (int)bytes_read_number(&(ByteReader){.at = data, .left = size}, 2);
    if (!error && (version < RPC_VERSION_OLDEST || version > RPC_VERSION_NEWEST))
        error = error_new(ERROR_UNSUPPORTED, "the server at %s chose protocol version %d, which was not offered",
                          client->address, version);
    if (error) {
        disconnect(client, error);
        return;
    }
    for (Link *link = client->calls.first; link; link = link->next) {
        RpcCall *call = CONTAINER_OF(link, RpcCall, link);
        if (call->request)
            call_send(call);
    }
}

static void connect_to_server(RpcClient *client)
{
    Connection *connection = client->connection = NEW(Connection);
    connection->client = client;
    connection->mailbox = client->mailbox;
    connection->loss.deliver = loss_arrived;
    wire_must(nng_req0_open(&connection->socket));
    wire_configure(connection->socket);
    wire_must(nng_socket_set_ms(connection->socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE));
    wire_must(nng_socket_set_ms(connection->socket, NNG_OPT_RECONNMINT, FIRST_REDIAL_MS));
    wire_must(nng_socket_set_ms(connection->socket, NNG_OPT_RECONNMAXT, LAST_REDIAL_MS));
    wire_must(nng_pipe_notify(connection->socket, NNG_PIPE_EV_REM_POST, post_loss, connection));

    AUTO_FREE char *url = wire_url(client->address);
    int status = nng_dial(connection->socket, url, NULL, NNG_FLAG_NONBLOCK);
    if (status) {
        disconnect(client, error_new(ERROR_UNAVAILABLE, "cannot dial %s: %s", client->address, nng_strerror(status)));
        return;
    }
    char versions[4];
    bytes_store(versions, RPC_VERSION_OLDEST, 2);
    bytes_store(versions + 2, RPC_VERSION_NEWEST, 2);
    connection->hello = call_new(client, WIRE_HELLO, versions, sizeof versions, CONNECT_TIMEOUT_MS);
    connection->hello->done = hello_answered;
    connection->hello->done_context = client;
    call_send(connection->hello);
}

RpcCall *rpc_call(RpcClient *client, int method, const void *data, size_t size, int64_t timeout_ms, RpcDone *done,
                  void *context)
{
    assert(method > WIRE_HELLO && method < RPC_METHOD_LIMIT);
    AUTO_ERROR Error *error = wire_check_size(size, "request");
    if (!error && !client->address)
        error = error_new(ERROR_UNAVAILABLE, "no server is known");
    RpcCall *call = call_new(client, method, data, error ? 0 : size, timeout_ms);
    call->done = done;
    call->done_context = context;
    list_append(&client->calls, &call->link);
    if (error)
        call_condemn(call, error);
    else if (!client->connection)
        connect_to_server(client);
    else if (!client->connection->hello)
        call_send(call);
    return call;
}

RpcClient *rpc_client_new(uv_loop_t *loop)
{
    RpcClient *client = NEW(RpcClient);
    client->loop = loop;
    client->mailbox = mailbox_open(loop);
    return client;
}

void rpc_client_dial(RpcClient *client, const char *address)
{
    if (client->connection)
        disconnect(client, connection_lost(client));
    char *copy = xstrdup(address);
    free(client->address);
    client->address = copy;
}

const char *rpc_client_address(const RpcClient *client)
{
    return client->address;
}

void rpc_client_free(RpcClient *client)
{
    if (!client)
        return;
    while (client->calls.first)
        rpc_cancel(CONTAINER_OF(client->calls.first, RpcCall, link));
    disconnect(client, NULL);
    mailbox_close(client->mailbox);
    free(client->address);
    free(client);
}
