/* Reads a request's body as JSON: a small one on the loop, and a large one on a worker. */
#include "api/request/body.h"

#include <ctype.h>

#include "api/request/internal.h"
#include "base/data/json_size.h"
#include "base/loop/deferred_free.h"
#include "base/os/log.h"

/* With the wait for other bodies: one is decoded at a time, which bounds the memory of all by that of one. */
#define DECODING_TIMEOUT (1 * MINUTE)

enum {
    LARGEST_ON_LOOP = 256 << 10,
    LARGEST_WITHOUT_JOB = 1 << 20,
    LONGEST_STRING = 16 << 20,
    MOST_NAMED_KEYS = 10,
    LONGEST_NAMED_KEY = 80,
};

static const JsonSize limits_with_job = {1000000, 150000, 350000, LONGEST_STRING};
static const JsonSize limits_without_job = {25000, 2000, 25000, LONGEST_STRING};

struct Decoding {
    Work work;
    Request *request; /* NULL once that has ended */
    bool running, resumes;
    const Type *type;
    BodyCheck *check;
    Buf text; /* a copy, since the caller may leave meanwhile */

    void *record;
    Error *error;
};

static Error *check_size(const char *text, size_t size, const JsonSize *limits)
{
    JsonSize measured = json_measure(text, size);
    if (measured.values > limits->values)
        return error_new(ERROR_INVALID, "it has %zu values, and the limit is %zu", measured.values, limits->values);
    if (measured.containers > limits->containers)
        return error_new(ERROR_INVALID, "it has %zu objects and arrays, and the limit is %zu", measured.containers,
                         limits->containers);
    if (measured.strings > limits->strings)
        return error_new(ERROR_INVALID, "it has %zu strings, and the limit is %zu", measured.strings, limits->strings);
    if (measured.longest_string > limits->longest_string)
        return error_new(ERROR_INVALID, "it has a string of %zu bytes, and the limit is %zu", measured.longest_string,
                         limits->longest_string);
    return NULL;
}

static Error *parse(const char *text, size_t size, const JsonSize *limits, json_t **json)
{
    if (size == 0)
        return json_parse("{}", 2, json);
    const char *start = text_after(text, "\xef\xbb\xbf") ?: text;
    size -= (size_t)(start - text);
    if (size > limits->containers) /* Shorter text is within every limit. */
        TRY_WRAP(check_size(start, size, limits), "the request's body");
    return error_wrap(json_parse(start, size, json), "the request's body");
}

static Error *to_record(json_t *json, const Type *type, Strings *unknown, void *record)
{
    static const char *const envelope[] = {"Region",           "Namespace",  "SecretID",  "AuthToken", "Headers",
                                           "IdempotencyToken", "AllowStale", "WaitIndex", "WaitTime",  "Prefix",
                                           "Params",           "Filter",     "PerPage",   "NextToken", "Reverse"};
    for (size_t at = 0; at < COUNT_OF(envelope); at++)
        if (json_object_get(json, envelope[at]) && !type_find_json_field(type, envelope[at]))
            json_object_del(json, envelope[at]);
    return record_from_json(type, json, unknown, record);
}

Error *body_decode(const char *text, size_t size, const Type *type, Strings *unknown, void *record)
{
    AUTO_JSON json_t *json = NULL;
    TRY(parse(text, size, &limits_with_job, &json));
    return to_record(json, type, unknown, record);
}

Error *request_json(const Request *request, json_t **json)
{
    size_t size;
    const char *text = exchange_body(request->exchange, &size);
    if (size > LARGEST_WITHOUT_JOB)
        return error_new(ERROR_INVALID, "the request's body has %zu bytes, and this route's limit is %d", size,
                         LARGEST_WITHOUT_JOB);
    return parse(text, size, &limits_without_job, json);
}

/* Keys of Nomad's that would restrict or change what runs. To go on without one would mislead. */
static Error *refuse_unsupported(const Type *type, const Strings *unknown)
{
    static const struct {
        const Type *type;
        const char *key, *advice;
    } keys[] = {
        {&namespace_type, "VaultConfiguration", "limit the namespace's roles in Vault"},
        {&namespace_type, "ConsulConfiguration", "it has one registry of services"},
        {&node_pool_type, "SchedulerConfiguration", "`orch operator scheduler set-config` holds for all pools"},
    };
    for (size_t at = 0; at < COUNT_OF(keys); at++)
        VEC_EACH (key, unknown)
            if (keys[at].type == type && !strcasecmp(key, keys[at].key))
                return error_new(ERROR_UNSUPPORTED, "%s: orch does not have that; %s", keys[at].key, keys[at].advice);
    return NULL;
}

