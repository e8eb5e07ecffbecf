/* Joins the state to the log, and starts and stops the server's parts. */
#include "server/server.h"

#include <unistd.h>

#include "base/loop/loop_latency.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/huge_pages.h"
#include "base/os/log.h"
#include "base/os/net.h"
#include "base/os/sync.h"
#include "model/record/record_wire.h"
#include "server/job_disposal.h"
#include "server/members.h"
#include "server/parts.h"
#include "state/snapshot.h"

/* An operator who has lost the quorum for good makes this file in the server's data folder. */
#define RECOVERY_FILE "recover-alone"
#define STALLED_AFTER (2 * SECOND)

Error *error_not_leading(void)
{
    return error_new(ERROR_UNAVAILABLE, "this server is not the leader");
}

static void give_result(Outcome *outcome, void **result)
{
    if (!result)
        return;
    *result = xmemdup(outcome, sizeof *outcome);
    *outcome = (Outcome){0};
}

static Error *apply(void *context, uint64_t index, const void *data, size_t size, void **result)
{
    LOOP_ACTIVITY("applying a command");
    Server *server = context;
    AUTO_OUTCOME Outcome outcome = {0};
    /* With no leader yet, this is a replay, and no single command is waited for. */
    memory_follow_growth(!server->consensus || !consensus_leader_address(server->consensus));
    TRY(state_apply(server->state, (int64_t)index, data, size, &outcome));
    give_result(&outcome, result);
    return NULL;
}

static void *prepare(const void *data, size_t size)
{
    return command_prepare(data, size);
}

static void discard(void *prepared)
{
    prepared_command_free(prepared);
}

static Error *apply_prepared(void *context, uint64_t index, void *prepared, void **result)
{
    LOOP_ACTIVITY("applying a large command");
    Server *server = context;
    AUTO_OUTCOME Outcome outcome = {0};
    /* This view keeps the rows that a restore replaces, so that they are freed over several turns. */
    Snapshot *former = snapshot_pin(server->state);
    Error *error = state_apply_prepared(server->state, (int64_t)index, prepared, &outcome);
    prepared_command_free(prepared);
    snapshot_free_later(former, server->loop);
    if (!error)
        give_result(&outcome, result);
    return error;
}

static Error *restore(void *context, const void *data, size_t size)
{
    LOOP_ACTIVITY("restoring a snapshot");
    return state_restore(((Server *)context)->state, data, size);
}

static void *pin(void *context)
{
    return snapshot_pin(((Server *)context)->state);
}

static void write_piece(void *writer, const void *data, size_t size)
{
    snapshot_write(writer, data, size);
}

static void encode(void *view, SnapshotWriter *writer)
{
    snapshot_encode(view, write_piece, writer);
}

static void release(void *context, void *view)
{
    snapshot_free_later(view, ((Server *)context)->loop);
}

static Cluster *first_settings(const AgentConfig *config)
{
    const SchedulerDefaults *defaults = &config->server.scheduler;
    Cluster *cluster = record_new(&cluster_type);
    cluster->epoch = id_new();
    cluster->region = xstrdup(config->region);
    SchedulerSettings *settings = cluster->scheduler = record_new(&scheduler_settings_type);
    settings->algorithm = text_equal(defaults->algorithm, "spread") ? ALGORITHM_SPREAD : ALGORITHM_BINPACK;
    settings->memory_oversubscription = defaults->memory_oversubscription;
    settings->reject_jobs = defaults->reject_job_registration;
    settings->paused = defaults->pause_eval_broker;
    settings->preemption =
        record_clone(&(Preemption){RECORD_OF(preemption_type), defaults->preempt_system, defaults->preempt_sysbatch,
                                   defaults->preempt_batch, defaults->preempt_service});
    return cluster;
}

static void failed(void *context, Error *error)
{
    Server *server = context;
    server->options.failed(server->options.context, error);
}

