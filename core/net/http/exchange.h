/* One HTTP request and its answer, with no socket in sight. The listener and the forwarders between agents all
 * make exchanges, and a handler cannot tell whose it has. Everything here runs on the loop.
 *
 * A handler owns the exchange that it is given until it ENDS it, now or later, with exactly one of exchange_reply,
 * exchange_reply_buf, exchange_fail, exchange_finish and exchange_abort. That holds even after the peer has gone:
 * what is written then is dropped. No function here calls a watcher before it returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/data/buf.h"
#include "base/data/error.h"

/* Carries exchange_restriction. A caller that sends it itself only loses rights. */
#define RESTRICTION_HEADER "X-Orch-Restricted"
/* The name of the user who runs the command line. It is recorded, and grants nothing. */
#define USER_HEADER "X-Orch-User"

/* What a websocket agrees to speak, if the caller offers it first among several. */
#define WEBSOCKET_PROTOCOL "orch"

typedef struct Exchange Exchange;
typedef void ExchangeHandler(void *context, Exchange *exchange);

/* The request. Strings live until the exchange ends, and hold no NUL but their last. */
const char *exchange_method(const Exchange *exchange);
/* Percent-decoded, without the query: "/v1/job/a/b". */
const char *exchange_path(const Exchange *exchange);
/* As it was sent, with the query. */
const char *exchange_target(const Exchange *exchange);
/* The first value of a query parameter: NULL if it is absent, "" for a bare "?name". */
const char *exchange_query(const Exchange *exchange, const char *name);
/* The value of a repeated parameter, counting from 0; NULL past the last. */
const char *exchange_query_nth(const Exchange *exchange, const char *name, size_t nth);
/* The name's case does not matter. NULL if it is absent. */
const char *exchange_header(const Exchange *exchange, const char *name);
/* Never NULL, and followed by a NUL that `size` does not count. */
const char *exchange_body(const Exchange *exchange, size_t *size);
/* Leaves the exchange with an empty one. */
Buf exchange_take_body(Exchange *exchange);
/* The address of the caller, as the first agent saw it. */
const char *exchange_peer(const Exchange *exchange);
/* Why the first agent does not trust the caller, or NULL. See http_listener_check_callers. */
const char *exchange_restriction(const Exchange *exchange);
/* How many agents have passed this request on: 0 if it came straight from the caller. */
int exchange_hops(const Exchange *exchange);
/* Whether the caller asked for a websocket. */
bool exchange_wants_upgrade(const Exchange *exchange);

/* Sets a header of the answer, before it begins. Both strings are copied; control characters become spaces. */
void exchange_set_header(Exchange *exchange, const char *name, const char *value);

/* Whole answers. Each ENDS the exchange. */
void exchange_reply(Exchange *exchange, int status, const char *content_type, const void *data, size_t size);
/* Takes the buffer's bytes, and leaves it empty. */
void exchange_reply_buf(Exchange *exchange, int status, const char *content_type, Buf *body);
/* An answer in plain text. */
void exchange_fail(Exchange *exchange, int status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Begins an answer of unknown length. The status and headers go out at once. */
void exchange_begin(Exchange *exchange, int status, const char *content_type);
/* Begins a two-way channel of messages (a websocket). Requires exchange_wants_upgrade. */
void exchange_upgrade(Exchange *exchange);
/* Queues bytes of a begun answer, or one text message of a channel. It never refuses: stop when congested. */
void exchange_write(Exchange *exchange, const void *data, size_t size);
/* Whether the peer has fallen behind. If so, the watcher's `writable` is called when it has caught up. */
bool exchange_congested(const Exchange *exchange);
/* From now on it is congested once this much is unsent, if that is less than usual. */
void exchange_limit_window(Exchange *exchange, size_t bytes);
/* Says that the request waits only for its handler to get a turn. A caller that has closed its side meanwhile is not
 * taken to have left: it may still read the answer, and a write must still be made. */
void exchange_set_queued(Exchange *exchange, bool queued);
/* Holds back, or lets through again, the peer's messages on a channel. Those already on their way still arrive. */
void exchange_pause(Exchange *exchange, bool paused);
/* ENDS a begun answer or a channel, once what is queued has gone out. */
void exchange_finish(Exchange *exchange);
/* ENDS the exchange at any stage by breaking it off, so that the peer cannot take a part for the whole. */
void exchange_abort(Exchange *exchange);

/* Any member may be NULL, and any but `fill` may end the exchange. None is called after it has ended. */
typedef struct {
    /* The peer has left, or the agent is stopping. Called once; the handler should now end the exchange. */
    void (*gone)(void *context);
    void (*writable)(void *context);
    /* One whole message from the peer of a channel, borrowed for the call. */
    void (*message)(void *context, const void *data, size_t size);
    /* Saves a copy: writes the next bytes of a congested stream straight into the transport's buffer, and
     * returns how many. It must not use the exchange. After 0, `writable` follows, and must defer its work. */
    size_t (*fill)(void *context, char *out, size_t room);
} ExchangeWatcher;

/* Replaces the watcher, which must outlive the exchange; NULL removes it. Whatever waits for long (a blocking query,
 * a followed log) needs one with `gone`. A handler that sets it after its own first call checks exchange_is_gone. */
void exchange_watch(Exchange *exchange, const ExchangeWatcher *watcher, void *context);
bool exchange_is_gone(const Exchange *exchange);

/* For one that stands between the transport and the handler. */
void exchange_add_request_header(Exchange *exchange, const char *name, const char *value);
/* The strings of the old path and query are gone after this. After an error, only end the exchange. */
MUST_USE Error *exchange_retarget(Exchange *exchange, const char *target);
/* `ended` is called as the exchange ends, with a status of 0 if there was no answer. NULL removes it. */
void exchange_on_end(Exchange *exchange, void (*ended)(void *context, int status), void *context);
/* If an answer has begun, has its handler break it off as if the peer had left. That runs the watcher. */
void exchange_cut(Exchange *exchange);
