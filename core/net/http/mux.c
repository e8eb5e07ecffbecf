/* The frames of a mux. Each is a type (1 byte), a stream's id (4) and a counted payload.
 *
 * An exchange has a stream at each end. At the end that sent it, the mux is its handler; at the end that answers it,
 * the mux is the transport of a copy. Offsets count a stream's data in one direction, and a sender stops at the offset
 * that its peer last granted. */
#include "net/http/mux.h"

#include <strings.h>

#include "base/data/bytes.h"
#include "base/data/hash.h"
#include "base/data/list.h"
#include "net/http/listener.h"
#include "net/http/transport.h"

typedef enum {
    FRAME_REQUEST = 1, /* method, target, peer, hops, whether it wants an upgrade, headers, the body's size and start */
    FRAME_HEAD,        /* kind, status, headers; and the body of a whole answer */
    FRAME_DATA,        /* offset, then some bytes of a stream or one message of a channel */
    FRAME_CREDIT,      /* the offset that the other end may send up to */
    FRAME_END,
    FRAME_RESET,
    FRAME_BODY, /* more of a request's body */
} FrameType;

enum {
    FRAME_HEAD_BYTES = 1 + 4 + 4,
    DATA_BYTES = 64 << 10,
    /* What a frame of data costs beyond its bytes, so that empty messages use credit too. */
    DATA_OVERHEAD = 16,
    /* Client to server, to the leader, to the node's server, to the node. More means a loop. */
    MAX_HOPS = 5,
    MAX_STREAMS = HTTP_MAX_CONNECTIONS,
};

struct Mux {
    ExchangeHandler *handler;
    void *handler_context;
    Callback *wake;
    void *wake_context;
    uint32_t next_id; /* odd for the dialler, even for the other */
    bool withholds_credentials;
    Hash streams;
    List all, ready;
    Buf out;
};

typedef struct {
    Mux *mux;
    uint32_t id;
    Link in_all, in_ready;
    Exchange *exchange;
    bool answered_here, head_passed;
    size_t body_left; /* of the request, to be sent or received */
    bool is_reset;    /* its caller left while it was queued, so it ends once its handler has run */
    uint64_t sent, may_send, received, granted;
} Stream;

static size_t frame_begin(Stream *stream, FrameType type)
{
    Buf *out = &stream->mux->out;
    buf_add_number(out, type, 1);
    buf_add_number(out, stream->id, 4);
    buf_add_number(out, 0, 4);
    return out->size;
}

static void frame_end(Mux *mux, size_t start)
{
    bytes_store(mux->out.data + start - 4, mux->out.size - start, 4);
    mux->wake(mux->wake_context);
}

static void add_fields(Buf *out, const Fields *fields)
{
    buf_add_number(out, fields->count, 4);
    VEC_EACH (field, fields) {
        buf_add_counted_text(out, field.key);
        buf_add_counted_text(out, field.value);
    }
}

static bool is_credential(const char *header)
{
    return !strcasecmp(header, "X-Nomad-Token") || !strcasecmp(header, "Authorization") ||
           !strcasecmp(header, "X-Consul-Token") || !strcasecmp(header, "Cookie");
}

static void add_request_headers(Mux *mux, const Fields *headers)
{
    AUTO_VEC Fields passed = {0};
    VEC_EACH (header, headers)
        if (!mux->withholds_credentials || !is_credential(header.key))
            vec_push(&passed, header);
    add_fields(&mux->out, &passed);
}

static void send_data(Stream *stream, const void *data, size_t size)
{
    size_t start = frame_begin(stream, FRAME_DATA);
    buf_add_number(&stream->mux->out, stream->sent, 8);
    buf_add(&stream->mux->out, data, size);
    frame_end(stream->mux, start);
    stream->sent += size + DATA_OVERHEAD;
}

static void grant_credit(void *context)
{
    Stream *stream = context;
    bool held_up = stream->answered_here ? stream->exchange->paused : exchange_congested(stream->exchange);
    if (held_up || stream->received + EXCHANGE_WINDOW_BYTES / 2 < stream->granted)
        return;
    stream->granted = stream->received + EXCHANGE_WINDOW_BYTES;
    size_t start = frame_begin(stream, FRAME_CREDIT);
    buf_add_number(&stream->mux->out, stream->granted, 8);
    frame_end(stream->mux, start);
}