static void take_office(void *context)
{
    LOOP_ACTIVITY("taking up the leader's duties");
    Server *server = context;
    if (server->stopped || server->leader || !consensus_is_leader(server->consensus) || !state_cluster(server->state))
        return;
    const char *region = state_cluster(server->state)->region, *wanted = server->options.config->region;
    if (text_equal(region, wanted))
        leader_start(server);
    else
        failed(server, error_new(ERROR_INVALID, "region is \"%s\", but the data folder belongs to region \"%s\"",
                                 wanted, region));
    members_follow_leader(server);
}

static void leave_office(void *context)
{
    Server *server = context;
    leader_stop(server);
    node_calls_dismiss(server->node_calls);
    watches_wake_all(server->watches);
    deferred_schedule(server->resume);
}

/* The new state may be on another cluster's steady time. */
static void restoring(void *context)
{
    leave_office(context);
    ((Server *)context)->clock = (SteadyClock){0};
}

static void initialized(void *context, Outcome *outcome)
{
    (void)outcome;
    Server *server = context;
    server->initializing = false;
    take_office(server);
}

void server_initialize(Server *server, const ClusterPeers *peer_states)
{
    if (server->initializing)
        return;
    server->initializing = true;
    AUTO_RECORD Cluster *cluster = first_settings(server->options.config);
    cluster->autopilot = server_autopilot(server);
    cluster->members = cluster_peers_members(peer_states);
    cluster->version = MAX(cluster_peers_common_version(peer_states), 1);
    server_submit(server, cluster, initialized, server);
}

static void leadership(void *context, bool leading)
{
    Server *server = context;
    (leading ? take_office : leave_office)(server);
    deferred_schedule(server->review_members);
}

static void leader_changed(void *server)
{
    members_follow_leader(server);
}

static void review_members(void *server)
{
    members_review(server);
}

static Error *start_log(Server *server, bool may_found)
{
    static const ConsensusPreparer preparer = {prepare, apply_prepared, discard};
    static const ConsensusMachine machine = {apply, restore, pin, encode, release, leadership, failed, leader_changed};
    const AgentConfig *config = server->options.config;
    AUTO_FREE char *folder = xasprintf("%s/raft", config->server.data_dir);
    AUTO_FREE char *address = address_join(config->raft.host, config->raft.port);
    AUTO_FREE char *recovery = xasprintf("%s/" RECOVERY_FILE, config->server.data_dir);
    ConsensusOptions options = {
        .folder = folder,
        .bind_address = address,
        .advertise_address = config->raft.advertise,
        .awaits_cluster = !may_found,
        .recovers_alone = access(recovery, F_OK) == 0,
        .keeps_reserve = config->client.enabled && !config->dev,
        .identity_answer = config->rpc.advertise,
        .snapshot_threshold = config->server.raft_snapshot_threshold,
        .trailing_commands = config->server.raft_trailing_logs,
        .machine = &machine,
        .preparer = &preparer,
        .context = server,
    };
    /* The founder makes the key, and the others get it from a server that has it. */
    if (may_found && !keyring_count(server->keyring))
        TRY(keyring_add_new(server->keyring_path, &server->keyring, id_new()));
    /* The file goes first, since recovering a second time would cut off the servers that had joined by then. */
    TRY(path_remove(recovery));
    if (options.recovers_alone) {
        TRY(sync_entry(recovery));
        log_warn("server", "%s was there, so this server founds a new cluster with the log that it has", recovery);
    }
    return consensus_start(server->loop, &options, &server->consensus);
}

static void free_server(void *context);

/* libraft founds a cluster only before it starts, so the empty log is closed and opened again. */
static void empty_log_closed(void *context)
{
    Server *server = context;
    server->consensus = NULL;
    server->founding = false;
    if (server->stopped) {
        free_server(server);
        return;
    }
    Error *error = start_log(server, true);
    /* All else counts on a log, so the agent cannot even stop in order. */
    if (log_failure(LEVEL_ERROR, "server", error))
        _exit(EXIT_FAILURE);
    peers_greet_all(server->peers);
}

void server_found_cluster(Server *server)
{
    log_info("server", "enough servers are here, and this one founds the cluster");
    server->founding = true;
    consensus_stop(server->consensus, empty_log_closed, server);
}

