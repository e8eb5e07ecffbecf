/* The commands that look at jobs: status, allocs, inspect and history. */
#include "base/os/clock.h"
#include "cmd/orch/job_commands/show.h"
#include "model/job/cron.h"
#include "model/record/record_json.h"

/* A list has true or false where a whole job has the block or null. */
static bool has(const json_t *job, const char *block)
{
    const json_t *value = get(job, block);
    return value && !json_is_false(value);
}

/* Such as "dead (failed)". */
static char *status_text(const json_t *job)
{
    const char *outcome = get_bool(job, "Stop") ? "stopped" : get_text(job, "Outcome");
    return *outcome ? xasprintf("%s (%s)", get_text(job, "Status"), outcome) : xstrdup(get_text(job, "Status"));
}

void show_job_list(const json_t *jobs, bool with_namespace)
{
    Table table = {0};
    table_add(&table, "ID", with_namespace ? "Namespace" : NULL, "Type", "Priority", "Status", "Submit Date");
    JSON_EACH (job, jobs) {
        bool parameterized = has(job, "ParameterizedJob") && !*get_text(job, "ParentID");
        AUTO_FREE char *type = xasprintf("%s%s%s", get_text(job, "Type"), has(job, "Periodic") ? "/periodic" : "",
                                         parameterized ? "/parameterized" : "");
        AUTO_FREE char *status = status_text(job);
        table_add(&table, get_text(job, "ID"), with_namespace ? get_text(job, "Namespace") : NULL, type,
                  NUM(get_int(job, "Priority")), status, TIME(get_int(job, "SubmitTime")));
    }
    table_print(&table, "No jobs");
}

Error *show_jobs(Cli *cli)
{
    AUTO_JSON json_t *jobs = NULL;
    TRY(remote_list(cli, &jobs, "/v1/jobs"));
    show_view_on_web_page(cli, "jobs");
    if (cli_switch(cli, "json"))
        return print_json(jobs);
    show_job_list(jobs, text_equal(cli->namespace_name, "*"));
    return NULL;
}

static bool is_parameterized(const json_t *job)
{
    return has(job, "ParameterizedJob") && !get_bool(job, "Dispatched");
}

/* 0 if there will be none. */
static int64_t next_launch_ns(const json_t *job)
{
    AUTO_RECORD Periodic *periodic = NULL;
    AUTO_STRINGS Strings unknown = {0};
    Cron *cron = NULL;
    if (get_bool(job, "Stop") || !get_bool(job, "Periodic.Enabled") || is_parameterized(job))
        return 0;
    AUTO_ERROR Error *error = record_from_json(&periodic_type, get(job, "Periodic"), &unknown, &periodic);
    if (error || (error = cron_new(periodic, &cron)))
        return 0;
    int64_t next_ns = cron_next(cron, clock_unix_ns());
    cron_free(cron);
    return next_ns;
}

static void show_basics(const json_t *job)
{
    AUTO_FREE char *datacenters = get_joined(job, "Datacenters");
    AUTO_FREE char *status = status_text(job);
    Table table = {0};
    table_add(&table, "ID", get_text(job, "ID"));
    table_add(&table, "Name", get_text(job, "Name"));
    table_add(&table, "Submit Date", TIME(get_int(job, "SubmitTime")));
    table_add(&table, "Type", get_text(job, "Type"));
    table_add(&table, "Priority", NUM(get_int(job, "Priority")));
    table_add(&table, "Datacenters", datacenters);
    table_add(&table, "Namespace", get_text(job, "Namespace"));
    table_add(&table, "Node Pool", get_text(job, "NodePool"));
    table_add(&table, "Version", NUM(get_int(job, "Version")));
    table_add(&table, "Status", status);
    table_add(&table, "Periodic", true_or_false(has(job, "Periodic")));
    table_add(&table, "Parameterized", true_or_false(is_parameterized(job)));
    if (has(job, "Periodic")) {
        AUTO_FREE char *crons = get_joined(job, "Periodic.Specs");
        table_add(&table, "Schedule", text_or(crons, get_text(job, "Periodic.Spec")));
        table_add(&table, "Time Zone", text_or(get_text(job, "Periodic.TimeZone"), "UTC"));
        table_add(&table, "Next Launch", TIME(next_launch_ns(job)));
    }
    if (is_parameterized(job)) {
        AUTO_FREE char *required = get_joined(job, "ParameterizedJob.MetaRequired");
        AUTO_FREE char *optional = get_joined(job, "ParameterizedJob.MetaOptional");
        table_add(&table, "Payload", get_text(job, "ParameterizedJob.Payload"));
        table_add(&table, "Required Metadata", required);
        table_add(&table, "Optional Metadata", optional);
    }
    table_print_pairs(&table);
}

