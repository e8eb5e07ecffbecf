/* The tables of access control. */
#include "state/acl.h"

#include <inttypes.h>

#include "state/apply.h"

/* clang-format off */
const Type edit_acl_type = TYPE(EditAcl,
    FIELD(EditAcl, policy, RECORD, 1, NULL, .type = &acl_policy_type),
    FIELD(EditAcl, role, RECORD, 2, NULL, .type = &acl_role_type),
    FIELD(EditAcl, token, RECORD, 3, NULL, .type = &acl_token_type),
    FIELD(EditAcl, remove, BOOL, 4, NULL),
    FIELD(EditAcl, replaces, BOOL, 5, NULL),
    FIELD(EditAcl, bootstraps, BOOL, 6, NULL),
    FIELD(EditAcl, reset_index, INT, 7, NULL),
    FIELD(EditAcl, expired, STRINGS, 8, NULL),
    FIELD(EditAcl, method, RECORD, 9, NULL, .type = &auth_method_type, .since = 2),
    FIELD(EditAcl, rule, RECORD, 10, NULL, .type = &binding_rule_type, .since = 2));
/* clang-format on */

AclPolicy *state_acl_policy(const State *state, const char *name)
{
    return tree_find(&state->tables[TABLE_ACL_POLICIES],
                     &(AclPolicy){RECORD_OF(acl_policy_type), .name = (char *)name});
}

AclRole *state_acl_role(const State *state, const char *id)
{
    return tree_find(&state->tables[TABLE_ACL_ROLES], &(AclRole){RECORD_OF(acl_role_type), .id = (char *)id});
}

AclRole *state_acl_role_named(const State *state, const char *name)
{
    TREE_EACH (AclRole, role, &state->tables[TABLE_ACL_ROLES])
        if (text_equal(role->name, name))
            return role;
    return NULL;
}

AclToken *state_acl_token(const State *state, const char *accessor)
{
    return tree_find(&state->tables[TABLE_ACL_TOKENS],
                     &(AclToken){RECORD_OF(acl_token_type), .accessor = (char *)accessor});
}

AclToken *state_acl_token_by_digest(const State *state, const char *digest)
{
    return hash_get_text(&state->tokens_by_digest, text_or_empty(digest));
}

AuthMethod *state_auth_method(const State *state, const char *name)
{
    return tree_find(&state->tables[TABLE_AUTH_METHODS],
                     &(AuthMethod){RECORD_OF(auth_method_type), .name = (char *)name});
}

BindingRule *state_binding_rule(const State *state, const char *id)
{
    return tree_find(&state->tables[TABLE_BINDING_RULES],
                     &(BindingRule){RECORD_OF(binding_rule_type), .id = (char *)id});
}

void index_token(State *state, const Change *change)
{
    const AclToken *before = change->before, *after = change->after;
    if (before)
        hash_remove_text(&state->tokens_by_digest, text_or_empty(before->digest));
    if (after)
        hash_put_text(&state->tokens_by_digest, text_or_empty(after->digest), (void *)after);
}

EditAcl *state_expired_tokens(const State *state, int64_t by_ns)
{
    AUTO_RECORD EditAcl *edit = record_new(&edit_acl_type);
    TREE_EACH (AclToken, token, &state->tables[TABLE_ACL_TOKENS])
        if (edit->expired.count < COMMAND_ROWS && state_token_has_expired(state, token, by_ns))
            strings_add(&edit->expired, token->accessor);
    return edit->expired.count ? TAKE(edit) : NULL;
}

static Error *check_role(const State *state, const AclRole *role)
{
    const AclRole *namesake = state_acl_role_named(state, role->name);
    if (namesake && !text_equal(namesake->id, role->id))
        return error_new(ERROR_INVALID, "a role with the name \"%s\" already exists", role->name);
    VEC_EACH (link, &role->policies)
        if (!state_acl_policy(state, link->name))
            return error_new(ERROR_INVALID, "Policies: cannot find policy \"%s\"", text_or_empty(link->name));
    return NULL;
}

