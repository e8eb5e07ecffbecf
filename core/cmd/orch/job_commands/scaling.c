/* The commands that show the policies of an outside autoscaler. */
#include "cmd/orch/job_commands/show.h"

static char *target_of(const json_t *policy)
{
    return xasprintf("Namespace:%s,Job:%s,Group:%s", get_text(policy, "Target.Namespace"),
                     get_text(policy, "Target.Job"), get_text(policy, "Target.Group"));
}

static Error *policy_list(Cli *cli)
{
    AUTO_JSON json_t *policies = NULL;
    TRY(remote_get(cli, &policies, "/v1/scaling/policies?job=%s&type=%s", cli_text(cli, "job"), cli_text(cli, "type")));
    if (cli_switch(cli, "json"))
        return print_json(policies);
    Table table = {0};
    table_add(&table, "ID", "Enabled", "Type", "Target");
    JSON_EACH (policy, policies) {
        AUTO_FREE char *target = target_of(policy);
        table_add(&table, SHORT(cli, get_text(policy, "ID")), true_or_false(get_bool(policy, "Enabled")),
                  get_text(policy, "Type"), target);
    }
    table_print(&table, "No scaling policies");
    return NULL;
}

static Error *policy_info(Cli *cli)
{
    if (!cli->arguments.count)
        return policy_list(cli);
    AUTO_JSON json_t *policy = NULL;
    TRY(find_scaling_policy(cli, cli_argument(cli, 0), &policy));
    if (cli_switch(cli, "json"))
        return print_json(policy);
    AUTO_FREE char *target = target_of(policy);
    Table table = {0};
    table_add(&table, "ID", SHORT(cli, get_text(policy, "ID")));
    table_add(&table, "Enabled", true_or_false(get_bool(policy, "Enabled")));
    table_add(&table, "Target", target);
    table_add(&table, "Min", NUM(get_int(policy, "Min")));
    table_add(&table, "Max", NUM(get_int(policy, "Max")));
    table_print_pairs(&table);
    if (!get(policy, "Policy"))
        return NULL;
    heading("Policy");
    return print_json(get(policy, "Policy"));
}

const Command scaling_commands[] = {
    {.name = "scaling", .summary = "Look at what an autoscaler is told"},
    {.name = "scaling policy", .summary = "Look at the groups' scaling blocks"},
    {"scaling policy list", NULL, "List the scaling policies",
     "Each group with a scaling block has one. orch only holds a group's count to its limits; the rest is for an "
     "autoscaler.",
     FLAGS(TEXT("job", "JOB", "List only this job's."), TEXT("type", "TYPE", "List only those of this type."),
           VERBOSE_FLAG, JSON_FLAG),
     .run = policy_list},
    {"scaling policy info", "[POLICY]", "Show a scaling policy", NULL, FLAGS(VERBOSE_FLAG, JSON_FLAG),
     .run = policy_info},
    {0},
};
