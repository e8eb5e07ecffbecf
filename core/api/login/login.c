/* Routes that turn a JWT, or a visit to an OIDC provider, into a token. Anyone may call them, so all that takes time is
 * done on workers, behind a short queue for each auth method.
 *
 * Nothing is kept for an OIDC sign-in that has only begun. Its state carries its deadline and a MAC, and its nonce and
 * PKCE verifier are MACs of that. The key is in this server's memory, as are the states that have been used. */
#include "api/login/login.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

#include "api/login/bindings.h"
#include "api/login/provider.h"
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/routes/acl.h"
#include "base/os/clock.h"
#include "model/record/record_json.h"
#include "server/server.h"

#define TIME_TO_SIGN_IN (10 * MINUTE)

enum {
    LARGEST_BODY = JWT_MAX_BYTES + 4096,
    MOST_WAITING = 128, /* for one auth method */
    MAC_BYTES = 32,
};

typedef struct {
    Provider provider; /* the workers', while any login waits */
    int waiting;
} Queue;

struct Logins {
    Workers *workers;
    VEC(Queue *) queues;
    List under_way;
    Strings used_states; /* in the order of their use */
    unsigned char key[MAC_BYTES];
    bool stopped;
};

typedef struct {
    Record record;
    char *method, *token, *redirect_uri, *client_nonce, *state, *code, *issuer;
} LoginBody;

/* clang-format off */
static const Type login_body_type = TYPE(LoginBody,
    FIELD(LoginBody, method, STRING, 0, "AuthMethodName"),
    FIELD(LoginBody, token, STRING, 0, "LoginToken"),
    FIELD(LoginBody, redirect_uri, STRING, 0, "RedirectURI"),
    FIELD(LoginBody, client_nonce, STRING, 0, "ClientNonce"),
    FIELD(LoginBody, state, STRING, 0, "State"),
    FIELD(LoginBody, code, STRING, 0, "Code"),
    FIELD(LoginBody, issuer, STRING, 0, "Iss"));
/* clang-format on */

typedef struct {
    Link link;
    Work work;
    Logins *logins;
    Queue *queue;
    Server *server;
    Exchange *exchange;
    LoginBody *body;
    StringMap client_secret;
    Buf url;        /* the result is this, */
    json_t *claims; /* or this */
    atomic_bool cancelled;
} Login;

/* Binds a text to the sign-in: to its method, its address and the nonce that only its client knows. */
static char *mac_of(const Logins *logins, const LoginBody *body, const char *purpose, const char *text)
{
    const char *parts[] = {purpose, text, body->method, body->redirect_uri, body->client_nonce};
    AUTO_BUF Buf input = {0};
    for (size_t at = 0; at < COUNT_OF(parts); at++)
        buf_add_terminated(&input, parts[at]);
    unsigned char mac[MAC_BYTES];
    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, logins->key, sizeof logins->key, input.data, input.size, mac) < 0)
        abort();
    Buf encoded = {0};
    base64url_encode(&encoded, mac, sizeof mac);
    return buf_take(&encoded);
}

static char *signed_state(const Logins *logins, const LoginBody *body, const char *head)
{
    AUTO_FREE char *mac = mac_of(logins, body, "state", head);
    return xasprintf("%s.%s", head, mac);
}

static bool is_past_deadline(const char *state)
{
    return strtoll(state, NULL, 10) < clock_boot_ns();
}

static Error *check_state(const Logins *logins, const LoginBody *body)
{
    const char *state = text_or_empty(body->state);
    AUTO_FREE char *head = xmemdup(state, strcspn(state, ".")), *expected = signed_state(logins, body, head);
    if (strlen(state) != strlen(expected) || gnutls_memcmp(state, expected, strlen(expected)) != 0)
        return error_new(ERROR_DENIED, "the state is not this sign-in's, or the leader has changed; sign in again");
    if (is_past_deadline(state))
        return error_new(ERROR_DENIED, "the sign-in took too long; sign in again");
    if (strings_contain(&logins->used_states, state))
        return error_new(ERROR_DENIED, "the state has been used already; sign in again");
    return NULL;
}

static Error *use_state(Logins *logins, const LoginBody *body)
{
    TRY(check_state(logins, body));
    while (logins->used_states.count && is_past_deadline(logins->used_states.items[0])) {
        free(logins->used_states.items[0]);
        vec_remove(&logins->used_states, 0);
    }
    strings_add(&logins->used_states, body->state);
    return NULL;
}

