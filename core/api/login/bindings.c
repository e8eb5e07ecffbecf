/* Maps claims to names, matches binding rules against those, and fills them into text. */
#include "api/login/bindings.h"

#include "api/filter/filter.h"
#include "base/os/log.h"
#include "model/record/record_json.h"

/* What a selector sees. */
typedef struct {
    Record record;
    StringMap values;
    Value *lists;
} MappedClaims;

/* clang-format off */
static const Type mapped_claims_type = TYPE(MappedClaims,
    FIELD(MappedClaims, values, STRING_MAP, 0, "value"),
    FIELD(MappedClaims, lists, VALUE, 0, "list"));
/* clang-format on */

/* A name that starts with a slash is a JSON pointer (RFC 6901). */
static const json_t *find_claim(const json_t *claims, const char *name)
{
    if (*name != '/')
        return json_object_get(claims, name);
    while (claims && *name++ == '/') {
        AUTO_BUF Buf step = {0};
        for (; *name && *name != '/'; name++) {
            bool is_escape = name[0] == '~' && (name[1] == '0' || name[1] == '1');
            buf_add(&step, is_escape && name[1] == '1' ? "/" : name, 1);
            name += is_escape;
        }
        claims = json_is_array(claims) ? json_array_get(claims, strtoul(buf_text(&step), NULL, 10))
                                       : json_object_get(claims, buf_text(&step));
    }
    return claims;
}

static Error *claim_text(const json_t *claim, const char *name, char **text)
{
    if (json_is_object(claim) || json_is_array(claim))
        return error_new(ERROR_DENIED, "the claim \"%s\" has a list or an object where text is expected", name);
    bool is_literal = json_is_number(claim) || json_is_boolean(claim);
    *text = is_literal ? json_dumps(claim, JSON_ENCODE_ANY) : xstrdup(text_or_empty(json_string_value(claim)));
    return NULL;
}

static Error *map_list(const json_t *claim, const char *name, Value *list)
{
    size_t count = json_is_array(claim) ? json_array_size(claim) : claim && !json_is_null(claim);
    for (size_t at = 0; at < count; at++) {
        AUTO_FREE char *text = NULL;
        TRY(claim_text(json_is_array(claim) ? json_array_get(claim, at) : claim, name, &text));
        value_append(list, value_string(text));
    }
    return NULL;
}

/* An absent claim is empty. `claims` may be NULL. */
static Error *map_claims(const AuthConfig *config, const json_t *claims, MappedClaims *mapped)
{
    VEC_EACH (pair, &config->claim_names) {
        AUTO_FREE char *text = NULL;
        TRY(claim_text(find_claim(claims, pair.key), pair.key, &text));
        string_map_set(&mapped->values, pair.value, text);
    }
    mapped->lists = value_new(VALUE_MAP);
    VEC_EACH (pair, &config->list_claim_names) {
        Value *list = value_new(VALUE_LIST);
        value_set(mapped->lists, pair.value, list);
        TRY(map_list(find_claim(claims, pair.key), pair.key, list));
    }
    return NULL;
}

static Error *interpolate(const char *format, const AuthMethod *method, const MappedClaims *mapped, Buf *out)
{
    format = text_or_empty(format);
    for (const char *start; (start = strstr(format, "${"));) {
        const char *end = strchr(start, '}');
        if (!end)
            return error_new(ERROR_INVALID, "a \"${\" is not closed");
        AUTO_FREE char *inside = xmemdup(start + 2, (size_t)(end - start - 2)), *name = text_trimmed(inside);
        const char *claim = text_after(name, "value.");
        const char *value = claim                                  ? string_map_get(&mapped->values, claim)
                            : text_equal(name, "auth_method_name") ? method->name
                            : text_equal(name, "auth_method_type") ? method->kind
                                                                   : NULL;
        if (!value)
            return error_new(ERROR_INVALID,
                             "${%s} is unknown; use auth_method_name, auth_method_type, or value.NAME with a name from "
                             "the auth method's ClaimMappings",
                             name);
        buf_add(out, format, (size_t)(start - format));
        buf_add_text(out, value);
        format = end + 1;
    }
    buf_add_text(out, format);
    return NULL;
}

static Error *check_format(const char *format, const AuthMethod *method)
{
    AUTO_RECORD MappedClaims *mapped = record_new(&mapped_claims_type);
    AUTO_BUF Buf text = {0};
    TRY(map_claims(method->config, NULL, mapped));
    return interpolate(format, method, mapped, &text);
}

Error *token_name_validate(const AuthMethod *method)
{
    return error_wrap(check_format(method->token_name_format, method), "TokenNameFormat");
}

Error *binding_rule_validate(const BindingRule *rule, const AuthMethod *method)
{
    bool manages = text_equal(rule->bind_type, "management");
    if (!manages && !text_equal(rule->bind_type, "role") && !text_equal(rule->bind_type, "policy"))
        return error_new(ERROR_INVALID, "BindType: \"%s\" is not role, policy or management",
                         text_or_empty(rule->bind_type));
    if (manages != text_is_empty(rule->bind_name))
        return error_new(ERROR_INVALID, "BindName: a rule for a role or a policy needs one, and no other has one");
    AUTO_FILTER Filter *filter = NULL;
    TRY_WRAP(filter_parse(rule->selector, &mapped_claims_type, &filter), "Selector");
    return error_wrap(check_format(rule->bind_name, method), "BindName");
}

/* A role or a policy that does not exist is passed over. */
static Error *apply_rule(const State *state, const AuthMethod *method, const BindingRule *rule,
                         const MappedClaims *mapped, AclToken *token)
{
    AUTO_FILTER Filter *filter = NULL;
    AUTO_BUF Buf text = {0};
    bool matches;
    TRY(filter_parse(rule->selector, &mapped_claims_type, &filter));
    TRY(filter_matches(filter, mapped, &matches));
    if (!matches)
        return NULL;
    TRY(interpolate(rule->bind_name, method, mapped, &text));
    const char *name = buf_text(&text);
    if (text_equal(rule->bind_type, "management"))
        token->kind = TOKEN_MANAGEMENT;
    else if (text_equal(rule->bind_type, "role"))
        acl_links_add_role(&token->roles, state_acl_role_named(state, name));
    else if (state_acl_policy(state, name) && !strings_contain(&token->policies, name))
        strings_add(&token->policies, name);
    return NULL;
}

Error *bindings_apply(const State *state, const AuthMethod *method, const json_t *claims, AclToken *token)
{
    AUTO_RECORD MappedClaims *mapped = record_new(&mapped_claims_type);
    TRY(map_claims(method->config, claims, mapped));
    if (method->config->logs_claims) {
        AUTO_FREE char *all = json_dumps(claims, JSON_COMPACT), *seen = record_to_json(mapped, false);
        log_info("acl", "auth method %s got the claims %s, which its rules see as %s", method->name, all, seen);
    }
    TREE_EACH (BindingRule, rule, &state->tables[TABLE_BINDING_RULES])
        if (text_equal(rule->method, method->name))
            TRY_WRAP(apply_rule(state, method, rule, mapped, token), "binding rule %s", rule->id);
    if (token->kind == TOKEN_MANAGEMENT) {
        strings_free(&token->policies);
        records_free(&token->roles);
    } else if (!token->policies.count && !token->roles.count) {
        return error_new(ERROR_DENIED, "no binding rule of auth method \"%s\" gives these claims a role or a policy",
                         method->name);
    }
    AUTO_BUF Buf name = {0};
    TRY(interpolate(method->token_name_format, method, mapped, &name));
    token->name = buf_take(&name);
    return NULL;
}
