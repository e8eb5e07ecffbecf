/* Forms a cluster, and keeps its set of servers right.
 *
 * Every cluster starts as a cluster of one. Of the bootstrap_expect servers that await a cluster, the one with the
 * lowest id founds it, and adds the others as it would any later server. It takes no write until they all vote. */
#include "server/members.h"

#include "base/os/log.h"
#include "net/rpc/channel.h"
#include "server/parts.h"

/* Longer than a peer counts as alive after its last greeting. */
#define BOTH_ALIVE_AFTER (3 * SECOND)

/* An id may have been heard at several addresses: the server has moved, or its folder has been copied. One that is
 * alive comes first, and of those the one that the log is dialling. */
static Peer *find_peer(const Server *server, uint64_t id)
{
    const char *dialled = consensus_peer_address(server->consensus, id);
    Peer *best = NULL;
    VEC_EACH (peer, peers_all(server->peers)) {
        if (!peer->hello || peer->hello->member->id != (int64_t)id)
            continue;
        if (peer->alive && text_equal(peer->hello->member->raft_address, dialled))
            return peer;
        if (!best || (peer->alive && !best->alive))
            best = peer;
    }
    return best;
}

const Hello *server_hello_of(const Server *server, uint64_t id)
{
    const Peer *peer = find_peer(server, id);
    return peer ? peer->hello : NULL;
}

static void locate_peers(Server *server)
{
    VEC_EACH (peer, peers_all(server->peers)) {
        uint64_t id = peer->alive ? (uint64_t)peer->hello->member->id : 0;
        if (id && peer->hello->cluster == (int64_t)consensus_cluster(server->consensus) &&
            find_peer(server, id) == peer)
            consensus_locate(server->consensus, id, peer->hello->member->raft_address);
    }
}

Error *members_check_is_no_copy(Server *server, const Hello *hello)
{
    const Member *member = hello->member, *original = peers_self(server->peers);
    if (!consensus_is_leader(server->consensus) || hello->cluster != (int64_t)consensus_cluster(server->consensus))
        return NULL;
    if (member->id != original->id) {
        /* A server that has just moved seems alive at both addresses for a moment. */
        const Peer *holder = find_peer(server, (uint64_t)member->id), *caller = NULL;
        VEC_EACH (peer, peers_all(server->peers))
            if (peer->alive && record_equal(peer->hello->member, member))
                caller = peer;
        if (!holder || !caller || caller->steady_ns <= BOTH_ALIVE_AFTER)
            return NULL;
        original = holder->hello->member;
    }
    if (text_equal(original->raft_address, member->raft_address))
        return NULL;
    return error_new(ERROR_CONFLICT,
                     "the server at %s has a copy of the data folder of server %s, which is alive at %s; remove "
                     "\"server\" from the copy, and it joins as a new server",
                     member->rpc_address, original->name, original->rpc_address);
}

static ClusterPeer cluster_peer_of(Server *server, const ConsensusPeer *logged)
{
    ClusterPeer peer_state = {logged->id,
                              .log_address = logged->address,
                              .self = logged->self,
                              .leader = logged->leader,
                              .voter = logged->voter,
                              .replicates = logged->replicates,
                              .lag = logged->lag,
                              .silent_ms = logged->silent_ms};
    const Peer *peer = peer_state.self ? NULL : find_peer(server, peer_state.id);
    const Cluster *cluster = state_cluster(server->state);
    for (size_t at = 0; cluster && at < cluster->members.count; at++)
        if (cluster->members.items[at]->id == (int64_t)peer_state.id)
            peer_state.member = cluster->members.items[at];
    /* One that has never answered has been silent for as long as it has been called. */
    VEC_EACH (called, peers_all(server->peers))
        if (peer_state.member && !called->hello && text_equal(called->address, peer_state.member->rpc_address))
            peer_state.steady_ns = called->silent_ns;
    if (peer_state.self || peer) {
        peer_state.member = peer ? peer->hello->member : peers_self(server->peers);
        peer_state.alive = !peer || peer->alive;
        peer_state.steady_ns = peer ? peer->steady_ns : INT64_MAX;
    }
    return peer_state;
}

