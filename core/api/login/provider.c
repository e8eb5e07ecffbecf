/* Fetches and caches an issuer's keys, checks claims, and makes the requests of OIDC's authorization code flow. */
#include "api/login/provider.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <sys/mman.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "net/http/client.h"
#include "net/http/url.h"

#define REFRESH_AFTER (5 * MINUTE)
#define KEPT_WHILE_AWAY HOUR
/* Anyone can send a JWT with an unknown key, and that must not become a flood at the issuer. */
#define BETWEEN_FETCHES (2 * SECOND)
#define DEFAULT_CLOCK_LEEWAY MINUTE
#define LIFE_WITHOUT_EXPIRY (150 * SECOND)

enum {
    TIMEOUT_MS = 10000,
    LARGEST_ANSWER = 1 << 20,
    SHA256_BYTES = 32,
};

void provider_clear(Provider *provider)
{
    record_unref(provider->method);
    public_keys_free(&provider->keys);
    json_decref(provider->document);
}

static Error *ask(const Provider *provider, HttpRequest request, json_t **answer)
{
    const AuthConfig *config = provider->method->config;
    AUTO_FREE char *listed = strings_join(&config->discovery_authorities, "\n");
    AUTO_FREE char *authorities = xasprintf("%s\n%s", text_or_empty(config->jwks_authority), listed);
    AUTO_CLOSE int fd = memfd_create("authorities", MFD_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot make a file in memory");
    TRY(fd_write_all(fd, "the authorities", authorities, strlen(authorities)));
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    request.ca_file = text_equal(authorities, "\n") ? NULL : path;
    request.timeout_ms = TIMEOUT_MS;
    request.body_limit = LARGEST_ANSWER;
    request.cancelled = provider->cancelled;

    AUTO_RESPONSE HttpResponse response = {0};
    TRY_WRAP(http_send_once(&request, &response), "%s", request.url);
    *answer = json_loadb(buf_text(&response.body), response.body.size, 0, NULL);
    if (response.status != 200)
        return error_new(ERROR_DENIED, "%s answered with status %d (%.64s)", request.url, response.status,
                         text_or(json_member_text(*answer, "error"), "no reason"));
    return json_is_object(*answer) ? NULL : error_new(ERROR_DENIED, "%s did not answer with JSON", request.url);
}

static Error *fetch_keys(Provider *provider)
{
    const AuthConfig *config = provider->method->config;
    AUTO_JSON json_t *document = NULL;
    AUTO_JSON json_t *set = NULL;
    AUTO_PUBLIC_KEYS PublicKeys keys = {0};
    Discovery discovery = {.jwks_url = config->jwks_url};
    const char *issuer = config->discovery_url;
    if (!text_is_empty(issuer)) {
        AUTO_FREE char *url = xasprintf("%.*s/.well-known/openid-configuration",
                                        (int)strlen(issuer) - text_ends_with(issuer, "/"), issuer);
        TRY(ask(provider, (HttpRequest){.url = url}, &document));
        TRY_WRAP(discovery_read(document, issuer, &discovery), "%s", url);
    }
    VEC_EACH (pem, &config->public_keys)
        TRY(public_keys_add_pem(&keys, pem));
    if (!keys.count) {
        TRY(ask(provider, (HttpRequest){.url = discovery.jwks_url}, &set));
        TRY_WRAP(public_keys_add_jwks(&keys, set), "%s", discovery.jwks_url);
    }
    public_keys_free(&provider->keys);
    json_decref(provider->document);
    provider->keys = keys;
    keys = (PublicKeys){0};
    provider->document = TAKE(document);
    provider->discovery = discovery;
    provider->fetched_ns = clock_monotonic_ns();
    return NULL;
}

/* The cause of a failure goes to the log, since whoever asks may be a stranger. */
static Error *ensure_keys(Provider *provider, int64_t oldest_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    bool is_due = !provider->keys.count || now_ns - provider->fetched_ns >= oldest_ns;
    if (is_due && (!provider->tried_ns || now_ns - provider->tried_ns >= BETWEEN_FETCHES)) {
        log_failure(LEVEL_WARN, "acl", error_wrap(fetch_keys(provider), "auth method %s", provider->method->name));
        provider->tried_ns = clock_monotonic_ns();
    }
    if (provider->keys.count && now_ns - provider->fetched_ns < KEPT_WHILE_AWAY)
        return NULL;
    return error_new(ERROR_UNAVAILABLE, "cannot get the keys of auth method \"%s\"; the leader's log says why",
                     provider->method->name);
}

static double seconds(int64_t duration_ns)
{
    return (double)MAX(duration_ns, 0) / SECOND;
}

static Error *check_times(const json_t *claims, const AuthConfig *config)
{
    const json_t *expiry = json_object_get(claims, "exp"), *start = json_object_get(claims, "nbf"),
                 *issued = json_object_get(claims, "iat");
    if ((expiry && !json_is_number(expiry)) || (start && !json_is_number(start)) || (issued && !json_is_number(issued)))
        return error_new(ERROR_DENIED, "the JWT's exp, nbf and iat must be numbers");
    double now = seconds(clock_unix_ns()), leeway = seconds(config->clock_leeway_ns ?: DEFAULT_CLOCK_LEEWAY);
    double begins = MAX(json_number_value(start), json_number_value(issued));
    double ends = expiry ? json_number_value(expiry) : begins + seconds(LIFE_WITHOUT_EXPIRY);
    if (now >= ends + leeway + seconds(config->expiry_leeway_ns))
        return error_new(ERROR_DENIED, "the JWT has expired%s", expiry ? "" : ", for lack of an exp claim");
    if (now < begins - leeway - seconds(config->not_before_leeway_ns))
        return error_new(ERROR_DENIED, "the JWT is not valid yet");
    return NULL;
}

static Error *check_parties(const Provider *provider, const Jwt *jwt)
{
    const AuthConfig *config = provider->method->config;
    const char *issuer = text_or_empty(jwt_claim(jwt, "iss"));
    if (config->issuers.count ? !strings_contain(&config->issuers, issuer)
                              : provider->document && !text_equal(issuer, provider->discovery.issuer))
        return error_new(ERROR_DENIED, "the JWT's issuer is not the auth method's");
    bool is_for_us = !config->audiences.count;
    VEC_EACH (audience, &config->audiences)
        is_for_us = is_for_us || jwt_has_audience(jwt, audience);
    return is_for_us ? NULL : error_new(ERROR_DENIED, "the JWT's audience is not among the auth method's");
}

Error *provider_verify(Provider *provider, const char *token, json_t **claims)
{
    const AuthConfig *config = provider->method->config;
    AUTO_JWT Jwt jwt = {0};
    TRY(jwt_parse(token, &jwt));
    TRY(ensure_keys(provider, REFRESH_AFTER));
    AUTO_ERROR Error *error = jwt_check_signature(&jwt, &provider->keys, &config->algorithms);
    if (error && error->code == ERROR_NOT_FOUND) {
        /* The issuer may have a new key. */
        error_free(TAKE(error));
        error = ensure_keys(provider, 0) ?: jwt_check_signature(&jwt, &provider->keys, &config->algorithms);
    }
    if (error)
        return error_new(ERROR_DENIED, "%s", error->message);
    TRY(check_times(jwt.claims, config));
    TRY(check_parties(provider, &jwt));
    *claims = json_incref(jwt.claims);
    return NULL;
}

static Error *ensure_endpoints(Provider *provider)
{
    TRY(ensure_keys(provider, REFRESH_AFTER));
    if (provider->discovery.authorization_url && provider->discovery.token_url)
        return NULL;
    return error_new(ERROR_FAILED, "the OIDC provider names no authorization_endpoint or no token_endpoint");
}

static void add_parameter(Buf *query, const char *name, const char *value)
{
    buf_printf(query, "&%s=", name);
    url_add_encoded(query, value);
}

static bool uses_pkce(const Provider *provider)
{
    const AuthConfig *config = provider->method->config;
    return config->uses_pkce || !config->client_secret || provider->discovery.offers_pkce;
}

Error *provider_auth_url(Provider *provider, const OidcFlow *flow, Buf *url)
{
    const AuthConfig *config = provider->method->config;
    TRY(ensure_endpoints(provider));
    AUTO_BUF Buf scopes = {0};
    buf_add_text(&scopes, "openid");
    VEC_EACH (scope, &config->scopes)
        if (!text_equal(scope, "openid"))
            buf_printf(&scopes, " %s", scope);
    const char *base = provider->discovery.authorization_url;
    buf_printf(url, "%s%cresponse_type=code", base, strchr(base, '?') ? '&' : '?');
    add_parameter(url, "client_id", config->client_id);
    add_parameter(url, "redirect_uri", flow->redirect_uri);
    add_parameter(url, "scope", buf_text(&scopes));
    add_parameter(url, "state", flow->state);
    add_parameter(url, "nonce", flow->nonce);
    if (!uses_pkce(provider))
        return NULL;
    unsigned char challenge[SHA256_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, flow->code_verifier, strlen(flow->code_verifier), challenge) < 0)
        abort();
    buf_add_text(url, "&code_challenge_method=S256&code_challenge=");
    base64url_encode(url, challenge, sizeof challenge);
    return NULL;
}

