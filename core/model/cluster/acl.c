/* The field tables of access control. */
#include "model/cluster/acl.h"

const char *const realm_names[] = {"namespace", "variables", "host_volume", "node_pool", "node", "agent",
                                   "operator",  "quota",     "plugin",      "sentinel",  NULL};
const char *const acl_token_kind_names[] = {"client", "management", NULL};

static void write_expiry(JsonWriter *json, const void *record)
{
    const AclToken *token = record;
    if (token->expiry_ns)
        json_write_string(json, time_format(token->expiry_ns).text);
    else
        json_write_null(json);
}

static void write_lifetime(JsonWriter *json, const void *record)
{
    const AclToken *token = record;
    json_write_string(json, token->expiry_ns ? duration_format(token->expiry_ns - token->create_time_ns).text : "");
}

/* clang-format off */
const Type acl_rule_type = TYPE(AclRule,
    FIELD(AclRule, realm, ENUM, 1, NULL, .names = realm_names),
    FIELD(AclRule, name, STRING, 2, NULL),
    FIELD(AclRule, path, STRING, 3, NULL),
    FIELD(AclRule, capabilities, STRINGS, 4, NULL));

static const Type acl_workload_type = TYPE(AclWorkload,
    FIELD(AclWorkload, namespace_name, STRING, 1, "Namespace"),
    FIELD(AclWorkload, job_id, STRING, 2, "JobID"),
    FIELD(AclWorkload, group, STRING, 3, "Group"),
    FIELD(AclWorkload, task, STRING, 4, "Task"));

const Type acl_policy_type = TYPE(AclPolicy,
    FIELD(AclPolicy, name, STRING, 1, "Name"),
    FIELD(AclPolicy, description, STRING, 2, "Description"),
    FIELD(AclPolicy, source, STRING, 3, "Rules"),
    FIELD(AclPolicy, workload, RECORD, 4, "JobACL", .type = &acl_workload_type),
    FIELD(AclPolicy, rules, LIST, 5, NULL, .type = &acl_rule_type),
    FIELD(AclPolicy, create_index, INT, 6, "CreateIndex"),
    FIELD(AclPolicy, modify_index, INT, 7, "ModifyIndex"),
    COMPUTED("Hash", NULL),
    COMPUTED("RulesJSON", NULL));

const Type acl_policy_stub_type = TYPE(AclPolicy,
    FIELD(AclPolicy, name, STRING, 0, "Name"),
    FIELD(AclPolicy, description, STRING, 0, "Description"),
    FIELD(AclPolicy, workload, RECORD, 0, "JobACL", .type = &acl_workload_type),
    FIELD(AclPolicy, create_index, INT, 0, "CreateIndex"),
    FIELD(AclPolicy, modify_index, INT, 0, "ModifyIndex"));

static const Type acl_policy_link_type = TYPE(AclLink,
    FIELD(AclLink, name, STRING, 2, "Name"));

const Type acl_role_link_type = TYPE(AclLink,
    FIELD(AclLink, id, STRING, 1, "ID"),
    FIELD(AclLink, name, STRING, 2, "Name"));

const Type acl_role_type = TYPE(AclRole,
    FIELD(AclRole, id, STRING, 1, "ID"),
    FIELD(AclRole, name, STRING, 2, "Name"),
    FIELD(AclRole, description, STRING, 3, "Description"),
    FIELD(AclRole, policies, LIST, 4, "Policies", .type = &acl_policy_link_type),
    FIELD(AclRole, create_index, INT, 5, "CreateIndex"),
    FIELD(AclRole, modify_index, INT, 6, "ModifyIndex"),
    COMPUTED("Hash", NULL));

const Type acl_token_type = TYPE(AclToken,
    FIELD(AclToken, accessor, STRING, 1, "AccessorID"),
    FIELD(AclToken, name, STRING, 2, "Name"),
    FIELD(AclToken, digest, STRING, 3, NULL),
    FIELD(AclToken, kind, ENUM, 4, "Type", .names = acl_token_kind_names),
    FIELD(AclToken, global, BOOL, 5, "Global"),
    FIELD(AclToken, policies, STRINGS, 6, "Policies"),
    FIELD(AclToken, roles, LIST, 7, "Roles", .type = &acl_role_link_type),
    FIELD(AclToken, create_time_ns, TIME, 8, "CreateTime"),
    FIELD(AclToken, expiry_ns, TIME, 9, NULL),
    COMPUTED("ExpirationTime", write_expiry),
    COMPUTED("ExpirationTTL", write_lifetime),
    FIELD(AclToken, create_index, INT, 10, "CreateIndex"),
    FIELD(AclToken, modify_index, INT, 11, "ModifyIndex"),
    FIELD(AclToken, salt, ID, 12, NULL, .flags = FIELD_ADVISORY, .since = 2));

const Type acl_bootstrap_type = TYPE(AclBootstrap,
    FIELD(AclBootstrap, index, INT, 1, NULL));
/* clang-format on */

void acl_links_add_role(AclLinks *links, const AclRole *role)
{
    if (role && !records_find(links, role->id))
        vec_push(links, record_clone(&(AclLink){RECORD_OF(acl_role_link_type), role->id, role->name}));
}
