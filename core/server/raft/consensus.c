/* Starts and stops libraft, and follows who leads. */
#include "base/data/memory.h"
#include "base/data/random.h"
#include "base/os/log.h"
#include "base/os/net.h"
#include "server/raft/internal.h"
#include "server/raft/transport.h"

enum {
    /* Short, since a snapshot that is still on its way or being installed is not sent again anyway. */
    INSTALL_SNAPSHOT_TIMEOUT_MS = 5000,
    CONNECT_RETRY_MS = 200,
};

static bool raft_leads(const Consensus *consensus)
{
    return !consensus->closing && consensus->raft.state == RAFT_LEADER;
}

static void set_leading(Consensus *consensus, bool leading)
{
    if (consensus->leading == leading || consensus->stopping)
        return;
    consensus->leading = leading;
    log_info("raft", "this server %s, in term %llu", leading ? "leads" : "no longer leads",
             raft_current_term(&consensus->raft));
    consensus->machine->leadership(consensus->context, leading);
}

static void first_barrier_done(void *context, Error *error, uint64_t index, void *result)
{
    (void)index;
    (void)result;
    Consensus *consensus = context;
    if (error)
        consensus->barrier_term = 0;
    else if (raft_leads(consensus) && consensus->barrier_term == raft_current_term(&consensus->raft))
        set_leading(consensus, true);
    error_free(error);
}

static void follow_leadership(Consensus *consensus)
{
    if (consensus->stopping)
        return;
    raft_term term = raft_leads(consensus) && !consensus->failure ? raft_current_term(&consensus->raft) : 0;
    if (term != consensus->barrier_term || !term)
        set_leading(consensus, false);
    if (term != consensus->barrier_term) {
        consensus->barrier_term = term;
        if (term)
            commands_submit_barrier(consensus, first_barrier_done, consensus);
    }
}

static void before_sleep(uv_prepare_t *watcher)
{
    Consensus *consensus = watcher->data;
    follow_leadership(consensus);
    pieces_clear_leftovers(consensus);
    const struct raft *raft = &consensus->raft;
    if (consensus->joining && !consensus->closing && raft_last_applied(&consensus->raft) > 1) {
        consensus->joining = false;
        log_failure(LEVEL_WARN, "raft", log_folder_set_joining(consensus->folder, false));
    }
    raft_id leader = consensus->leading             ? raft->id
                     : raft->state == RAFT_FOLLOWER ? raft->follower_state.current_leader.id
                                                    : 0;
    if (leader == consensus->known_leader || consensus->stopping)
        return;
    consensus->known_leader = leader;
    if (consensus->machine->leader_changed)
        consensus->machine->leader_changed(consensus->context);
}

static void review(void *context)
{
    Consensus *consensus = context;
    follow_leadership(consensus);
    commands_deliver(consensus);
    if (consensus->failure && !consensus->failure_told && !consensus->stopping) {
        consensus->failure_told = true;
        consensus->machine->failed(consensus->context, error_copy(consensus->failure));
    }
    consensus_close_when_ready(consensus);
}

void consensus_fail(Consensus *consensus, Error *error)
{
    if (consensus->failure)
        error_free(error);
    else
        consensus->failure = error;
    deferred_schedule(consensus->review);
}

static void consensus_free(Consensus *consensus)
{
    pieces_free(&consensus->pieces);
    if (consensus->io.impl)
        raft_uv_close(&consensus->io);
    transport_free(&consensus->transport);
    fast_election_stop(consensus);
    snapshots_free(consensus->snapshots);
    vec_free(&consensus->contacts);
    addresses_free(consensus);
    alarm_free(consensus->timing.lull);
    deferred_free(consensus->timing.nudge);
    alarm_free(consensus->disk.alarm);
    deferred_free(consensus->review);
    alarm_free(consensus->election_timeout);
    handle_free(consensus->watcher);
    hash_free(&consensus->awaited);
    error_free(consensus->failure);
    free(consensus->folder);
    free(consensus);
}

static void closed(struct raft *raft)
{
    Consensus *consensus = CONTAINER_OF(raft, Consensus, raft);
    while (consensus->submissions.count)
        commands_deliver(consensus);
    Callback *stopped = consensus->stopped;
    void *context = consensus->stopped_context;
    consensus_free(consensus);
    if (stopped)
        stopped(context);
}

void consensus_close_when_ready(Consensus *consensus)
{
    if (!consensus->stopping || consensus->closing || (consensus->transferring && consensus->election_timeout) ||
        snapshots_encoding(consensus->snapshots))
        return;
    consensus->closing = true;
    raft_close(&consensus->raft, closed);
    snapshots_cancel(consensus->snapshots);
}

/* libraft ends a transfer only once there is a leader again, and without a quorum there never is. */
static void expire_timeout(void *context)
{
    Consensus *consensus = context;
    alarm_free(TAKE(consensus->election_timeout));
    deferred_schedule(consensus->review);
}

