/* Routes for the root keys, and those by which others verify the identities that they sign. */
#include "api/acl/jwt.h"
#include "api/request/route.h"
#include "base/os/clock.h"
#include "server/server.h"

typedef void KeysWriter(JsonWriter *json, const RootKeys *keys, const RootKey *key);

/* A request that waits for a key. */
typedef struct {
    Exchange *exchange;
    const State *state;
    KeysWriter *write;
    bool pretty;
} Asker;

static void answer(void *context, const RootKey *key, Error *error)
{
    AUTO_FREE Asker *asker = context;
    AUTO_BUF Buf body = {0};
    if (error) {
        exchange_fail_with(asker->exchange, error);
        return;
    }
    asker->write(&(JsonWriter){.out = &body, .pretty = asker->pretty}, &state_cluster(asker->state)->root_keys, key);
    exchange_reply_buf(asker->exchange, 200, "application/json", &body);
}

static Asker *asker_new(Request *request, KeysWriter *write)
{
    return xmemdup(&(Asker){request_take(request), request->state, write, request->json.pretty}, sizeof(Asker));
}

static void write_key(JsonWriter *json, const RootKeys *keys, const RootKey *key)
{
    json_begin_object(json);
    record_write_members(json, &root_key_type, key);
    json_put_int(json, "ModifyIndex", key->create_index);
    json_put_string(json, "Algorithm", "aes256-gcm");
    json_put_string(json, "State", root_key_state(keys, key, clock_unix_ns()));
    json_end_object(json);
}

static void write_keys(JsonWriter *json, const RootKeys *keys, const RootKey *active)
{
    (void)active;
    json_begin_array(json);
    VEC_EACH (key, keys)
        write_key(json, keys, key);
    json_end_array(json);
}

static void write_new_key(JsonWriter *json, const RootKeys *keys, const RootKey *key)
{
    json_begin_object(json);
    json_write_key(json, "Key");
    write_key(json, keys, key);
    json_put_int(json, "Index", key->create_index);
    json_end_object(json);
}

static void write_public_keys(JsonWriter *json, const RootKeys *keys, const RootKey *active)
{
    (void)active;
    json_begin_object(json);
    json_put_array(json, "keys");
    VEC_EACH (key, keys) {
        AUTO_BUF Buf modulus = {0};
        base64url_encode(&modulus, key->modulus.data, key->modulus.size);
        json_begin_object(json);
        json_put_string(json, "use", "sig");
        json_put_string(json, "kty", "RSA");
        json_put_string(json, "kid", ID_TEXT(key->id));
        json_put_string(json, "alg", "RS256");
        json_put_string(json, "n", buf_text(&modulus));
        json_put_string(json, "e", JWT_EXPONENT);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static Error *reply_with_keys(Request *request, KeysWriter *write)
{
    if (!request_waits(request, request->state->table_index[TABLE_CLUSTER], TABLE_BIT(TABLE_CLUSTER)))
        server_ensure_key(request->server, answer, asker_new(request, write));
    return NULL;
}

static Error *list_keys(Request *request)
{
    return reply_with_keys(request, write_keys);
}

static Error *get_public_keys(Request *request)
{
    return reply_with_keys(request, write_public_keys);
}

static void put_one_word(JsonWriter *json, const char *key, const char *word)
{
    json_put_array(json, key);
    json_write_string(json, word);
    json_end_array(json);
}

static Error *get_discovery(Request *request)
{
    const char *issuer = request->config->server.oidc_issuer;
    if (!*issuer)
        return error_new(ERROR_NOT_FOUND, "OIDC discovery is off; set server.oidc_issuer to turn it on");
    AUTO_FREE char *keys_url =
        xasprintf("%.*s/.well-known/jwks.json", (int)strlen(issuer) - text_ends_with(issuer, "/"), issuer);
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_string(json, "issuer", issuer);
    json_put_string(json, "jwks_uri", keys_url);
    put_one_word(json, "id_token_signing_alg_values_supported", "RS256");
    put_one_word(json, "response_types_supported", "code");
    put_one_word(json, "subject_types_supported", "public");
    json_end_object(json);
    return request_reply_json(request);
}

static Error *rotate(Request *request)
{
    const char *algorithm = exchange_query(request->exchange, "algo");
    int64_t publish_time_ns = 0;
    TRY(request_int(request, "publish_time", &publish_time_ns));
    if (!text_is_empty(algorithm) && !text_equal(algorithm, "aes256-gcm"))
        return error_new(ERROR_INVALID, "algo: the only one is \"aes256-gcm\"");
    server_rotate_key(request->server, MAX(publish_time_ns, 0), answer, asker_new(request, write_new_key));
    return NULL;
}

static Error *reply_removed(Request *request, Outcome *outcome)
{
    if (outcome->refusal)
        server_reseal_variables(request->server);
    TRY(TAKE(outcome->refusal));
    json_begin_object(&request->json);
    json_put_int(&request->json, "Index", outcome->index);
    json_end_object(&request->json);
    return request_reply_json(request);
}

/* A variable that is encrypted while the removal is on its way through the log would come after it, and be lost. */
static Error *check_encrypts_nothing(const Request *request, Id id)
{
    const RootKeys *keys = &state_cluster(request->state)->root_keys;
    const RootKey *key = root_keys_find(keys, id);
    if (key && key == root_keys_active(keys, clock_unix_ns()))
        return error_new(ERROR_CONFLICT, "key %s is the active one; rotate first", ID_TEXT(id));
    if (key && key == root_keys_active(keys, clock_unix_ns() + MINUTE))
        return error_new(ERROR_CONFLICT, "key %s is about to become the active one; rotate first", ID_TEXT(id));
    return NULL;
}

static Error *remove_key(Request *request)
{
    EditRootKey command = {RECORD_OF(edit_root_key_type)};
    if (!id_parse(request->argument, &command.removed))
        return error_new(ERROR_INVALID, "\"%s\" is not a whole key id", request->argument);
    TRY(request_bool(request, "force", &command.forced));
    TRY(check_encrypts_nothing(request, command.removed));
    return request_submit(request, &command, reply_removed);
}

const Route keyring_routes[] = {
    {"GET", "/.well-known/jwks.json", ON_SERVER, "", ABOUT_CLUSTER, get_public_keys},
    {"GET", "/.well-known/openid-configuration", ON_SERVER, "", ABOUT_CLUSTER, get_discovery},
    {"GET", "/v1/operator/keyring/keys", ON_SERVER, "operator:keyring-read|operator:write", ABOUT_CLUSTER, list_keys},
    {"PUT", "/v1/operator/keyring/rotate", ON_SERVER, "operator:keyring-rotate|operator:write", ABOUT_CLUSTER, rotate},
    {"DELETE", "/v1/operator/keyring/key/*", ON_SERVER, "operator:keyring-delete|operator:write", ABOUT_CLUSTER,
     remove_key},
    {0},
};
