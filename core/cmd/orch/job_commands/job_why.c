/* Why work waits: the server's answer from the present state, and what a past evaluation recorded. */
#include "cmd/orch/job_commands/show.h"

enum {
    BRIEF_REASONS = 4
};

static void show_counts(const json_t *counts, const char *before, const char *after)
{
    AUTO_STRINGS Strings keys = get_keys(counts);
    VEC_EACH (key, &keys) {
        int64_t count = json_integer_value(json_object_get(counts, key));
        say("  * %s%s%s: %s node%s", before, key, after, NUM(count), plural(count));
    }
}

void show_failures(const json_t *failures)
{
    AUTO_STRINGS Strings groups = get_keys(failures);
    VEC_EACH (group, &groups) {
        const json_t *metric = json_object_get(failures, group);
        int64_t count = get_int(metric, "CoalescedFailures") + 1;
        say("Group \"%s\": %s allocation%s could not be placed", group, NUM(count), plural(count));
        if (!get_int(metric, "NodesEvaluated") && !json_array_size(get(metric, "QuotaExhausted")))
            say("  * no node was ready and eligible in its datacenters and node pool");
        show_counts(get(metric, "ClassFiltered"), "ruled out in class \"", "\"");
        show_counts(get(metric, "ConstraintFiltered"), "ruled out by ", "");
        show_counts(get(metric, "ClassExhausted"), "full in class \"", "\"");
        show_counts(get(metric, "DimensionExhausted"), "exhausted: ", "");
        JSON_EACH (quota, get(metric, "QuotaExhausted"))
            say("  * over quota: %s", get_text(quota, ""));
    }
}

static void show_group(const json_t *group, bool briefly)
{
    int64_t waiting = get_int(group, "Waiting");
    if (waiting)
        say("Group \"%s\", %s waiting: %s", get_text(group, "Name"), NUM(waiting), get_text(group, "Summary"));
    else
        say("Group \"%s\": %s", get_text(group, "Name"), get_text(group, "Summary"));
    const json_t *reasons = get(group, "Reasons");
    JSON_EACH (reason, reasons) {
        int64_t nodes = get_int(reason, "Nodes");
        if (briefly && reason_at == BRIEF_REASONS) {
            say("  * and %zu more", json_array_size(reasons) - BRIEF_REASONS);
            break;
        }
        if (nodes)
            say("  * %s node%s: %s", NUM(nodes), plural(nodes), get_text(reason, "Text"));
        else
            say("  * %s", get_text(reason, "Text"));
    }
    if (*get_text(group, "Nearest"))
        say("  Nearest: %s", get_text(group, "Nearest"));
    if (briefly || !json_array_size(get(group, "Advice")))
        return;
    say(waiting ? "  What would let it start:" : "  What to do next:");
    JSON_EACH (advice, get(group, "Advice"))
        say("  - %s", get_text(advice, ""));
}

Error *show_why_briefly(Cli *cli, const char *job_id, bool *waits)
{
    AUTO_JSON json_t *why = NULL;
    TRY(remote_get(cli, &why, "/v1/job/%s/why", job_id));
    JSON_EACH (group, get(why, "Groups"))
        if (get_is(group, "Verdict", "delayed") || get_is(group, "Verdict", "failed") ||
            get_is(group, "Verdict", "restarting") || get_is(group, "Verdict", "unhealthy"))
            heading("Group \"%s\": %s", get_text(group, "Name"), get_text(group, "Summary"));
    *waits = false;
    JSON_EACH (group, get(why, "Groups")) {
        if (!get_int(group, "Waiting"))
            continue;
        if (!*waits)
            heading("Placement Failure");
        *waits = true;
        show_group(group, true);
    }
    AUTO_FREE char *arguments = job_arguments(cli, job_id);
    if (*waits)
        say("For what would help: orch job why %s", arguments);
    return NULL;
}

static Error *show_why(Cli *cli, const char *job_id, const char *node_id)
{
    AUTO_JSON json_t *why = NULL;
    TRY(remote_get(cli, &why, "/v1/job/%s/why?node=%s", job_id, node_id));
    if (cli_switch(cli, "json"))
        return print_json(why);
    say("%s", get_text(why, "Summary"));
    JSON_EACH (group, get(why, "Groups")) {
        say("%s", "");
        show_group(group, false);
    }
    return NULL;
}

/* The children of a periodic or parameterized job mostly share their troubles, so one of each kind speaks for all. */
static Error *show_why_of_children(Cli *cli, const char *parent_id, const char *node_id)
{
    static const char *const kinds[] = {"Status == pending", "Status == running", "Outcome == failed"};
    for (size_t at = 0; at < COUNT_OF(kinds); at++) {
        AUTO_JSON json_t *children = NULL;
        TRY(remote_get(cli, &children, "/v1/jobs?prefix=%s/&per_page=1&filter=%s", parent_id, kinds[at]));
        const json_t *child = json_array_get(children, 0);
        if (!get_is(child, "ParentID", parent_id))
            continue;
        heading("%s", get_text(child, "ID"));
        TRY(show_why(cli, get_text(child, "ID"), node_id));
    }
    return NULL;
}

static Error *job_why(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *node = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    if (cli_text(cli, "node"))
        TRY(find_node(cli, cli_text(cli, "node"), &node));
    TRY(show_why(cli, get_text(job, "ID"), get_text(node, "ID")));
    bool has_children = get(job, "Periodic") || get(job, "ParameterizedJob");
    return has_children && !cli_switch(cli, "json")
               ? show_why_of_children(cli, get_text(job, "ID"), get_text(node, "ID"))
               : NULL;
}

const Command job_why_commands[] = {
    {"job why", "JOB", "Say why a job waits or is not running well, and what would help",
     "The answer comes from the cluster as it is now. It gives every reason with the number of nodes that it rules "
     "out, the node that comes nearest, and who holds what the job needs. Of work that is placed, it says what "
     "has yet to start and why, what keeps failing, and which checks fail.",
     FLAGS(TEXT("node", "NODE", "Answer for this one node, by id or name."), JSON_FLAG), .run = job_why},
    {0},
};
