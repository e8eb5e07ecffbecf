/* An exchange from the side of what carries it to the caller: the listener, a websocket, a link between agents, or a
 * test. The exchange is freed once its handler has ended it and its transport has let go. */
#pragma once

#include "base/data/error.h"
#include "base/data/string_map.h"
#include "base/loop/alarm.h"
#include "net/http/exchange.h"

enum {
    EXCHANGE_MAX_BODY_BYTES = 32 << 20,
    EXCHANGE_MAX_MESSAGE_BYTES = 1 << 20,
    /* With this much queued, an exchange is congested. */
    EXCHANGE_WINDOW_BYTES = 256 << 10,
};

/* For the one path that a listener lets have a large body. */
#define EXCHANGE_MAX_LARGE_BODY_BYTES MIN((size_t)UINT32_MAX, SIZE_MAX / 4)

/* In the order given, and a name may repeat. */
typedef VEC(StringPair) Fields;

/* The numbers travel between agents. */
typedef enum {
    ANSWER_NONE,
    ANSWER_WHOLE,
    ANSWER_STREAM,
    ANSWER_CHANNEL, /* `output` holds messages, each after its size in four bytes */
} AnswerKind;

struct Exchange {
    /* The transport fills these in before it calls the handler. */
    char *method, *target, *peer;
    Fields headers;
    Buf body;
    int hops;
    bool wants_upgrade;

    /* The transport reads these. */
    AnswerKind answer;
    int status;
    Fields answer_headers;
    bool ended, aborted, paused, queued;

    char *path;
    Fields query;
    Buf output;
    size_t window_bytes; /* 0 for EXCHANGE_WINDOW_BYTES */
    size_t output_at;
    bool owes_writable;
    const ExchangeWatcher *watcher;
    void *watcher_context;
    void (*wake)(void *context); /* NULL once the transport has let go */
    void *wake_context;
    void (*on_end)(void *context, int status);
    void *on_end_context;
};

void fields_add(Fields *fields, const char *name, const char *value);

/* `wake` is called whenever the handler does something that the transport must see. It must only note that, and not
 * touch the exchange. The transport may replace it. */
Exchange *exchange_new(void (*wake)(void *context), void *context);
/* Decodes the target, and gives the exchange to the handler; or answers 400 if the target is malformed. */
void exchange_dispatch(Exchange *exchange, ExchangeHandler *handler, void *context);

/* A GET request of the agent's own, of which the caller is the transport. `news` is asked for in place of `wake`. */
Exchange *exchange_ask(const char *target, ExchangeHandler *handler, void *context, Deferred *news);
/* Lets the handler go on, although nothing has been consumed: for a transport that wants the whole answer at once. */
void exchange_gather(Exchange *exchange);

/* The bytes that wait to go out, valid until the handler next runs. */
const char *exchange_output(const Exchange *exchange, size_t *size);
/* The next message of a channel, or NULL. `*taken` is what exchange_consume needs to drop it. */
const char *exchange_next_message(const Exchange *exchange, size_t *size, size_t *taken);
/* These three may run the handler's watcher. */
void exchange_consume(Exchange *exchange, size_t size);
/* Copies and consumes some of a stream. A transport that gets any must call again when it has room. */
size_t exchange_read_output(Exchange *exchange, char *out, size_t room);
void exchange_deliver(Exchange *exchange, const void *message, size_t size);
/* The transport lets go, whether or not all has been sent. Accepts NULL. */
void exchange_detach(Exchange *exchange);
