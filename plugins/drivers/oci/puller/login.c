/* Answers a registry's challenge. */
#include "drivers/oci/puller/login.h"

#include <ctype.h>

#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    ANSWER_MAX_BYTES = 1 << 20,
    HTTP_OK = 200,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
};

static char *read_name(const char **at)
{
    *at += strspn(*at, ", \t");
    size_t length = strcspn(*at, ", \t=");
    char *name = orch_format("%.*s", (int)length, *at);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    *at += length + strspn(*at + length, " \t");
    return name;
}

static char *read_value(const char **at)
{
    const char *next = *at + strspn(*at, " \t");
    char *value = orch_allocated(calloc(strlen(next) + 1, 1)), *end = value;
    bool is_quoted = *next == '"';
    for (next += is_quoted; *next && !strchr(is_quoted ? "\"" : ", \t", *next); next++)
        *end++ = *(is_quoted && *next == '\\' && next[1] ? ++next : next);
    *at = next + (*next == '"');
    return value;
}

void challenges_parse(const char *header, json_t *challenges)
{
    json_t *parameters = NULL;
    for (const char *at = header; *at;) {
        ORCH_AUTO_FREE char *name = read_name(&at);
        if (*at != '=') {
            json_object_set_new_nocheck(challenges, name, parameters = json_object());
            continue;
        }
        at++;
        ORCH_AUTO_FREE char *value = read_value(&at);
        json_object_set_new_nocheck(parameters, name, json_string_nocheck(value));
    }
}

static json_t *read_answer(HttpResponse *response, OrchCall *call)
{
    OrchLocalCall quiet = orch_local_call(call->cancel_fd(call));
    size_t size;
    ORCH_AUTO_FREE char *text = stream_read_all(&response->body, &quiet.call, "the answer", ANSWER_MAX_BYTES, &size);
    return text ? json_loadb(text, size, 0, NULL) : NULL;
}

/* Only the registry's own form of an error is repeated, since a redirect may have led anywhere. */
char *refusal_explain(HttpResponse *response, OrchCall *call)
{
    json_auto_t *answer = read_answer(response, call);
    const json_t *error = json_array_get(json_object_get(answer, "errors"), 0);
    const char *reason =
        *orch_json_text(error, "message") ? orch_json_text(error, "message") : orch_json_text(error, "code");
    return orch_format("HTTP %ld%s%.200s", response->status, *reason ? ", " : "", reason);
}

static char *basic_authorization(const json_t *credentials)
{
    const char *user = orch_json_text(credentials, "username"), *password = orch_json_text(credentials, "password");
    ORCH_AUTO_FREE char *pair = orch_format("%s:%s", user, password);
    gnutls_datum_t encoded;
    if ((!*user && !*password) ||
        gnutls_base64_encode2(&(gnutls_datum_t){(uint8_t *)pair, (unsigned)strlen(pair)}, &encoded) < 0)
        return NULL;
    char *authorization = orch_format("Basic %.*s", (int)encoded.size, encoded.data);
    gnutls_free(encoded.data);
    return authorization;
}

static void add_parameter(OrchStrings *query, const char *name, const char *value)
{
    char *escaped = orch_allocated(curl_easy_escape(NULL, value, 0));
    if (*value)
        orch_strings_add(query, "%s=%s", name, escaped);
    curl_free(escaped);
}

static char *token_query(const json_t *challenge, const char *refresh_token, const char *repository)
{
    ORCH_AUTO_STRINGS OrchStrings query = {0};
    ORCH_AUTO_FREE char *scope = orch_format("repository:%s:pull", repository);
    ORCH_AUTO_STRINGS OrchStrings scopes = orch_split(orch_json_text(challenge, "scope"), " ");
    add_parameter(&query, "service", orch_json_text(challenge, "service"));
    for (size_t i = 0; i < (scopes.count ?: 1); i++)
        add_parameter(&query, "scope", scopes.count ? scopes.items[i] : scope);
    if (*refresh_token) {
        orch_strings_add_pair(&query, "grant_type=refresh_token", "client_id=orch");
        add_parameter(&query, "refresh_token", refresh_token);
    }
    return orch_join(&query, "&");
}

static char *fetch_token(OrchCall *call, const HttpSettings *settings, const json_t *challenge,
                         const json_t *credentials, const char *repository)
{
    const char *realm = orch_json_text(challenge, "realm"),
               *refresh_token = orch_json_text(credentials, "identitytoken");
    if (credentials && !settings->insecure && http_is_exposed(realm)) {
        orch_fail(call, ORCH_DENIED, "the registry wants the login sent to \"%.200s\", which is not HTTPS", realm);
        return NULL;
    }
    ORCH_AUTO_FREE char *query = token_query(challenge, refresh_token, repository),
                        *basic = basic_authorization(credentials);
    ORCH_AUTO_FREE char *url = orch_format("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query);
    const HttpRequest request =
        *refresh_token ? (HttpRequest){realm, .form = query} : (HttpRequest){url, .authorization = basic};
    AUTO_RESPONSE HttpResponse *response = http_send(call, settings, &request, NULL);
    if (response && response->status != HTTP_OK) {
        ORCH_AUTO_FREE char *reason = refusal_explain(response, call);
        bool is_busy = response->status == HTTP_TOO_MANY_REQUESTS || response->status >= HTTP_SERVER_ERROR;
        orch_fail(call, is_busy ? ORCH_UNAVAILABLE : ORCH_DENIED, "%.200s refused %s (%s)", realm,
                  credentials ? "the login" : "a token without a login", reason);
        return NULL;
    }
    json_auto_t *answer = response ? read_answer(response, call) : NULL;
    const char *token =
        *orch_json_text(answer, "token") ? orch_json_text(answer, "token") : orch_json_text(answer, "access_token");
    if (response && !*token)
        orch_fail(call, ORCH_FAILED, "%.200s answered with no token", realm);
    return *token ? orch_format("Bearer %s", token) : NULL;
}

char *login_authorize(OrchCall *call, const HttpSettings *settings, const json_t *challenges, const json_t *credentials,
                      const char *repository)
{
    const json_t *bearer = json_object_get(challenges, "bearer");
    if (bearer)
        return fetch_token(call, settings, bearer, credentials, repository);
    char *basic = json_object_get(challenges, "basic") ? basic_authorization(credentials) : NULL;
    if (!basic)
        orch_fail(call, ORCH_DENIED,
                  credentials
                      ? "the registry wants a kind of login that the node has no credentials for"
                      : "the registry wants a login; give the task an `auth` block, or set the oci plugin's `auth`");
    return basic;
}