static Error *run(Work *work)
{
    Login *login = CONTAINER_OF(work, Login, work);
    const LoginBody *body = login->body;
    Provider *provider = &login->queue->provider;
    provider->cancelled = &login->cancelled;
    if (!auth_method_is_oidc(provider->method))
        return provider_verify(provider, body->token, &login->claims);
    AUTO_FREE char *nonce = mac_of(login->logins, body, "nonce", body->state);
    AUTO_FREE char *verifier = mac_of(login->logins, body, "verifier", body->state);
    OidcFlow flow = {body->redirect_uri,
                     body->state,
                     nonce,
                     verifier,
                     body->code,
                     body->issuer,
                     string_map_get(&login->client_secret, CLIENT_SECRET_ITEM)};
    return body->code ? provider_redeem(provider, &flow, &login->claims)
                      : provider_auth_url(provider, &flow, &login->url);
}

/* A token that is on its way through the log. */
typedef struct {
    Exchange *exchange;
    IdText secret;
} Grant;

/* Answers with one string, and the members of the token if there is one. */
static void reply(Exchange *exchange, const char *key, const char *text, const AclToken *token)
{
    AUTO_BUF Buf body = {0};
    JsonWriter json = {.out = &body};
    json_begin_object(&json);
    json_put_string(&json, key, text);
    if (token)
        record_write_members(&json, &acl_token_type, token);
    json_end_object(&json);
    exchange_set_header(exchange, "Cache-Control", "no-store");
    exchange_reply_buf(exchange, 200, "application/json", &body);
}

static void on_stored(void *context, Outcome *outcome)
{
    AUTO_FREE Grant *grant = context;
    if (outcome->refusal)
        exchange_fail_with(grant->exchange, TAKE(outcome->refusal));
    else
        reply(grant->exchange, "SecretID", grant->secret.text, outcome->row);
}

static Error *give_token(Login *login)
{
    const State *state = server_state(login->server);
    const AuthMethod *method = login->queue->provider.method, *present = state_auth_method(state, method->name);
    if (!present || present->modify_index != method->modify_index)
        return error_new(ERROR_UNAVAILABLE, "the auth method has just been changed; sign in again");
    if (auth_method_is_oidc(method))
        TRY(use_state(login->logins, login->body));
    AUTO_RECORD AclToken *token = record_new(&acl_token_type);
    TRY(bindings_apply(state, method, login->claims, token));
    Grant *grant = NEW(Grant);
    *grant = (Grant){login->exchange, id_format(id_new())};
    acl_token_begin(token, grant->secret.text);
    token->global = text_equal(method->locality, "global");
    token->expiry_ns = saturating_add(token->create_time_ns, method->token_ttl_ns);
    server_submit(login->server, &(EditAcl){RECORD_OF(edit_acl_type), .token = token}, on_stored, grant);
    return NULL;
}

static void queue_free(Queue *queue)
{
    provider_clear(&queue->provider);
    free(queue);
}

static void free_if_finished(Logins *logins)
{
    if (!logins->stopped || logins->under_way.first)
        return;
    VEC_EACH (queue, &logins->queues)
        queue_free(queue);
    vec_free(&logins->queues);
    strings_free(&logins->used_states);
    free(logins);
}

static void done(Work *work, Error *error)
{
    AUTO_FREE Login *login = CONTAINER_OF(work, Login, work);
    if (!error && login->cancelled)
        error = error_new(ERROR_UNAVAILABLE, "the sign-in was broken off");
    if (!error && login->claims)
        error = give_token(login);
    else if (!error)
        reply(login->exchange, "AuthURL", buf_text(&login->url), NULL);
    if (error)
        exchange_fail_with(login->exchange, error);
    login->queue->waiting--;
    link_remove(&login->link);
    record_unref(login->body);
    string_map_free(&login->client_secret);
    buf_free(&login->url);
    json_decref(login->claims);
    free_if_finished(login->logins);
}

void logins_stop(Logins *logins)
{
    if (!logins)
        return;
    for (Link *link = logins->under_way.first; link; link = link->next)
        CONTAINER_OF(link, Login, link)->cancelled = true;
    logins->stopped = true;
    workers_close(logins->workers);
    free_if_finished(logins);
}

static Logins *logins_of(const Request *request)
{
    Api *api = request->api;
    if (!api->logins) {
        api->logins = NEW(Logins);
        api->logins->workers = workers_new(api->loop, NULL, NULL);
        random_bytes(api->logins->key, sizeof api->logins->key);
    }
    return api->logins;
}

