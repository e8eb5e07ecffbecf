/* Routes for auth methods and binding rules. An update keeps what its body leaves out. */
#include <strings.h>

#include "api/acl/jwks.h"
#include "api/login/bindings.h"
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/listing.h"
#include "api/request/named_rows.h"
#include "api/routes/acl.h"
#include "server/server.h"

/* No namespace can have this name, so no variable's items open as a client secret. */
#define SECRETS_OWNER "auth method"

/* In any letter case, as records are read. */
static const json_t *member(json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value)
    {
        if (strcasecmp(key, name) == 0 && !json_is_null(value))
            return value;
    }
    return NULL;
}

static Error *read_duration(json_t *object, const char *name, int64_t *duration_ns)
{
    const json_t *given = member(object, name);
    if (given && !json_is_integer(given) && !json_is_string(given))
        return error_new(ERROR_INVALID, "%s: it is a duration, such as \"10m\"", name);
    *duration_ns = json_integer_value(given);
    return json_string_length(given) ? error_wrap(duration_parse(json_string_value(given), duration_ns), "%s", name)
                                     : NULL;
}

static Error *seal_client_secret(const Request *request, AuthMethod *method, const AuthMethod *present,
                                 const char *secret)
{
    if (text_is_empty(secret))
        return NULL;
    if (text_equal(secret, REDACTED)) {
        method->config->client_secret = present ? record_ref(present->config->client_secret) : NULL;
        return method->config->client_secret
                   ? NULL
                   : error_new(ERROR_INVALID, "OIDCClientSecret: \"" REDACTED "\" keeps a stored one, and none is");
    }
    AUTO_STRING_MAP StringMap items = {0};
    string_map_set(&items, CLIENT_SECRET_ITEM, secret);
    method->config->client_secret =
        record_clone(&(Variable){RECORD_OF(variable_type), SECRETS_OWNER, .path = method->name});
    return server_seal_variable(request->server, method->config->client_secret, &items);
}

/* Reads what the field tables only write. */
static Error *read_computed(const Request *request, AuthMethod *method, const AuthMethod *present)
{
    AUTO_JSON json_t *body = NULL;
    TRY(request_json(request, &body));
    TRY(read_duration(body, "MaxTokenTTL", &method->token_ttl_ns));
    if (present && !member(body, "Default"))
        method->is_default = present->is_default;
    if (!method->config)
        return NULL;
    json_t *config = (json_t *)member(body, "Config");
    if (member(config, "OIDCClientAssertion"))
        return error_new(ERROR_UNSUPPORTED, "OIDCClientAssertion: orch has none; use OIDCClientSecret, or PKCE alone");
    TRY(read_duration(config, "ExpirationLeeway", &method->config->expiry_leeway_ns));
    TRY(read_duration(config, "NotBeforeLeeway", &method->config->not_before_leeway_ns));
    TRY(read_duration(config, "ClockSkewLeeway", &method->config->clock_leeway_ns));
    return seal_client_secret(request, method, present, json_string_value(member(config, "OIDCClientSecret")));
}

static Error *validate_config(const AuthConfig *config, bool is_oidc)
{
    bool discovers = !text_is_empty(config->discovery_url), fetches = !text_is_empty(config->jwks_url);
    if (is_oidc && (!discovers || text_is_empty(config->client_id) || !config->redirect_uris.count))
        return error_new(ERROR_INVALID, "OIDC needs OIDCDiscoveryURL, OIDCClientID and AllowedRedirectURIs");
    if (discovers + fetches + (config->public_keys.count > 0) != 1)
        return error_new(ERROR_INVALID, "give exactly one of JWTValidationPubKeys, JWKSURL and OIDCDiscoveryURL");
    const char *url = discovers ? config->discovery_url : config->jwks_url;
    if (!config->public_keys.count && !url_is_http(url))
        return error_new(ERROR_INVALID, "\"%s\" is not an https or http address", url);
    AUTO_PUBLIC_KEYS PublicKeys keys = {0};
    VEC_EACH (pem, &config->public_keys)
        TRY_WRAP(public_keys_add_pem(&keys, pem), "JWTValidationPubKeys[%zu]", keys.count);
    VEC_EACH (name, &config->algorithms)
        TRY_WRAP(jwt_check_algorithm(name), "SigningAlgs");
    return NULL;
}

static Error *validate_method(const AuthMethod *method, const AclConfig *limits)
{
    TRY(name_validate("method", method->name, NULL));
    if (!auth_method_is_oidc(method) && !text_equal(method->kind, "JWT"))
        return error_new(ERROR_INVALID, "Type: \"%s\" is neither JWT nor OIDC", text_or_empty(method->kind));
    if (!text_equal(method->locality, "local") && !text_equal(method->locality, "global"))
        return error_new(ERROR_INVALID, "TokenLocality: \"%s\" is neither local nor global", method->locality);
    if (method->token_ttl_ns < limits->token_min_ttl_ns || method->token_ttl_ns > limits->token_max_ttl_ns)
        return error_new(
            ERROR_INVALID, "MaxTokenTTL: token_min_expiration_ttl and token_max_expiration_ttl allow from %s to %s",
            duration_format(limits->token_min_ttl_ns).text, duration_format(limits->token_max_ttl_ns).text);
    if (!method->config)
        return error_new(ERROR_INVALID, "Config: an auth method needs one");
    TRY_WRAP(validate_config(method->config, auth_method_is_oidc(method)), "Config");
    return token_name_validate(method);
}

