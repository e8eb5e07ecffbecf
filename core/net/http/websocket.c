/* The server's side of a websocket, with wslay doing the frames. */
#include "net/http/websocket.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#include "base/data/text.h"
#include "net/http/transport.h"

enum {
    /* How long the peer has to answer our closing frame. Closing first could destroy what it has not yet read. */
    CLOSE_TIMEOUT_MS = 5000,
    /* What one turn of the loop reads or writes. */
    TURN_BYTES = 256 << 10,
    TURN_MESSAGES = 256,
    /* wslay queues an answer to every ping. Nothing is read from a peer that leaves this many frames unread. */
    MOST_QUEUED_FRAMES = 2 * TURN_MESSAGES,
};

struct WebSocket {
    int fd;
    Buf early;
    size_t read_budget, messages_read; /* in this turn */
    wslay_event_context_ptr frames;
    Exchange *exchange;
    uv_poll_t *poll;
    Deferred *again;
    Pacer *pacer;
    PacedCall pump;
    Alarm *close_deadline;
    bool closing;
    Callback *ended;
    void *context;
};

char *websocket_accept_key(const char *key)
{
    AUTO_FREE char *text = xasprintf("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key); /* RFC 6455, section 1.3 */
    unsigned char digest[20] = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA1, text, strlen(text), digest);
    Buf out = {0};
    base64_encode(&out, digest, sizeof digest);
    return buf_take(&out);
}

static ssize_t transferred(wslay_event_context_ptr frames, ssize_t size)
{
    if (size > 0)
        return size;
    bool wait = size < 0 && (errno == EAGAIN || errno == EINTR);
    wslay_event_set_error(frames, wait ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static bool is_paused(const WebSocket *websocket)
{
    return (websocket->exchange->paused && !websocket->exchange->ended) ||
           wslay_event_get_queued_msg_count(websocket->frames) >= MOST_QUEUED_FRAMES;
}

static ssize_t receive_bytes(wslay_event_context_ptr frames, uint8_t *out, size_t room, int flags, void *context)
{
    (void)flags;
    WebSocket *websocket = context;
    if (websocket->early.size) {
        size_t size = MIN(room, websocket->early.size);
        memcpy(out, websocket->early.data, size);
        buf_consume(&websocket->early, size);
        return (ssize_t)size;
    }
    if (is_paused(websocket) || websocket->read_budget < room || websocket->messages_read >= TURN_MESSAGES) {
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    websocket->read_budget -= room;
    return transferred(frames, recv(websocket->fd, out, room, 0));
}

static ssize_t send_bytes(wslay_event_context_ptr frames, const uint8_t *data, size_t size, int flags, void *context)
{
    WebSocket *websocket = context;
    return transferred(frames, send(websocket->fd, data, size, MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0)));
}

static void message_arrived(wslay_event_context_ptr frames, const struct wslay_event_on_msg_recv_arg *message,
                            void *context)
{
    (void)frames;
    WebSocket *websocket = context;
    websocket->messages_read++;
    if (!wslay_is_ctrl_frame(message->opcode))
        exchange_deliver(websocket->exchange, message->msg ? (const void *)message->msg : "", message->msg_length);
}

void websocket_close(WebSocket *websocket)
{
    exchange_detach(websocket->exchange);
    wslay_event_context_free(websocket->frames);
    handle_free(websocket->poll);
    deferred_free(websocket->again);
    link_remove(&websocket->pump.link);
    alarm_free(websocket->close_deadline);
    buf_free(&websocket->early);
    websocket->ended(websocket->context);
    free(websocket);
}

static void give_up(void *context)
{
    websocket_close(context);
}

/* Returns whether a message still waits in the exchange. */
static bool queue_messages(WebSocket *websocket)
{
    size_t size, taken;
    const char *data;
    while ((data = exchange_next_message(websocket->exchange, &size, &taken)) &&
           wslay_event_get_queued_msg_length(websocket->frames) < TURN_BYTES &&
           wslay_event_get_queued_msg_count(websocket->frames) < TURN_MESSAGES) {
        struct wslay_event_msg message = {WSLAY_TEXT_FRAME, (const uint8_t *)data, size};
        if (wslay_event_queue_msg(websocket->frames, &message))
            return false;
        exchange_consume(websocket->exchange, taken);
    }
    return data;
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void pump(void *context)
{
    WebSocket *websocket = context;
    wslay_event_context_ptr frames = websocket->frames;
    websocket->read_budget = TURN_BYTES;
    websocket->messages_read = 0;
    bool failed = wslay_event_recv(frames);
    bool more = queue_messages(websocket);
    failed = failed || wslay_event_send(frames);

    /* wslay sends a closing frame ahead of messages, so it is queued only after them. */
    if (!failed && !more && websocket->exchange->ended && !websocket->closing && !wslay_event_want_write(frames)) {
        websocket->closing = true;
        bool aborted = websocket->exchange->aborted;
        wslay_event_queue_close(frames, aborted ? WSLAY_CODE_INTERNAL_SERVER_ERROR : WSLAY_CODE_NORMAL_CLOSURE, NULL,
                                0);
        alarm_set(websocket->close_deadline, CLOSE_TIMEOUT_MS);
    }
    if (failed || !(wslay_event_want_read(frames) || wslay_event_want_write(frames))) {
        websocket_close(websocket);
        return;
    }
    int events = is_paused(websocket) ? UV_DISCONNECT : wslay_event_want_read(frames) ? UV_READABLE : 0;
    uv_poll_start(websocket->poll, events | (more || wslay_event_want_write(frames) ? UV_WRITABLE : 0), on_socket);
}

static void pump_in_turn(void *context)
{
    WebSocket *websocket = context;
    pacer_call(websocket->pacer, &websocket->pump);
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
    if (status || (events & UV_DISCONNECT))
        websocket_close(poll->data);
    else
        pump_in_turn(poll->data);
}

static void wake(void *context)
{
    deferred_schedule(((WebSocket *)context)->again);
}

WebSocket *websocket_serve(uv_loop_t *loop, Pacer *pacer, int fd, const char *early, size_t early_size,
                           Exchange *exchange, Callback *ended, void *context)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = receive_bytes, .send_callback = send_bytes, .on_msg_recv_callback = message_arrived};
    WebSocket *websocket = NEW(WebSocket);
    *websocket = (WebSocket){.fd = fd, .exchange = exchange, .ended = ended, .context = context};
    buf_add(&websocket->early, early, early_size);
    websocket->poll = poll_new(loop, fd, websocket);
    if (wslay_event_context_server_init(&websocket->frames, &callbacks, websocket))
        out_of_memory();
    wslay_event_config_set_max_recv_msg_length(websocket->frames, EXCHANGE_MAX_MESSAGE_BYTES);
    websocket->again = deferred_new(loop, pump_in_turn, websocket);
    websocket->pacer = pacer;
    websocket->pump = (PacedCall){.run = pump, .context = websocket};
    websocket->close_deadline = alarm_new(loop, give_up, websocket);
    exchange->wake = wake;
    exchange->wake_context = websocket;
    wake(websocket);
    return websocket;
}