static Stream *stream_new(Mux *mux, uint32_t id)
{
    Stream *stream = NEW(Stream);
    *stream = (Stream){.mux = mux, .id = id, .may_send = EXCHANGE_WINDOW_BYTES, .granted = EXCHANGE_WINDOW_BYTES};
    hash_put(&mux->streams, &id, sizeof id, stream);
    list_append(&mux->all, &stream->in_all);
    return stream;
}

/* Returns the exchange, which the caller must end or let go of. */
static Exchange *stream_free(Stream *stream)
{
    Exchange *exchange = stream->exchange;
    hash_remove(&stream->mux->streams, &stream->id, sizeof stream->id);
    link_remove(&stream->in_all);
    link_remove(&stream->in_ready);
    free(stream);
    return exchange;
}

static void stream_break(Stream *stream, const char *reason)
{
    bool answered_here = stream->answered_here, head_passed = stream->head_passed;
    if (answered_here && stream->body_left)
        exchange_abort(stream->exchange); /* No handler has it yet. */
    Exchange *exchange = stream_free(stream);
    if (answered_here)
        exchange_detach(exchange);
    else if (head_passed)
        exchange_abort(exchange);
    else
        exchange_fail(exchange, 502, "%s", reason);
}

static void caller_gone(void *context)
{
    Stream *stream = context;
    frame_end(stream->mux, frame_begin(stream, FRAME_RESET));
    exchange_abort(stream_free(stream));
}

static void caller_spoke(void *context, const void *data, size_t size)
{
    Stream *stream = context;
    send_data(stream, data, size);
    if (stream->sent >= stream->may_send)
        exchange_pause(stream->exchange, true);
}

static void stream_wake(void *context)
{
    Stream *stream = context;
    if (!stream->in_ready.list)
        list_append(&stream->mux->ready, &stream->in_ready);
    stream->mux->wake(stream->mux->wake_context);
}

/* Ends a frame with the next piece of the request's body. The rest takes turns with other streams. */
static void end_with_body(Stream *stream, size_t start)
{
    const Buf *body = &stream->exchange->body;
    size_t size = MIN(stream->body_left, (size_t)DATA_BYTES);
    buf_add(&stream->mux->out, buf_text(body) + body->size - stream->body_left, size);
    frame_end(stream->mux, start);
    stream->body_left -= size;
    if (stream->body_left)
        stream_wake(stream);
}

void mux_send(Mux *mux, Exchange *exchange)
{
    static const ExchangeWatcher watcher = {.gone = caller_gone, .writable = grant_credit, .message = caller_spoke};
    if (exchange->hops >= MAX_HOPS || exchange_is_gone(exchange)) {
        exchange_fail(exchange, 508, "the request has been passed on %d times, and no agent takes it", exchange->hops);
        return;
    }
    do
        mux->next_id += 2;
    while (hash_get(&mux->streams, &mux->next_id, sizeof mux->next_id));
    Stream *stream = stream_new(mux, mux->next_id);
    stream->exchange = exchange;
    exchange_watch(exchange, &watcher, stream);

    size_t start = frame_begin(stream, FRAME_REQUEST);
    buf_add_counted_text(&mux->out, exchange->method);
    buf_add_counted_text(&mux->out, exchange->target);
    buf_add_counted_text(&mux->out, exchange_peer(exchange));
    buf_add_number(&mux->out, (uint64_t)exchange->hops + 1, 1);
    buf_add_number(&mux->out, exchange->wants_upgrade, 1);
    add_request_headers(mux, &exchange->headers);
    stream->body_left = exchange->body.size;
    buf_add_number(&mux->out, stream->body_left, 4);
    end_with_body(stream, start);
}

/* Returns whether that was the whole answer. A large one goes as a stream, under credit. */
static bool send_head(Stream *stream)
{
    Exchange *exchange = stream->exchange;
    Buf *out = &stream->mux->out;
    bool whole = exchange->answer == ANSWER_WHOLE && exchange->output.size <= EXCHANGE_WINDOW_BYTES;
    size_t start = frame_begin(stream, FRAME_HEAD);
    buf_add_number(out, whole ? ANSWER_WHOLE : MAX(exchange->answer, ANSWER_STREAM), 1);
    buf_add_number(out, (uint64_t)exchange->status, 2);
    add_fields(out, &exchange->answer_headers);
    buf_add_counted(out, exchange->output.data, whole ? exchange->output.size : 0);
    frame_end(stream->mux, start);
    stream->head_passed = true;
    return whole;
}

