/* Reads a request's body as JSON, at a cost to the loop that is bounded before the work begins. */
#pragma once

#include "api/request/route.h"

/* The body as JSON, or as a record. Unknown keys go to `unknown`, as for record_from_json. The keys that Nomad's
 * clients add to every write (Region, Namespace, SecretID, ...) are passed over unless the type has them.
 * These work on the loop, and so refuse a body that is as large as only a job may be. */
MUST_USE Error *request_json(const Request *request, json_t **json);
MUST_USE Error *request_record(const Request *request, const Type *type, Strings *unknown, void *record);

/* The same for a body with a job, in a handler of ON_SERVER. A worker decodes a large one. The record is then left
 * NULL: return NULL, and the handler is called again later. */
MUST_USE Error *request_large_record(Request *request, const Type *type, Strings *unknown, void *record);

/* What those do with the text, on any thread. A NUL must follow it. */
MUST_USE Error *body_decode(const char *text, size_t size, const Type *type, Strings *unknown, void *record);

/* When its request ends. Accepts NULL. */
void decoding_free(Decoding *decoding);
