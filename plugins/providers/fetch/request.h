/* What the plugin asks of orch-fetch, as a JSON object on its standard input. */
#pragma once

#include "orch/util/json.h"

typedef struct {
    /* As in OrchFetch, but an owner that is absent is "". */
    const char *source, *root, *task, *destination, *mode, *owner;
    json_t *options, *headers;
    int insecure;
    json_t *limits; /* the client's `artifact` block */
} Request;

/* For json_pack, with AT as nothing, and json_unpack, with AT as &. */
#define REQUEST_FORMAT "{ss ss ss ss ss ss so so sb so}"
#define REQUEST_MEMBERS(AT, request)                                                                                   \
    "source", AT(request).source, "root", AT(request).root, "task", AT(request).task, "destination",                   \
        AT(request).destination, "mode", AT(request).mode, "owner", AT(request).owner, "options", AT(request).options, \
        "headers", AT(request).headers, "insecure", AT(request).insecure, "limits", AT(request).limits

/* In bytes, files or nanoseconds; 0 for no limit. */
static inline int64_t request_limit(const Request *request, const char *name)
{
    return json_integer_value(json_object_get(request->limits, name));
}

/* It exits with 0, or with one of these after writing the reason to its standard error. */
enum {
    FETCH_EXIT_RETRY = 1,
    FETCH_EXIT_FINAL = 2,
};
