/* The commands that name a version of a job. */
#include "cmd/orch/job_commands/show.h"

static Error *find_job_and_name(Cli *cli, json_t **job, const char **name)
{
    *name = cli_text(cli, "name");
    return text_is_empty(*name) ? cli_misuse(cli, "give the tag's name with -name")
                                : find_job(cli, cli_argument(cli, 0), job);
}

static Error *tag_apply(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    const char *name;
    TRY(find_job_and_name(cli, &job, &name));
    int64_t version = cli_number(cli, "version", get_int(job, "Version"));
    TRY(remote_put(
        cli,
        BODY("{sI ss}", "Version", (json_int_t)version, "Description", text_or_empty(cli_text(cli, "description"))),
        NULL, "/v1/job/%s/versions/%s/tag", get_text(job, "ID"), name));
    say("Version %s of job \"%s\" is tagged \"%s\".", NUM(version), get_text(job, "ID"), name);
    return NULL;
}

static Error *tag_unset(Cli *cli)
{
    AUTO_JSON json_t *job = NULL;
    const char *name;
    TRY(find_job_and_name(cli, &job, &name));
    TRY(remote_delete(cli, NULL, "/v1/job/%s/versions/%s/tag", get_text(job, "ID"), name));
    say("Job \"%s\" no longer has the tag \"%s\".", get_text(job, "ID"), name);
    return NULL;
}

#define NAME_FLAG TEXT("name", "NAME", "The tag's name.")

const Command job_tag_commands[] = {
    {.name = "job tag", .summary = "Name versions of a job, and so keep them"},
    {"job tag apply", "JOB", "Give a version of a job a name",
     "A tagged version is kept however many follow it, and its job is not collected. \"job revert\" takes the name. A "
     "version has at most one tag, and a name is on at most one version.",
     FLAGS(NAME_FLAG, TEXT("description", "TEXT", "What is special about the version."),
           NUMBER("version", "NUMBER", "Tag this version, not the latest.")),
     .run = tag_apply},
    {"job tag unset", "JOB", "Take a name away from a version of a job", NULL, FLAGS(NAME_FLAG), .run = tag_unset},
    {0},
};
