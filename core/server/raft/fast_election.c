/* Shortens the wait for an election when the leader's process has ended, which its host tells by refusing connections.
 * A leader that is slow or whose host is lost gets the whole timeout. A firewall can refuse for one that lives, but
 * then the voters that still hear it give no vote. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/os/log.h"
#include "server/raft/internal.h"
#include "server/raft/transport.h"

/* libraft may leave out one heartbeat after it has sent entries. */
enum {
    SILENCE_MS = HEARTBEAT_MS * 5 / 2
};

void fast_election_stop(Consensus *consensus)
{
    if (consensus->fast_election.knock_fd >= 0)
        close(consensus->fast_election.knock_fd);
    consensus->fast_election.knock_fd = -1;
}

/* Dials without waiting, so the outcome may be that of an earlier call. */
static bool refuses_connections(Consensus *consensus, const char *text)
{
    int failure = 0;
    if (consensus->fast_election.knock_fd < 0) {
        SocketAddress address;
        AUTO_ERROR Error *malformed = transport_parse_address(text, &address);
        if (malformed)
            return false;
        consensus->fast_election.knock_fd =
            socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (consensus->fast_election.knock_fd < 0)
            return false;
        failure = connect(consensus->fast_election.knock_fd, &address.any, sizeof address) ? errno : 0;
    }
    if (!failure || failure == EINPROGRESS) {
        if (poll(&(struct pollfd){consensus->fast_election.knock_fd, POLLOUT, 0}, 1, 0) < 1)
            return false;
        getsockopt(consensus->fast_election.knock_fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    fast_election_stop(consensus);
    return failure == ECONNREFUSED;
}

static bool leader_has_ended(Consensus *consensus)
{
    const struct raft *raft = &consensus->raft;
    const Contact *leader = consensus_contact(consensus, raft->follower_state.current_leader.id);
    bool silent = leader && !raft->snapshot.installing && uv_now(consensus->loop) - leader->time_ms >= SILENCE_MS;
    if (!silent || leader->time_ms != consensus->fast_election.silent_since_ms)
        fast_election_stop(consensus);
    if (!silent)
        return false;
    consensus->fast_election.silent_since_ms = leader->time_ms;
    return refuses_connections(consensus, raft->follower_state.current_leader.address);
}

/* libraft gives no vote while it knows a leader. */
static void forget_leader(Consensus *consensus)
{
    struct raft *raft = &consensus->raft;
    FastElection *fast_election = &consensus->fast_election;
    log_info("raft", "the leader at %s is silent and refuses connections", raft->follower_state.current_leader.address);
    fast_election->term = raft->current_term;
    fast_election->voters = fast_election->ticks_to_wait = 0;
    for (unsigned at = 0; at < raft->configuration.n; at++) {
        const struct raft_server *server = &raft->configuration.servers[at];
        if (server->id == raft->id)
            fast_election->ticks_to_wait = fast_election->voters;
        fast_election->voters += server->role == RAFT_VOTER && server->id != raft->follower_state.current_leader.id;
    }
    raft->follower_state.current_leader.id = 0;
    raft_free(TAKE(raft->follower_state.current_leader.address));
}

/* The voters ask in turns, or they would split the vote. They ask again and again, since the others may not have
 * noticed yet, or the connection to one may be stale. Only a pre-vote is repeated, and that disturbs nobody. */
static void stand_in_turn(Consensus *consensus)
{
    struct raft *raft = &consensus->raft;
    FastElection *fast_election = &consensus->fast_election;
    if (fast_election->ticks_to_wait-- > 0)
        return;
    fast_election->ticks_to_wait = fast_election->voters - 1;
    /* The timer is set back, since a shortened timeout would outlast the election. */
    raft->election_timer_start = consensus->io.time(&consensus->io) -
                                 (raft->state == RAFT_FOLLOWER ? raft->follower_state.randomized_election_timeout
                                                               : raft->candidate_state.randomized_election_timeout);
}

void fast_election_tick(Consensus *consensus)
{
    struct raft *raft = &consensus->raft;
    bool leaderless =
        raft->state == RAFT_CANDIDATE || (raft->state == RAFT_FOLLOWER && !raft->follower_state.current_leader.id);
    if (consensus->stopping || leaderless || raft->state != RAFT_FOLLOWER) {
        fast_election_stop(consensus);
        if (leaderless && !consensus->stopping && consensus->fast_election.term &&
            consensus->fast_election.term == raft->current_term)
            stand_in_turn(consensus);
    } else if (leader_has_ended(consensus)) {
        forget_leader(consensus);
        stand_in_turn(consensus);
    } else {
        consensus->fast_election.term = 0;
    }
}
