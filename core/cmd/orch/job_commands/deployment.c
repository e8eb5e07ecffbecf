/* The commands about deployments: list, status, promote, fail, pause and resume. */
#include "cmd/orch/job_commands/show.h"

static void deployment_groups_table(const json_t *deployment, Table *table)
{
    const json_t *groups = get(deployment, "TaskGroups");
    AUTO_STRINGS Strings names = get_keys(groups);
    bool reverts = false, canaries = false;
    VEC_EACH (name, &names) {
        reverts = reverts || get_bool(json_object_get(groups, name), "AutoRevert");
        canaries = canaries || get_int(json_object_get(groups, name), "DesiredCanaries");
    }
    table_add(table, "Task Group", reverts ? "Auto Revert" : NULL, canaries ? "Promoted" : NULL, "Desired",
              canaries ? "Canaries" : NULL, "Placed", "Healthy", "Unhealthy", "Progress Deadline");
    VEC_EACH (name, &names) {
        const json_t *group = json_object_get(groups, name);
        const char *promoted = get_int(group, "DesiredCanaries") ? true_or_false(get_bool(group, "Promoted")) : "";
        table_add(table, name, reverts ? true_or_false(get_bool(group, "AutoRevert")) : NULL,
                  canaries ? promoted : NULL, NUM(get_int(group, "DesiredTotal")),
                  canaries ? NUM(get_int(group, "DesiredCanaries")) : NULL, NUM(get_int(group, "PlacedAllocs")),
                  NUM(get_int(group, "HealthyAllocs")), NUM(get_int(group, "UnhealthyAllocs")),
                  TIME(get_time(group, "RequireProgressBy")));
    }
}

void show_one_deployment(const Cli *cli, const json_t *deployment)
{
    Table table = {0};
    table_add(&table, "ID", SHORT(cli, get_text(deployment, "ID")));
    table_add(&table, "Job ID", get_text(deployment, "JobID"));
    table_add(&table, "Job Version", NUM(get_int(deployment, "JobVersion")));
    table_add(&table, "Status", get_text(deployment, "Status"));
    table_add(&table, "Description", get_text(deployment, "StatusDescription"));
    table_print_pairs(&table);
    heading("Deployed");
    deployment_groups_table(deployment, &table);
    table_print(&table, "No groups");
}

static Error *show_list(const Cli *cli, json_t *deployments)
{
    if (cli_switch(cli, "json"))
        return print_json(deployments);
    sort_newest_first(deployments, "CreateIndex");
    bool everywhere = text_equal(cli->namespace_name, "*");
    Table table = {0};
    table_add(&table, "ID", everywhere ? "Namespace" : NULL, "Job ID", "Job Version", "Status", "Description");
    JSON_EACH (each, deployments)
        table_add(&table, SHORT(cli, get_text(each, "ID")), everywhere ? get_text(each, "Namespace") : NULL,
                  get_text(each, "JobID"), NUM(get_int(each, "JobVersion")), get_text(each, "Status"),
                  get_text(each, "StatusDescription"));
    table_print(&table, "No deployments");
    return NULL;
}

static Error *deployment_list(Cli *cli)
{
    AUTO_JSON json_t *deployments = NULL;
    TRY(remote_list(cli, &deployments, "/v1/deployments"));
    return show_list(cli, deployments);
}

Error *show_deployment(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *deployment = NULL;
    TRY(find_deployment(cli, prefix, &deployment));
    show_on_web_page(cli, deployment);
    if (cli_switch(cli, "json"))
        return print_json(deployment);
    if (cli_switch(cli, "monitor"))
        return follow_deployment(cli, get_text(deployment, "ID"));
    show_one_deployment(cli, deployment);
    if (!cli_switch(cli, "verbose"))
        return NULL;
    AUTO_JSON json_t *allocs = NULL;
    TRY(remote_get(cli, &allocs, "/v1/deployment/allocations/%s", get_text(deployment, "ID")));
    heading("Allocations");
    show_allocs(cli, allocs, false);
    return NULL;
}

static Error *deployment_status(Cli *cli)
{
    if (cli_switch(cli, "monitor") && (cli_switch(cli, "json") || !cli->arguments.count))
        return cli_misuse(cli, "-monitor needs a deployment, and does not go with -json");
    return cli->arguments.count ? show_deployment(cli, cli_argument(cli, 0)) : deployment_list(cli);
}

static Error *job_deployments(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    if (!cli_switch(cli, "latest")) {
        TRY(remote_get(cli, &answer, "/v1/job/%s/deployments?all=%s", get_text(job, "ID"),
                       if_set(cli_switch(cli, "all"))));
        return show_list(cli, answer);
    }
    TRY(remote_get(cli, &answer, "/v1/job/%s/deployment", get_text(job, "ID")));
    if (cli_switch(cli, "json"))
        return print_json(answer);
    if (json_is_object(answer))
        show_one_deployment(cli, answer);
    else
        say("No deployments");
    return NULL;
}