/* Drops the queues of methods that have changed or gone, with what they have cached. */
static Queue *queue_for(Logins *logins, const State *state, const AuthMethod *method)
{
    Queue *found = NULL;
    for (size_t at = logins->queues.count; at--;) {
        Queue *queue = logins->queues.items[at];
        if (queue->provider.method == method) {
            found = queue;
        } else if (!queue->waiting &&
                   queue->provider.method != state_auth_method(state, queue->provider.method->name)) {
            queue_free(queue);
            vec_remove(&logins->queues, at);
        }
    }
    if (!found) {
        found = NEW(Queue);
        found->provider.method = record_ref(method);
        vec_push(&logins->queues, found);
    }
    return found;
}

static Error *start(Request *request, const LoginBody *body, const AuthMethod *method)
{
    static const WorkKind kind = {"signing in", WORK_SESSION, 0, run, done, NULL};
    Logins *logins = logins_of(request);
    Queue *queue = queue_for(logins, request->state, method);
    if (queue->waiting >= MOST_WAITING)
        return error_new(ERROR_UNAVAILABLE, "too many are signing in with \"%s\"; try again", method->name);
    AUTO_STRING_MAP StringMap secret = {0};
    if (body->code && method->config->client_secret)
        TRY(server_open_variable(request->server, method->config->client_secret, &secret));
    Login *login = NEW(Login);
    login->logins = logins;
    login->queue = queue;
    login->server = request->server;
    login->exchange = request_take(request);
    login->body = record_ref(body);
    string_map_merge(&login->client_secret, &secret);
    queue->waiting++;
    list_append(&logins->under_way, &login->link);
    workers_submit(logins->workers, &login->work, &kind, method->name);
    return NULL;
}

static Error *read_body(Request *request, const char *kind, LoginBody **body, const AuthMethod **method)
{
    TRY(acl_check_enabled(request));
    size_t size;
    exchange_body(request->exchange, &size);
    if (size > LARGEST_BODY)
        return error_new(ERROR_INVALID, "a request to sign in may have at most %d bytes", LARGEST_BODY);
    TRY(request_record(request, &login_body_type, body));
    *method = state_auth_method(request->state, (*body)->method);
    if (!*method || !text_equal((*method)->kind, kind))
        return error_new(ERROR_INVALID, "AuthMethodName: there is no %s auth method \"%.128s\"", kind,
                         text_or_empty((*body)->method));
    request_note_name(request, (*method)->name);
    if (!auth_method_is_oidc(*method))
        return text_is_empty((*body)->token) ? error_new(ERROR_INVALID, "LoginToken: it is missing") : NULL;
    if (text_is_empty((*body)->client_nonce))
        return error_new(ERROR_INVALID, "ClientNonce: it is missing");
    if (!(*body)->redirect_uri || !strings_contain(&(*method)->config->redirect_uris, (*body)->redirect_uri))
        return error_new(ERROR_INVALID, "RedirectURI: \"%.256s\" is not among the auth method's AllowedRedirectURIs",
                         text_or_empty((*body)->redirect_uri));
    return NULL;
}

static Error *log_in(Request *request)
{
    AUTO_RECORD LoginBody *body = NULL;
    const AuthMethod *method;
    TRY(read_body(request, "JWT", &body, &method));
    return start(request, body, method);
}

static Error *begin_oidc(Request *request)
{
    AUTO_RECORD LoginBody *body = NULL;
    const AuthMethod *method;
    TRY(read_body(request, "OIDC", &body, &method));
    AUTO_FREE char *head = xasprintf("%" PRId64 "_%s", clock_boot_ns() + TIME_TO_SIGN_IN, ID_TEXT(id_new()));
    free(TAKE(body->code));
    free(body->state);
    body->state = signed_state(logins_of(request), body, head);
    return start(request, body, method);
}

static Error *complete_oidc(Request *request)
{
    AUTO_RECORD LoginBody *body = NULL;
    const AuthMethod *method;
    TRY(read_body(request, "OIDC", &body, &method));
    if (text_is_empty(body->code))
        return error_new(ERROR_INVALID, "Code: it is missing");
    TRY(check_state(logins_of(request), body));
    return start(request, body, method);
}

const Route login_routes[] = {
    {"PUT", "/v1/acl/login", ON_SERVER, "", ABOUT_CLUSTER, log_in},
    {"PUT", "/v1/acl/oidc/auth-url", ON_SERVER, "", ABOUT_CLUSTER, begin_oidc},
    {"PUT", "/v1/acl/oidc/complete-auth", ON_SERVER, "", ABOUT_CLUSTER, complete_oidc},
    {0},
};
