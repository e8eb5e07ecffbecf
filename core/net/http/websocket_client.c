/* The client's side of a websocket: libcurl makes the connection, and wslay the frames. */
#include <poll.h>
#include <wslay/wslay.h>

#include "base/data/random.h"
#include "base/data/text.h"
#include "base/data/units.h"
#include "net/http/client.h"
#include "net/http/curl.h"
#include "net/http/websocket.h"

enum {
    HANDSHAKE_TIMEOUT_MS = 60000,
    MAX_HEAD_BYTES = 64 << 10,
};

struct WebSocketClient {
    HttpClient *client;
    curl_socket_t fd;
    wslay_event_context_ptr frames;
    Error *(*sink)(void *context, const void *data, size_t size);
    void *sink_context;
    Error *error;
};

/* Moves at least one byte, waiting if it must. */
static Error *transfer(WebSocketClient *websocket, short direction, char *data, size_t size, size_t *moved)
{
    for (;;) {
        CURL *handle = websocket->client->handle;
        CURLcode code =
            direction == POLLIN ? curl.easy_recv(handle, data, size, moved) : curl.easy_send(handle, data, size, moved);
        if (code != CURLE_AGAIN)
            return code || !*moved ? curl_failure(websocket->client, code ? code : CURLE_GOT_NOTHING) : NULL;
        if (!poll(&(struct pollfd){.fd = websocket->fd, .events = direction}, 1, HANDSHAKE_TIMEOUT_MS))
            return error_new(ERROR_TIMEOUT, "the websocket's handshake got no answer");
    }
}