static Error *show_children(Cli *cli, const json_t *job, const json_t *summary)
{
    Table table = {0};
    heading("Children Summary");
    table_add(&table, "Pending", "Running", "Dead", "Failed");
    table_add(&table, NUM(get_int(summary, "Children.Pending")), NUM(get_int(summary, "Children.Running")),
              NUM(get_int(summary, "Children.Dead")), NUM(get_int(summary, "FailedChildren")));
    table_print(&table, "");

    AUTO_JSON json_t *children = NULL;
    TRY(remote_get(cli, &children, "/v1/jobs?prefix=%s/", get_text(job, "ID")));
    heading("%s Jobs", is_parameterized(job) ? "Dispatched" : "Launched");
    table_add(&table, "ID", "Status");
    JSON_EACH (child, children) {
        AUTO_FREE char *status = status_text(child);
        if (get_is(child, "ParentID", get_text(job, "ID")))
            table_add(&table, get_text(child, "ID"), status);
    }
    table_print(&table, "None yet");
    return NULL;
}

/* Returns whether any allocation waits or has failed. */
static bool show_summary(const json_t *summary)
{
    heading("Summary");
    Table table = {0};
    table_add(&table, "Task Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown");
    AUTO_STRINGS Strings groups = get_keys(get(summary, "Summary"));
    bool lacking = false;
    VEC_EACH (name, &groups) {
        const json_t *group = json_object_get(get(summary, "Summary"), name);
        lacking = lacking || get_int(group, "Queued") || get_int(group, "Failed");
        table_add(&table, name, NUM(get_int(group, "Queued")), NUM(get_int(group, "Starting")),
                  NUM(get_int(group, "Running")), NUM(get_int(group, "Failed")), NUM(get_int(group, "Complete")),
                  NUM(get_int(group, "Lost")), NUM(get_int(group, "Unknown")));
    }
    table_print(&table, "No groups");
    return lacking;
}

static Error *get_allocs(Cli *cli, const json_t *job, json_t **allocs)
{
    bool all = cli_switch(cli, "all") || cli_switch(cli, "all-allocs");
    return remote_get(cli, allocs, "/v1/job/%s/allocations?all=%s", get_text(job, "ID"), if_set(all));
}

Error *show_job(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *summary = NULL;
    AUTO_JSON json_t *allocs = NULL;
    AUTO_JSON json_t *evals = NULL;
    TRY(find_job(cli, prefix, &job));
    const char *id = get_text(job, "ID");
    show_on_web_page(cli, job);
    bool json = cli_switch(cli, "json");
    if (cli_switch(cli, "short") && !json) {
        show_basics(job);
        return NULL;
    }
    TRY(remote_get(cli, &summary, "/v1/job/%s/summary", id));
    TRY(get_allocs(cli, job, &allocs));
    if (json || cli_switch(cli, "evals") || cli_switch(cli, "verbose"))
        TRY(remote_get(cli, &evals, "/v1/job/%s/evaluations", id));
    AUTO_JSON json_t *deployment = NULL;
    if (get_is(job, "Type", "service") || get_is(job, "Type", "system"))
        TRY(remote_get(cli, &deployment, "/v1/job/%s/deployment", id));
    if (json) {
        AUTO_JSON json_t *whole = BODY("[{sO? sO? sO? sO?}]", "Summary", summary, "Allocations", allocs, "Evaluations",
                                       evals, "LatestDeployment", deployment);
        return print_json(whole);
    }
    show_basics(job);
    if (has(job, "Periodic") || is_parameterized(job))
        return show_children(cli, job, summary);
    if (show_summary(summary))
        TRY(show_why_briefly(cli, id, &(bool){false}));
    if (evals) {
        heading("Evaluations");
        show_evals(cli, evals);
    }
    if (json_is_object(deployment)) {
        heading("Latest Deployment");
        show_one_deployment(cli, deployment);
    }
    heading("Allocations");
    show_allocs(cli, allocs, false);
    return NULL;
}

static Error *job_status(Cli *cli)
{
    return cli->arguments.count ? show_job(cli, cli_argument(cli, 0)) : show_jobs(cli);
}

static Error *job_allocs(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *allocs = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    TRY(get_allocs(cli, job, &allocs));
    if (cli_switch(cli, "json"))
        return print_json(allocs);
    show_allocs(cli, allocs, false);
    return NULL;
}

/* Finds the version that -version names. */
static Error *pick_version(const Cli *cli, const json_t *history, const char *id, size_t *position)
{
    JSON_EACH (version, get(history, "Versions"))
        if (get_int(version, "Version") == cli_number(cli, "version", 0)) {
            *position = version_at;
            return NULL;
        }
    return error_new(ERROR_NOT_FOUND, "job \"%s\" has no version %s", id, cli_text(cli, "version"));
}