void exchange_warn_of_keys(Exchange *exchange, const Strings *unknown)
{
    AUTO_BUF Buf names = {0};
    for (size_t at = 0; at < MIN(unknown->count, MOST_NAMED_KEYS); at++) {
        buf_add_text(&names, at ? ", " : "");
        const char *key = unknown->items[at];
        for (size_t length = 0; key[length] && length < LONGEST_NAMED_KEY; length++)
            buf_add_char(
                &names,
                (char)(isalnum((unsigned char)key[length]) || strchr("._-[]", key[length]) ? key[length] : '?'));
    }
    if (!unknown->count)
        return;
    AUTO_FREE char *warning = xasprintf("299 - \"these keys are not known, and have no effect: %s%s\"",
                                        buf_text(&names), unknown->count > MOST_NAMED_KEYS ? " and more" : "");
    exchange_set_header(exchange, "Warning", warning);
    log_debug("api", "%s %s has unknown keys: %s", exchange_method(exchange), exchange_path(exchange),
              buf_text(&names));
}

Error *request_record(const Request *request, const Type *type, void *record)
{
    AUTO_JSON json_t *json = NULL;
    AUTO_STRINGS Strings unknown = {0};
    TRY(request_json(request, &json));
    TRY(to_record(json, type, &unknown, record));
    exchange_warn_of_keys(request->exchange, &unknown);
    return refuse_unsupported(type, &unknown);
}

void decoding_free(Decoding *decoding)
{
    if (!decoding)
        return;
    if (decoding->running) {
        decoding->request = NULL;
        work_cancel(&decoding->work);
        return;
    }
    buf_free(&decoding->text);
    record_unref(decoding->record);
    body_check_free(&decoding->check);
    error_free(decoding->error);
    free(decoding);
}

static Error *decode_and_check(const char *text, size_t size, const Type *type, BodyCheck *check, void *record)
{
    AUTO_STRINGS Strings unknown = {0};
    TRY(body_decode(text, size, type, &unknown, record));
    check->run(check, *(void **)record, &unknown);
    return NULL;
}

static Error *decode(Work *work)
{
    Decoding *decoding = CONTAINER_OF(work, Decoding, work);
    AUTO_BUF Buf text = decoding->text;
    decoding->text = (Buf){0};
    Error *error = decode_and_check(buf_text(&text), text.size, decoding->type, decoding->check, &decoding->record);
    freed_blocks_merge();
    return error;
}

static void on_decoded(Work *work, Error *error)
{
    Decoding *decoding = CONTAINER_OF(work, Decoding, work);
    decoding->running = false;
    decoding->error = error;
    if (!decoding->request)
        decoding_free(decoding);
    else if (decoding->resumes)
        request_resume_at_once(decoding->request); /* or decoded jobs would pile up */
}

static void on_timeout(void *request)
{
    request_abort(request, error_new(ERROR_UNAVAILABLE, "too many large requests wait to be decoded; try again"));
}

Error *request_poll_large_record(Request *request, const Type *type, BodyCheck **check, void *record)
{
    static const WorkKind kind = {"decoding a request", WORK_COMPUTE, 0, decode, on_decoded, NULL};
    size_t size;
    const char *text = exchange_body(request->exchange, &size);
    if (size <= LARGEST_ON_LOOP)
        return decode_and_check(text, size, type, *check, record);

    /* The router had begun on it, and then this server became the leader. */
    if (request->decoding && request->decoding->type != type)
        decoding_free(TAKE(request->decoding));
    Decoding *decoding = request->decoding;
    if (!decoding) {
        decoding = request->decoding = NEW(Decoding);
        *decoding = (Decoding){.request = request, .running = true, .type = type, .check = TAKE(*check)};
        buf_add(&decoding->text, text, size);
        workers_submit(request->api->workers, &decoding->work, &kind, kind.name);
    }
    if (decoding->running)
        return NULL;
    BodyCheck *unused = *check;
    *check = decoding->check;
    decoding->check = unused;
    *(void **)record = TAKE(decoding->record);
    Error *error = TAKE(decoding->error);
    decoding_free(TAKE(request->decoding));
    return error;
}

Error *request_large_record(Request *request, const Type *type, BodyCheck **check, void *record)
{
    TRY(request_poll_large_record(request, type, check, record));
    if (request->decoding) {
        request->decoding->resumes = true;
        request_suspend(request, on_timeout, DECODING_TIMEOUT);
    }
    return NULL;
}