void consensus_stop(Consensus *consensus, void (*done)(void *context), void *context)
{
    consensus->election_timeout = alarm_new(consensus->loop, expire_timeout, consensus);
    alarm_set(consensus->election_timeout, ELECTION_TIMEOUT_MS);
    assert(!consensus->stopping);
    consensus->stopping = true;
    consensus->leading = false;
    consensus->stopped = done;
    consensus->stopped_context = context;
    deferred_schedule(consensus->review);
}

static Error *raft_error(Consensus *consensus, const char *action, int status)
{
    const char *detail = *consensus->raft.errmsg ? consensus->raft.errmsg : consensus->io.errmsg;
    return error_new(ERROR_FAILED, "cannot %s the log in %s: %s", action, consensus->folder,
                     *detail ? detail : raft_strerror(status));
}

/* Peers dial by number, so that no look-up of a name ever blocks their loop. */
static Error *numeric_address(const char *address, char **numeric)
{
    SocketAddress resolved;
    TRY(transport_parse_address(address, &resolved));
    *numeric = address_join(address_ip(&resolved).text, address_port(&resolved));
    return NULL;
}

static Error *open_raft(Consensus *consensus, const ConsensusOptions *options)
{
    AUTO_FREE char *address = NULL;
    uint64_t id;
    TRY(numeric_address(options->advertise_address ? options->advertise_address : options->bind_address, &address));
    TRY(transport_open(&consensus->transport, consensus->loop, options->bind_address));
    TRY(log_folder_open(consensus->folder, &id, &consensus->cluster));
    reserve_enable(options->keeps_reserve);
    TRY(log_folder_check(consensus->folder));
    transport_set_cluster(&consensus->transport, consensus->cluster);
    transport_set_answer(&consensus->transport, options->identity_answer);

    int status = raft_uv_init(&consensus->io, consensus->loop, consensus->folder, &consensus->transport);
    if (status)
        return raft_error(consensus, "open", status);
    /* Otherwise a damaged segment is set aside in silence, with every write after it. */
    raft_uv_set_auto_recovery(&consensus->io, false);
    raft_uv_set_segment_size(&consensus->io, SEGMENT_BYTES);
    raft_uv_set_connect_retry_delay(&consensus->io, CONNECT_RETRY_MS);
    consensus->fsm = (struct raft_fsm){.version = 2, .data = consensus, .apply = commands_apply};
    consensus->backend = consensus->io;
    consensus->snapshots = snapshots_new(consensus);
    traffic_intercept(consensus);
    write_failures_intercept(consensus);

    struct raft *raft = &consensus->raft;
    status = raft_init(raft, &consensus->io, &consensus->fsm, id, address);
    if (status)
        return raft_error(consensus, "open", status);
    /* Its own seed comes from the clocks alone, so servers that start together could split every vote. */
    unsigned seed;
    random_bytes(&seed, sizeof seed);
    raft_seed(raft, seed);
    raft_set_pre_vote(raft, true);
    raft_set_election_timeout(raft, ELECTION_TIMEOUT_MS);
    raft_set_heartbeat_timeout(raft, HEARTBEAT_MS);
    raft_set_install_snapshot_timeout(raft, INSTALL_SNAPSHOT_TIMEOUT_MS);
    /* Its measure of free space is the segments made in advance, so it would refuse writes at every start. */
    raft_set_capacity_threshold(raft, 0);
    timing_start(consensus, options->snapshot_threshold, options->trailing_commands);
    return NULL;
}

static Error *belong_to(Consensus *consensus, uint64_t cluster)
{
    TRY(log_folder_seal(consensus->folder, consensus->raft.id, cluster));
    consensus->cluster = cluster;
    transport_set_cluster(&consensus->transport, cluster);
    return NULL;
}

Error *consensus_join(Consensus *consensus, uint64_t cluster)
{
    TRY(log_folder_set_joining(consensus->folder, true));
    consensus->joining = true;
    return belong_to(consensus, cluster);
}

/* A recovered log gets a new cluster too, so that its old peers, should they return, cannot overwrite it. */
static Error *found_cluster(Consensus *consensus)
{
    struct raft *raft = &consensus->raft;
    struct raft_configuration voters;
    raft_configuration_init(&voters);
    int status = raft_configuration_add(&voters, raft->id, raft->address, RAFT_VOTER);
    if (!status)
        status = consensus->cluster ? raft_recover(raft, &voters) : raft_bootstrap(raft, &voters);
    raft_configuration_close(&voters);
    return status ? raft_error(consensus, "create", status) : belong_to(consensus, log_new_id());
}

static Error *load(Consensus *consensus, const ConsensusOptions *options)
{
    if (consensus->cluster ? options->recovers_alone : !options->awaits_cluster)
        TRY(found_cluster(consensus));
    int status = raft_start(&consensus->raft);
    if (consensus->failure)
        return error_copy(consensus->failure);
    if (status)
        return raft_error(consensus, "load", status);
    consensus->joining = log_folder_is_joining(consensus->folder);
    if (!consensus->raft.configuration.n && consensus->cluster && !consensus->joining)
        return error_new(ERROR_INVALID, "the log in %s is damaged: its segments and snapshots are missing",
                         consensus->folder);
    return NULL;
}