static void add_basic_authorization(StringMap *headers, const char *user, const char *password)
{
    AUTO_BUF Buf pair = {0};
    AUTO_BUF Buf header = {0};
    url_add_encoded(&pair, user);
    buf_add_char(&pair, ':');
    url_add_encoded(&pair, password);
    buf_add_text(&header, "Basic ");
    base64_encode(&header, pair.data, pair.size);
    string_map_set(headers, "Authorization", buf_text(&header));
}

static Error *request_tokens(const Provider *provider, const OidcFlow *flow, json_t **tokens)
{
    const char *client_id = provider->method->config->client_id;
    AUTO_BUF Buf form = {0};
    AUTO_STRING_MAP StringMap headers = {0};
    string_map_set(&headers, "Content-Type", "application/x-www-form-urlencoded");
    buf_add_text(&form, "grant_type=authorization_code");
    add_parameter(&form, "code", flow->code);
    add_parameter(&form, "redirect_uri", flow->redirect_uri);
    if (uses_pkce(provider))
        add_parameter(&form, "code_verifier", flow->code_verifier);
    if (flow->client_secret && !provider->discovery.wants_secret_in_body) {
        add_basic_authorization(&headers, client_id, flow->client_secret);
    } else {
        add_parameter(&form, "client_id", client_id);
        if (flow->client_secret)
            add_parameter(&form, "client_secret", flow->client_secret);
    }
    return ask(provider,
               (HttpRequest){"POST", provider->discovery.token_url, headers, form.data, .body_size = form.size},
               tokens);
}

