/* Takes a long reply from slice to slice. One that turns out to be short is sent whole, with its length. */
#include "api/request/long_reply.h"

#include <inttypes.h>

#include "api/request/internal.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"

/* For the slices of all replies in one turn of the loop. */
#define TIME_PER_TURN (4 * MILLISECOND)

/* The replies that await a slice. The first one's callback is scheduled, and serves them in turn. */
static List ready;

static void schedule_first(void)
{
    if (ready.first)
        deferred_schedule(CONTAINER_OF(ready.first, LongReply, ready_link)->next_slice);
}

static void await_slice(void *context)
{
    LongReply *reply = context;
    if (!reply->ready_link.list && !reply->write_large)
        list_append(&ready, &reply->ready_link);
    schedule_first();
}

static void end(LongReply *reply)
{
    link_remove(&reply->link);
    link_remove(&reply->ready_link);
    schedule_first();
    deferred_free(TAKE(reply->next_slice));
    reply->has_ended = true;
    if (reply->write_large)
        return;
    buf_free(&reply->body);
    reply->steps->free(reply);
}

static void break_off(void *context)
{
    LongReply *reply = context;
    exchange_abort(reply->exchange);
    end(reply);
}

void long_reply_abort(Link *link)
{
    break_off(CONTAINER_OF(link, LongReply, link));
}

void long_reply_sleep(LongReply *reply)
{
    reply->sleeping = true;
}

void long_reply_wake(LongReply *reply)
{
    if (reply->sleeping && !reply->has_ended)
        await_slice(reply);
    reply->sleeping = false;
}

static Error *write_large(Work *work)
{
    LongReply *reply = CONTAINER_OF(work, LongReply, work);
    reply->write_large(reply);
    return NULL;
}

static void large_written(Work *work, Error *error)
{
    LongReply *reply = CONTAINER_OF(work, LongReply, work);
    reply->write_large = NULL;
    if (reply->has_ended)
        end(reply);
    else if (error)
        break_off(reply);
    else if (!reply->streaming || !exchange_congested(reply->exchange))
        await_slice(reply);
    error_free(error);
}

void long_reply_write_off_loop(LongReply *reply, void (*write)(LongReply *reply))
{
    static const WorkKind kind = {"writing a large row", WORK_COMPUTE, 0, write_large, large_written, NULL};
    reply->write_large = write;
    workers_submit(reply->workers, &reply->work, &kind, kind.name);
}

static void slice(LongReply *reply)
{
    Exchange *exchange = reply->exchange;
    Error *error = reply->sending ? NULL : reply->steps->choose_some(reply, &reply->sending);
    bool done = error || (reply->sending && reply->steps->write_some(reply));
    if (reply->write_large || reply->sleeping)
        return;
    if (error) {
        exchange_fail_with(exchange, error);
    } else if (done && !reply->streaming) {
        exchange_reply_buf(exchange, 200, "application/json", &reply->body);
    } else if (done || reply->body.size >= BYTES_PER_SLICE) {
        if (!reply->streaming)
            exchange_begin(exchange, 200, "application/json");
        reply->streaming = true;
        exchange_write(exchange, reply->body.data, reply->body.size);
        buf_resize(&reply->body, 0);
        if (done)
            exchange_finish(exchange);
    }
    if (done)
        end(reply);
    else if (!reply->streaming || !exchange_congested(exchange))
        await_slice(reply);
}

static void serve_ready(void *context)
{
    LOOP_ACTIVITY("long replies");
    /* Several callbacks may be scheduled, as each reply was the first for a while. */
    static int64_t served_turn = -1;
    (void)context;
    bool is_served = served_turn == loop_latency()->count;
    served_turn = loop_latency()->count;
    int64_t end_ns = clock_monotonic_ns() + TIME_PER_TURN;
    for (size_t left = is_served ? 0 : ready.count; left && ready.first && clock_monotonic_ns() < end_ns; left--) {
        LongReply *reply = CONTAINER_OF(ready.first, LongReply, ready_link);
        link_remove(&reply->ready_link);
        slice(reply);
    }
    schedule_first();
}

void long_reply_start(LongReply *reply, const LongReplySteps *steps, Request *request)
{
    static const ExchangeWatcher watcher = {.gone = break_off, .writable = await_slice};
    *reply = (LongReply){.loop = request->loop,
                         .exchange = request_take(request),
                         .json = {.out = &reply->body, .pretty = request->json.pretty},
                         .steps = steps,
                         .workers = request->api->workers,
                         .next_slice = deferred_new(request->loop, serve_ready, reply)};
    list_append(&request->api->long_replies, &reply->link);
    exchange_watch(reply->exchange, &watcher, reply);
    if (exchange_is_gone(reply->exchange))
        break_off(reply);
    else if (loop_turn_is_slow())
        await_slice(reply);
    else
        slice(reply);
}

Error *page_read(const Request *request, Page *page)
{
    const char *token = exchange_query(request->exchange, "next_token");
    *page = (Page){.from_token = text_is_empty(token) ? NULL : token};
    if (page->from_token && token[strspn(token, "0123456789abcdef")])
        return error_new(ERROR_INVALID, "next_token: \"%s\" did not come from an X-Nomad-NextToken header", token);
    TRY(request_int(request, "per_page", &page->size));
    return page->size < 0 ? error_new(ERROR_INVALID, "per_page: %" PRId64 " is negative", page->size) : NULL;
}

char *page_token(const char *key_format, ...)
{
    va_list arguments;
    va_start(arguments, key_format);
    AUTO_FREE char *key = xvasprintf(key_format, arguments);
    va_end(arguments);
    Buf token = {0};
    hex_encode(&token, key, strlen(key));
    return buf_take(&token);
}
