/* The commands about the cluster's servers: who they are, who leads, and how the set of them changes. */
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/net.h"
#include "cmd/orch/job_commands/show.h"

#define TRANSFER_TIMEOUT (30 * SECOND)
enum {
    TRANSFER_POLL_US = 50000
};

#define AUTOPILOT "/v1/operator/autopilot/configuration"

static Error *members(Cli *cli)
{
    AUTO_JSON json_t *answer = NULL;
    AUTO_JSON json_t *leader = NULL;
    TRY(remote_get(cli, &answer, "/v1/agent/members"));
    if (cli_switch(cli, "json"))
        return print_json(get(answer, "Members"));
    TRY(remote_get(cli, &leader, "/v1/status/leader"));
    Table table = {0};
    bool verbose = cli_switch(cli, "verbose");
    table_add(&table, "Name", "Address", "Port", "Status", "Leader", "Build", "Datacenter", "Region",
              verbose ? "RPC Address" : NULL);
    JSON_EACH (member, get(answer, "Members")) {
        AUTO_FREE char *rpc =
            address_join(get_text(member, "Tags.rpc_addr"), (int)strtol(get_text(member, "Tags.port"), NULL, 10));
        table_add(&table, get_text(member, "Name"), get_text(member, "Addr"), NUM(get_int(member, "Port")),
                  get_text(member, "Status"), true_or_false(text_equal(rpc, json_string_value(leader))),
                  get_text(member, "Tags.build"), get_text(member, "Tags.dc"), get_text(member, "Tags.region"),
                  verbose ? rpc : NULL);
    }
    table_print(&table, "No servers");
    return NULL;
}

static Error *join(Cli *cli)
{
    VEC_EACH (address, &cli->arguments) {
        AUTO_JSON json_t *answer = NULL;
        TRY(remote_put(cli, NULL, &answer, "/v1/agent/join?address=%s", address));
        if (!get_int(answer, "num_joined"))
            return error_new(ERROR_FAILED, "%s", get_text(answer, "error"));
        say("Joined %s.", address);
    }
    return NULL;
}

static Error *force_leave(Cli *cli)
{
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, NULL, &answer, "/v1/agent/force-leave?node=%s", cli_argument(cli, 0)));
    if (get(answer, "Warnings"))
        return error_new(ERROR_NOT_FOUND, "%s", get_text(answer, "Warnings"));
    say("Server %s is removed.", cli_argument(cli, 0));
    return NULL;
}

static Error *list_peers(Cli *cli)
{
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_get(cli, &answer, "/v1/operator/raft/configuration?stale=%s", if_set(cli_switch(cli, "stale"))));
    if (cli_switch(cli, "json"))
        return print_json(answer);
    Table table = {0};
    table_add(&table, "Node", "ID", "Address", "State", "Voter");
    JSON_EACH (peer, get(answer, "Servers"))
        table_add(&table, get_text(peer, "Node"), get_text(peer, "ID"), get_text(peer, "Address"),
                  get_bool(peer, "Leader") ? "leader" : "follower", true_or_false(get_bool(peer, "Voter")));
    table_print(&table, "No servers");
    return NULL;
}

static Error *check_peer_flags(const Cli *cli)
{
    return !cli_text(cli, "peer-id") == !cli_text(cli, "peer-address")
               ? cli_misuse(cli, "give either -peer-id or -peer-address")
               : NULL;
}

static Error *remove_peer(Cli *cli)
{
    TRY(check_peer_flags(cli));
    TRY(remote_delete(cli, NULL, "/v1/operator/raft/peer?id=%s&address=%s", cli_text(cli, "peer-id"),
                      cli_text(cli, "peer-address")));
    say("The server is removed.");
    return NULL;
}

static Error *ask_for_transfer(Cli *cli, bool *leads)
{
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, NULL, &answer, "/v1/operator/raft/transfer-leadership?id=%s&address=%s",
                   cli_text(cli, "peer-id"), cli_text(cli, "peer-address")));
    *leads = get_bool(answer, "Noop");
    return NULL;
}

/* The answer says only that a handover has begun, and one fails if the successor is slow to catch up. Asking again
 * tells whether it has worked, and begins another if not. */
static Error *transfer_leadership(Cli *cli)
{
    bool leads;
    TRY(check_peer_flags(cli));
    TRY(ask_for_transfer(cli, &leads));
    const char *outcome = leads ? "That server leads already." : "That server now leads.";
    for (int64_t deadline_ns = clock_monotonic_ns() + TRANSFER_TIMEOUT; !leads;) {
        usleep(TRANSFER_POLL_US);
        AUTO_ERROR Error *error = ask_for_transfer(cli, &leads);
        if (!leads && clock_monotonic_ns() > deadline_ns)
            return error_new(ERROR_UNAVAILABLE, "that server has not taken the lead within %s: %s",
                             duration_format(TRANSFER_TIMEOUT).text,
                             error ? error->message : "`orch operator autopilot health` shows whether it lags");
    }
    say("%s", outcome);
    return NULL;
}

static Error *autopilot_get(Cli *cli)
{
    AUTO_JSON json_t *settings = NULL;
    TRY(remote_get(cli, &settings, AUTOPILOT));
    if (cli_switch(cli, "json"))
        return print_json(settings);
    Table table = {0};
    table_add(&table, "CleanupDeadServers", true_or_false(get_bool(settings, "CleanupDeadServers")));
    table_add(&table, "MaxTrailingLogs", NUM(get_int(settings, "MaxTrailingLogs")));
    table_add(&table, "MinQuorum", NUM(get_int(settings, "MinQuorum")));
    table_add(&table, "ServerStabilizationTime", get_text(settings, "ServerStabilizationTime"));
    table_print_pairs(&table);
    return NULL;
}

