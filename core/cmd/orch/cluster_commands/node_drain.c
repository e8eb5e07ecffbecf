/* The command that drains a node, and follows the drain. */
#include "cmd/orch/job_commands/follow.h"

static const char *fate_of(const json_t *alloc)
{
    if (get_is(alloc, "ClientStatus", "failed") && get_bool(alloc, "DesiredTransition.Migrate"))
        return get_is(alloc, "JobType", "service") ? "has failed" : "was killed before it had finished";
    if (!alloc_is_unended(alloc))
        return get_is(alloc, "DesiredStatus", "run") ? "has ended" : "has stopped";
    if (!get_is(alloc, "DesiredStatus", "run"))
        return "is stopping";
    return get_is(alloc, "JobType", "service")  ? "waits for its turn"
           : get_is(alloc, "JobType", "system") ? "stays until all else has gone"
                                                : "may run until the deadline";
}

/* Those that had ended before the drain are no news. */
static void tell_fates(const Cli *cli, Hash *told, const json_t *allocs, bool ignore_system)
{
    int64_t left = 0;
    bool any = false;
    JSON_EACH (alloc, allocs) {
        const char *id = get_text(alloc, "ID"), *fate = fate_of(alloc);
        if ((ignore_system && get_is(alloc, "JobType", "system")) ||
            (!alloc_is_unended(alloc) && !hash_get_text(told, id)))
            continue;
        left += alloc_is_unended(alloc);
        if (hash_put_text(told, id, (void *)fate) == fate)
            continue;
        any = true;
        say("    Allocation %s (%s) %s", SHORT(cli, id), get_text(alloc, "Name"), fate);
    }
    if (any && left)
        say("==> %s of %s left", NUM(left), NUM((int64_t)told->count));
}

static Error *follow_drain(Cli *cli, const char *id)
{
    AUTO_JSON json_t *node = NULL;
    AUTO_JSON json_t *allocs = NULL;
    AUTO_HASH Hash told = {0};
    int64_t index = 0;
    bool ignore_system = false;
    do {
        /* Calling the drain off changes no allocation, so the wait is short. */
        TRY(remote_await(cli, &index, &allocs, "/v1/node/%s/allocations?wait=1s", id));
        TRY(remote_get(cli, &node, "/v1/node/%s", id));
        if (get(node, "DrainStrategy"))
            ignore_system = get_bool(node, "DrainStrategy.IgnoreSystemJobs");
        else
            TRY(remote_get(cli, &allocs, "/v1/node/%s/allocations", id));
        if (told.count || get(node, "DrainStrategy"))
            tell_fates(cli, &told, allocs, ignore_system);
    } while (get(node, "DrainStrategy"));
    bool complete = get_is(node, "LastDrain.Status", "complete");
    say("==> The drain of node %s (%s) %s.", SHORT(cli, id), get_text(node, "Name"),
        complete ? "is complete" : "was called off");
    cli->status = !complete;
    return NULL;
}

static Error *read_deadline(const Cli *cli, int64_t *deadline_ns)
{
    const char *given = cli_text(cli, "deadline");
    if ((given != NULL) + cli_switch(cli, "force") + cli_switch(cli, "no-deadline") > 1)
        return cli_misuse(cli, "give only one of -deadline, -force and -no-deadline");
    *deadline_ns = cli_switch(cli, "force") ? -1 : cli_switch(cli, "no-deadline") ? 0 : HOUR;
    if (given)
        TRY_WRAP(duration_parse(given, deadline_ns), "-deadline");
    return given && *deadline_ns <= 0 ? cli_misuse(cli, "-deadline must be above 0; -force stops all at once") : NULL;
}

static Error *check_flags(const Cli *cli)
{
    bool enable = cli_switch(cli, "enable");
    if (enable + cli_switch(cli, "disable") + cli_switch(cli, "monitor") != 1)
        return cli_misuse(cli, "give one of -enable, -disable and -monitor");
    if (cli_switch(cli, "self") == (cli->arguments.count > 0))
        return cli_misuse(cli, "give a node or -self");
    static const char *const of_enable[] = {"deadline", "force", "no-deadline", "ignore-system"};
    for (size_t at = 0; at < COUNT_OF(of_enable); at++)
        if (!enable && cli_text(cli, of_enable[at]))
            return cli_misuse(cli, "-%s goes only with -enable", of_enable[at]);
    return NULL;
}

static Error *node_drain(Cli *cli)
{
    int64_t deadline_ns = 0;
    bool enable = cli_switch(cli, "enable");
    TRY(check_flags(cli));
    TRY(read_deadline(cli, &deadline_ns));
    AUTO_STRING_MAP StringMap meta = {0};
    TRY(cli_add_pairs(cli, "meta", &meta));
    if (cli_text(cli, "m"))
        string_map_set(&meta, enable ? "message" : "cancel_message", cli_text(cli, "m"));

    AUTO_JSON json_t *node = NULL;
    const char *named = cli_argument(cli, 0);
    TRY(find_node(cli, named, &node));
    const char *id = get_text(node, "ID"), *name = get_text(node, "Name");
    if (cli_switch(cli, "monitor")) {
        if (get(node, "DrainStrategy"))
            return follow_drain(cli, id);
        say("Node %s (%s) is not being drained.", SHORT(cli, id), name);
        return NULL;
    }
    if (named && !text_equal(named, id) && !text_equal(named, name))
        TRY(cli_confirm(cli, "\"%s\" is only the start of an id. %s node %s (%s)?", named,
                        enable ? "Drain" : "End the drain of", id, name));

    json_t *drain = enable ? json_pack("{sI sb}", "Deadline", (json_int_t)deadline_ns, "IgnoreSystemJobs",
                                       cli_switch(cli, "ignore-system"))
                           : json_null();
    bool eligible = !enable && !cli_switch(cli, "keep-ineligible");
    json_t *body =
        BODY("{ss so sb so}", "NodeID", id, "DrainSpec", drain, "MarkEligible", eligible, "Meta", json_of_map(&meta));
    TRY(remote_put(cli, body, NULL, "/v1/node/%s/drain", id));
    say("Node %s (%s) %s.", SHORT(cli, id), name,
        enable     ? "is being drained"
        : eligible ? "is not being drained, and is eligible for new work"
                   : "is not being drained");
    return enable && !cli_switch(cli, "detach") ? follow_drain(cli, id) : NULL;
}

const Command node_drain_commands[] = {
    {"node drain", "[NODE]", "Move all work off a node",
     "The node becomes ineligible. Services move a few at a time, by their migrate blocks; batch work may run until "
     "the deadline; system jobs stop last. The command follows the drain, and interrupting it does not end that.",
     FLAGS(SWITCH("enable", "Begin the drain, or change its deadline."), SWITCH("disable", "Call it off."),
           SWITCH("monitor", "Only follow it."),
           TEXT("deadline", "DURATION", "Stop whatever is left after this long. The default is 1h."),
           SWITCH("no-deadline", "Wait for as long as it takes."), SWITCH("force", "Stop everything at once."),
           SWITCH("ignore-system", "Leave system jobs running."),
           SWITCH("keep-ineligible", "With -disable, give the node no new work yet."),
           TEXT("m", "MESSAGE", "Say why, in the node's record of its last drain."),
           TEXT("meta", "KEY=VALUE", "Add this to that record. It may be repeated."),
           SWITCH("detach", "Do not follow it."), SWITCH("self", "Use the node of the agent that is asked."),
           SWITCH("yes", "Ask nothing."), VERBOSE_FLAG),
     .run = node_drain},
    {0},
};