static bool has_cluster_peer(const ClusterPeers *peer_states, int64_t id)
{
    VEC_EACH (peer_state, peer_states)
        if (peer_state.id == (uint64_t)id)
            return true;
    return false;
}

ClusterPeers server_cluster_peers(Server *server)
{
    ClusterPeers peer_states = {0};
    ConsensusPeer logged;
    for (size_t nth = 0; consensus_peer(server->consensus, nth, &logged); nth++)
        vec_push(&peer_states, cluster_peer_of(server, &logged));
    const Member *self = peers_self(server->peers);
    if (!has_cluster_peer(&peer_states, self->id))
        vec_push(&peer_states, (ClusterPeer){(uint64_t)self->id, self, .self = true, .alive = true});
    /* Without the keys, it could not open the variables if it came to lead. */
    VEC_EACH (peer, peers_all(server->peers))
        if (peer->alive && peer->hello->cluster == (int64_t)consensus_cluster(server->consensus) &&
            hello_has_keys(peer->hello, server->keyring) && !has_cluster_peer(&peer_states, peer->hello->member->id))
            vec_push(&peer_states, (ClusterPeer){(uint64_t)peer->hello->member->id, peer->hello->member, .alive = true,
                                                 .lag = INT64_MAX, .steady_ns = peer->steady_ns});
    return peer_states;
}

const char *server_leader_address(Server *server)
{
    if (server->leader)
        return server->options.config->rpc.advertise;
    if (!server->peers || !state_cluster(server->state))
        return NULL;
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(server);
    VEC_EACH (peer_state, &peer_states)
        if (peer_state.leader && !peer_state.self && peer_state.member)
            return peer_state.member->rpc_address;
    return NULL;
}

Autopilot *server_autopilot(const Server *server)
{
    const Cluster *cluster = state_cluster(server->state);
    if (cluster && cluster->autopilot)
        return record_ref(cluster->autopilot);
    const AutopilotDefaults *given = &server->options.config->autopilot;
    return record_clone(&(Autopilot){RECORD_OF(autopilot_type), given->cleanup_dead_servers, given->max_trailing_logs,
                                     given->min_quorum, .stabilization_ns = given->stabilization_ns});
}

void members_follow_leader(Server *server)
{
    /* What was on its way to a leader that is gone fails soon, and what had yet to set out goes to the next. */
    if (server->to_leader)
        tunnel_set_server(server->to_leader, server_leader_address(server));
}

static Tunnel *new_tunnel(const Server *server)
{
    return tunnel_start(server->loop, CHANNEL_OF_SERVER, ID_TEXT(id_new()), server->options.api,
                        server->options.api_context);
}

Error *server_forward_to(Server *server, const ClusterPeer *peer_state, Exchange *exchange)
{
    Peer *peer = find_peer(server, peer_state->id);
    if (!peer || !peer->alive)
        return error_new(ERROR_UNAVAILABLE, "server %s does not answer", peer_state->member->name);
    if (!peer->tunnel)
        peer->tunnel = new_tunnel(server);
    tunnel_set_server(peer->tunnel, peer->address);
    tunnel_forward(peer->tunnel, exchange);
    return NULL;
}

void server_forward(Server *server, Exchange *exchange)
{
    if (!server->to_leader)
        server->to_leader = new_tunnel(server);
    members_follow_leader(server);
    tunnel_forward(server->to_leader, exchange);
}

void server_join(Server *server, const char *address, void (*done)(void *context, Error *error), void *context)
{
    peers_join(server->peers, address, done, context);
}

Error *server_remove(Server *server, const ClusterPeer *peer_state, ConsensusChanged *done, void *context)
{
    if (peer_state->alive)
        return error_new(ERROR_CONFLICT, "server %s is alive, and would join again; stop it first",
                         peer_state->member->name);
    return consensus_change(server->consensus, CONSENSUS_REMOVE, peer_state->id, NULL, done, context);
}

