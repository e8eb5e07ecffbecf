/* Requests to the agent's API.
 *
 * A `format` is a path and a query, in which %s is the only conversion: each string is percent-encoded, and a parameter
 * whose value comes out empty (or NULL) is left out. The namespace and region are added. A status other than 2xx is an
 * error with the agent's words; 404 is ERROR_NOT_FOUND, and no connection ERROR_UNAVAILABLE. The caller frees each
 * `answer`, which may be NULL to drop it. */
#pragma once

#include "cmd/orch/cli/command.h"
#include "cmd/orch/cli/get.h"

MUST_USE Error *remote_get(Cli *cli, json_t **answer, const char *format, ...) PRINTF_LIKE(3, 4);
/* Takes the body, which may be NULL. Build it with BODY. */
MUST_USE Error *remote_put(Cli *cli, json_t *body, json_t **answer, const char *format, ...) PRINTF_LIKE(4, 5);
MUST_USE Error *remote_put_bytes(Cli *cli, const Buf *body, const char *format, ...) PRINTF_LIKE(3, 4);
MUST_USE Error *remote_delete(Cli *cli, json_t **answer, const char *format, ...) PRINTF_LIKE(3, 4);
/* Takes the body. */
MUST_USE Error *remote_delete_by_body(Cli *cli, json_t *body, json_t **answer, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* For a route that tells of bad health by the status 429, with its usual answer. */
MUST_USE Error *remote_get_health(Cli *cli, json_t **answer, const char *format, ...) PRINTF_LIKE(3, 4);
/* json_pack, but with an invalid value in place of NULL when a string is not UTF-8, which remote_put reports. */
json_t *body_checked(json_t *packed);
#define BODY(...) body_checked(json_pack(__VA_ARGS__))
/* If the flag was given, sets the member to its value. */
MUST_USE Error *body_override(const Cli *cli, const char *flag, json_t *object, const char *key);
/* These make parts of a body, for BODY's "o". */
json_t *json_of_map(const StringMap *map);
json_t *json_of_record(const void *record);

/* A blocking query: waits for a change after `*index` (with 0, not at all), updates it, and replaces `*answer`. */
MUST_USE Error *remote_await(Cli *cli, int64_t *index, json_t **answer, const char *format, ...) PRINTF_LIKE(4, 5);

#define LIST_FLAGS                                                                                                     \
    TEXT("filter", "EXPRESSION", "List only what matches, such as 'Status == \"running\"'."),                          \
        NUMBER("per-page", "COUNT", "List this many, and say how to get the next page."),                              \
        TEXT("page-token", "TOKEN", "Start where an earlier page ended.")
/* Gets an array, as the command's LIST_FLAGS ask. If there is a next page, says so on standard error. */
MUST_USE Error *remote_list(Cli *cli, json_t **answer, const char *format, ...) PRINTF_LIKE(3, 4);

typedef Error *Sink(void *context, const void *data, size_t size);
/* A Sink that appends to a Buf. */
Error *sink_to_buf(void *buf, const void *data, size_t size);
/* One that writes to standard output. */
Error *sink_to_output(void *unused, const void *data, size_t size);
/* Gives the body to `sink` as it arrives. It has a connection of its own, so any thread may call it. */
MUST_USE Error *remote_stream(const Cli *cli, Sink *sink, void *context, const char *format, ...) PRINTF_LIKE(4, 5);
/* Sends the method, headers and body that are asked for to its sink. The `url` is a path and query, already encoded. */
MUST_USE Error *remote_verbatim(Cli *cli, const HttpRequest *asked, StringMap *answer_headers);
MUST_USE Error *remote_websocket(Cli *cli, Sink *sink, void *context, WebSocketClient **websocket, const char *format,
                                 ...) PRINTF_LIKE(5, 6);

/* For a parameter that is either "true" or left out. */
static inline const char *if_set(bool value)
{
    return value ? "true" : "";
}
