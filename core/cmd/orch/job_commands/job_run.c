/* The commands that send a job file: run and plan. */
#include <inttypes.h>

#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/job_commands/show.h"
#include "model/record/cluster_version.h"

enum {
    PLAN_FAILED = 255
};

/* An agent of an older release would drop the keys that it does not know, and run the rest. */
static Error *check_agent_version(Cli *cli, VersionNeed need)
{
    if (need.version == FIRST_CLUSTER_VERSION)
        return NULL;
    AUTO_JSON json_t *answer = NULL;
    AUTO_ERROR Error *error = remote_get(cli, &answer, "/v1/agent/version");
    if (error && error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    int64_t known = error ? FIRST_CLUSTER_VERSION : get_int(answer, "NewestClusterVersion");
    if (need.version <= known)
        return NULL;
    return error_new(ERROR_CONFLICT,
                     "%s needs cluster version %" PRId64 ", and the agent that was asked knows only %" PRId64
                     "; upgrade it, or ask an upgraded one with -address",
                     version_need_name(need), need.version, known);
}

static Error *read_job(Cli *cli, json_t **job, json_t **submission)
{
    AUTO_RECORD Job *record = NULL;
    TRY(job_file_read(cli, cli_argument(cli, 0), &record, submission));
    *job = json_of_record(record);
    if (*get_text(*job, "Namespace"))
        text_set(&cli->namespace_name, get_text(*job, "Namespace"));
    return cli_switch(cli, "output") ? NULL : check_agent_version(cli, record_version_need(record));
}

static Error *check_followable(const Cli *cli, const json_t *job)
{
    if (cli_switch(cli, "detach"))
        return cli_misuse(cli, "-detach goes with neither -wait nor -follow");
    AUTO_FREE char *arguments = job_arguments(cli, get_text(job, "ID"));
    if (!text_ends_with(get_text(job, "Type"), "batch"))
        return cli_misuse(cli,
                          "-wait and -follow are for a batch job, which ends; for this one, try: orch logs -f -job %s",
                          arguments);
    if (get(job, "ParameterizedJob") || get(job, "Periodic"))
        return cli_misuse(
            cli, "-wait and -follow are for a job that runs at once, and not for a periodic or parameterized one");
    return NULL;
}

static Error *job_run(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *submission = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(read_job(cli, &job, &submission));
    if (cli_switch(cli, "output")) {
        AUTO_JSON json_t *wrapped = BODY("{sO}", "Job", job);
        return print_json(wrapped);
    }
    if (wants_to_await_end(cli))
        TRY(check_followable(cli, job));
    json_t *body =
        BODY("{sO sO? sb sI sb sb sI}", "Job", job, "Submission", submission, "EnforceIndex",
             cli_text(cli, "check-index") != NULL, "JobModifyIndex", (json_int_t)cli_number(cli, "check-index", 0),
             "PreserveCounts", cli_switch(cli, "preserve-counts"), "PreserveResources",
             cli_switch(cli, "preserve-resources"), "EvalPriority", (json_int_t)cli_number(cli, "eval-priority", 0));
    TRY_WRAP(remote_put(cli, body, &answer, "/v1/jobs"), "job \"%s\" was not registered", get_text(job, "ID"));
    show_on_web_page(cli, job);
    print_warning(get_text(answer, "Warnings"));
    if (wants_to_await_end(cli))
        return await_end(cli, get_text(job, "ID"), get_int(answer, "EvalCreateIndex"));
    say("Job \"%s\" is registered.", get_text(job, "ID"));
    AUTO_FREE char *arguments = job_arguments(cli, get_text(job, "ID"));
    if (get(job, "ParameterizedJob"))
        say("It runs when it is dispatched: orch job dispatch %s", arguments);
    else if (get(job, "Periodic"))
        say("It runs on its schedule, or at once with: orch job periodic force %s", arguments);
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static bool changes_allocations(const json_t *plan)
{
    static const char *const kinds[] = {"Place", "Stop", "Migrate", "DestructiveUpdate", "Canary", "Preemptions"};
    const json_t *groups = get(plan, "Annotations.DesiredTGUpdates");
    AUTO_STRINGS Strings names = get_keys(groups);
    VEC_EACH (name, &names)
        for (size_t at = 0; at < COUNT_OF(kinds); at++)
            if (get_int(json_object_get(groups, name), kinds[at]))
                return true;
    return false;
}

static void show_preemptions(const Cli *cli, const json_t *victims)
{
    if (!json_array_size(victims))
        return;
    heading("Preemptions");
    Table table = {0};
    table_add(&table, "Alloc ID", "Namespace", "Job ID", "Task Group");
    JSON_EACH (victim, victims)
        table_add(&table, SHORT(cli, get_text(victim, "ID")), get_text(victim, "Namespace"), get_text(victim, "JobID"),
                  get_text(victim, "TaskGroup"));
    table_print(&table, "");
}

static Error *job_plan(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *submission = NULL;
    AUTO_JSON json_t *plan = NULL;
    TRY(read_job(cli, &job, &submission));
    bool diff = !cli_text(cli, "diff") || cli_switch(cli, "diff");
    TRY(remote_put(cli, BODY("{sO sb}", "Job", job, "Diff", diff), &plan, "/v1/job/%s/plan", get_text(job, "ID")));
    print_warning(get_text(plan, "Warnings"));
    if (diff) {
        show_diff(get(plan, "Diff"), cli_switch(cli, "verbose"));
        say("%s", "");
    }
    say("Dry run");
    if (json_object_size(get(plan, "FailedTGAllocs")))
        show_failures(get(plan, "FailedTGAllocs"));
    else
        say("Nothing would have to wait.");
    if (get_time(plan, "NextPeriodicLaunch") > 0)
        say("Its next launch would be at %s.", TIME(get_time(plan, "NextPeriodicLaunch")));
    show_preemptions(cli, get(plan, "Annotations.PreemptedAllocs"));

    ShortText index = format_number(get_int(plan, "JobModifyIndex"), "");
    AUTO_BUF Buf flags = {0};
    VEC_EACH (flag, &cli->flags)
        if (text_after(flag.key, "var") || text_equal(flag.key, "namespace") || text_equal(flag.key, "region") ||
            text_equal(flag.key, "json"))
            buf_printf(&flags, " -%s='%s'", flag.key, flag.value);
    heading("Job Modify Index: %s", index.text);
    say("To run it only if nobody has changed the job since:");
    heading("orch job run -check-index %s%s %s", index.text, buf_text(&flags), cli_argument(cli, 0));
    cli->status = changes_allocations(plan);
    return NULL;
}

const Command job_run_commands[] = {
    {"job run", "FILE", "Run a job, or update it",
     "Registers the job in FILE (- for standard input), and follows it until its deployment has ended, or without one "
     "until its allocations have started. "
     "Interrupting the command does not stop the job.\n\n"
     "The exit status is 0 if all was placed, 1 after an error or if the deployment failed, and 2 if some work waits. "
     "A "
     "deployment is followed also while its work waits, for up to its progress deadline.",
     FLAGS(JOB_FILE_FLAGS, DETACH_FLAG, UI_FLAG, VERBOSE_FLAG, AWAIT_FLAGS,
           NUMBER("check-index", "INDEX",
                  "Run it only if the job's modify index, which \"job plan\" prints, is still "
                  "this. With 0, only if the job is new."),
           NUMBER("eval-priority", "PRIORITY", "Has no effect: work is scheduled by its job's priority."),
           SWITCH("preserve-counts", "Keep the counts that the groups have now."),
           SWITCH("preserve-resources", "Keep the resources that the tasks have now."),
           SWITCH("output", "Print the JSON that would be sent, and send nothing.")),
     .run = job_run},
    {"job plan", "FILE", "Show what running a job would change",
     "Nothing is changed. The exit status is 0 if no allocation would be created or destroyed, 1 if some would, and "
     "255 after an error.",
     FLAGS(JOB_FILE_FLAGS, SWITCH("diff", "With -diff=false, leave out the difference from the present version."),
           SWITCH("verbose", "Show all of the job, changed or not.")),
     .run = job_plan, .error_status = PLAN_FAILED},
    {0},
};
