/* An answer in JSON that may be too long for one turn of the loop. It is made a slice at a time, in two phases: choose
 * what to send, and then send it as fast as the caller reads. */
#pragma once

#include "api/request/route.h"
#include "base/loop/workers.h"

/* Each is about two milliseconds. */
enum {
    ROWS_PER_SLICE = 2000,
    FILTER_WEIGHT = 4,
    BYTES_PER_SLICE = 128 << 10
};

/* What a filter costs is not known beforehand, so a slice that has one ends after this time too. */
#define FILTERING_PER_SLICE (2 * MILLISECOND)

typedef struct LongReply LongReply;

typedef struct {
    /* Only this phase may fail, or set a header. */
    Error *(*choose_some)(LongReply *reply, bool *done);
    /* Stops once `body` has BYTES_PER_SLICE. Returns whether that was all. */
    bool (*write_some)(LongReply *reply);
    /* Frees the struct that the reply is a member of. */
    void (*free)(LongReply *reply);
} LongReplySteps;

struct LongReply {
    uv_loop_t *loop;
    Exchange *exchange;
    Buf body;
    JsonWriter json; /* to `body` */

    /* The rest is private. */
    const LongReplySteps *steps;
    Link link, ready_link;
    Deferred *next_slice;
    bool sending, streaming, sleeping;
    Workers *workers;
    Work work;
    void (*write_large)(LongReply *reply); /* NULL unless a worker has `body` */
    bool has_ended;                        /* while it had */
};

/* Takes the request's exchange, and does the first slice unless the loop is busy. The reply may be freed before this
 * returns. */
void long_reply_start(LongReply *reply, const LongReplySteps *steps, Request *request);
/* For `choose_some`, when it waits for something: its next slice comes after long_reply_wake, which does nothing at
 * other times. */
void long_reply_sleep(LongReply *reply);
void long_reply_wake(LongReply *reply);
/* For `write_some`, which then returns false: has a worker add to `body` before the next slice. `write` may read only
 * rows that the reply holds. */
void long_reply_write_off_loop(LongReply *reply, void (*write)(LongReply *reply));

/* The part of a list that `per_page` and `next_token` ask for. */
typedef struct {
    int64_t size;           /* 0 for no limit */
    const char *from_token; /* NULL for the start; lasts as long as the exchange */
} Page;

MUST_USE Error *page_read(const Request *request, Page *page);
/* The token of the page that begins at a row. Tokens sort as their keys do. The caller frees it. */
char *page_token(const char *key_format, ...) PRINTF_LIKE(1, 2);
