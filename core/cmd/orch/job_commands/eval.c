/* The commands about evaluations. */
#include "cmd/orch/job_commands/show.h"

static bool has_failures(const json_t *eval)
{
    return json_object_size(get(eval, "FailedTGAllocs"));
}

void show_evals(const Cli *cli, json_t *evals)
{
    sort_newest_first(evals, "CreateIndex");
    Table table = {0};
    table_add(&table, "ID", "Priority", "Triggered By", "Job ID", "Namespace", "Node ID", "Status",
              "Placement Failures");
    JSON_EACH (eval, evals)
        table_add(&table, SHORT(cli, get_text(eval, "ID")), NUM(get_int(eval, "Priority")),
                  get_text(eval, "TriggeredBy"), get_text(eval, "JobID"), get_text(eval, "Namespace"),
                  SHORT(cli, get_text(eval, "NodeID")), get_text(eval, "Status"), true_or_false(has_failures(eval)));
    table_print(&table, "No evaluations");
}

Error *show_eval(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *eval = NULL;
    AUTO_JSON json_t *allocs = NULL;
    TRY(find_eval(cli, prefix, &eval));
    show_on_web_page(cli, eval);
    if (cli_switch(cli, "monitor"))
        return follow_eval(cli, get_text(eval, "ID"));
    if (cli_switch(cli, "json"))
        return print_json(eval);
    TRY(remote_get(cli, &allocs, "/v1/evaluation/%s/allocations", get_text(eval, "ID")));

    Table table = {0};
    table_add(&table, "ID", SHORT(cli, get_text(eval, "ID")));
    table_add(&table, "Create Time", AGE(cli, get_int(eval, "CreateTime")));
    table_add(&table, "Modify Time", AGE(cli, get_int(eval, "ModifyTime")));
    table_add(&table, "Status", get_text(eval, "Status"));
    table_add(&table, "Status Description", get_text(eval, "StatusDescription"));
    table_add(&table, "Type", get_text(eval, "Type"));
    table_add(&table, "Triggered By", get_text(eval, "TriggeredBy"));
    table_add(&table, "Job ID", get_text(eval, "JobID"));
    table_add(&table, "Namespace", get_text(eval, "Namespace"));
    table_add(&table, "Priority", NUM(get_int(eval, "Priority")));
    table_add(&table, "Placement Failures", true_or_false(has_failures(eval)));
    static const char *const links[][2] = {{"Node ID", "NodeID"},
                                           {"Previous Eval", "PreviousEval"},
                                           {"Next Eval", "NextEval"},
                                           {"Blocked Eval", "BlockedEval"}};
    for (size_t at = 0; at < COUNT_OF(links); at++)
        if (*get_text(eval, links[at][1]))
            table_add(&table, links[at][0], SHORT(cli, get_text(eval, links[at][1])));
    if (get_time(eval, "WaitUntil") > 0)
        table_add(&table, "Wait Until", TIME(get_time(eval, "WaitUntil")));
    table_print_pairs(&table);
    if (json_array_size(allocs)) {
        heading("Placed Allocations");
        show_allocs(cli, allocs, false);
    }
    if (has_failures(eval)) {
        heading("Failed Placements");
        show_failures(get(eval, "FailedTGAllocs"));
    }
    return NULL;
}

static Error *eval_status(Cli *cli)
{
    return show_eval(cli, cli_argument(cli, 0));
}

static Error *eval_list(Cli *cli)
{
    AUTO_JSON json_t *evals = NULL;
    TRY(remote_list(cli, &evals, "/v1/evaluations?job=%s&status=%s", cli_text(cli, "job"), cli_text(cli, "status")));
    if (cli_switch(cli, "json"))
        return print_json(evals);
    show_evals(cli, evals);
    return NULL;
}

static Error *eval_delete(Cli *cli)
{
    const char *filter = cli_text(cli, "filter");
    if (text_is_empty(filter) == !cli->arguments.count)
        return cli_misuse(cli, "give either an evaluation or -filter");
    AUTO_JSON json_t *eval = NULL;
    AUTO_JSON json_t *answer = NULL;
    if (cli->arguments.count)
        TRY(find_eval(cli, cli_argument(cli, 0), &eval));
    else
        TRY(cli_confirm(cli, "Delete the evaluations that match and are over, in every namespace?"));
    TRY(remote_delete_by_body(cli,
                              eval ? BODY("{s[s]}", "EvalIDs", get_text(eval, "ID")) : BODY("{ss}", "Filter", filter),
                              &answer, "/v1/evaluations"));
    say("Deleted %s evaluation%s.", NUM(get_int(answer, "Count")), plural(get_int(answer, "Count")));
    return NULL;
}

const Command eval_commands[] = {
    {"eval status", "EVALUATION", "Show an evaluation",
     "An evaluation records one look of the scheduler at a job: what it placed, and what it could not. For why a job "
     "waits now, see \"job why\".",
     FLAGS(SWITCH("monitor", "Follow it, as \"job run\" does."), UI_FLAG, VERBOSE_FLAG, JSON_FLAG), .run = eval_status},
    {"eval list", NULL, "List evaluations", NULL,
     FLAGS(TEXT("job", "JOB", "List only this job's."), TEXT("status", "STATUS", "List only those with this status."),
           VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = eval_list},
    {"eval delete", "[EVALUATION]", "Delete evaluations that are over",
     "An evaluation is only a record, so this changes nothing that runs or waits.",
     FLAGS(TEXT("filter", "EXPRESSION", "Delete all that match, such as 'JobID == \"web\"'."),
           SWITCH("yes", "Ask nothing.")),
     .run = eval_delete},
    {0},
};
