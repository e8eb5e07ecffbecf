/* Forms a cluster, and keeps its set of servers right.
 *
 * Every cluster starts as a cluster of one. Of the bootstrap_expect servers that await a cluster, the one with the
 * lowest id founds it, and adds the others as it would any later server. It takes no write until they all vote. */
#include "server/members.h"

#include "base/log.h"
#include "rpc/channel.h"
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

static Seat seat_of(Server *server, const ConsensusPeer *logged)
{
    Seat seat = {logged->id,
                 .log_address = logged->address,
                 .self = logged->self,
                 .leader = logged->leader,
                 .voter = logged->voter,
                 .replicates = logged->replicates,
                 .lag = logged->lag,
                 .silent_ms = logged->silent_ms};
    const Peer *peer = seat.self ? NULL : find_peer(server, seat.id);
    const Cluster *cluster = state_cluster(server->state);
    for (size_t at = 0; cluster && at < cluster->members.count; at++)
        if (cluster->members.items[at]->id == (int64_t)seat.id)
            seat.member = cluster->members.items[at];
    /* One that has never answered has been silent for as long as it has been called. */
    VEC_EACH (called, peers_all(server->peers))
        if (seat.member && !called->hello && text_equal(called->address, seat.member->rpc_address))
            seat.steady_ns = called->silent_ns;
    if (seat.self || peer) {
        seat.member = peer ? peer->hello->member : peers_self(server->peers);
        seat.alive = !peer || peer->alive;
        seat.steady_ns = peer ? peer->steady_ns : INT64_MAX;
    }
    return seat;
}

static bool has_seat(const Seats *seats, int64_t id)
{
    VEC_EACH (seat, seats)
        if (seat.id == (uint64_t)id)
            return true;
    return false;
}

Seats server_seats(Server *server)
{
    Seats seats = {0};
    ConsensusPeer logged;
    for (size_t nth = 0; consensus_peer(server->consensus, nth, &logged); nth++)
        vec_push(&seats, seat_of(server, &logged));
    const Member *self = peers_self(server->peers);
    if (!has_seat(&seats, self->id))
        vec_push(&seats, (Seat){(uint64_t)self->id, self, .self = true, .alive = true});
    /* Without the keys, it could not open the variables if it came to lead. */
    VEC_EACH (peer, peers_all(server->peers))
        if (peer->alive && peer->hello->cluster == (int64_t)consensus_cluster(server->consensus) &&
            peer->hello->key_count >= keyring_count(server->keyring) && !has_seat(&seats, peer->hello->member->id))
            vec_push(&seats, (Seat){(uint64_t)peer->hello->member->id, peer->hello->member, .alive = true,
                                    .lag = INT64_MAX, .steady_ns = peer->steady_ns});
    return seats;
}

const char *server_leader_address(Server *server)
{
    if (server->leader)
        return server->options.config->rpc.advertise;
    if (!server->peers || !state_cluster(server->state))
        return NULL;
    AUTO_VEC Seats seats = server_seats(server);
    VEC_EACH (seat, &seats)
        if (seat.leader && !seat.self && seat.member)
            return seat.member->rpc_address;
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

Error *server_forward_to(Server *server, const Seat *seat, Exchange *exchange)
{
    Peer *peer = find_peer(server, seat->id);
    if (!peer || !peer->alive)
        return error_new(ERROR_UNAVAILABLE, "server %s does not answer", seat->member->name);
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

Error *server_remove(Server *server, const Seat *seat, ConsensusChanged *done, void *context)
{
    if (seat->alive)
        return error_new(ERROR_CONFLICT, "server %s is alive, and would join again; stop it first", seat->member->name);
    return consensus_change(server->consensus, CONSENSUS_REMOVE, seat->id, NULL, done, context);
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

static void seat_changed(void *context, Error *error)
{
    Server *server = context;
    /* After a failure, the next try is at the next round of greetings. */
    if (!log_failure(LEVEL_DEBUG, "autopilot", error))
        soon_ask(server->review_members);
}

static void members_recorded(void *context, Outcome *outcome)
{
    (void)outcome;
    ((Server *)context)->recording_members = false;
}

Members seats_members(const Seats *seats)
{
    Members members = {0};
    VEC_EACH (seat, seats)
        if (seat.log_address && seat.member)
            vec_push(&members, record_ref(seat.member));
    return members;
}

static void record_members(Server *server, const Seats *seats)
{
    const Cluster *cluster = state_cluster(server->state);
    AUTO_RECORD SetMembers *command = record_new(&set_members_type);
    command->members = seats_members(seats);
    command->version = MAX(cluster->version, seats_common_version(seats));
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
    AUTO_VEC Seats seats = server_seats(server);
    AUTO_RECORD Autopilot *settings = server_autopilot(server);
    int64_t expected = server->options.config->server.bootstrap_expect, voters = 0;
    VEC_EACH (seat, &seats)
        voters += seat.voter;
    bool forming = !state_cluster(server->state);
    if (!forming)
        record_members(server, &seats);
    else if (voters >= expected)
        server_initialize(server, &seats);

    SeatChange change = autopilot_decide(&seats, settings, expected, forming);
    if (!change.seat)
        return;
    const Member *member = change.seat->member;
    AUTO_FREE char *name = xstrdup(member ? member->name : change.seat->log_address);
    AUTO_ERROR Error *busy = consensus_change(server->consensus, change.what, change.seat->id,
                                              member ? member->raft_address : NULL, seat_changed, server);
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