Error *consensus_start(uv_loop_t *loop, const ConsensusOptions *options, Consensus **consensus)
{
    Consensus *log = NEW(Consensus);
    log->loop = loop;
    log->machine = options->machine;
    log->context = options->context;
    log->folder = xstrdup(options->folder);
    log->review = deferred_new(loop, review, log);
    log->leader_heard_ms = uv_now(loop);
    log->fast_election.knock_fd = -1;
    log->pieces.preparer = options->preparer;

    Error *error = open_raft(log, options);
    if (error) {
        consensus_free(log);
        return error;
    }
    if ((error = load(log, options))) {
        consensus_stop(log, NULL, NULL);
        return error;
    }
    log->watcher = NEW(uv_prepare_t);
    uv_prepare_init(loop, log->watcher);
    log->watcher->data = log;
    uv_prepare_start(log->watcher, before_sleep);
    disk_watch(log);
    *consensus = log;
    return NULL;
}

static void transferred(struct raft_transfer *transfer)
{
    Consensus *consensus = CONTAINER_OF(transfer, Consensus, transfer);
    consensus->transferring = false;
    deferred_schedule(consensus->review);
}

bool consensus_step_down(Consensus *consensus, uint64_t successor)
{
    ConsensusPeer peer;
    for (size_t nth = 0; consensus->leading && !consensus->transferring && consensus_peer(consensus, nth, &peer); nth++)
        if (peer.voter && !peer.self && (!successor || peer.id == successor)) {
            consensus->transferring = !raft_transfer(&consensus->raft, &consensus->transfer, successor, transferred);
            break;
        }
    return consensus->transferring;
}

bool consensus_is_leader(const Consensus *consensus)
{
    return consensus->leading;
}

const char *consensus_leader_address(const Consensus *consensus)
{
    if (consensus->leading)
        return consensus->raft.address;
    bool follows = !consensus->stopping && consensus->raft.state == RAFT_FOLLOWER;
    return follows ? consensus->raft.follower_state.current_leader.address : NULL;
}

int64_t consensus_leader_silence_ms(const Consensus *consensus)
{
    return consensus->leading ? 0 : (int64_t)(uv_now(consensus->loop) - consensus->leader_heard_ms);
}

Contact *consensus_contact(const Consensus *consensus, raft_id id)
{
    for (size_t at = 0; at < consensus->contacts.count; at++)
        if (consensus->contacts.items[at].id == id)
            return &consensus->contacts.items[at];
    return NULL;
}

Contact *consensus_note_contact(Consensus *consensus, raft_id id)
{
    if (!consensus_contact(consensus, id))
        vec_push(&consensus->contacts, (Contact){.id = id});
    Contact *contact = consensus_contact(consensus, id);
    contact->time_ms = uv_now(consensus->loop);
    if (consensus->leading || id == consensus->known_leader)
        consensus->leader_heard_ms = uv_now(consensus->loop);
    return contact;
}

bool consensus_peer(const Consensus *consensus, size_t nth, ConsensusPeer *peer)
{
    const struct raft *raft = &consensus->raft;
    if (consensus->closing || nth >= raft->configuration.n)
        return false;
    const struct raft_server *server = &raft->configuration.servers[nth];
    bool self = server->id == raft->id;
    raft_index matched = 0, last = raft_last_index((struct raft *)raft);
    if (self || !raft_leads(consensus) || raft_match_index(raft, server->id, &matched))
        matched = self ? last : 0;
    const Contact *contact = consensus_contact(consensus, server->id);
    *peer = (ConsensusPeer){
        .id = server->id,
        .address = server->address,
        .voter = server->role == RAFT_VOTER,
        .replicates = server->role != RAFT_SPARE,
        .lag = matched ? (int64_t)(last - matched) : INT64_MAX,
        .silent_ms = self      ? 0
                     : contact ? (int64_t)(uv_now(consensus->loop) - contact->time_ms)
                               : -1,
        .leader = raft->state == RAFT_FOLLOWER ? server->id == raft->follower_state.current_leader.id
                                               : self && raft_leads(consensus),
        .self = self,
    };
    return true;
}

ConsensusStatus consensus_status(const Consensus *consensus)
{
    ConsensusStatus status = {.role = "Shutdown", .snapshots_taken = snapshots_taken(consensus->snapshots)};
    if (consensus->closing)
        return status;
    struct raft *raft = (struct raft *)&consensus->raft; /* Its getters are not declared const. */
    status.role = raft->state == RAFT_LEADER ? "Leader" : raft->state == RAFT_CANDIDATE ? "Candidate" : "Follower";
    status.awaited = consensus->submissions.count;
    status.term = raft_current_term(raft);
    status.last_index = raft_last_index(raft);
    status.commit_index = raft_commit_index(raft);
    status.applied_index = raft_last_applied(raft);
    return status;
}

uint64_t consensus_id(const Consensus *consensus)
{
    return consensus->raft.id;
}

const char *consensus_address(const Consensus *consensus)
{
    return consensus->raft.address;
}

uint64_t consensus_cluster(const Consensus *consensus)
{
    return consensus->cluster;
}
