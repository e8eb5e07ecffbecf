/* Sends a handler's answer: whole, as a stream, or as a websocket. A connection with nothing to send is suspended. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/data/text.h"
#include "base/loop/deferred_free.h"
#include "net/http/serving.h"
#include "net/http/transport.h"
#include "net/http/websocket.h"

enum {
    STREAM_BLOCK_BYTES = 16 << 10
};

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

void reply_resume(void *context)
{
    Request *request = context;
    if (!request->suspension.list)
        return;
    link_remove(&request->suspension);
    MHD_resume_connection(request->connection);
    deferred_schedule(request->peer->shard->again);
}

void reply_hang_up(Request *request)
{
    reply_resume(request);
    exchange_detach(TAKE(request->exchange));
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
    exchange_output(exchange, &size);
    if (!size && exchange->ended)
        return exchange->aborted ? break_stream(request) : MHD_CONTENT_READER_END_OF_STREAM;
    size = exchange_read_output(exchange, out, room);
    if (!size)
        suspend(request);
    return (ssize_t)size;
}

typedef struct {
    Shard *shard;
    struct MHD_UpgradeResponseHandle *handle;
    WebSocket *websocket;
    Link link;
} Upgraded;

static void websocket_ended(void *context)
{
    AUTO_FREE Upgraded *upgraded = context;
    link_remove(&upgraded->link);
    MHD_upgrade_action(upgraded->handle, MHD_UPGRADE_ACTION_CLOSE);
    deferred_schedule(upgraded->shard->again);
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
    /* Or a small message waits 40 ms for the one before it to be acknowledged. A socket pair refuses, and has no need.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    Upgraded *upgraded = NEW(Upgraded);
    *upgraded = (Upgraded){.shard = request->peer->shard, .handle = handle};
    list_append(&listener->websockets, &upgraded->link);
    upgraded->websocket = websocket_serve(listener->loop, &listener->pacer, fd, early, early_size,
                                          TAKE(request->exchange), websocket_ended, upgraded);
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
        if (text_after(text_or_empty(exchange_header(exchange, "Sec-WebSocket-Protocol")), WEBSOCKET_PROTOCOL ","))
            fields_add(&exchange->answer_headers, "Sec-WebSocket-Protocol", WEBSOCKET_PROTOCOL);
        return MHD_create_response_for_upgrade(on_upgrade, NULL);
    }
    size_t size = exchange->output.size;
    return MHD_create_response_from_buffer_with_free_callback(size, buf_take(&exchange->output), block_free_later);
}

enum MHD_Result reply_begin(Request *request)
{
    Exchange *exchange = request->exchange;
    if (!exchange || (exchange->aborted && exchange->answer == ANSWER_NONE))
        return MHD_NO;
    if (exchange->answer == ANSWER_NONE) {
        /* Suspended at its first asking, libmicrohttpd would read once more when it is resumed, and hang up on a caller
         * that has closed its side. Otherwise it asks again at once. */
        if (request->has_waited || !exchange->queued)
            suspend(request);
        request->has_waited = true;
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

void replies_abandon(HttpListener *listener)
{
    while (listener->websockets.first)
        websocket_close(CONTAINER_OF(listener->websockets.first, Upgraded, link)->websocket);
    /* libmicrohttpd cannot stop with a connection suspended. */
    while (listener->suspended.first)
        reply_hang_up(CONTAINER_OF(listener->suspended.first, Request, suspension));
}
