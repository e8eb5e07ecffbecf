/* The rows for signing in: auth methods, which say whose JWTs are believed, and the rules that give those rights. */
#pragma once

#include "model/cluster/variable.h"

/* What the API shows in place of a client secret. */
#define REDACTED "redacted"

typedef struct {
    Record record;
    Strings public_keys; /* PEM */
    char *jwks_url, *jwks_authority, *discovery_url;
    Strings discovery_authorities;
    char *client_id;
    Variable *client_secret; /* sealed, with the one item CLIENT_SECRET_ITEM; may be NULL */
    bool uses_pkce, skips_user_info, logs_claims;
    Strings scopes, audiences, issuers, redirect_uris, algorithms;
    int64_t expiry_leeway_ns, not_before_leeway_ns, clock_leeway_ns;
    StringMap claim_names, list_claim_names; /* from a claim or a JSON pointer, to its name in rules */
} AuthConfig;
#define CLIENT_SECRET_ITEM "secret"

typedef struct {
    Record record;
    char *name;
    char *kind; /* "JWT" or "OIDC" */
    char *locality, *token_name_format;
    int64_t token_ttl_ns;
    bool is_default;
    AuthConfig *config;
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} AuthMethod;

typedef struct {
    Record record;
    char *id, *description, *method, *selector;
    char *bind_type; /* "role", "policy" or "management" */
    char *bind_name;
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} BindingRule;

extern const Type auth_config_type, auth_method_type, auth_method_stub_type, binding_rule_type;

static inline bool auth_method_is_oidc(const AuthMethod *method)
{
    return text_equal(method->kind, "OIDC");
}
