/* Gathers the policies of a token, of a task, or of someone with neither. */
#include "server/holders.h"

#include "api/acl/jwt.h"
#include "api/acl/secrets.h"
#include "base/os/clock.h"
#include "model/job/identities.h"

static void add_policy(const State *state, const char *name, Rights *rights)
{
    const AclPolicy *policy = state_acl_policy(state, name);
    if (policy && !records_find(&rights->policies, name))
        vec_push(&rights->policies, record_ref(policy));
}

void holder_of_task(const State *state, const AgentConfig *config, const Alloc *alloc, const char *task, Rights *rights)
{
    rights->alloc = record_ref(alloc);
    rights->task = xstrdup(text_or_empty(task));
    rights->shared_variables = &config->server.shared_variables;
    if (config->acl.enabled)
        TREE_EACH (AclPolicy, policy, &state->tables[TABLE_ACL_POLICIES])
            if (workload_includes(policy->workload, alloc, task))
                vec_push(&rights->policies, record_ref(policy));
}

static Error *find_by_workload_token(const State *state, const AgentConfig *config, const char *secret, Id id,
                                     Rights *rights)
{
    const Alloc *alloc = state_alloc(state, id);
    const Node *node = alloc && !alloc_has_ended(alloc) ? state_node(state, alloc->node_id) : NULL;
    if (node && workload_token_is_for(secret, node->secret, id, "")) {
        rights->alloc = record_ref(alloc);
        return NULL;
    }
    for (size_t at = 0; node && at < alloc_group(alloc)->tasks.count; at++) {
        const char *task = alloc_group(alloc)->tasks.items[at]->name;
        if (workload_token_is_for(secret, node->secret, id, task)) {
            holder_of_task(state, config, alloc, task, rights);
            return NULL;
        }
    }
    return error_new(ERROR_DENIED, "Permission denied: the token is not that of a task that runs");
}

static Error *find_by_jwt(const State *state, const AgentConfig *config, const char *secret, Rights *rights)
{
    AUTO_JWT Jwt jwt = {0};
    TRY(jwt_parse(secret, &jwt));
    Id id;
    const char *key_id = json_string_value(json_object_get(jwt.header, "kid"));
    const RootKey *key = key_id && id_parse(key_id, &id) ? root_keys_find(&state_cluster(state)->root_keys, id) : NULL;
    if (!key)
        return error_new(ERROR_DENIED, "the JWT is not signed by a key of this cluster");
    TRY(jwt_verify(&jwt, &key->modulus, clock_unix_ns()));
    /* Whoever is shown an identity must not be able to act with it here. */
    if (!jwt_has_audience(&jwt, OWN_AUDIENCE) &&
        !text_ends_with(text_or_empty(jwt_claim(&jwt, "sub")), ":" DEFAULT_IDENTITY))
        return error_new(ERROR_DENIED, "the JWT is for another audience than " OWN_AUDIENCE);
    const Alloc *alloc =
        id_parse(text_or_empty(jwt_claim(&jwt, "nomad_allocation_id")), &id) ? state_alloc(state, id) : NULL;
    if (!alloc || alloc_has_ended(alloc))
        return error_new(ERROR_DENIED, "the token is not that of a task that runs");
    holder_of_task(state, config, alloc, jwt_claim(&jwt, "nomad_task"), rights);
    return NULL;
}

Error *holder_find(const State *state, const AgentConfig *config, const char *secret, int64_t now_ns, Rights *rights)
{
    TYPE_EACH_FIELD (field, &rights_type)
        field_clear(rights, field);
    Id alloc_id;
    if (text_is_empty(secret)) {
        add_policy(state, ANONYMOUS_POLICY, rights);
        return NULL;
    }
    if (workload_token_names_alloc(secret, &alloc_id))
        return find_by_workload_token(state, config, secret, alloc_id, rights);
    if (text_looks_like_jwt(secret) && state_cluster(state)) {
        AUTO_ERROR Error *error = find_by_jwt(state, config, secret, rights);
        return error ? error_new(ERROR_DENIED, "Permission denied: %s", error->message) : NULL;
    }
    AUTO_FREE char *digest = secret_digest(secret);
    const AclToken *token = state_acl_token_by_digest(state, digest);
    if (!token || state_token_has_expired(state, token, now_ns))
        return error_new(ERROR_DENIED, "Permission denied: ACL token %s", token ? "expired" : "not found");
    rights->token = record_ref(token);
    VEC_EACH (name, &token->policies)
        add_policy(state, name, rights);
    VEC_EACH (link, &token->roles) {
        const AclRole *role = state_acl_role(state, link->id);
        for (size_t at = 0; role && at < role->policies.count; at++)
            add_policy(state, role->policies.items[at]->name, rights);
    }
    return NULL;
}