/* One that is told of other servers looks for their cluster first, even with bootstrap_expect = 1. It may be a member
 * whose folder has been emptied. */
static bool founds_at_once(const AgentConfig *config)
{
    const Strings *named = &config->server.join.retry_join;
    VEC_EACH (entry, named) {
        AUTO_FREE char *address = address_with_port(entry, config->raft.port);
        if (!text_equal(address, config->raft.advertise))
            return false;
    }
    return config->server.bootstrap_expect == 1 || (config->server.bootstrap_expect == 0 && !named->count);
}

static Error *start_parts(Server *server)
{
    const AgentConfig *config = server->options.config;
    static const StateObserver observer = {.restoring = restoring};
    server->keyring_path = xasprintf("%s/keyring", config->server.data_dir);
    TRY(folder_make(config->server.data_dir, 0700));
    TRY(keyring_open(server->keyring_path, &server->keyring));
    server->rpc = rpc_server_new(server->loop);
    rpc_server_limit(server->rpc, config->limits.rpc_connections, config->limits.rpc_handshake_ns / MILLISECOND);
    server->relay = relay_start(server->loop, server->rpc, server->options.api, server->options.api_context);
    server->node_calls = node_calls_start(server);
    server->watches = watches_start(server);
    server->job_disposal = job_disposal_start(server->loop, server->state);
    server->rotations = rotations_start(server);
    rpc_server_handle(server->rpc, METHOD_SIGN, signing_take, server);
    server->review_members = deferred_new(server->loop, review_members, server);
    server->resume = deferred_new(server->loop, take_office, server);
    state_observe(server->state, &observer, server);
    TRY(start_log(server, founds_at_once(config)));
    server->peers = peers_start(server, members_review);
    return NULL;
}

static void free_server(void *context)
{
    Server *server = context;
    rotations_stop(server->rotations);
    workers_stop(TAKE(server->workers));
    free(server->rotations);
    node_calls_stop(server->node_calls);
    watches_stop(server->watches);
    job_disposal_stop(server->job_disposal);
    rpc_server_stop(server->rpc);
    deferred_free(server->review_members);
    deferred_free(server->resume);
    record_unref(server->keyring);
    free(server->keyring_path);
    policies_free(&server->policies);
    state_free(server->state);
    if (server->stopped)
        server->stopped(server->stopped_context);
    free(server);
}

Error *server_start(uv_loop_t *loop, const ServerOptions *options, Server **out)
{
    records_keep_spares();
    Server *server = NEW(Server);
    *server = (Server){loop, *options, state_new(), .policies = policies_of(options->plugins),
                       .workers = workers_new(loop, NULL, NULL)};
    Error *error = start_parts(server);
    if (error) {
        relay_stop(server->relay);
        free_server(server);
        return error;
    }
    *out = server;
    return NULL;
}

Error *server_listen(Server *server)
{
    const AgentConfig *config = server->options.config;
    return rpc_server_listen(server->rpc, config->rpc.host, (int)config->rpc.port);
}

void server_stop(Server *server, void (*done)(void *context), void *context)
{
    server->stopped = done;
    server->stopped_context = context;
    leader_stop(server);
    rotations_stop(server->rotations);
    node_calls_dismiss(server->node_calls);
    watches_dismiss(server->watches);
    relay_stop(TAKE(server->relay));
    tunnel_stop(TAKE(server->to_leader));
    peers_stop(TAKE(server->peers));
    if (consensus_step_down(server->consensus, 0))
        log_info("server", "handing the lead to another server");
    if (!server->founding)
        consensus_stop(server->consensus, free_server, server);
}

State *server_state(const Server *server)
{
    return server->state;
}

Consensus *server_consensus(const Server *server)
{
    return server->consensus;
}

Id server_epoch(const Server *server)
{
    Id epoch = state_cluster(server->state)->epoch;
    for (size_t at = 0; at < sizeof(uint64_t); at++)
        epoch.bytes[at] ^= (uint8_t)(consensus_cluster(server->consensus) >> 8 * at);
    return epoch;
}

