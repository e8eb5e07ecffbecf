/* Reads a request's parameters, and writes its answer. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "api/acl/secrets.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/request/watchers.h"
#include "server/server.h"

Error *request_int(const Request *request, const char *name, int64_t *value)
{
    const char *text = exchange_query(request->exchange, name);
    return text_is_empty(text) ? NULL : error_wrap(int_parse(text, value), "%s", name);
}

Error *request_bool(const Request *request, const char *name, bool *value)
{
    const char *text = exchange_query(request->exchange, name);
    if (!text)
        return NULL;
    *value = !*text || strcasecmp(text, "true") == 0 || text_equal(text, "1");
    if (*value || strcasecmp(text, "false") == 0 || text_equal(text, "0"))
        return NULL;
    return error_new(ERROR_INVALID, "%s: \"%s\" is neither true nor false", name, text);
}

Error *request_check_one_namespace(const Request *request)
{
    if (text_equal(request->namespace_name, "*"))
        return error_new(ERROR_INVALID, "namespace: * is for lists; name the namespace that \"%s\" is in",
                         request->argument);
    return NULL;
}

Exchange *request_take(Request *request)
{
    return TAKE(request->exchange);
}

void exchange_fail_with(Exchange *exchange, Error *error)
{
    static const int statuses[] = {
        [ERROR_INVALID] = 400,     [ERROR_DENIED] = 403,      [ERROR_NOT_FOUND] = 404, [ERROR_CONFLICT] = 409,
        [ERROR_UNSUPPORTED] = 501, [ERROR_UNAVAILABLE] = 503, [ERROR_TIMEOUT] = 504,
    };
    int status = (size_t)error->code < COUNT_OF(statuses) ? statuses[error->code] : 0;
    exchange_fail(exchange, status ? status : 500, "%s", error->message);
    error_free(error);
}

void exchange_conclude(void *exchange, Error *error)
{
    if (error)
        exchange_fail_with(exchange, error);
    else
        exchange_reply(exchange, 200, "application/json", "", 0);
}

Error *request_reply_json(Request *request)
{
    if (request->json.pretty)
        buf_add_char(&request->body, '\n');
    exchange_reply_buf(request_take(request), 200, "application/json", &request->body);
    return NULL;
}

Error *request_reply_record(Request *request, const void *record)
{
    record_write_json(&request->json, record);
    return request_reply_json(request);
}

Error *request_reply_empty(Request *request)
{
    exchange_conclude(request_take(request), NULL);
    return NULL;
}

void request_set_index(Request *request, int64_t index)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, index);
    bool led = request->server && consensus_leader_address(server_consensus(request->server));
    exchange_set_header(request->exchange, "X-Nomad-Index", text);
    exchange_set_header(request->exchange, "X-Nomad-KnownLeader", led ? "true" : "false");
    snprintf(text, sizeof text, "%" PRId64,
             request->server ? consensus_leader_silence_ms(server_consensus(request->server)) : 0);
    exchange_set_header(request->exchange, "X-Nomad-LastContact", text);
}

void request_put_warnings(Request *request)
{
    AUTO_FREE char *lines = strings_join(&request->warnings, "\n");
    json_put_string(&request->json, "Warnings", lines);
}

void request_settle(Request *request, Error *error)
{
    if (error)
        exchange_fail_with(request_take(request), error);
    if (request->kept)
        return;
    assert(!request->exchange);
    link_remove(&request->link);
    link_remove(&request->paced.link);
    watchers_remove(request);
    alarm_free(request->alarm);
    decoding_free(request->decoding);
    review_free(request->review);
    strings_free(&request->warnings);
    buf_free(&request->body);
    record_unref(request->rights);
    free(request->new_secret);
    free(request->argument);
    free(request);
}

static void committed(void *context, Outcome *outcome)
{
    Request *request = context;
    request->kept = false;
    if (outcome->index)
        request_set_index(request, outcome->index);
    if (request->after_commit)
        request_settle(request, request->after_commit(request, outcome));
    else
        request_settle(request, outcome->refusal ? TAKE(outcome->refusal) : request_reply_empty(request));
}

Error *request_submit(Request *request, const void *action, AfterCommit *after)
{
    request->kept = true;
    request->after_commit = after;
    server_submit(request->server, action, committed, request);
    return NULL;
}
