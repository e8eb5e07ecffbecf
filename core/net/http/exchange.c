/* The request as a handler reads it, and the queue through which its answer reaches the transport. */
#include <strings.h>

#include "base/data/bytes.h"
#include "base/data/text.h"
#include "net/http/transport.h"
#include "net/http/url.h"

void fields_add(Fields *fields, const char *name, const char *value)
{
    vec_push(fields, (StringPair){xstrdup(name), xstrdup(value)});
}

static void fields_free(Fields *fields)
{
    VEC_EACH (field, fields) {
        free(field.key);
        free(field.value);
    }
    vec_free(fields);
}

static StringPair *header_find(const Fields *fields, const char *name)
{
    for (size_t at = 0; at < fields->count; at++)
        if (!strcasecmp(fields->items[at].key, name))
            return &fields->items[at];
    return NULL;
}

Exchange *exchange_new(void (*wake)(void *context), void *context)
{
    Exchange *exchange = NEW(Exchange);
    exchange->wake = wake;
    exchange->wake_context = context;
    return exchange;
}

static void exchange_free(Exchange *exchange)
{
    free(exchange->method);
    free(exchange->target);
    free(exchange->peer);
    free(exchange->path);
    fields_free(&exchange->headers);
    fields_free(&exchange->query);
    fields_free(&exchange->answer_headers);
    buf_free(&exchange->body);
    buf_free(&exchange->output);
    free(exchange);
}

static Error *decode_target(Exchange *exchange)
{
    const char *at = exchange->target;
    size_t size = strcspn(at, "?");
    TRY_WRAP(url_decode(at, size, false, &exchange->path), "the path is malformed");
    for (at += size; *at; at += size) {
        size = strcspn(++at, "&");
        size_t name_size = strcspn(at, "=&"), value_at = MIN(name_size + 1, size);
        if (!size)
            continue;
        vec_push(&exchange->query, (StringPair){0});
        StringPair *pair = &vec_last(&exchange->query);
        TRY_WRAP(url_decode(at, name_size, true, &pair->key), "the query is malformed");
        TRY_WRAP(url_decode(at + value_at, size - value_at, true, &pair->value), "the query is malformed");
    }
    return NULL;
}

Error *exchange_retarget(Exchange *exchange, const char *target)
{
    text_set(&exchange->target, target);
    free(TAKE(exchange->path));
    fields_free(&exchange->query);
    return decode_target(exchange);
}

void exchange_dispatch(Exchange *exchange, ExchangeHandler *handler, void *context)
{
    AUTO_ERROR Error *error = decode_target(exchange);
    if (error)
        exchange_fail(exchange, 400, "%s", error->message);
    else
        handler(context, exchange);
}

static void ask_soon(void *deferred)
{
    deferred_schedule(deferred);
}

Exchange *exchange_ask(const char *target, ExchangeHandler *handler, void *context, Deferred *news)
{
    Exchange *exchange = exchange_new(ask_soon, news);
    exchange->method = xstrdup("GET");
    exchange->target = xstrdup(target);
    exchange_dispatch(exchange, handler, context);
    return exchange;
}

const char *exchange_method(const Exchange *exchange)
{
    return exchange->method;
}

const char *exchange_path(const Exchange *exchange)
{
    return exchange->path;
}

const char *exchange_target(const Exchange *exchange)
{
    return exchange->target;
}

const char *exchange_query_nth(const Exchange *exchange, const char *name, size_t nth)
{
    VEC_EACH (pair, &exchange->query)
        if (text_equal(pair.key, name) && !nth--)
            return pair.value;
    return NULL;
}

const char *exchange_query(const Exchange *exchange, const char *name)
{
    return exchange_query_nth(exchange, name, 0);
}

const char *exchange_header(const Exchange *exchange, const char *name)
{
    const StringPair *found = header_find(&exchange->headers, name);
    return found ? found->value : NULL;
}

const char *exchange_body(const Exchange *exchange, size_t *size)
{
    *size = exchange->body.size;
    return buf_text(&exchange->body);
}

Buf exchange_take_body(Exchange *exchange)
{
    Buf body = exchange->body;
    exchange->body = (Buf){0};
    return body;
}

const char *exchange_peer(const Exchange *exchange)
{
    return text_or_empty(exchange->peer);
}

const char *exchange_restriction(const Exchange *exchange)
{
    return exchange_header(exchange, RESTRICTION_HEADER);
}

int exchange_hops(const Exchange *exchange)
{
    return exchange->hops;
}

bool exchange_wants_upgrade(const Exchange *exchange)
{
    return exchange->wants_upgrade;
}

static void blank_controls(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = ' ';
}

void exchange_set_header(Exchange *exchange, const char *name, const char *value)
{
    assert(exchange->answer == ANSWER_NONE);
    StringPair *field = header_find(&exchange->answer_headers, name);
    if (field) {
        text_set(&field->value, value);
    } else {
        fields_add(&exchange->answer_headers, name, value);
        field = &vec_last(&exchange->answer_headers);
    }
    blank_controls(field->key);
    blank_controls(field->value);
}

static void notify(Exchange *exchange)
{
    if (exchange->wake)
        exchange->wake(exchange->wake_context);
    else if (exchange->ended)
        exchange_free(exchange);
}

static void begin(Exchange *exchange, AnswerKind answer, int status, const char *content_type)
{
    assert(exchange->answer == ANSWER_NONE && !exchange->ended);
    if (content_type)
        exchange_set_header(exchange, "Content-Type", content_type);
    exchange->answer = answer;
    exchange->status = status;
}

void exchange_finish(Exchange *exchange)
{
    assert(!exchange->ended && (exchange->answer != ANSWER_NONE || exchange->aborted || !exchange->wake));
    exchange->ended = true;
    exchange->watcher = NULL;
    if (exchange->on_end)
        exchange->on_end(exchange->on_end_context, exchange->status);
    notify(exchange);
}