/* Gives a stream that is answered here one turn. */
static void stream_advance(Stream *stream)
{
    Exchange *exchange = stream->exchange;
    bool has_lost_caller = stream->is_reset && !exchange->queued;
    if (has_lost_caller || (!stream->head_passed && exchange->answer != ANSWER_NONE && send_head(stream))) {
        exchange_detach(stream_free(stream));
        return;
    }
    grant_credit(stream);
    size_t size, taken;
    const char *data = exchange_output(exchange, &size);
    if (!size && exchange->ended) {
        frame_end(stream->mux, frame_begin(stream, exchange->aborted ? FRAME_RESET : FRAME_END));
        exchange_detach(stream_free(stream));
        return;
    }
    if (!size || stream->sent >= stream->may_send)
        return;
    if (exchange->answer == ANSWER_CHANNEL)
        data = exchange_next_message(exchange, &size, &taken);
    else
        taken = size = MIN(size, (size_t)DATA_BYTES);
    send_data(stream, data, size);
    stream_wake(stream);
    exchange_consume(exchange, taken);
}

void mux_fill(Mux *mux, Buf *out, size_t limit)
{
    while (mux->ready.first && mux->out.size < limit) {
        Stream *stream = CONTAINER_OF(mux->ready.first, Stream, in_ready);
        link_remove(&stream->in_ready);
        if (stream->answered_here)
            stream_advance(stream);
        else
            end_with_body(stream, frame_begin(stream, FRAME_BODY));
    }
    size_t size = 0;
    while (size < mux->out.size && size < limit) {
        ByteReader length = {.at = mux->out.data + size + FRAME_HEAD_BYTES - 4, .left = 4};
        size += FRAME_HEAD_BYTES + (size_t)bytes_read_number(&length, 4);
    }
    buf_add(out, mux->out.data, size);
    buf_consume(&mux->out, size);
    if (!mux->out.size)
        buf_free(&mux->out);
}

static Error *violation(const char *what)
{
    return error_new(ERROR_INVALID, "the other agent sent %s", what);
}

static Error *receive_body(Stream *stream, const ByteReader *frame)
{
    if (frame->left > stream->body_left)
        return violation("more of a body than it had announced");
    buf_add(&stream->exchange->body, frame->at, frame->left);
    stream->body_left -= frame->left;
    if (!stream->body_left && stream->mux->all.count > MAX_STREAMS)
        exchange_fail(stream->exchange, 429, "one agent may pass on at most %d requests at a time", MAX_STREAMS);
    else if (!stream->body_left)
        exchange_dispatch(stream->exchange, stream->mux->handler, stream->mux->handler_context);
    return NULL;
}

static Error *receive_request(Mux *mux, uint32_t id, ByteReader *frame)
{
    Stream *stream = stream_new(mux, id);
    Exchange *exchange = stream->exchange = exchange_new(stream_wake, stream);
    stream->answered_here = true;
    exchange->method = bytes_read_text(frame);
    exchange->target = bytes_read_text(frame);
    exchange->peer = bytes_read_text(frame);
    exchange->hops = (int)bytes_read_number(frame, 1);
    exchange->wants_upgrade = bytes_read_number(frame, 1);
    for (uint64_t count = bytes_read_number(frame, 4); count && !frame->overrun; count--) {
        char *name = bytes_read_text(frame);
        vec_push(&exchange->headers, (StringPair){name, bytes_read_text(frame)});
    }
    size_t size = (size_t)bytes_read_number(frame, 4);
    if (frame->overrun || !exchange->hops || frame->left > size || size > EXCHANGE_MAX_LARGE_BODY_BYTES) {
        exchange_abort(exchange);
        return violation("a malformed request");
    }
    if (mux->all.count > (size_t)2 * MAX_STREAMS) {
        exchange_abort(exchange);
        return violation("too many requests at once");
    }
    stream->body_left = size;
    return receive_body(stream, frame);
}

