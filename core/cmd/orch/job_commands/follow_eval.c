/* Follows an evaluation, and then its deployment or the allocations that it placed. */
#include "cmd/orch/job_commands/follow.h"

static void teller_free(Teller *teller)
{
    hash_free(&teller->told);
}

static Error *follow_allocs(Cli *cli, const json_t *eval)
{
    AUTO_JSON json_t *allocs = NULL;
    CLEANUP(teller_free) Teller teller = {0};
    const int64_t *counts = teller.counts;
    int64_t index = 0;
    do {
        TRY(remote_await(cli, &index, &allocs, "/v1/evaluation/%s/allocations", get_text(eval, "ID")));
        tell_allocs(cli, &teller, allocs, json_array_size(allocs) <= NAMED_ALLOCS || cli_switch(cli, "verbose"));
    } while (counts[OUTCOME_PENDING]);

    AUTO_BUF Buf summary = {0};
    for (Outcome outcome = OUTCOME_RUNNING; outcome < OUTCOME_COUNT; outcome++)
        if (counts[outcome])
            buf_printf(&summary, "%s%s %s", summary.size ? ", " : "", NUM(counts[outcome]), outcome_names[outcome]);
    if (summary.size)
        say("==> Allocations: %s", summary.data);
    /* How a batch job ends is its own business, and whether it has ended by now is chance. */
    if (get_is(eval, "Type", "service") && counts[OUTCOME_FAILED])
        cli->status = 1;
    return NULL;
}

static void explain_waiting(Cli *cli, const json_t *eval)
{
    bool waits = false;
    AUTO_ERROR Error *error = show_why_briefly(cli, get_text(eval, "JobID"), &waits);
    /* The present may have no more to say: the job has started since, or has gone. */
    if (error || !waits) {
        heading("Placement Failure");
        show_failures(get(eval, "FailedTGAllocs"));
    }
    heading("==> Not all of job \"%s\" could be placed. The rest starts as soon as it can.", get_text(eval, "JobID"));
}

/* The deployment waits for the work too, so its end decides, unless work still waits then. */
static Error *follow_waiting_work(Cli *cli, const json_t *eval)
{
    explain_waiting(cli, eval);
    TRY(follow_waiting_deployment(cli, get_text(eval, "DeploymentID")));
    bool waits = false;
    if (!cli->status)
        TRY(show_why_briefly(cli, get_text(eval, "JobID"), &waits));
    if (waits)
        cli->status = STATUS_WORK_WAITS;
    return NULL;
}

Error *follow_eval(Cli *cli, const char *eval_id)
{
    if (!*eval_id)
        return NULL;
    if (cli_switch(cli, "detach")) {
        say("Evaluation ID: %s", eval_id);
        return NULL;
    }
    say("==> Following evaluation %s", SHORT(cli, eval_id));
    AUTO_JSON json_t *eval = NULL;
    int64_t index = 0;
    do
        TRY(remote_await(cli, &index, &eval, "/v1/evaluation/%s", eval_id));
    while (get_is(eval, "Status", "pending"));

    const char *description = get_text(eval, "StatusDescription");
    if (get_is(eval, "Status", "failed"))
        return error_new(ERROR_FAILED, "the evaluation failed: %s", description);
    say("==> Evaluation %s is %s%s%s", SHORT(cli, eval_id), get_text(eval, "Status"), *description ? ": " : "",
        description);
    bool waits = json_object_size(get(eval, "FailedTGAllocs"));
    AUTO_JSON json_t *deployment = NULL;
    if (*get_text(eval, "DeploymentID"))
        TRY(remote_get(cli, &deployment, "/v1/deployment/%s", get_text(eval, "DeploymentID")));
    /* One that was over before the request has nothing to do with it. */
    if (deployment &&
        (get_is(deployment, "Status", "running") || get_int(deployment, "ModifyIndex") >= get_int(eval, "CreateIndex")))
        return waits ? follow_waiting_work(cli, eval) : follow_deployment(cli, get_text(deployment, "ID"));
    TRY(follow_allocs(cli, eval));
    if (waits) {
        explain_waiting(cli, eval);
        cli->status = STATUS_WORK_WAITS;
    }
    return NULL;
}