static Error *promote(Cli *cli, const json_t *deployment)
{
    AUTO_STRINGS Strings names = cli_texts(cli, "group");
    AUTO_JSON json_t *groups = json_array();
    AUTO_JSON json_t *answer = NULL;
    VEC_EACH (name, &names)
        json_array_append_new(groups, json_string(name));
    const char *id = get_text(deployment, "ID");
    json_t *body = BODY("{ss sb sO}", "DeploymentID", id, "All", !names.count, "Groups", groups);
    TRY(remote_put(cli, body, &answer, "/v1/deployment/promote/%s", id));
    say("The canaries of deployment %s are promoted.", SHORT(cli, id));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *deployment_promote(Cli *cli)
{
    AUTO_JSON json_t *deployment = NULL;
    TRY(find_deployment(cli, cli_argument(cli, 0), &deployment));
    return promote(cli, deployment);
}

static Error *job_promote(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *deployment = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    TRY(remote_get(cli, &deployment, "/v1/job/%s/deployment", get_text(job, "ID")));
    if (!json_is_object(deployment))
        return error_new(ERROR_NOT_FOUND, "job \"%s\" has no deployment", get_text(job, "ID"));
    return promote(cli, deployment);
}

static Error *deployment_fail(Cli *cli)
{
    AUTO_JSON json_t *deployment = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_deployment(cli, cli_argument(cli, 0), &deployment));
    const char *id = get_text(deployment, "ID");
    TRY(remote_put(cli, BODY("{ss}", "DeploymentID", id), &answer, "/v1/deployment/fail/%s", id));
    if (get(answer, "RevertedJobVersion"))
        say("Deployment %s has failed. Its job goes back to version %s.", SHORT(cli, id),
            NUM(get_int(answer, "RevertedJobVersion")));
    else
        say("Deployment %s has failed.", SHORT(cli, id));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *set_paused(Cli *cli, bool paused)
{
    AUTO_JSON json_t *deployment = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_deployment(cli, cli_argument(cli, 0), &deployment));
    const char *id = get_text(deployment, "ID");
    TRY(remote_put(cli, BODY("{ss sb}", "DeploymentID", id, "Pause", paused), &answer, "/v1/deployment/pause/%s", id));
    say("Deployment %s is %s.", SHORT(cli, id), paused ? "paused" : "resumed");
    return paused ? NULL : follow_eval(cli, get_text(answer, "EvalID"));
}

static Error *deployment_pause(Cli *cli)
{
    return set_paused(cli, true);
}

static Error *deployment_resume(Cli *cli)
{
    return set_paused(cli, false);
}

#define PROMOTE_HELP                                                                                                   \
    "They must be healthy. Each takes the place of an older allocation, and the rest are then replaced."
#define PROMOTE_FLAGS                                                                                                  \
    FLAGS(TEXT("group", "NAME", "Promote only this group. It may be repeated."), DETACH_FLAG, VERBOSE_FLAG)

const Command deployment_commands[] = {
    {"deployment list", NULL, "List deployments", NULL, FLAGS(VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = deployment_list},
    {"deployment status", "[DEPLOYMENT]", "List deployments, or show one", NULL,
     FLAGS(SWITCH("monitor", "Follow it to its end. The exit status is 1 unless it succeeds."), UI_FLAG, VERBOSE_FLAG,
           JSON_FLAG),
     .run = deployment_status},
    {"deployment promote", "DEPLOYMENT", "Accept a deployment's canaries", PROMOTE_HELP, PROMOTE_FLAGS,
     .run = deployment_promote},
    {"deployment fail", "DEPLOYMENT", "End a deployment as failed",
     "Nothing more is replaced, and canaries that were not promoted are stopped. With auto_revert, the job goes back "
     "to its last stable version. Without -detach, the exit status is 1 unless it does.",
     FLAGS(DETACH_FLAG, VERBOSE_FLAG), .run = deployment_fail},
    {"deployment pause", "DEPLOYMENT", "Keep a deployment from replacing any more",
     "Its progress deadline does not run while it is paused.", FLAGS(VERBOSE_FLAG), .run = deployment_pause},
    {"deployment resume", "DEPLOYMENT", "Let a paused deployment go on", NULL, FLAGS(DETACH_FLAG, VERBOSE_FLAG),
     .run = deployment_resume},
    {"job deployments", "JOB", "List a job's deployments", NULL,
     FLAGS(SWITCH("latest", "Show only the latest."), SWITCH("all", "Include those of earlier jobs with this id."),
           VERBOSE_FLAG, JSON_FLAG),
     .run = job_deployments},
    {"job promote", "JOB", "Accept the canaries of a job's deployment", PROMOTE_HELP, PROMOTE_FLAGS,
     .run = job_promote},
    {0},
};
