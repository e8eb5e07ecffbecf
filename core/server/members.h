/* The servers of the cluster, for operators and for requests that only the leader can answer. */
#pragma once

#include "server/autopilot.h"
#include "server/peers.h"
#include "server/server.h"

/* Every server of the log's configuration, and those that are about to be. Valid until the loop turns. The caller
 * frees the array. */
ClusterPeers server_cluster_peers(Server *server);
/* The last greeting of another server, or NULL. Valid until the loop turns. */
const Hello *server_hello_of(const Server *server, uint64_t id);
/* The leader's RPC address, or NULL. Valid until the loop turns. */
const char *server_leader_address(Server *server);
/* The cluster's settings, or before it has any, the configuration's. The caller drops the reference. */
Autopilot *server_autopilot(const Server *server);

/* On the leader: ERROR_CONFLICT if the greeting is from a second live server with one id, which must then stop. */
MUST_USE Error *members_check_is_no_copy(Server *server, const Hello *hello);

/* Takes the exchange, and has the leader's API answer it. */
void server_forward(Server *server, Exchange *exchange);
/* The same for any other server. After an error, the exchange is still the caller's. */
MUST_USE Error *server_forward_to(Server *server, const ClusterPeer *peer_state, Exchange *exchange);

/* These call `done` later, and it owns the error. */
void server_join(Server *server, const char *address, void (*done)(void *context, Error *error), void *context);
/* On the leader. A server that is alive would only be added again, so that is refused. */
MUST_USE Error *server_remove(Server *server, const ClusterPeer *peer_state, ConsensusChanged *done, void *context);