/* On standard error, so that the output is still the job's file. */
static void show_variable_values(const json_t *submission)
{
    AUTO_STRINGS Strings names = get_keys(get(submission, "VariableFlags"));
    VEC_EACH (name, &names) {
        AUTO_FREE char *pair =
            xasprintf("%s=%s", name, get_text(json_object_get(get(submission, "VariableFlags"), name), ""));
        print_problem("-var", pair);
    }
    print_problem("-var-file", get_text(submission, "Variables"));
}

static Error *job_inspect(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    if (cli_switch(cli, "with-vars") && !cli_switch(cli, "hcl"))
        return cli_misuse(cli, "-with-vars goes with -hcl");
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const char *id = get_text(job, "ID");
    json_t *wanted = job;
    if (cli_switch(cli, "hcl")) {
        TRY(remote_get(cli, &answer, "/v1/job/%s/submission?version=%s", id,
                       NUM(cli_number(cli, "version", get_int(job, "Version")))));
        if (cli_switch(cli, "with-vars"))
            show_variable_values(answer);
        print_lines(get_text(answer, "Source"));
        return NULL;
    }
    if (cli_text(cli, "version")) {
        size_t position = 0;
        TRY(remote_get(cli, &answer, "/v1/job/%s/versions", id));
        TRY(pick_version(cli, answer, id, &position));
        wanted = json_array_get(get(answer, "Versions"), position);
    }
    AUTO_JSON json_t *wrapped = BODY("{sO}", "Job", wanted);
    return print_json(cli_switch(cli, "json") ? wanted : wrapped);
}

static Error *job_history(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *history = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const char *base = cli_text(cli, "diff-version"), *base_tag = cli_text(cli, "diff-tag");
    if (base && base_tag)
        return cli_misuse(cli, "give either -diff-version or -diff-tag");
    TRY(remote_get(cli, &history, "/v1/job/%s/versions?diffs=%s&diff_version=%s&diff_tag=%s", get_text(job, "ID"),
                   if_set(cli_switch(cli, "p") || base || base_tag), base, base_tag));
    const json_t *versions = get(history, "Versions");
    size_t first = 0, end = json_array_size(versions);
    if (cli_text(cli, "version")) {
        TRY(pick_version(cli, history, get_text(job, "ID"), &first));
        end = first + 1;
    }
    if (cli_switch(cli, "json"))
        return print_json(cli_text(cli, "version") ? json_array_get(versions, first) : versions);
    for (size_t at = first; at < end; at++) {
        const json_t *version = json_array_get(versions, at), *diff = json_array_get(get(history, "Diffs"), at);
        Table table = {0};
        if (at > first)
            say("%s", "");
        table_add(&table, "Version", NUM(get_int(version, "Version")));
        table_add(&table, "Stable", true_or_false(get_bool(version, "Stable")));
        table_add(&table, "Submit Date", TIME(get_int(version, "SubmitTime")));
        if (get(version, "VersionTag"))
            table_add(&table, "Tag Name", get_text(version, "VersionTag.Name"));
        if (*get_text(version, "VersionTag.Description"))
            table_add(&table, "Tag Description", get_text(version, "VersionTag.Description"));
        table_print_pairs(&table);
        if (diff)
            show_diff(diff, false);
        if (cli_switch(cli, "full"))
            print_json(version);
    }
    return NULL;
}

#define ALL_HELP "Include the allocations of earlier jobs with this id."

const Command job_show_commands[] = {
    {"job status", "[JOB]", "List jobs, or show one",
     "For one job: its settings, a count of its allocations by state, why any of them wait, and the allocations "
     "themselves. A prefix of the job's id will do.",
     FLAGS(SWITCH("short", "Show only the job's settings and status."), SWITCH("evals", "Show its evaluations too."),
           SWITCH("all-allocs", ALL_HELP), UI_FLAG, VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = job_status},
    {"job allocs", "JOB", "List a job's allocations", NULL, FLAGS(SWITCH("all", ALL_HELP), VERBOSE_FLAG, JSON_FLAG),
     .run = job_allocs},
    {"job inspect", "JOB", "Print a job as the cluster has it", "The output is what \"job run -json\" reads.",
     FLAGS(NUMBER("version", "NUMBER", "Print this version, not the latest."),
           SWITCH("hcl", "Print the file that the job came from."),
           SWITCH("with-vars", "With -hcl, also print the values of its variables, on standard error."),
           SWITCH("json", "Leave out the outer \"Job\" key."), TEMPLATE_FLAG),
     .run = job_inspect},
    {"job history", "JOB", "List a job's versions", NULL,
     FLAGS(SWITCH("p", "Show how each version differs from the one before."),
           NUMBER("diff-version", "NUMBER", "Show how each differs from this version instead."),
           TEXT("diff-tag", "TAG", "The same for the version with this tag."),
           SWITCH("full", "Print the whole of each version."), NUMBER("version", "NUMBER", "Show only this version."),
           JSON_FLAG),
     .run = job_history},
    {0},
};
