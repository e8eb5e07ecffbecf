/* Reads a snapshot into a state of its own, and writes its rows. */
#include "api/request/saved_state.h"

#include "api/filter/filter.h"
#include "api/request/views.h"
#include "state/acl.h"
#include "state/snapshot.h"

static const struct {
    const char *name;
    Table table;
    const Type *type, *shown; /* the second, if it is less than a filter sees */
} lists[] = {
    {"Jobs", TABLE_JOBS, &job_type, NULL},
    {"Allocs", TABLE_ALLOCS, &alloc_view_type, &alloc_stub_type},
    {"Deployments", TABLE_DEPLOYMENTS, &deployment_type, NULL},
    {"Evals", TABLE_EVALS, &eval_type, NULL},
    {"Nodes", TABLE_NODES, &node_view_type, NULL},
    {"NodePools", TABLE_POOLS, &node_pool_type, NULL},
    {"Namespaces", TABLE_NAMESPACES, &namespace_type, NULL},
    {"Quotas", TABLE_QUOTAS, &quota_type, NULL},
    {"Variables", TABLE_VARIABLES, &variable_type, NULL},
    {"ACLPolicies", TABLE_ACL_POLICIES, &acl_policy_type, NULL},
    {"ACLRoles", TABLE_ACL_ROLES, &acl_role_type, NULL},
    {"ACLTokens", TABLE_ACL_TOKENS, &acl_token_type, NULL},
};

static Error *write_list(JsonWriter *json, const State *state, size_t list, const Filter *filter)
{
    json_put_array(json, lists[list].name);
    TREE_EACH (const void, row, &state->tables[lists[list].table]) {
        RowView room;
        const void *view = row_view(state, lists[list].table, row, &room);
        bool matches = true;
        TRY(filter_matches(filter, view, &matches));
        if (matches)
            record_write_json_as(json, lists[list].shown ?: lists[list].type, view);
    }
    json_end_array(json);
    return NULL;
}

Error *saved_state_write(JsonWriter *json, const Buf *snapshot, const char *filter_text)
{
    AUTO_STATE State *state = state_new();
    TRY(snapshot_read(snapshot->data, snapshot->size, state));
    AUTO_ERROR Error *first_misfit = NULL;
    bool fits_any = false;
    json_begin_object(json);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        AUTO_FILTER Filter *filter = NULL;
        AUTO_ERROR Error *misfit = filter_parse(filter_text, lists[list].type, &filter);
        fits_any |= !misfit;
        if (!misfit)
            TRY(write_list(json, state, list, filter));
        first_misfit = first_misfit ?: TAKE(misfit);
    }
    json_end_object(json);
    return fits_any ? NULL : TAKE(first_misfit);
}