static Error *receive_head(Stream *stream, ByteReader *frame)
{
    Exchange *exchange = stream->exchange;
    if (stream->answered_here || stream->head_passed)
        return violation("an answer out of turn");
    uint64_t kind = bytes_read_number(frame, 1);
    int status = (int)bytes_read_number(frame, 2);
    for (uint64_t count = bytes_read_number(frame, 4); count && !frame->overrun; count--) {
        AUTO_FREE char *name = bytes_read_text(frame);
        AUTO_FREE char *value = bytes_read_text(frame);
        exchange_set_header(exchange, name, value);
    }
    size_t size;
    const void *body = bytes_read_counted(frame, &size);
    bool fits = kind == ANSWER_CHANNEL ? exchange->wants_upgrade : kind == ANSWER_WHOLE || kind == ANSWER_STREAM;
    if (frame->overrun || !fits)
        return violation("a malformed answer");
    stream->head_passed = true;
    if (kind == ANSWER_WHOLE)
        exchange_reply(stream_free(stream), status, NULL, body, size);
    else if (kind == ANSWER_STREAM)
        exchange_begin(exchange, status, NULL);
    else
        exchange_upgrade(exchange);
    return NULL;
}

static Error *receive_data(Stream *stream, ByteReader *frame)
{
    uint64_t offset = bytes_read_number(frame, 8);
    /* A websocket's reader cannot stop at once, so messages may overdraw their credit a little. */
    uint64_t limit = stream->granted + (stream->answered_here ? 4 * EXCHANGE_MAX_MESSAGE_BYTES : 0);
    if (frame->overrun || !stream->head_passed || offset != stream->received || offset >= limit)
        return violation("data out of turn");
    stream->received += frame->left + DATA_OVERHEAD;
    if (stream->answered_here)
        exchange_deliver(stream->exchange, frame->at, frame->left);
    else
        exchange_write(stream->exchange, frame->at, frame->left);
    grant_credit(stream);
    return NULL;
}

static Error *receive_frame(Mux *mux, uint64_t type, uint32_t id, ByteReader *frame)
{
    Stream *stream = hash_get(&mux->streams, &id, sizeof id);
    if (type == FRAME_REQUEST)
        return stream || id % 2 == mux->next_id % 2 ? violation("a wrong stream id") : receive_request(mux, id, frame);
    /* A frame may cross the end of its stream. */
    if (!stream)
        return NULL;
    switch (type) {
    case FRAME_BODY:
        return stream->answered_here && stream->body_left ? receive_body(stream, frame)
                                                          : violation("a body out of turn");
    case FRAME_HEAD:
        return receive_head(stream, frame);
    case FRAME_DATA:
        return receive_data(stream, frame);
    case FRAME_CREDIT:
        stream->may_send = bytes_read_number(frame, 8);
        if (stream->answered_here)
            stream_wake(stream);
        else
            exchange_pause(stream->exchange, stream->sent >= stream->may_send);
        return NULL;
    case FRAME_END:
        if (stream->answered_here || !stream->head_passed)
            return violation("an end out of turn");
        exchange_finish(stream_free(stream));
        return NULL;
    case FRAME_RESET:
        if (stream->answered_here && stream->exchange->queued)
            stream->is_reset = true;
        else
            stream_break(stream, "the other agent broke the request off");
        return NULL;
    default:
        return NULL;
    }
}

Error *mux_receive(Mux *mux, const void *data, size_t size)
{
    for (ByteReader reader = {.at = data, .left = size}; reader.left;) {
        uint64_t type = bytes_read_number(&reader, 1);
        uint32_t id = (uint32_t)bytes_read_number(&reader, 4);
        ByteReader frame = {0};
        frame.at = bytes_read_counted(&reader, &frame.left);
        TRY(reader.overrun ? violation("a frame that is cut short") : receive_frame(mux, type, id, &frame));
    }
    return NULL;
}

Mux *mux_new(bool dialler, ExchangeHandler *handler, void *handler_context, Callback *wake, void *wake_context)
{
    Mux *mux = NEW(Mux);
    *mux = (Mux){.handler = handler,
                 .handler_context = handler_context,
                 .wake = wake,
                 .wake_context = wake_context,
                 .next_id = dialler};
    return mux;
}

void mux_withhold_credentials(Mux *mux)
{
    mux->withholds_credentials = true;
}

static void stay_asleep(void *context)
{
    (void)context;
}

bool mux_is_busy(const Mux *mux)
{
    return mux->all.first;
}

void mux_free(Mux *mux, const char *reason)
{
    if (!mux)
        return;
    mux->wake = stay_asleep;
    while (mux->all.first)
        stream_break(CONTAINER_OF(mux->all.first, Stream, in_all), reason);
    hash_free(&mux->streams);
    buf_free(&mux->out);
    free(mux);
}
