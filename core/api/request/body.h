/* Reads a request's body as JSON, at a cost to the loop that is bounded before the work begins. */
#pragma once

#include "api/request/route.h"

/* The body as JSON, or as a record. An unknown key may come from a newer client, and only gets a warning. The keys that
 * Nomad's clients add to every write (Region, Namespace, SecretID, ...) are passed over unless the type has them.
 * These work on the loop, and so refuse a body that is as large as only a job may be. */
MUST_USE Error *request_json(const Request *request, json_t **json);
MUST_USE Error *request_record(const Request *request, const Type *type, void *record);
/* Names the keys, if there are any, in the answer's Warning header. */
void exchange_warn_of_keys(Exchange *exchange, const Strings *unknown);

/* More work on a body once it is decoded, on the same thread. It lives inside its caller's own struct. */
typedef struct BodyCheck BodyCheck;
struct BodyCheck {
    void (*run)(BodyCheck *check, void *record, const Strings *unknown);
    void (*free)(BodyCheck *check);
};

/* Accepts a pointer to NULL. */
static inline void body_check_free(BodyCheck **check)
{
    if (*check)
        (*check)->free(*check);
}
#define AUTO_BODY_CHECK CLEANUP(body_check_free)

/* The same for a body with a job, in a handler of ON_SERVER. A worker decodes a large one. The record is then left
 * NULL: return NULL, and the handler is called again later. It takes `check`, and with the record gives back the one
 * that has run. */
MUST_USE Error *request_large_record(Request *request, const Type *type, BodyCheck **check, void *record);
/* The same for the router, which is not called again: while the record is left NULL, it must ask again by itself. */
MUST_USE Error *request_poll_large_record(Request *request, const Type *type, BodyCheck **check, void *record);

/* What those do with the text, on any thread. A NUL must follow it. */
MUST_USE Error *body_decode(const char *text, size_t size, const Type *type, Strings *unknown, void *record);

/* When its request ends. Accepts NULL. */
void decoding_free(Decoding *decoding);