static void seek_cluster(Server *server)
{
    int64_t expected = server->options.config->server.bootstrap_expect, waiting = 1;
    bool founds = expected > 1 || (expected == 1 && peers_have_searched(server->peers));
    VEC_EACH (peer, peers_all(server->peers)) {
        if (peer->alive && peer->hello->cluster) {
            Error *error = consensus_join(server->consensus, (uint64_t)peer->hello->cluster);
            if (error) {
                server->options.failed(server->options.context, error);
                return;
            }
            log_info("server", "joining the cluster of %s", peer->hello->member->name);
            peers_greet_all(server->peers);
            return;
        }
        bool counts = peer->alive && peer->hello->expected == expected;
        if (peer->alive && peer->hello->expected && !counts && !server->told_of_mismatch) {
            log_error("server", "%s has bootstrap_expect = %lld, and this server %lld; they must agree",
                      peer->hello->member->name, (long long)peer->hello->expected, (long long)expected);
            server->told_of_mismatch = true;
        }
        waiting += counts;
        founds =
            founds && peer->tried && !(counts && (uint64_t)peer->hello->member->id < consensus_id(server->consensus));
    }
    if (waiting != server->told_waiting && !expected)
        log_info("server", "waiting to be joined to a cluster; without bootstrap_expect, this server founds none");
    else if (waiting != server->told_waiting && waiting < expected)
        log_info("server", "waiting for the servers of a new cluster: %lld of %lld are here", (long long)waiting,
                 (long long)expected);
    server->told_waiting = waiting;
    if (founds && waiting >= expected)
        server_found_cluster(server);
}

static void cluster_peer_changed(void *context, Error *error)
{
    Server *server = context;
    /* After a failure, the next try is at the next round of greetings. */
    if (!log_failure(LEVEL_DEBUG, "autopilot", error))
        deferred_schedule(server->review_members);
}

static void members_recorded(void *context, Outcome *outcome)
{
    (void)outcome;
    ((Server *)context)->recording_members = false;
}

Members cluster_peers_members(const ClusterPeers *peer_states)
{
    Members members = {0};
    VEC_EACH (peer_state, peer_states)
        if (peer_state.log_address && peer_state.member)
            vec_push(&members, record_ref(peer_state.member));
    return members;
}

static void record_members(Server *server, const ClusterPeers *peer_states)
{
    const Cluster *cluster = state_cluster(server->state);
    AUTO_RECORD SetMembers *command = record_new(&set_members_type);
    command->members = cluster_peers_members(peer_states);
    command->version = MAX(cluster->version, cluster_peers_common_version(peer_states));
    if (server->recording_members ||
        (command->version == cluster->version && records_equal(&command->members, &cluster->members)))
        return;
    server->recording_members = true;
    server_submit(server, command, members_recorded, server);
}

static void steer(Server *server)
{
    static const char *const doings[] = {"adding", "sending the log to", "giving a vote to", "removing",
                                         "recording the new address of"};
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(server);
    AUTO_RECORD Autopilot *settings = server_autopilot(server);
    int64_t expected = server->options.config->server.bootstrap_expect, voters = 0;
    VEC_EACH (peer_state, &peer_states)
        voters += peer_state.voter;
    bool forming = !state_cluster(server->state);
    if (!forming)
        record_members(server, &peer_states);
    else if (voters >= expected)
        server_initialize(server, &peer_states);

    PeerChange change = autopilot_decide(&peer_states, settings, expected, forming);
    if (!change.peer_state)
        return;
    const Member *member = change.peer_state->member;
    AUTO_FREE char *name = xstrdup(member ? member->name : change.peer_state->log_address);
    AUTO_ERROR Error *busy = consensus_change(server->consensus, change.what, change.peer_state->id,
                                              member ? member->raft_address : NULL, cluster_peer_changed, server);
    if (!busy)
        log_info("autopilot", "%s server %s", doings[change.what], name);
}

void members_review(Server *server)
{
    if (server->stopped || server->founding)
        return;
    locate_peers(server);
    if (!consensus_cluster(server->consensus))
        seek_cluster(server);
    else if (consensus_is_leader(server->consensus))
        steer(server);
    members_follow_leader(server);
}