Error *state_check_bootstrap(const State *state, int64_t reset_index)
{
    const AclBootstrap *done = tree_first(&state->tables[TABLE_ACL_BOOTSTRAP]);
    if (done && done->index != reset_index)
        return error_new(ERROR_INVALID, "ACL bootstrap already done (reset index: %" PRId64 ")", done->index);
    return NULL;
}

static Error *check_token(const State *state, const EditAcl *edit)
{
    if (edit->bootstraps)
        TRY(state_check_bootstrap(state, edit->reset_index));
    const AclToken *twin = state_acl_token_by_digest(state, edit->token->digest);
    if (twin && !text_equal(twin->accessor, edit->token->accessor))
        return error_new(ERROR_INVALID, "another token has that secret");
    return NULL;
}

static Error *settle_method(const State *state, AuthMethod *method, const AuthMethod *present)
{
    TREE_EACH (AuthMethod, other, &state->tables[TABLE_AUTH_METHODS])
        if (method->is_default && other->is_default && other != present)
            return error_new(ERROR_INVALID, "Default: auth method \"%s\" is the default already", other->name);
    method->create_time_ns = present ? present->create_time_ns : state->time_ns;
    method->modify_time_ns = state->time_ns;
    return NULL;
}

static Error *settle_rule(const State *state, BindingRule *rule, const BindingRule *present)
{
    if (!state_auth_method(state, rule->method))
        return error_new(ERROR_INVALID, "AuthMethod: it has just been deleted");
    rule->create_time_ns = present ? present->create_time_ns : state->time_ns;
    rule->modify_time_ns = state->time_ns;
    return NULL;
}

static void remove_rules_of(State *state, const AuthMethod *method)
{
    AUTO_RECORDS Records rules = {0};
    TREE_EACH (BindingRule, rule, &state->tables[TABLE_BINDING_RULES])
        if (text_equal(rule->method, method->name))
            vec_push(&rules, record_ref(rule));
    VEC_EACH (rule, &rules)
        state_remove(state, TABLE_BINDING_RULES, rule);
}

/* Gives NULL, and the table of tokens, if the command names no row. */
static void *edited_row(const EditAcl *edit, Table *table)
{
    void *const rows[] = {edit->policy, edit->role, edit->method, edit->rule, edit->token};
    static const Table tables[] = {TABLE_ACL_POLICIES, TABLE_ACL_ROLES, TABLE_AUTH_METHODS, TABLE_BINDING_RULES,
                                   TABLE_ACL_TOKENS};
    size_t at = 0;
    while (!rows[at] && at + 1 < COUNT_OF(rows))
        at++;
    *table = tables[at];
    return rows[at];
}

Error *apply_edit_acl(State *state, EditAcl *edit, Outcome *outcome)
{
    Table table;
    void *row = edited_row(edit, &table);
    if (!row) {
        VEC_EACH (accessor, &edit->expired)
            if (state_acl_token(state, accessor))
                state_remove(state, table, state_acl_token(state, accessor));
        return NULL;
    }
    const void *present = tree_find(&state->tables[table], row);
    if (!present && (edit->remove || edit->replaces))
        return error_new(ERROR_NOT_FOUND, "not found: it has just been deleted");
    if (edit->remove) {
        if (table == TABLE_AUTH_METHODS)
            remove_rules_of(state, present);
        state_remove(state, table, present);
        return NULL;
    }
    TRY(table == TABLE_ACL_ROLES       ? check_role(state, row)
        : table == TABLE_ACL_TOKENS    ? check_token(state, edit)
        : table == TABLE_AUTH_METHODS  ? settle_method(state, row, present)
        : table == TABLE_BINDING_RULES ? settle_rule(state, row, present)
                                       : NULL);
    if (edit->bootstraps)
        state_put(state, TABLE_ACL_BOOTSTRAP,
                  record_clone(&(AclBootstrap){RECORD_OF(acl_bootstrap_type), .index = state->index}));
    state_put(state, table, record_ref(row_stamped(state, row, present)));
    outcome->row = record_ref(row);
    return NULL;
}