static Error *add_user_info(const Provider *provider, const char *access_token, json_t *claims)
{
    if (provider->method->config->skips_user_info || !provider->discovery.user_info_url || !access_token)
        return NULL;
    if (strpbrk(access_token, "\r\n"))
        return error_new(ERROR_DENIED, "the OIDC provider's access token is malformed");
    AUTO_FREE char *bearer = xasprintf("Bearer %s", access_token);
    AUTO_STRING_MAP StringMap headers = {0};
    AUTO_JSON json_t *info = NULL;
    string_map_set(&headers, "Authorization", bearer);
    TRY(ask(provider, (HttpRequest){.url = provider->discovery.user_info_url, .headers = headers}, &info));
    if (!text_equal(json_member_text(info, "sub"), json_member_text(claims, "sub")))
        return error_new(ERROR_DENIED, "the user info is about another subject than the ID token");
    json_object_update_missing(claims, info);
    return NULL;
}

Error *provider_redeem(Provider *provider, const OidcFlow *flow, json_t **claims)
{
    const char *client_id = provider->method->config->client_id;
    AUTO_JSON json_t *tokens = NULL;
    TRY(ensure_endpoints(provider));
    if (!text_is_empty(flow->issuer) && !text_equal(flow->issuer, provider->discovery.issuer))
        return error_new(ERROR_DENIED, "the code comes from another issuer than the auth method's");
    TRY(request_tokens(provider, flow, &tokens));
    TRY_WRAP(provider_verify(provider, text_or_empty(json_member_text(tokens, "id_token")), claims), "the ID token");
    if (!json_is_or_has_text(json_object_get(*claims, "aud"), client_id) ||
        !text_equal(text_or(json_member_text(*claims, "azp"), client_id), client_id))
        return error_new(ERROR_DENIED, "the ID token's audience is another client");
    if (!text_equal(json_member_text(*claims, "nonce"), flow->nonce))
        return error_new(ERROR_DENIED, "the ID token's nonce is that of another sign-in");
    return add_user_info(provider, json_member_text(tokens, "access_token"), *claims);
}
