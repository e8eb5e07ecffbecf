/* Look-ups in the tables of access control, and the command that changes them. */
#pragma once

#include "model/cluster/acl.h"
#include "model/cluster/auth_method.h"
#include "state/state.h"

#define ACL_TABLES (TABLE_BIT(TABLE_ACL_POLICIES) | TABLE_BIT(TABLE_ACL_ROLES) | TABLE_BIT(TABLE_ACL_TOKENS))

/* Writes or removes one of the rows, or else removes expired tokens. */
typedef struct EditAcl {
    Record record;
    AclPolicy *policy;
    AclRole *role;
    AclToken *token;
    AuthMethod *method; /* its binding rules are removed with it */
    BindingRule *rule;
    bool remove;
    bool replaces;   /* refuse unless the row is there, so that no update brings back what was just deleted */
    bool bootstraps; /* refuse if that was done before, unless at `reset_index` */
    int64_t reset_index;
    Strings expired; /* accessors */
} EditAcl;
extern const Type edit_acl_type;

/* Each gives NULL for what is not there. */
AclPolicy *state_acl_policy(const State *state, const char *name);
AclRole *state_acl_role(const State *state, const char *id);
AclRole *state_acl_role_named(const State *state, const char *name);
AclToken *state_acl_token(const State *state, const char *accessor);
AclToken *state_acl_token_by_digest(const State *state, const char *digest);
AuthMethod *state_auth_method(const State *state, const char *name);
BindingRule *state_binding_rule(const State *state, const char *id);

/* The command that removes the next batch of tokens that had expired by then, or NULL. */
EditAcl *state_expired_tokens(const State *state, int64_t by_ns);
/* An error if the first token has been given out, unless that was at this index. */
MUST_USE Error *state_check_bootstrap(const State *state, int64_t reset_index);

static inline bool state_token_has_expired(const State *state, const AclToken *token, int64_t steady_ns)
{
    return token->expiry_ns && state_steady_time_of(state, token->expiry_ns, token->create_index) <= steady_ns;
}
