/* Tells what becomes of allocations, as that changes. */
#include "cmd/orch/job_commands/follow.h"

const char *const outcome_names[OUTCOME_COUNT] = {"pending",   "running",    "complete", "stopped", "unknown",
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