Broker *server_broker(const Server *server)
{
    return server->leader ? server->leader->broker : NULL;
}

void server_reload_plugins(Server *server)
{
    bool leads = server->leader != NULL;
    leader_stop(server);
    policies_free(&server->policies);
    server->policies = policies_of(server->options.plugins);
    if (leads)
        leader_start(server);
}

const Policies *server_policies(const Server *server)
{
    return &server->policies;
}

ClockReading server_now(Server *server)
{
    return steady_clock_read(&server->clock, server->state, clock_unix_ns(), clock_boot_ns());
}

bool server_leads(const Server *server)
{
    return server->leader;
}

typedef struct {
    Server *server;
    int64_t leader_epoch; /* 0 if the answer is wanted in any */
    Committed *done;
    void *context;
    Error *too_new; /* if set, an empty command was logged in its place, so that `done` comes in its turn */
} Submitted;

static void logged(void *context, Error *error, uint64_t index, void *result)
{
    (void)index;
    AUTO_FREE Submitted *submitted = context;
    AUTO_FREE Outcome *applied = result;
    AUTO_OUTCOME Outcome outcome = applied ? *applied : (Outcome){0};
    if (submitted->too_new) {
        error_free(error);
        error = submitted->too_new;
    }
    if (error) {
        error_free(outcome.refusal);
        outcome.refusal = error;
    }
    if (submitted->done && (!submitted->leader_epoch || submitted->leader_epoch == submitted->server->leader_epoch))
        submitted->done(submitted->context, &outcome);
}

static void submit(const void *action, Submitted submitted)
{
    AUTO_BUF Buf entry = {0};
    ClockReading now = server_now(submitted.server);
    Command command = command_of(now.wall_ns, now.offset_ns, action);
    submitted.too_new = command_pack(&entry, &command, state_cluster(submitted.server->state));
    consensus_submit(submitted.server->consensus, entry.data, entry.size, logged,
                     xmemdup(&submitted, sizeof submitted));
}

void server_submit(Server *server, const void *action, Committed *done, void *context)
{
    submit(action, (Submitted){server, .done = done, context});
}

Error *server_submit_large(Server *server, Buf *command, Committed *done, void *context)
{
    Submitted *submitted = xmemdup(&(Submitted){server, .done = done, context}, sizeof *submitted);
    Error *error = consensus_submit_large(server->consensus, command, logged, submitted);
    if (error)
        free(submitted);
    return error;
}

void leader_submit(Leader *leader, const void *action, Committed *done, void *context)
{
    submit(action, (Submitted){leader->server, leader->server->leader_epoch, .done = done, context});
}

void server_collect_now(Server *server, void (*done)(void *context, Error *error), void *context)
{
    sweeper_force(server->leader->sweeper, done, context);
}

void server_relay(Server *server, const Node *node, Exchange *exchange)
{
    relay_send(server->relay, ID_TEXT(node->id), ID_TEXT(node->secret), exchange);
}

Error *server_seal_variable(Server *server, Variable *variable, const StringMap *items)
{
    const RootKey *active = server_active_key(server);
    return keyring_seal_variable(server->keyring, active ? active->id : keyring_first_id(server->keyring), variable,
                                 items);
}

Error *server_open_variable(Server *server, const Variable *variable, StringMap *items)
{
    return keyring_unseal_variable(server->keyring, variable, items);
}

const char *server_trouble(Server *server)
{
    if (server->leader && server->leader->stalled_ns > STALLED_AFTER)
        return "scheduling is making no progress";
    if (consensus_disk_is_stuck(server->consensus))
        return "the disk is taking no writes";
    return server_leader_address(server) ? NULL : "there is no leader";
}

void server_pack_keys(const Server *server, Buf *out)
{
    record_pack(out, server->keyring);
}

Error *server_merge_keys(Server *server, const void *data, size_t size)
{
    int64_t before = keyring_count(server->keyring);
    TRY(keyring_merge(server->keyring_path, &server->keyring, data, size));
    if (keyring_count(server->keyring) > before)
        peers_greet_all(server->peers);
    return NULL;
}
