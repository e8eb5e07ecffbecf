/* The commands that change a job that is registered: stop, start, revert, scale, eval, dispatch and periodic force. */
#include "cmd/orch/job_commands/show.h"

static Error *stop_children(Cli *cli, const json_t *jobs)
{
    bool pending = cli_switch(cli, "pending");
    JSON_EACH (job, jobs) {
        text_set(&cli->namespace_name, get_text(job, "Namespace"));
        TRY(remote_put(cli, NULL, NULL, "/v1/job/%s/children/stop?pending=%s", get_text(job, "ID"), if_set(pending)));
        say("The children of job \"%s\"%s are stopped. The job itself is as it was.", get_text(job, "ID"),
            pending ? " that have not started" : "");
    }
    return NULL;
}

static Error *job_stop(Cli *cli)
{
    bool children = cli_switch(cli, "children");
    if (cli_switch(cli, "pending") && !children)
        return cli_misuse(cli, "-pending goes with -children");
    if (children && (cli_switch(cli, "purge") || cli_switch(cli, "no-shutdown-delay")))
        return cli_misuse(cli, "-children goes with neither -purge nor -no-shutdown-delay");
    /* All are found first, so that a mistake in one id stops none. */
    AUTO_JSON json_t *jobs = json_array();
    AUTO_FREE char *searched = xstrdup(cli->namespace_name);
    VEC_EACH (prefix, &cli->arguments) {
        AUTO_JSON json_t *job = NULL;
        text_set(&cli->namespace_name, searched);
        TRY(find_job(cli, prefix, &job));
        if (!get_is(job, "ID", prefix))
            TRY(cli_confirm(cli, "\"%s\" is only the start of an id. Stop job \"%s\"?", prefix, get_text(job, "ID")));
        json_array_append(jobs, job);
    }
    if (children)
        return stop_children(cli, jobs);
    bool purge = cli_switch(cli, "purge");
    JSON_EACH (job, jobs) {
        AUTO_JSON json_t *answer = NULL;
        text_set(&cli->namespace_name, get_text(job, "Namespace"));
        TRY(remote_delete(cli, &answer, "/v1/job/%s?purge=%s&no_shutdown_delay=%s&eval_priority=%s",
                          get_text(job, "ID"), if_set(purge), if_set(cli_switch(cli, "no-shutdown-delay")),
                          cli_text(cli, "eval-priority")));
        print_warning(get_text(answer, "Warnings"));
        say("Job \"%s\" is %s.", get_text(job, "ID"), purge ? "stopped and purged" : "stopped");
        /* A purged job's evaluation may be collected at any moment. */
        AUTO_ERROR Error *error = follow_eval(cli, get_text(answer, "EvalID"));
        if (error && !(purge && error->code == ERROR_NOT_FOUND))
            return TAKE(error);
    }
    return NULL;
}

static Error *job_start(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *history = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const char *id = get_text(job, "ID");
    if (!get_bool(job, "Stop"))
        return error_new(ERROR_CONFLICT, "job \"%s\" is not stopped", id);
    TRY(remote_get(cli, &history, "/v1/job/%s/versions", id));
    JSON_EACH (version, get(history, "Versions")) {
        if (get_bool(version, "Stop"))
            continue;
        json_t *body = BODY("{ss sI sI}", "JobID", id, "JobVersion", (json_int_t)get_int(version, "Version"),
                            "EnforcePriorVersion", (json_int_t)get_int(job, "Version"));
        TRY(remote_put(cli, body, &answer, "/v1/job/%s/revert", id));
        print_warning(get_text(answer, "Warnings"));
        say("Job \"%s\" is started.", id);
        return follow_eval(cli, get_text(answer, "EvalID"));
    }
    return error_new(ERROR_CONFLICT, "no version of job \"%s\" that ran is kept; run its file", id);
}

/* By its number or its tag. A tag may look like a number, as a build's does. */
static Error *find_version(Cli *cli, const char *job_id, const char *name, int64_t *number)
{
    AUTO_ERROR Error *no_number = int_parse(name, number);
    AUTO_JSON json_t *history = NULL;
    TRY(remote_get(cli, &history, "/v1/job/%s/versions", job_id));
    const json_t *numbered = NULL, *tagged = NULL;
    JSON_EACH (version, get(history, "Versions")) {
        if (!no_number && get_int(version, "Version") == *number)
            numbered = version;
        if (*name && get_is(version, "VersionTag.Name", name))
            tagged = version;
    }
    if (numbered && tagged && numbered != tagged)
        return error_new(ERROR_CONFLICT,
                         "job \"%s\" has a version %s, and that is also the tag of version %s; rename the tag", job_id,
                         name, NUM(get_int(tagged, "Version")));
    if (tagged)
        *number = get_int(tagged, "Version");
    else if (no_number)
        return error_new(ERROR_NOT_FOUND, "the version \"%s\" is neither a number nor a tag of job \"%s\"", name,
                         job_id);
    return NULL;
}

