/* Routes for policies and roles. */
#include "api/acl/policy.h"
#include "api/request/access.h"
#include "api/request/listing.h"
#include "api/request/named_rows.h"
#include "api/routes/acl.h"

Error *acl_check_enabled(const Request *request)
{
    return request->config->acl.enabled
               ? NULL
               : error_new(ERROR_INVALID, "ACL support disabled: turn it on with acl { enabled = true }");
}

Error *acl_list(Request *request, Table table)
{
    TRY(acl_check_enabled(request));
    return list_table(request, &(ListOptions){.table = table});
}

Error *acl_check_found(const Request *request, Table table, const char *kind, const void *row)
{
    TRY(acl_check_enabled(request));
    if (!row || !rights_show_row(request->rights, table, row))
        TRY(rights_demand(request->rights, "management", NULL, NULL));
    return row ? NULL : error_new(ERROR_NOT_FOUND, "ACL %s not found: there is no \"%s\"", kind, request->argument);
}

bool acl_waits(Request *request, Table table)
{
    return request_waits(request, request->state->table_index[table], TABLE_BIT(table));
}

Error *acl_reply_row(Request *request, Table table, const char *kind, const void *row)
{
    if (acl_waits(request, table))
        return NULL;
    TRY(acl_check_found(request, table, kind, row));
    return request_reply_record(request, row);
}

static Error *list_policies(Request *request)
{
    return acl_list(request, TABLE_ACL_POLICIES);
}

static Error *list_own_policies(Request *request)
{
    TRY(acl_check_enabled(request));
    request_set_index(request, request->state->index);
    return listing_start(request, &(ListOptions){TABLE_ACL_POLICIES, .rows = &request->rights->policies});
}

static Error *get_policy(Request *request)
{
    return acl_reply_row(request, TABLE_ACL_POLICIES, "policy", state_acl_policy(request->state, request->argument));
}

static Error *settle_workload(AclPolicy *policy)
{
    const AclWorkload *workload = policy->workload;
    if (!workload)
        return NULL;
    const char *const parts[] = {workload->namespace_name, workload->job_id, workload->group, workload->task};
    static const char *const names[] = {"Namespace", "JobID", "Group", "Task"};
    for (size_t at = 1; at < COUNT_OF(parts); at++)
        if (!text_is_empty(parts[at]) && text_is_empty(parts[at - 1]))
            return error_new(ERROR_INVALID, "JobACL: a %s needs a %s", names[at], names[at - 1]);
    if (text_is_empty(workload->namespace_name))
        record_replace(&policy->workload, NULL);
    return NULL;
}

static Error *put_policy(Request *request)
{
    AUTO_RECORD AclPolicy *policy = NULL;
    TRY(acl_check_enabled(request));
    TRY(named_row_read(request, &acl_policy_type, &policy));
    TRY(name_validate("policy", policy->name, policy->description));
    if (text_equal(policy->name, "self") && !state_acl_policy(request->state, policy->name))
        return error_new(ERROR_INVALID,
                         "Name: /v1/acl/policy/self lists a token's own policies, so choose another name");
    TRY(settle_workload(policy));
    TRY(policy_parse(text_or_empty(policy->source), strlen(text_or_empty(policy->source)), &policy->rules));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .policy = policy}, NULL);
}

static Error *delete_policy(Request *request)
{
    AclPolicy *policy = state_acl_policy(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_ACL_POLICIES, "policy", policy));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .policy = policy, .remove = true}, NULL);
}

static Error *list_roles(Request *request)
{
    return acl_list(request, TABLE_ACL_ROLES);
}

static Error *get_role(Request *request)
{
    return acl_reply_row(request, TABLE_ACL_ROLES, "role", state_acl_role(request->state, request->argument));
}

static Error *get_role_by_name(Request *request)
{
    return acl_reply_row(request, TABLE_ACL_ROLES, "role", state_acl_role_named(request->state, request->argument));
}

Error *acl_reply_stored(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    return request_reply_record(request, outcome->row);
}

static Error *put_role(Request *request)
{
    AUTO_RECORD AclRole *role = NULL;
    TRY(acl_check_enabled(request));
    TRY(named_row_read(request, &acl_role_type, &role));
    TRY(name_validate("role", role->name, role->description));
    if (!role->policies.count)
        return error_new(ERROR_INVALID, "Policies: a role needs at least one");
    request_note_name(request, role->name);
    bool replaces = !text_is_empty(role->id);
    if (replaces)
        TRY(acl_check_found(request, TABLE_ACL_ROLES, "role", state_acl_role(request->state, role->id)));
    else
        text_set(&role->id, ID_TEXT(id_new()));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .role = role, .replaces = replaces},
                          acl_reply_stored);
}

static Error *delete_role(Request *request)
{
    AclRole *role = state_acl_role(request->state, request->argument);
    TRY(acl_check_found(request, TABLE_ACL_ROLES, "role", role));
    return request_submit(request, &(EditAcl){RECORD_OF(edit_acl_type), .role = role, .remove = true}, NULL);
}

const Route acl_policy_routes[] = {
    {"GET", "/v1/acl/policies", ON_SERVER, "known", ABOUT_CLUSTER, list_policies},
    {"GET", "/v1/acl/policy/self", ON_SERVER, "known", ABOUT_CLUSTER, list_own_policies},
    {"GET", "/v1/acl/policy/*", ON_SERVER, "known", ABOUT_CLUSTER, get_policy},
    {"PUT", "/v1/acl/policy/*", ON_SERVER, "management", ABOUT_CLUSTER, put_policy},
    {"DELETE", "/v1/acl/policy/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_policy},
    {"GET", "/v1/acl/roles", ON_SERVER, "known", ABOUT_CLUSTER, list_roles},
    {"GET", "/v1/acl/role/*", ON_SERVER, "known", ABOUT_CLUSTER, get_role},
    {"GET", "/v1/acl/role/name/*", ON_SERVER, "known", ABOUT_CLUSTER, get_role_by_name},
    {"PUT", "/v1/acl/role", ON_SERVER, "management", ABOUT_CLUSTER, put_role},
    {"PUT", "/v1/acl/role/*", ON_SERVER, "management", ABOUT_CLUSTER, put_role},
    {"DELETE", "/v1/acl/role/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_role},
    {0},
};
