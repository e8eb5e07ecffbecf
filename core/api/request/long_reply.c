/* Takes a long reply from slice to slice. One that turns out to be short is sent whole, with its length. */
#include "api/request/long_reply.h"

#include <inttypes.h>

#include "api/request/internal.h"

static void end(LongReply *reply)
{
    link_remove(&reply->link);
    deferred_free(reply->next_slice);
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

static void slice(void *context)
{
    LongReply *reply = context;
    Exchange *exchange = reply->exchange;
    Error *error = reply->sending ? NULL : reply->steps->choose_some(reply, &reply->sending);
    bool done = error || (reply->sending && reply->steps->write_some(reply));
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
        deferred_schedule(reply->next_slice);
}

static void resume(void *context)
{
    deferred_schedule(((LongReply *)context)->next_slice);
}

void long_reply_start(LongReply *reply, const LongReplySteps *steps, Request *request)
{
    static const ExchangeWatcher watcher = {.gone = break_off, .writable = resume};
    *reply = (LongReply){.loop = request->loop,
                         .exchange = request_take(request),
                         .json = {.out = &reply->body, .pretty = request->json.pretty},
                         .steps = steps,
                         .next_slice = deferred_new(request->loop, slice, reply)};
    list_append(&request->api->long_replies, &reply->link);
    exchange_watch(reply->exchange, &watcher, reply);
    if (exchange_is_gone(reply->exchange))
        break_off(reply);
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
