/* One-time tokens, by which `orch ui -authenticate` signs a browser in without putting a lasting secret in an address.
 * They live in the leader's memory alone. */
#include "api/login/one_time.h"

#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/routes/acl.h"
#include "base/os/clock.h"
#include "server/server.h"

#define LIFETIME (10 * MINUTE)

enum {
    MOST_TOKENS = 1000,
    LARGEST_BODY = 4096, /* anyone may ask */
};

/* Neither secret is kept: one is known by its digest, and the other can be had only with it. */
typedef struct {
    char *digest, *accessor;
    Id salt, masked_secret;
    int64_t expiry_ns; /* monotonic */
} OneTimeToken;

struct OneTimeTokens {
    VEC(OneTimeToken) list; /* at most one for each accessor */
};

typedef struct {
    Record record;
    char *secret;
} ExchangeBody;

static const Type exchange_body_type = TYPE(ExchangeBody, FIELD(ExchangeBody, secret, STRING, 0, "OneTimeSecretID"));

/* Doing it twice gives the secret back. */
static Id mask(Id secret, const char *one_time_secret, Id salt)
{
    Id pad = secret_derive(one_time_secret, salt);
    for (size_t at = 0; at < sizeof secret.bytes; at++)
        secret.bytes[at] ^= pad.bytes[at];
    return secret;
}

static void forget(OneTimeTokens *tokens, size_t position)
{
    free(tokens->list.items[position].digest);
    free(tokens->list.items[position].accessor);
    vec_remove(&tokens->list, position);
}

/* Forgets those that have expired, and that of the accessor, which may be NULL. */
static OneTimeTokens *tokens_without(Api *api, const char *accessor)
{
    OneTimeTokens *tokens = api->one_time_tokens = api->one_time_tokens ?: NEW(OneTimeTokens);
    int64_t now_ns = clock_monotonic_ns();
    for (size_t at = tokens->list.count; at-- > 0;)
        if (tokens->list.items[at].expiry_ns <= now_ns || text_equal(tokens->list.items[at].accessor, accessor))
            forget(tokens, at);
    return tokens;
}

void one_time_tokens_free(OneTimeTokens *tokens)
{
    if (!tokens)
        return;
    while (tokens->list.count)
        forget(tokens, tokens->list.count - 1);
    vec_free(&tokens->list);
    free(tokens);
}

static Error *issue(Request *request)
{
    TRY(acl_check_enabled(request));
    const AclToken *owner = request->rights->token;
    const char *given = text_or_empty(exchange_secret(request->exchange));
    Id secret;
    if (!owner || !id_parse(given, &secret))
        return error_new(ERROR_DENIED, "Permission denied: the request carries no ACL token of a person's");
    OneTimeTokens *tokens = tokens_without(request->api, owner->accessor);
    if (tokens->list.count == MOST_TOKENS)
        return error_new(ERROR_UNAVAILABLE, "the limit of %d one-time tokens are unused; try again later", MOST_TOKENS);
    IdText one_time = id_format(id_new());
    Id salt = id_new();
    vec_push(&tokens->list, (OneTimeToken){secret_digest(one_time.text), xstrdup(owner->accessor), salt,
                                           mask(secret, one_time.text, salt), clock_monotonic_ns() + LIFETIME});
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_object(json, "OneTimeToken");
    json_put_string(json, "OneTimeSecretID", one_time.text);
    json_put_string(json, "AccessorID", owner->accessor);
    json_put_string(json, "ExpiresAt", time_format(clock_unix_ns() + LIFETIME).text);
    json_end_object(json);
    json_end_object(json);
    exchange_set_header(request->exchange, "Cache-Control", "no-store");
    return request_reply_json(request);
}

static Error *redeem(Request *request)
{
    AUTO_RECORD ExchangeBody *body = NULL;
    TRY(acl_check_enabled(request));
    size_t size;
    exchange_body(request->exchange, &size);
    if (size > LARGEST_BODY)
        return error_new(ERROR_INVALID, "this request may have at most %d bytes", LARGEST_BODY);
    TRY(request_record(request, &exchange_body_type, &body));
    AUTO_FREE char *digest = secret_digest(text_or_empty(body->secret));
    OneTimeTokens *tokens = tokens_without(request->api, NULL);
    VEC_EACH (each, &tokens->list) {
        const AclToken *token = text_equal(each.digest, digest) ? state_acl_token(request->state, each.accessor) : NULL;
        if (!token || state_token_has_expired(request->state, token, server_now(request->server).steady_ns))
            continue;
        JsonWriter *json = &request->json;
        json_begin_object(json);
        json_put_object(json, "Token");
        json_put_string(json, "SecretID", ID_TEXT(mask(each.masked_secret, body->secret, each.salt)));
        record_write_members(json, &acl_token_type, token);
        json_end_object(json);
        json_end_object(json);
        forget(tokens, each_at);
        exchange_set_header(request->exchange, "Cache-Control", "no-store");
        return request_reply_json(request);
    }
    return error_new(ERROR_DENIED, "Permission denied: the one-time token is used up, or has expired; ask for another");
}

const Route one_time_token_routes[] = {
    {"PUT", "/v1/acl/token/onetime", ON_SERVER, "known", ABOUT_CLUSTER, issue},
    {"PUT", "/v1/acl/token/onetime/exchange", ON_SERVER, "", ABOUT_CLUSTER, redeem},
    {0},
};
