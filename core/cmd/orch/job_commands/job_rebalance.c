/* The command that moves a service's allocations to restore its spread. */
#include "cmd/orch/job_commands/show.h"

static Error *ask_to_move(Cli *cli, const char *job_id, json_t *alloc_ids)
{
    AUTO_JSON json_t *answer = NULL;
    return remote_put(cli, BODY("{so}", "AllocIDs", alloc_ids), &answer, "/v1/job/%s/rebalance", job_id);
}

static void print_moves(Cli *cli, const json_t *found)
{
    AUTO_STRINGS Strings skipped = get_keys(get(found, "Skipped"));
    VEC_EACH (group, &skipped)
        say("Group \"%s\" stays as it is: %s.", group,
            json_string_value(json_object_get(get(found, "Skipped"), group)));
    Table table = {0};
    table_add(&table, "Alloc ID", "Task Group", "From", "To");
    JSON_EACH (move, get(found, "Moves"))
        table_add(&table, SHORT(cli, get_text(move, "AllocID")), get_text(move, "TaskGroup"),
                  get_text(move, "FromNodeName"), get_text(move, "ToNodeName"));
    table_print(&table, "No move would spread it better");
    if (get_bool(found, "HasMore"))
        say("These are the first moves. Run the command again once they are made.");
}

static Error *follow_moves(Cli *cli, const char *job_id, size_t left)
{
    AUTO_JSON json_t *pending = NULL;
    for (int64_t index = 0; left;) {
        TRY(remote_await(cli, &index, &pending, "/v1/job/%s/rebalance/pending", job_id));
        if (json_array_size(pending) != left && json_array_size(pending))
            say("Still to move: %s.", NUM((int64_t)json_array_size(pending)));
        left = json_array_size(pending);
    }
    say("No allocation of job \"%s\" is left to move.", job_id);
    return NULL;
}

static Error *job_rebalance(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *found = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const char *id = get_text(job, "ID");
    if (cli_switch(cli, "cancel")) {
        if (cli_switch(cli, "dry-run"))
            return cli_misuse(cli, "-cancel does not go with -dry-run");
        TRY(ask_to_move(cli, id, json_array()));
        say("No more allocations of job \"%s\" will be moved.", id);
        return NULL;
    }
    TRY(remote_get(cli, &found, "/v1/job/%s/rebalance", id));
    if (cli_switch(cli, "json"))
        TRY(print_json(found));
    else
        print_moves(cli, found);
    if (cli_switch(cli, "dry-run") || !json_array_size(get(found, "Moves")))
        return NULL;
    json_t *alloc_ids = json_array();
    JSON_EACH (move, get(found, "Moves"))
        json_array_append(alloc_ids, (json_t *)get(move, "AllocID"));
    TRY(ask_to_move(cli, id, alloc_ids));
    if (cli_switch(cli, "detach") || cli_switch(cli, "json"))
        return NULL;
    return follow_moves(cli, id, json_array_size(get(found, "Moves")));
}

const Command job_rebalance_commands[] = {
    {"job rebalance", "JOB", "Move a service's allocations to restore its spread",
     "It moves as few as it can, at the pace of each group's migrate block, and follows the moves. They go on if the "
     "command is interrupted.",
     FLAGS(SWITCH("dry-run", "Only list the moves."), SWITCH("cancel", "Call off the moves that have not begun."),
           DETACH_FLAG, VERBOSE_FLAG, JSON_FLAG),
     .run = job_rebalance},
    {0},
};
