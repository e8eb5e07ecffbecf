/* The field tables of auth methods and binding rules. Their durations are text in JSON, which their routes read. */
#include "model/cluster/auth_method.h"

#define DURATION_WRITER(name, Struct, member)                                                                          \
    static void name(JsonWriter *json, const void *record)                                                             \
    {                                                                                                                  \
        json_write_string(json, duration_format(((const Struct *)record)->member).text);                               \
    }

DURATION_WRITER(write_token_ttl, AuthMethod, token_ttl_ns)
DURATION_WRITER(write_expiry_leeway, AuthConfig, expiry_leeway_ns)
DURATION_WRITER(write_not_before_leeway, AuthConfig, not_before_leeway_ns)
DURATION_WRITER(write_clock_leeway, AuthConfig, clock_leeway_ns)

static void write_client_secret(JsonWriter *json, const void *record)
{
    json_write_string(json, ((const AuthConfig *)record)->client_secret ? REDACTED : "");
}

/* clang-format off */
const Type auth_config_type = TYPE(AuthConfig,
    FIELD(AuthConfig, public_keys, STRINGS, 1, "JWTValidationPubKeys"),
    FIELD(AuthConfig, jwks_url, STRING, 2, "JWKSURL"),
    FIELD(AuthConfig, jwks_authority, STRING, 3, "JWKSCACert"),
    FIELD(AuthConfig, discovery_url, STRING, 4, "OIDCDiscoveryURL"),
    FIELD(AuthConfig, discovery_authorities, STRINGS, 5, "DiscoveryCaPem"),
    FIELD(AuthConfig, client_id, STRING, 6, "OIDCClientID"),
    FIELD(AuthConfig, client_secret, RECORD, 7, NULL, .type = &variable_type),
    COMPUTED("OIDCClientSecret", write_client_secret),
    COMPUTED("OIDCClientAssertion", NULL),
    FIELD(AuthConfig, uses_pkce, BOOL, 8, "OIDCEnablePKCE"),
    FIELD(AuthConfig, skips_user_info, BOOL, 9, "OIDCDisableUserInfo"),
    FIELD(AuthConfig, scopes, STRINGS, 10, "OIDCScopes"),
    FIELD(AuthConfig, audiences, STRINGS, 11, "BoundAudiences"),
    FIELD(AuthConfig, issuers, STRINGS, 12, "BoundIssuer"),
    FIELD(AuthConfig, redirect_uris, STRINGS, 13, "AllowedRedirectURIs"),
    FIELD(AuthConfig, algorithms, STRINGS, 14, "SigningAlgs"),
    FIELD(AuthConfig, expiry_leeway_ns, DURATION, 15, NULL),
    COMPUTED("ExpirationLeeway", write_expiry_leeway),
    FIELD(AuthConfig, not_before_leeway_ns, DURATION, 16, NULL),
    COMPUTED("NotBeforeLeeway", write_not_before_leeway),
    FIELD(AuthConfig, clock_leeway_ns, DURATION, 17, NULL),
    COMPUTED("ClockSkewLeeway", write_clock_leeway),
    FIELD(AuthConfig, claim_names, STRING_MAP, 18, "ClaimMappings"),
    FIELD(AuthConfig, list_claim_names, STRING_MAP, 19, "ListClaimMappings"),
    FIELD(AuthConfig, logs_claims, BOOL, 20, "VerboseLogging"));

const Type auth_method_type = TYPE(AuthMethod,
    FIELD(AuthMethod, name, STRING, 1, "Name"),
    FIELD(AuthMethod, kind, STRING, 2, "Type"),
    FIELD(AuthMethod, locality, STRING, 3, "TokenLocality"),
    FIELD(AuthMethod, token_name_format, STRING, 4, "TokenNameFormat"),
    FIELD(AuthMethod, token_ttl_ns, DURATION, 5, NULL),
    COMPUTED("MaxTokenTTL", write_token_ttl),
    FIELD(AuthMethod, is_default, BOOL, 6, "Default"),
    FIELD(AuthMethod, config, RECORD, 7, "Config", .type = &auth_config_type, .flags = FIELD_REQUIRED),
    FIELD(AuthMethod, create_time_ns, TIME, 8, "CreateTime"),
    FIELD(AuthMethod, modify_time_ns, TIME, 9, "ModifyTime"),
    FIELD(AuthMethod, create_index, INT, 10, "CreateIndex"),
    FIELD(AuthMethod, modify_index, INT, 11, "ModifyIndex"),
    COMPUTED("Hash", NULL));

const Type auth_method_stub_type = TYPE(AuthMethod,
    FIELD(AuthMethod, name, STRING, 0, "Name"),
    FIELD(AuthMethod, kind, STRING, 0, "Type"),
    FIELD(AuthMethod, is_default, BOOL, 0, "Default"),
    FIELD(AuthMethod, create_index, INT, 0, "CreateIndex"),
    FIELD(AuthMethod, modify_index, INT, 0, "ModifyIndex"));

const Type binding_rule_type = TYPE(BindingRule,
    FIELD(BindingRule, id, STRING, 1, "ID"),
    FIELD(BindingRule, description, STRING, 2, "Description"),
    FIELD(BindingRule, method, STRING, 3, "AuthMethod"),
    FIELD(BindingRule, selector, STRING, 4, "Selector"),
    FIELD(BindingRule, bind_type, STRING, 5, "BindType"),
    FIELD(BindingRule, bind_name, STRING, 6, "BindName"),
    FIELD(BindingRule, create_time_ns, TIME, 7, "CreateTime"),
    FIELD(BindingRule, modify_time_ns, TIME, 8, "ModifyTime"),
    FIELD(BindingRule, create_index, INT, 9, "CreateIndex"),
    FIELD(BindingRule, modify_index, INT, 10, "ModifyIndex"),
    COMPUTED("Hash", NULL));
/* clang-format on */