void exchange_abort(Exchange *exchange)
{
    exchange->aborted = true;
    exchange_finish(exchange);
}

void exchange_reply_buf(Exchange *exchange, int status, const char *content_type, Buf *body)
{
    begin(exchange, ANSWER_WHOLE, status, content_type);
    exchange->output = *body;
    *body = (Buf){0};
    exchange_finish(exchange);
}

void exchange_reply(Exchange *exchange, int status, const char *content_type, const void *data, size_t size)
{
    Buf body = {0};
    buf_add(&body, data, size);
    exchange_reply_buf(exchange, status, content_type, &body);
}

void exchange_fail(Exchange *exchange, int status, const char *format, ...)
{
    Buf body = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&body, format, arguments);
    va_end(arguments);
    exchange_set_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_reply_buf(exchange, status, "text/plain; charset=utf-8", &body);
}

void exchange_begin(Exchange *exchange, int status, const char *content_type)
{
    begin(exchange, ANSWER_STREAM, status, content_type);
    notify(exchange);
}

void exchange_upgrade(Exchange *exchange)
{
    assert(exchange->wants_upgrade);
    begin(exchange, ANSWER_CHANNEL, 101, NULL);
    notify(exchange);
}

static size_t window_of(const Exchange *exchange)
{
    return exchange->window_bytes ?: EXCHANGE_WINDOW_BYTES;
}

void exchange_limit_window(Exchange *exchange, size_t bytes)
{
    exchange->window_bytes = MIN(bytes, (size_t)EXCHANGE_WINDOW_BYTES);
}

void exchange_write(Exchange *exchange, const void *data, size_t size)
{
    assert(exchange->answer >= ANSWER_STREAM && !exchange->ended);
    if (!exchange->wake)
        return;
    if (exchange->answer == ANSWER_CHANNEL)
        buf_add_number(&exchange->output, size, 4);
    buf_add(&exchange->output, data, size);
    exchange->owes_writable |= exchange->output.size - exchange->output_at >= window_of(exchange);
    notify(exchange);
}

bool exchange_congested(const Exchange *exchange)
{
    return exchange->owes_writable || !exchange->wake;
}

void exchange_pause(Exchange *exchange, bool paused)
{
    exchange->paused = paused;
    notify(exchange);
}

void exchange_set_queued(Exchange *exchange, bool queued)
{
    bool was_queued = exchange->queued;
    exchange->queued = queued;
    if (was_queued && !queued && exchange->wake)
        notify(exchange);
}

void exchange_watch(Exchange *exchange, const ExchangeWatcher *watcher, void *context)
{
    exchange->watcher = watcher;
    exchange->watcher_context = context;
}

void exchange_add_request_header(Exchange *exchange, const char *name, const char *value)
{
    fields_add(&exchange->headers, name, value);
}

void exchange_on_end(Exchange *exchange, void (*ended)(void *context, int status), void *context)
{
    exchange->on_end = ended;
    exchange->on_end_context = context;
}

void exchange_cut(Exchange *exchange)
{
    if (exchange->answer != ANSWER_NONE && exchange->wake && exchange->watcher && exchange->watcher->gone)
        TAKE(exchange->watcher)->gone(exchange->watcher_context);
}

bool exchange_is_gone(const Exchange *exchange)
{
    return !exchange->wake;
}

const char *exchange_output(const Exchange *exchange, size_t *size)
{
    *size = exchange->output.size - exchange->output_at;
    return buf_text(&exchange->output) + exchange->output_at;
}

const char *exchange_next_message(const Exchange *exchange, size_t *size, size_t *taken)
{
    ByteReader reader = {0};
    reader.at = exchange_output(exchange, &reader.left);
    const char *message = bytes_read_counted(&reader, size);
    *taken = 4 + *size;
    return reader.overrun ? NULL : message;
}

/* Returns how much is left. */
static size_t drop_output(Exchange *exchange, size_t size)
{
    exchange->output_at += size;
    size_t left = exchange->output.size - exchange->output_at;
    if (exchange->output_at >= left) {
        buf_consume(&exchange->output, exchange->output_at);
        exchange->output_at = 0;
    }
    return left;
}

void exchange_consume(Exchange *exchange, size_t size)
{
    if (drop_output(exchange, size) < window_of(exchange) / 2)
        exchange_gather(exchange);
}

size_t exchange_read_output(Exchange *exchange, char *out, size_t room)
{
    size_t size;
    const char *data = exchange_output(exchange, &size);
    size = MIN(size, room);
    memcpy(out, data, size);
    if (!exchange->owes_writable || !exchange->watcher || !exchange->watcher->fill) {
        if (size)
            exchange_consume(exchange, size);
        return size;
    }
    if (!drop_output(exchange, size))
        size += exchange->watcher->fill(exchange->watcher_context, out + size, room - size);
    if (!size)
        exchange_gather(exchange);
    return size;
}

void exchange_gather(Exchange *exchange)
{
    if (!exchange->owes_writable)
        return;
    exchange->owes_writable = false;
    if (exchange->watcher && exchange->watcher->writable)
        exchange->watcher->writable(exchange->watcher_context);
}

void exchange_deliver(Exchange *exchange, const void *message, size_t size)
{
    if (exchange->watcher && exchange->watcher->message)
        exchange->watcher->message(exchange->watcher_context, message, size);
}

void exchange_detach(Exchange *exchange)
{
    if (!exchange)
        return;
    exchange->wake = NULL;
    if (exchange->ended)
        exchange_free(exchange);
    else if (exchange->watcher && exchange->watcher->gone)
        exchange->watcher->gone(exchange->watcher_context);
}