static Error *autopilot_set(Cli *cli)
{
    AUTO_JSON json_t *settings = NULL;
    AUTO_JSON json_t *updated = NULL;
    TRY(remote_get(cli, &settings, AUTOPILOT));
    json_t *body =
        BODY("{sb sI sI ss}", "CleanupDeadServers",
             cli_text(cli, "cleanup-dead-servers") ? cli_switch(cli, "cleanup-dead-servers")
                                                   : get_bool(settings, "CleanupDeadServers"),
             "MaxTrailingLogs", (json_int_t)cli_number(cli, "max-trailing-logs", get_int(settings, "MaxTrailingLogs")),
             "MinQuorum", (json_int_t)cli_number(cli, "min-quorum", get_int(settings, "MinQuorum")),
             "ServerStabilizationTime",
             text_or(cli_text(cli, "server-stabilization-time"), get_text(settings, "ServerStabilizationTime")));
    TRY(remote_put(cli, body, &updated, AUTOPILOT "?cas=%s", NUM(get_int(settings, "ModifyIndex"))));
    if (!json_is_true(updated))
        return error_new(ERROR_CONFLICT, "someone else changed the settings meanwhile, so nothing was changed");
    say("Autopilot's settings are changed.");
    return NULL;
}

static Error *autopilot_health(Cli *cli)
{
    AUTO_JSON json_t *health = NULL;
    TRY(remote_get_health(cli, &health, "/v1/operator/autopilot/health"));
    cli->status = !get_bool(health, "Healthy");
    if (cli_switch(cli, "json"))
        return print_json(health);
    Table table = {0};
    table_add(&table, "Healthy", true_or_false(get_bool(health, "Healthy")));
    table_add(&table, "Failure Tolerance", NUM(get_int(health, "FailureTolerance")));
    table_print_pairs(&table);
    heading("Servers");
    table_add(&table, "Name", "Address", "Status", "Leader", "Voter", "Healthy", "Last Contact", "Last Index",
              "Version");
    JSON_EACH (server, get(health, "Servers"))
        table_add(&table, get_text(server, "Name"), get_text(server, "Address"), get_text(server, "SerfStatus"),
                  true_or_false(get_bool(server, "Leader")), true_or_false(get_bool(server, "Voter")),
                  true_or_false(get_bool(server, "Healthy")), get_text(server, "LastContact"),
                  get(server, "LastIndex") ? NUM(get_int(server, "LastIndex")) : "", get_text(server, "Version"));
    table_print(&table, "No servers");
    return NULL;
}

static Error *agent_info(Cli *cli)
{
    AUTO_JSON json_t *self = NULL;
    TRY(remote_get(cli, &self, "/v1/agent/self"));
    if (cli_switch(cli, "json"))
        return print_json(self);
    say("%s", get_text(self, "member.Name"));
    AUTO_STRINGS Strings parts = get_keys(get(self, "stats"));
    VEC_EACH (part, &parts)
        print_members(part, get(get(self, "stats"), part));
    return NULL;
}

#define PEER_FLAGS                                                                                                     \
    FLAGS(TEXT("peer-id", "ID", "The server's id."), TEXT("peer-address", "HOST:PORT", "Its RPC address."))

const Command server_commands[] = {
    {"agent-info", NULL, "Show an agent's role, and where its log stands", NULL, FLAGS(JSON_FLAG), .run = agent_info},
    {"server members", NULL, "List the servers", NULL,
     FLAGS(SWITCH("verbose", "Show where clients reach each."), JSON_FLAG), .run = members},
    {"server join", "ADDRESS...", "Introduce a server to others",
     "An address is HOST, or HOST:PORT with the other server's Raft port.", .run = join},
    {"server force-leave", "NAME", "Remove a server that is dead", .run = force_leave},
    {"operator raft list-peers", NULL, "List the servers that have the log, and their votes", NULL,
     FLAGS(SWITCH("stale", "Ask the server at hand, even if there is no leader."), JSON_FLAG), .run = list_peers},
    {"operator raft remove-peer", NULL, "Remove a server that is dead, by id or address", NULL, PEER_FLAGS,
     .run = remove_peer},
    {"operator raft transfer-leadership", NULL, "Have another server lead", NULL, PEER_FLAGS,
     .run = transfer_leadership},
    {"operator autopilot get-config", NULL, "Show autopilot's settings", NULL, FLAGS(JSON_FLAG), .run = autopilot_get},
    {"operator autopilot health", NULL, "Show each server's health, and how many more may fail",
     "The exit status is 1 unless all are healthy.", FLAGS(JSON_FLAG), .run = autopilot_health},
    {"operator autopilot set-config", NULL, "Change autopilot's settings", "Only what the flags name is changed.",
     FLAGS(SWITCH("cleanup-dead-servers", "Remove dead servers, where that leaves enough."),
           NUMBER("max-trailing-logs", "COUNT", "A server that lacks more commands than this is not healthy."),
           NUMBER("min-quorum", "COUNT", "Never remove a dead server if fewer voters would be left."),
           TEXT("server-stabilization-time", "DURATION", "How long a new server must be healthy before it votes.")),
     .run = autopilot_set},
    {0},
};
