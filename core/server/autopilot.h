/* Decides the next change to the set of servers. It reads no clock and does no I/O. */
#pragma once

#include "model/cluster/cluster.h"
#include "server/raft/consensus.h"

/* A server as the leader sees it: one that is in the log's configuration, or wants to be, or both. */
typedef struct {
    uint64_t id;
    const Member *member;    /* NULL if nothing is known of it */
    const char *log_address; /* NULL unless it is in the configuration */
    bool self, leader, voter, replicates, alive;
    int64_t lag, silent_ms; /* as in ConsensusPeer */
    int64_t steady_ns;      /* for how long it has been alive, or else silent */
} ClusterPeer;
typedef VEC(ClusterPeer) ClusterPeers;

typedef struct {
    ConsensusChange what;
    const ClusterPeer *peer_state; /* NULL if nothing is to change */
} PeerChange;

/* `expected` is bootstrap_expect. While the cluster is `forming`, a server need not prove itself first. */
PeerChange autopilot_decide(const ClusterPeers *peer_states, const Autopilot *settings, int64_t expected, bool forming);

ShortText cluster_peer_id(const ClusterPeer *peer_state);
/* Whether this is its id, its RPC address, or its name with or without the region. */
bool cluster_peer_is_called(const ClusterPeer *peer_state, const char *wanted, const char *region);
bool cluster_peer_is_healthy(const ClusterPeer *peer_state, const Autopilot *settings);
/* The highest cluster version that every server of the configuration is known to support; 0 if one is unknown. */
int64_t cluster_peers_common_version(const ClusterPeers *peer_states);