static Error *job_revert(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    int64_t version;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const char *id = get_text(job, "ID");
    TRY(find_version(cli, id, cli_argument(cli, 1), &version));
    TRY(remote_put(cli, BODY("{ss sI}", "JobID", id, "JobVersion", (json_int_t)version), &answer, "/v1/job/%s/revert",
                   id));
    print_warning(get_text(answer, "Warnings"));
    say("Job \"%s\" is back to what version %s was.", id, NUM(version));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *job_scale(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    int64_t count;
    TRY_WRAP(int_parse(vec_last(&cli->arguments), &count), "the count");
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    const json_t *groups = get(job, "TaskGroups");
    const char *id = get_text(job, "ID");
    if (cli->arguments.count == 2 && json_array_size(groups) != 1)
        return cli_misuse(cli, "job \"%s\" has several groups, so name one before the count", id);
    const char *group = cli->arguments.count == 3 ? cli_argument(cli, 1) : get_text(json_array_get(groups, 0), "Name");
    json_t *body =
        BODY("{sI s{ss} ss sI}", "Count", (json_int_t)count, "Target", "Group", group, "Message",
             "scaled from the command line", "JobModifyIndex", (json_int_t)cli_number(cli, "check-index", 0));
    TRY(remote_put(cli, body, &answer, "/v1/job/%s/scale", id));
    print_warning(get_text(answer, "Warnings"));
    say("Group \"%s\" of job \"%s\" now has a count of %s.", group, id, NUM(count));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *job_scaling_events(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *status = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    TRY(remote_get(cli, &status, "/v1/job/%s/scale", get_text(job, "ID")));
    if (cli_switch(cli, "json"))
        return print_json(status);
    Table table = {0};
    table_add(&table, "Task Group", "Count", "Previous Count", "Date", "Error", "Eval ID", "Message");
    AUTO_STRINGS Strings groups = get_keys(get(status, "TaskGroups"));
    VEC_EACH (group, &groups)
        JSON_EACH (event, get(json_object_get(get(status, "TaskGroups"), group), "Events"))
            table_add(&table, group, NUM(get_int(event, "Count")), NUM(get_int(event, "PreviousCount")),
                      TIME(get_int(event, "Time")), true_or_false(get_bool(event, "Error")),
                      SHORT(cli, get_text(event, "EvalID")), get_text(event, "Message"));
    table_print(&table, "It has never been scaled");
    return NULL;
}

static Error *job_eval(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    json_t *body = BODY("{ss s{sb}}", "JobID", get_text(job, "ID"), "EvalOptions", "ForceReschedule",
                        cli_switch(cli, "force-reschedule"));
    TRY(remote_put(cli, body, &answer, "/v1/job/%s/evaluate", get_text(job, "ID")));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

/* Children's ids start with their parent's, so a prefix of a parent is looked for among parents only. */
static Error *find_parent(Cli *cli, const char *filter, json_t **job)
{
    const char *prefix = cli_argument(cli, 0);
    AUTO_ERROR Error *error = find_job(cli, prefix, job);
    if (!error || error->code != ERROR_INVALID || !*prefix)
        return TAKE(error);
    AUTO_JSON json_t *parents = NULL;
    TRY(remote_get(cli, &parents, "/v1/jobs?prefix=%s&per_page=2&filter=%s", prefix, filter));
    if (json_array_size(parents) != 1)
        return TAKE(error);
    text_set(&cli->namespace_name, get_text(json_array_get(parents, 0), "Namespace"));
    return find_job(cli, get_text(json_array_get(parents, 0), "ID"), job);
}

static Error *job_dispatch(Cli *cli)
{
    AUTO_STRING_MAP StringMap meta = {0};
    TRY(cli_add_pairs(cli, "meta", &meta));
    AUTO_BUF Buf payload = {0};
    AUTO_BUF Buf encoded = {0};
    if (cli_argument(cli, 1))
        TRY(cli_read_input(cli_argument(cli, 1), &payload));
    base64_encode(&encoded, buf_text(&payload), payload.size);

    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_parent(cli, "ParentID == \"\" and ParameterizedJob is not nil", &job));
    if (wants_to_await_end(cli) && cli_switch(cli, "detach"))
        return cli_misuse(cli, "-detach goes with neither -wait nor -follow");
    if (wants_to_await_end(cli) && json_is_object(get(job, "Periodic")))
        return cli_misuse(cli, "a dispatch of job \"%s\" is periodic, and has no end to wait for", get_text(job, "ID"));
    json_t *body = BODY("{ss so ss ss sI}", "JobID", get_text(job, "ID"), "Meta", json_of_map(&meta), "Payload",
                        buf_text(&encoded), "IdPrefixTemplate", text_or_empty(cli_text(cli, "id-prefix-template")),
                        "Priority", (json_int_t)cli_number(cli, "priority", 0));
    AUTO_STRINGS Strings after = cli_texts(cli, "after");
    if (after.count)
        json_object_set_new(body, "After", json_array());
    VEC_EACH (id, &after)
        if (json_array_append_new(get(body, "After"), json_string(id)) != 0)
            json_array_append_new(get(body, "After"), json_null());
    TRY(remote_put(cli, body, &answer, "/v1/job/%s/dispatch?idempotency_token=%s", get_text(job, "ID"),
                   cli_text(cli, "idempotency-token")));
    print_warning(get_text(answer, "Warnings"));
    const char *child_id = get_text(answer, "DispatchedJobID");
    AUTO_JSON json_t *child = BODY("{ss ss}", "ID", child_id, "Namespace", get_text(job, "Namespace"));
    show_on_web_page(cli, child);
    AUTO_FREE char *dispatched = xasprintf("Dispatched Job ID = %s", child_id);
    if (cli_switch(cli, "follow"))
        print_problem("Note", dispatched);
    else
        say("%s", dispatched);
    if (wants_to_await_end(cli))
        return await_end(cli, child_id, 0);
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *job_periodic_force(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_parent(cli, "Periodic is not nil", &job));
    TRY(remote_put(cli, NULL, &answer, "/v1/job/%s/periodic/force", get_text(job, "ID")));
    print_warning(get_text(answer, "Warnings"));
    say("Job \"%s\" is launched.", get_text(job, "ID"));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

const Command job_change_commands[] = {
    {"job stop", "JOB...", "Stop jobs",
     "Their allocations are told to stop. The job can still be looked at, and run again, until it is collected. If a "
     "job is named by a prefix, the command asks first.",
     FLAGS(
         SWITCH("purge", "Remove the job and its history as well."), SWITCH("yes", "Ask nothing."),
         SWITCH(
             "children",
             "Stop the children that a periodic or parameterized job has now, and not the job. No more of them start."),
         SWITCH("pending", "With -children, only those that have not started."),
         SWITCH("global", "Stop it in every region. A job is only ever in one, so this changes nothing."),
         SWITCH("no-shutdown-delay", "Skip the groups' and tasks' shutdown_delay."),
         NUMBER("eval-priority", "PRIORITY", "Has no effect: work is scheduled by its job's priority."), DETACH_FLAG,
         VERBOSE_FLAG),
     .run = job_stop},
    {"job start", "JOB", "Run a stopped job again, as it was", NULL, FLAGS(DETACH_FLAG, VERBOSE_FLAG),
     .run = job_start},
    {"job revert", "JOB VERSION", "Run an earlier version of a job again",
     "VERSION is a number or a tag, as \"job history\" lists them. It becomes a new version.",
     FLAGS(DETACH_FLAG, VERBOSE_FLAG), .run = job_revert},
    {"job scale", "JOB [GROUP] COUNT", "Change how many allocations a group has",
     "The count must be within the limits of the group's scaling block, if it has one.",
     FLAGS(NUMBER("check-index", "INDEX", "Scale only if the job's modify index is still this."), DETACH_FLAG,
           VERBOSE_FLAG),
     .run = job_scale},
    {"job scaling-events", "JOB", "List a job's latest changes of count", NULL, FLAGS(VERBOSE_FLAG, JSON_FLAG),
     .run = job_scaling_events},
    {"job eval", "JOB", "Have the scheduler evaluate a job again",
     "Waiting work never needs this: it starts by itself when it can.",
     FLAGS(SWITCH("force-reschedule", "Replace failed allocations even if their reschedule policy is used up."),
           DETACH_FLAG, VERBOSE_FLAG),
     .run = job_eval},
    {"job dispatch", "JOB [PAYLOAD]", "Run a parameterized job once",
     "PAYLOAD is a file, or - for standard input. The exit status is that of \"job run\".",
     FLAGS(
         TEXT("meta", "KEY=VALUE", "Give the job this metadata. It may be repeated."),
         TEXT("idempotency-token", "TOKEN", "If a job was dispatched with this token, name that one and run no other."),
         TEXT("after", "JOB", "Start only once this job has succeeded. It may be repeated."),
         TEXT("id-prefix-template", "TEXT", "Put this into the new job's id."),
         NUMBER("priority", "PRIORITY", "Run it with this priority, in place of the job's."), AWAIT_FLAGS, UI_FLAG,
         DETACH_FLAG, VERBOSE_FLAG),
     .run = job_dispatch},
    {"job periodic force", "JOB", "Launch a periodic job now", NULL, FLAGS(DETACH_FLAG, VERBOSE_FLAG),
     .run = job_periodic_force},
    {0},
};