static Error *put_method(Request *request)
{
    AUTO_RECORD AuthMethod *method = NULL;
    TRY(acl_check_enabled(request));
    TRY(named_row_read(request, &auth_method_type, &method));
    const AuthMethod *present = state_auth_method(request->state, method->name);
    if (*request->argument)
        TRY(acl_check_found(request, TABLE_AUTH_METHODS, "auth method", present));
    TRY(read_computed(request, method, present));
    record_inherit(method, present);
    record_inherit(method, &(AuthMethod){RECORD_OF(auth_method_type), .locality = "local",
                                         .token_name_format = DEFAULT_TOKEN_NAME});
    if (present && !method->token_ttl_ns)
        method->token_ttl_ns = present->token_ttl_ns;
    TRY(validate_method(method, &request->config->acl));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .method = method, .replaces = present},
                          acl_reply_stored);
}

/* Anyone may ask, so it takes no filter, which could probe the settings. */
static Error *list_methods(Request *request)
{
    TRY(acl_check_enabled(request));
    if (acl_waits(request, TABLE_AUTH_METHODS))
        return NULL;
    json_begin_array(&request->json);
    TREE_EACH (AuthMethod, method, &request->state->tables[TABLE_AUTH_METHODS])
        record_write_json_as(&request->json, &auth_method_stub_type, method);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *get_method(Request *request)
{
    return acl_reply_row(request, TABLE_AUTH_METHODS, "auth method",
                         state_auth_method(request->state, request->argument));
}

static Error *delete_method(Request *request)
{
    AuthMethod *method = state_auth_method(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_AUTH_METHODS, "auth method", method));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .method = method, .remove = true}, NULL);
}

/* An empty selector matches everybody, so an update that has none keeps the present one. */
static Error *keep_unmentioned(const Request *request, BindingRule *rule, const BindingRule *present)
{
    AUTO_JSON json_t *body = NULL;
    TRY(request_json(request, &body));
    TYPE_EACH_FIELD (field, &binding_rule_type)
        if (present && field->kind == FIELD_STRING && field_is_empty(rule, field) && !member(body, field->json))
            text_set(field_in(rule, field), *(char **)field_in(present, field));
    if (present && text_is_empty(rule->method))
        text_set(&rule->method, present->method);
    return NULL;
}

static Error *put_rule(Request *request)
{
    AUTO_RECORD BindingRule *rule = NULL;
    TRY(acl_check_enabled(request));
    TRY(named_row_read(request, &binding_rule_type, &rule));
    const BindingRule *present = state_binding_rule(request->state, rule->id);
    if (text_is_empty(rule->id))
        text_set(&rule->id, ID_TEXT(id_new()));
    else
        TRY(acl_check_found(request, TABLE_BINDING_RULES, "binding rule", present));
    TRY(keep_unmentioned(request, rule, present));
    const AuthMethod *method = state_auth_method(request->state, rule->method);
    if (!method)
        return error_new(ERROR_INVALID, "AuthMethod: there is no \"%s\"", text_or_empty(rule->method));
    TRY(binding_rule_validate(rule, method));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .rule = rule, .replaces = present},
                          acl_reply_stored);
}

static Error *list_rules(Request *request)
{
    return acl_list(request, TABLE_BINDING_RULES);
}

static Error *get_rule(Request *request)
{
    return acl_reply_row(request, TABLE_BINDING_RULES, "binding rule",
                         state_binding_rule(request->state, request->argument));
}

static Error *delete_rule(Request *request)
{
    BindingRule *rule = state_binding_rule(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_BINDING_RULES, "binding rule", rule));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .rule = rule, .remove = true}, NULL);
}

const Route auth_method_routes[] = {
    {"GET", "/v1/acl/auth-methods", ON_SERVER, "", ABOUT_CLUSTER, list_methods},
    {"GET", "/v1/acl/auth-method/*", ON_SERVER, "management", ABOUT_CLUSTER, get_method},
    {"PUT", "/v1/acl/auth-method", ON_SERVER, "management", ABOUT_CLUSTER, put_method},
    {"PUT", "/v1/acl/auth-method/*", ON_SERVER, "management", ABOUT_CLUSTER, put_method},
    {"DELETE", "/v1/acl/auth-method/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_method},
    {"GET", "/v1/acl/binding-rules", ON_SERVER, "management", ABOUT_CLUSTER, list_rules},
    {"GET", "/v1/acl/binding-rule/*", ON_SERVER, "management", ABOUT_CLUSTER, get_rule},
    {"PUT", "/v1/acl/binding-rule", ON_SERVER, "management", ABOUT_CLUSTER, put_rule},
    {"PUT", "/v1/acl/binding-rule/*", ON_SERVER, "management", ABOUT_CLUSTER, put_rule},
    {"DELETE", "/v1/acl/binding-rule/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_rule},
    {0},
};
