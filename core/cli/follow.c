/* Follows an evaluation and the allocations that it placed, by blocking queries. */
#include "cli/follow.h"

typedef enum {
    OUTCOME_PENDING,
    OUTCOME_RUNNING,
    OUTCOME_COMPLETE,
    OUTCOME_STOPPED,
    OUTCOME_UNKNOWN,
    OUTCOME_UNHEALTHY,
    OUTCOME_RESTARTING,
    OUTCOME_FAILED,
    OUTCOME_LOST,
    OUTCOME_COUNT
} Outcome;

static const char *const outcome_names[] = {"pending",   "running",    "complete", "stopped", "unknown",
                                            "unhealthy", "restarting", "failed",   "lost"};

/* The latest event that tells of trouble, in any task. A verdict on its health is only for want of a cause. */
static const json_t *trouble_in(const json_t *alloc, const char **task)
{
    const json_t *states = get(alloc, "TaskStates"), *latest = NULL;
    bool has_cause = false;
    for (void *at = json_object_iter((json_t *)states); at; at = json_object_iter_next((json_t *)states, at))
        JSON_EACH (event, get(json_object_iter_value(at), "Events")) {
            const char *type = get_text(event, "Type");
            bool is_cause = strstr(type, "Fail") || (text_equal(type, "Terminated") &&
                                                     (get_int(event, "ExitCode") || get_int(event, "Signal")));
            bool is_later = get_int(event, "Time") >= get_int(latest, "Time");
            if (is_cause ? is_later || !has_cause : is_later && !has_cause && strstr(type, "Unhealthy")) {
                has_cause = is_cause;
                latest = event;
                *task = json_object_iter_key(at);
            }
        }
    return latest;
}

static bool has_restarted(const json_t *alloc)
{
    json_t *states = get(alloc, "TaskStates");
    for (void *at = json_object_iter(states); at; at = json_object_iter_next(states, at))
        JSON_EACH (event, get(json_object_iter_value(at), "Events"))
            if (get_is(event, "Type", "Restarting"))
                return true;
    return false;
}

/* One that has fallen back to pending, to restart, may stay so for hours: it is not waited for. */
static Outcome outcome_of(const json_t *alloc)
{
    if (get_is(alloc, "ClientStatus", "running") && json_is_false(get(alloc, "DeploymentStatus.Healthy")))
        return OUTCOME_UNHEALTHY;
    if (get_is(alloc, "ClientStatus", "pending"))
        return !get_is(alloc, "DesiredStatus", "run") ? OUTCOME_STOPPED
               : has_restarted(alloc)                 ? OUTCOME_RESTARTING
                                                      : OUTCOME_PENDING;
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
    JSON_EACH (alloc, allocs) {
        Outcome outcome = outcome_of(alloc);
        if (hash_put_text(&teller->told, get_text(alloc, "ID"), (void *)outcome_names[outcome]) !=
                outcome_names[outcome] &&
            (named || (outcome >= OUTCOME_UNHEALTHY && teller->troubles++ < NAMED_ALLOCS)))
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
    int64_t index = 0, counts[OUTCOME_COUNT];
    do {
        TRY(remote_await(cli, &index, &allocs, "/v1/evaluation/%s/allocations", get_text(eval, "ID")));
        tell_allocs(cli, &teller, allocs, json_array_size(allocs) <= NAMED_ALLOCS || cli_switch(cli, "verbose"));
        memset(counts, 0, sizeof counts);
        JSON_EACH (alloc, allocs)
            counts[outcome_of(alloc)]++;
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
    cli->status = 2;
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
    if (!waits && *get_text(eval, "DeploymentID"))
        TRY(remote_get(cli, &deployment, "/v1/deployment/%s", get_text(eval, "DeploymentID")));
    /* One that was over before the request has nothing to do with it. */
    if (deployment &&
        (get_is(deployment, "Status", "running") || get_int(deployment, "ModifyIndex") >= get_int(eval, "CreateIndex")))
        return follow_deployment(cli, get_text(deployment, "ID"));
    TRY(follow_allocs(cli, eval));
    if (waits)
        explain_waiting(cli, eval);
    return NULL;
}
