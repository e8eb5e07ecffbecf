/* Follows an evaluation and the allocations that it placed, by blocking queries. */
#include "cli/follow.h"

static const char *const outcome_names[] = {"pending",   "running",    "complete", "stopped", "unknown",
                                            "unhealthy", "restarting", "failed",   "lost"};

static bool is_failure(const json_t *event)
{
    return strstr(get_text(event, "Type"), "Fail") ||
           (get_is(event, "Type", "Terminated") && (get_int(event, "ExitCode") || get_int(event, "Signal")));
}

static bool is_ill_health(const json_t *event)
{
    return strstr(get_text(event, "Type"), "Unhealthy");
}

static bool is_restart(const json_t *event)
{
    return get_is(event, "Type", "Restarting");
}

/* In any of the allocation's tasks, to whose name it sets `task`. NULL if there is none. */
static const json_t *latest_event(const json_t *alloc, bool (*is_wanted)(const json_t *event), const char **task)
{
    json_t *states = get(alloc, "TaskStates"), *latest = NULL;
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at))
        JSON_EACH (event, get(json_object_iter_value(at), "Events"))
            if (is_wanted(event) && get_int(event, "Time") >= get_int(latest, "Time")) {
                latest = event;
                *task = json_object_iter_key(at);
            }
    return latest;
}

/* A verdict on its health is given only for want of a cause. */
static const json_t *trouble_in(const json_t *alloc, const char **task)
{
    return latest_event(alloc, is_failure, task) ?: latest_event(alloc, is_ill_health, task);
}

/* One that has fallen back to pending, to restart, may stay so for hours: it is not waited for. */
static Outcome outcome_of(const json_t *alloc)
{
    if (get_is(alloc, "ClientStatus", "running") && json_is_false(get(alloc, "DeploymentStatus.Healthy")))
        return OUTCOME_UNHEALTHY;
    if (get_is(alloc, "ClientStatus", "pending")) {
        if (!get_is(alloc, "DesiredStatus", "run"))
            return OUTCOME_STOPPED;
        const char *task;
        return latest_event(alloc, is_restart, &task) ? OUTCOME_RESTARTING : OUTCOME_PENDING;
    }
    for (Outcome outcome = OUTCOME_RUNNING; outcome < OUTCOME_LOST; outcome++)
        if (get_is(alloc, "ClientStatus", outcome_names[outcome]))
            return outcome;
    return OUTCOME_LOST;
}

static void tell(const Cli *cli, const json_t *alloc, Outcome outcome)
{
    const char *task = "";
    const json_t *trouble = outcome >= OUTCOME_UNHEALTHY ? trouble_in(alloc, &task) : NULL;
    AUTO_FREE char *cause = trouble ? xasprintf(": task \"%s\": %s", task, event_text(trouble)) : NULL;
    say("    Allocation %s (%s) on %s is %s%s", SHORT(cli, get_text(alloc, "ID")), get_text(alloc, "Name"),
        get_text(alloc, "NodeName"), outcome_names[outcome], text_or_empty(cause));
}

void tell_allocs(const Cli *cli, Teller *teller, const json_t *allocs, bool named)
{
    memset(teller->counts, 0, sizeof teller->counts);
    JSON_EACH (alloc, allocs) {
        Outcome outcome = outcome_of(alloc);
        const char *name = outcome_names[outcome];
        teller->counts[outcome]++;
        if (hash_put_text(&teller->told, get_text(alloc, "ID"), (void *)name) == name)
            continue;
        if (named || (outcome >= OUTCOME_UNHEALTHY && teller->troubles++ < NAMED_ALLOCS))
            tell(cli, alloc, outcome);
    }
}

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
