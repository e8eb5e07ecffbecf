/* The commands about policies and roles. */
#include "cmd/orch/cluster_commands/acl.h"
#include "cmd/orch/job_commands/show.h"

void acl_add_links(const Cli *cli, const char *flag, const char *key, json_t *links)
{
    AUTO_STRINGS Strings values = cli_texts(cli, flag);
    VEC_EACH (value, &values)
        json_array_append_new(links, BODY("{ss}", key, value));
}

char *acl_link_names(const json_t *links)
{
    Buf names = {0};
    JSON_EACH (link, links)
        buf_printf(&names, "%s%s", names.size ? "," : "", get_text(link, "Name"));
    return buf_take(&names);
}

static Error *policy_apply(Cli *cli)
{
    AUTO_BUF Buf rules = {0};
    TRY(cli_read_input(cli_argument(cli, 1), &rules));
    const char *job = cli_text(cli, "job"), *namespace_name = cli_text(cli, "namespace");
    if (job && !namespace_name)
        return cli_misuse(cli, "-job needs -namespace");
    TRY(remote_put(cli,
                   BODY("{ss ss? ss# s{ss? ss? ss? ss?}}", "Name", cli_argument(cli, 0), "Description",
                        cli_text(cli, "description"), "Rules", buf_text(&rules), (int)rules.size, "JobACL", "Namespace",
                        namespace_name, "JobID", job, "Group", cli_text(cli, "group"), "Task", cli_text(cli, "task")),
                   NULL, "/v1/acl/policy/%s", cli_argument(cli, 0)));
    say("Policy \"%s\" is applied.", cli_argument(cli, 0));
    if (!rules.size)
        print_warning("the policy is empty, so it grants and denies nothing");
    if (namespace_name && !job)
        say("Every task in namespace \"%s\" has it.", namespace_name);
    return NULL;
}

static Error *policy_list(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_list(cli, &all, "/v1/acl/policies"));
    return show_described(cli, all, NULL, "No policies");
}

static Error *policy_self(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_get(cli, &all, "/v1/acl/policy/self"));
    return show_described(cli, all, NULL, "No policies");
}

static Error *policy_info(Cli *cli)
{
    AUTO_JSON json_t *policy = NULL;
    TRY(remote_get(cli, &policy, "/v1/acl/policy/%s", cli_argument(cli, 0)));
    if (cli_switch(cli, "json"))
        return print_json(policy);
    Table table = {0};
    table_add(&table, "Name", get_text(policy, "Name"));
    table_add(&table, "Description", get_text(policy, "Description"));
    table_print_pairs(&table);
    print_members("Associated Workload", get(policy, "JobACL"));
    heading("Rules");
    print_lines(get_text(policy, "Rules"));
    return NULL;
}

static Error *policy_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/acl/policy/%s", cli_argument(cli, 0)));
    say("Policy \"%s\" is deleted.", cli_argument(cli, 0));
    return NULL;
}

static Error *show_role(const Cli *cli, const json_t *role)
{
    if (cli_switch(cli, "json"))
        return print_json(role);
    AUTO_FREE char *policies = acl_link_names(get(role, "Policies"));
    Table table = {0};
    table_add(&table, "ID", get_text(role, "ID"));
    table_add(&table, "Name", get_text(role, "Name"));
    table_add(&table, "Description", get_text(role, "Description"));
    table_add(&table, "Policies", policies);
    table_print_pairs(&table);
    return NULL;
}

static Error *role_write(Cli *cli)
{
    const char *id = cli_argument(cli, 0);
    AUTO_JSON json_t *present = NULL;
    AUTO_JSON json_t *written = NULL;
    AUTO_JSON json_t *role = json_pack("{ss s[]}", "ID", "", "Policies");
    if (id)
        TRY(remote_get(cli, &present, "/v1/acl/role/%s", id));
    if (id && cli_switch(cli, "no-merge"))
        json_object_set(role, "ID", get(present, "ID"));
    else if (id)
        json_object_update(role, present);
    TRY(body_override(cli, "name", role, "Name"));
    TRY(body_override(cli, "description", role, "Description"));
    AUTO_STRINGS Strings names = cli_texts(cli, "policy");
    VEC_EACH (name, &names)
        if (!get_named(get(role, "Policies"), name))
            json_array_append_new(get(role, "Policies"), BODY("{ss}", "Name", name));
    TRY(remote_put(cli, json_incref(role), &written, "/v1/acl/role"));
    return show_role(cli, written);
}

static Error *role_info(Cli *cli)
{
    AUTO_JSON json_t *role = NULL;
    TRY(cli_switch(cli, "by-name") ? remote_get(cli, &role, "/v1/acl/role/name/%s", cli_argument(cli, 0))
                                   : remote_get(cli, &role, "/v1/acl/role/%s", cli_argument(cli, 0)));
    return show_role(cli, role);
}

static Error *role_list(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_list(cli, &all, "/v1/acl/roles"));
    if (cli_switch(cli, "json"))
        return print_json(all);
    Table table = {0};
    table_add(&table, "ID", "Name", "Description", "Policies");
    JSON_EACH (role, all) {
        AUTO_FREE char *policies = acl_link_names(get(role, "Policies"));
        table_add(&table, get_text(role, "ID"), get_text(role, "Name"), get_text(role, "Description"), policies);
    }
    table_print(&table, "No roles");
    return NULL;
}

static Error *role_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/acl/role/%s", cli_argument(cli, 0)));
    say("Role %s is deleted.", cli_argument(cli, 0));
    return NULL;
}

#define ROLE_FLAGS                                                                                                     \
    TEXT("name", "NAME", "The role's name."), TEXT("description", "TEXT", "What the role is for."),                    \
        TEXT("policy", "POLICY", "A policy that the role has. It may be repeated."), JSON_FLAG

const Command acl_policy_commands[] = {
    {"acl policy apply", "NAME FILE", "Make or replace a policy",
     "The file (- for standard input) is HCL or JSON. With -namespace, the policy is also given to the tasks of that "
     "namespace, or to those that -job, -group and -task name. The policy \"anonymous\" is for requests with no token.",
     FLAGS(TEXT("description", "TEXT", "What the policy is for."), TEXT("job", "JOB", "Give it to this job's tasks."),
           TEXT("group", "GROUP", "Only to this group's."), TEXT("task", "TASK", "Only to this task.")),
     .run = policy_apply},
    {"acl policy list", NULL, "List policies", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = policy_list},
    {"acl policy self", NULL, "List the policies of the token in use", NULL, FLAGS(JSON_FLAG), .run = policy_self},
    {"acl policy info", "NAME", "Show a policy", NULL, FLAGS(JSON_FLAG), .run = policy_info},
    {"acl policy delete", "NAME", "Delete a policy", .run = policy_delete},
    {"acl role create", NULL, "Make a role", NULL, FLAGS(ROLE_FLAGS), .run = role_write},
    {"acl role update", "ID", "Change a role", NULL,
     FLAGS(ROLE_FLAGS, SWITCH("no-merge", "Replace the role with what the flags say, and keep nothing of it.")),
     .run = role_write},
    {"acl role list", NULL, "List roles", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = role_list},
    {"acl role info", "ID", "Show a role", NULL, FLAGS(JSON_FLAG, SWITCH("by-name", "The argument is a name.")),
     .run = role_info},
    {"acl role delete", "ID", "Delete a role", .run = role_delete},
    {0},
};
