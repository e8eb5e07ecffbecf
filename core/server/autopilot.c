/* Adds servers as they arrive, and removes those that are dead once that costs the cluster nothing. */
#include "server/autopilot.h"

#include <inttypes.h>
#include <stdio.h>

/* Longer than a restart takes. */
#define DEAD_AFTER (10 * SECOND)

ShortText cluster_peer_id(const ClusterPeer *peer_state)
{
    ShortText id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64, peer_state->id);
    return id;
}

bool cluster_peer_is_called(const ClusterPeer *peer_state, const char *wanted, const char *region)
{
    const char *rest = peer_state->member ? text_after(wanted, peer_state->member->name) : NULL;
    return (rest && (!*rest || text_equal(text_after(rest, "."), region))) ||
           text_equal(wanted, cluster_peer_id(peer_state).text) ||
           text_equal(wanted, peer_state->member ? peer_state->member->rpc_address : peer_state->log_address);
}

bool cluster_peer_is_healthy(const ClusterPeer *peer_state, const Autopilot *settings)
{
    return peer_state->alive && peer_state->lag <= settings->most_lag;
}

/* It is silent, and another server has its address now. */
static bool is_displaced(const ClusterPeers *peer_states, const ClusterPeer *peer_state)
{
    if (peer_state->alive)
        return false;
    VEC_EACH (other, peer_states)
        if (other.alive && text_equal(other.member->raft_address, peer_state->log_address))
            return true;
    return false;
}

PeerChange autopilot_decide(const ClusterPeers *peer_states, const Autopilot *settings, int64_t expected, bool forming)
{
    int64_t voters = 0;
    VEC_EACH (peer_state, peer_states)
        voters += peer_state.voter;
    VEC_EACH_POINTER (peer_state, peer_states)
        if (peer_state->log_address && !peer_state->self && is_displaced(peer_states, peer_state))
            return (PeerChange){CONSENSUS_REMOVE, peer_state};
    VEC_EACH_POINTER (peer_state, peer_states)
        if (peer_state->log_address && peer_state->alive &&
            !text_equal(peer_state->member->raft_address, peer_state->log_address))
            return (PeerChange){CONSENSUS_READDRESS, peer_state};

    VEC_EACH_POINTER (peer_state, peer_states) {
        if (!peer_state->alive || peer_state->voter)
            continue;
        if (!peer_state->replicates)
            return (PeerChange){peer_state->log_address ? CONSENSUS_REPLICATE : CONSENSUS_ADD, peer_state};
        if (cluster_peer_is_healthy(peer_state, settings) &&
            (forming || peer_state->steady_ns >= settings->stabilization_ns))
            return (PeerChange){CONSENSUS_PROMOTE, peer_state};
    }

    /* A dead voter keeps its vote until it has been replaced: two of two voters are no safer than two of three, and
     * it may yet come back. */
    VEC_EACH_POINTER (peer_state, peer_states)
        if (settings->removes_dead && peer_state->log_address && !peer_state->alive &&
            peer_state->steady_ns >= DEAD_AFTER &&
            (!peer_state->voter || voters > MAX(MAX(expected, settings->min_quorum), 3)))
            return (PeerChange){CONSENSUS_REMOVE, peer_state};
    return (PeerChange){0};
}

int64_t cluster_peers_common_version(const ClusterPeers *peer_states)
{
    int64_t version = INT64_MAX;
    VEC_EACH (peer_state, peer_states)
        if (peer_state.log_address)
            version = MIN(version, peer_state.member ? peer_state.member->newest_version : 0);
    return version == INT64_MAX ? 0 : version;
}