static Error *send_request(WebSocketClient *websocket, const HttpRequest *request, const char *key)
{
    AUTO_BUF Buf head = {0};
    request_add_head(&head, request);
    buf_printf(
        &head,
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n\r\n", key);
    for (size_t at = 0, moved = 0; at < head.size; at += moved)
        TRY(transfer(websocket, POLLOUT, head.data + at, head.size - at, &moved));
    return NULL;
}

static char *header_value(const Buf *head, const char *name)
{
    AUTO_FREE char *label = xasprintf("\r\n%s:", name);
    const char *line = strcasestr(buf_text(head), label);
    const char *start = line ? line + strlen(label) : "";
    AUTO_FREE char *value = xmemdup(start, strcspn(start, "\r"));
    return text_trimmed(value);
}

static Error *read_refusal(WebSocketClient *websocket, const Buf *head)
{
    AUTO_FREE char *length_text = header_value(head, "Content-Length");
    int64_t length = 0;
    error_free(int_parse(length_text, &length));
    AUTO_BUF Buf body = {0};
    for (size_t wanted = (size_t)MIN(MAX(length, 0), MAX_HEAD_BYTES), moved = 0; body.size < wanted;) {
        TRY(transfer(websocket, POLLIN, buf_room(&body, wanted), wanted - body.size, &moved));
        buf_resize(&body, body.size + moved);
    }
    const Buf *said = body.size ? &body : head;
    return error_new(ERROR_FAILED, "%.*s", (int)strcspn(said->data, "\r"), said->data);
}

static Error *shake_hands(WebSocketClient *websocket, const HttpRequest *request)
{
    char nonce[16];
    random_bytes(nonce, sizeof nonce);
    AUTO_BUF Buf key = {0};
    base64_encode(&key, nonce, sizeof nonce);
    TRY(send_request(websocket, request, key.data));

    /* A byte at a time, so that no frame is read with it. */
    AUTO_BUF Buf head = {0};
    while (!text_ends_with(head.data, "\r\n\r\n")) {
        char byte;
        if (head.size > MAX_HEAD_BYTES)
            return error_new(ERROR_INVALID, "the answer to the websocket's handshake is not HTTP");
        TRY(transfer(websocket, POLLIN, &byte, 1, &(size_t){0}));
        buf_add_char(&head, byte);
    }
    AUTO_FREE char *expected = websocket_accept_key(key.data);
    AUTO_FREE char *accept = header_value(&head, "Sec-WebSocket-Accept");
    return text_after(head.data, "HTTP/1.1 101") && text_equal(accept, expected) ? NULL
                                                                                 : read_refusal(websocket, &head);
}

static ssize_t transferred(WebSocketClient *websocket, CURLcode code, size_t moved)
{
    if (!code && moved)
        return (ssize_t)moved;
    wslay_event_set_error(websocket->frames, code == CURLE_AGAIN ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static ssize_t receive_bytes(wslay_event_context_ptr frames, uint8_t *out, size_t room, int flags, void *context)
{
    (void)frames;
    (void)flags;
    WebSocketClient *websocket = context;
    size_t moved = 0;
    CURLcode code = websocket->error ? CURLE_AGAIN : curl.easy_recv(websocket->client->handle, out, room, &moved);
    return transferred(websocket, code, moved);
}

static ssize_t send_bytes(wslay_event_context_ptr frames, const uint8_t *data, size_t size, int flags, void *context)
{
    (void)frames;
    (void)flags;
    WebSocketClient *websocket = context;
    size_t moved = 0;
    CURLcode code = curl.easy_send(websocket->client->handle, data, size, &moved);
    return transferred(websocket, code, moved);
}

static int make_mask(wslay_event_context_ptr frames, uint8_t *out, size_t size, void *context)
{
    (void)frames;
    (void)context;
    random_bytes(out, size);
    return 0;
}

static void message_arrived(wslay_event_context_ptr frames, const struct wslay_event_on_msg_recv_arg *message,
                            void *context)
{
    (void)frames;
    WebSocketClient *websocket = context;
    if (websocket->error)
        return;
    if (!wslay_is_ctrl_frame(message->opcode)) {
        websocket->error = websocket->sink(websocket->sink_context, message->msg, message->msg_length);
    } else if (message->opcode == WSLAY_CONNECTION_CLOSE && message->status_code > WSLAY_CODE_NORMAL_CLOSURE) {
        /* The first two bytes are the status. */
        int size = message->msg_length > 2 ? (int)message->msg_length - 2 : 0;
        websocket->error = error_new(ERROR_FAILED, "the websocket was broken off with status %d%s%.*s",
                                     message->status_code, size ? ": " : "", size, (const char *)message->msg + 2);
    }
}

Error *websocket_client_open(HttpClient *client, const HttpRequest *request, WebSocketClient **websocket)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = receive_bytes,
                                                           .send_callback = send_bytes,
                                                           .genmask_callback = make_mask,
                                                           .on_msg_recv_callback = message_arrived};
    TRY(curl_prepare(client, request));
    curl.easy_setopt(client->handle, CURLOPT_CONNECT_ONLY, 1L);
    curl.easy_setopt(client->handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
    CURLcode code = curl.easy_perform(client->handle);
    if (code)
        return curl_failure(client, code);

    AUTO_FREE WebSocketClient *opened = NEW(WebSocketClient);
    *opened = (WebSocketClient){.client = client, .sink = request->sink, .sink_context = request->sink_context};
    curl.easy_getinfo(client->handle, CURLINFO_ACTIVESOCKET, &opened->fd);
    TRY(shake_hands(opened, request));
    if (wslay_event_context_client_init(&opened->frames, &callbacks, opened))
        out_of_memory();
    *websocket = TAKE(opened);
    return NULL;
}

void websocket_client_free(WebSocketClient *websocket)
{
    if (!websocket)
        return;
    wslay_event_context_free(websocket->frames);
    curl.easy_cleanup(TAKE(websocket->client->handle));
    error_free(websocket->error);
    free(websocket);
}

void websocket_client_send(WebSocketClient *websocket, const void *data, size_t size)
{
    wslay_event_queue_msg(websocket->frames, &(struct wslay_event_msg){WSLAY_TEXT_FRAME, data, size});
}

Error *websocket_client_pump(WebSocketClient *websocket, bool *open)
{
    bool lost = wslay_event_recv(websocket->frames);
    lost |= wslay_event_send(websocket->frames) != 0;
    bool closed = wslay_event_get_close_received(websocket->frames);
    *open = !closed && !lost && wslay_event_want_read(websocket->frames);
    if (websocket->error)
        return TAKE(websocket->error);
    return *open || closed ? NULL : error_new(ERROR_FAILED, "the websocket's connection was lost");
}

int websocket_client_fd(const WebSocketClient *websocket)
{
    return websocket->fd;
}

bool websocket_client_has_queue(const WebSocketClient *websocket)
{
    return wslay_event_want_write(websocket->frames);
}
