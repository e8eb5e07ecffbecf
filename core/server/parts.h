/* What a server is made of. Private to this folder. */
#pragma once

#include "base/data/list.h"
#include "base/loop/alarm.h"
#include "base/loop/workers.h"
#include "model/cluster/protocol.h"
#include "net/tunnel/relay.h"
#include "net/tunnel/tunnel.h"
#include "server/gc_pass.h"
#include "server/heartbeats.h"
#include "server/keyring.h"
#include "server/peers.h"
#include "server/periodic.h"
#include "server/server.h"

typedef struct Locks Locks;
typedef struct NodeCalls NodeCalls;
typedef struct Pulls Pulls;
typedef struct Reports Reports;
typedef struct Resealer Resealer;
typedef struct RestartTurns RestartTurns;
typedef struct Rotations Rotations;
typedef struct Sweeper Sweeper;
typedef struct Takeovers Takeovers;
typedef struct Watches Watches;

/* All that exists only while the server leads. */
typedef struct {
    Server *server;
    Broker *broker;
    Periodics *periodics;
    Heartbeats *heartbeats;
    Locks *locks;
    Sweeper *sweeper;
    Resealer *resealer;
    RestartTurns *restart_turns;

    Deferred *work;
    Alarm *next_work, *tick;
    int64_t last_tick_ns, last_audit_ns;  /* monotonic */
    int64_t progress;                     /* the broker's, at the last tick */
    int64_t stalled_ns;                   /* with work and no progress, less the leader's own pauses */
    const Plan *plan;                     /* the broker's, while it is out */
    int64_t audit_repairs;                /* those that are in the log already */
    bool paused, launch_lost, downs_lost; /* until the next tick, after the log refused a write */
    int launches_in_flight;
    bool logging_clock_step;
    int64_t noticed_offset_ns; /* the clock's, when a step was last warned of */
} Leader;

struct Server {
    uv_loop_t *loop;
    ServerOptions options;
    State *state;
    SteadyClock clock;
    Policies policies;
    Keyring *keyring;
    char *keyring_path;
    Rotations *rotations;
    Workers *workers; /* that make keys, and sign */
    Consensus *consensus;
    RpcServer *rpc;
    Relay *relay;
    NodeCalls *node_calls;
    Watches *watches;
    struct JobDisposal *job_disposal;
    Peers *peers;
    Tunnel *to_leader;
    Deferred *review_members, *resume;
    bool founding, initializing, recording_members, told_of_mismatch;
    int64_t told_waiting; /* how many servers the log last said to await a cluster */
    Leader *leader;
    int64_t leader_epoch; /* rises whenever a leader's duties end, so that late answers to them are known */

    void (*stopped)(void *context);
    void *stopped_context;
};

/* server.c */
/* Changes whenever an index may come to mean something else: with a restore, and with a recovery of the log. */
Id server_epoch(const Server *server);
/* For a server that awaits a cluster. */
void server_found_cluster(Server *server);
/* Logs the cluster's first command, and then leads. */
void server_initialize(Server *server, const ClusterPeers *peer_states);

/* members.c */
/* Does whatever the servers that are known now call for. */
void members_review(Server *server);
void members_follow_leader(Server *server);
Members cluster_peers_members(const ClusterPeers *peer_states);

/* leader.c */
void leader_start(Server *server);
void leader_stop(Server *server);
/* As server_submit, but `done` is not called once the duties that submitted it have ended. */
void leader_submit(Leader *leader, const void *action, Committed *done, void *context);

/* locks.c: ends the locks on variables that are not renewed. */
Locks *locks_new(Leader *leader);
void locks_free(Locks *locks);

/* sweeper.c: runs the collector's passes. */
Sweeper *sweeper_new(Leader *leader);
void sweeper_force(Sweeper *sweeper, void (*done)(void *context, Error *error), void *context);
void sweeper_free(Sweeper *sweeper);

/* rotations.c: adds root keys. It is freed with free, once it and the workers have stopped. */
Rotations *rotations_start(Server *server);
/* May be repeated. Accepts NULL. */
void rotations_stop(Rotations *rotations);
#define SIGNING_KEY_OWNER "signing key"

/* resealer.c: moves the variables to the active key, and deletes the keys that are removed. */
Resealer *resealer_new(Leader *leader);
void resealer_free(Resealer *resealer);

/* restart_turns.c */
RestartTurns *restart_turns_new(Server *server);
/* Once the server no longer leads. */
void restart_turns_free(RestartTurns *turns);
/* The RpcHandler. */
void restart_turns_take(void *server, RpcRequest *request, const void *data, size_t size);

/* enrolment.c: renews clients' certificates, and keeps out those that were removed. */
void enrolment_start(Server *server);

/* signing.c: the RpcHandler that signs identities. */
void signing_take(void *server, RpcRequest *request, const void *data, size_t size);

/* node_calls.c: answers the clients. */
NodeCalls *node_calls_start(Server *server);
/* Sends every waiting client away, to find the new leader. */
void node_calls_dismiss(NodeCalls *calls);
void node_calls_stop(NodeCalls *calls);
/* How many have come since the server started. */
int64_t node_calls_heartbeats(const NodeCalls *calls);
/* An error unless that is the node's secret. */
MUST_USE Error *node_calls_identify(const NodeCalls *calls, Id node_id, Id secret);
/* An error unless that instance holds the node. */
MUST_USE Error *node_calls_check_holder(const Node *node, Id instance);
/* Registers the node, for an agent that has a right to it, and answers the request. */
void node_calls_admit(NodeCalls *calls, RpcRequest *request, const Node *node);

/* takeovers.c. It is freed with free, once it has been dismissed. */
Takeovers *takeovers_new(Server *server, Pulls *pulls);
/* Takes the request, in which another instance than the holder registers `node`. */
void takeovers_begin(Takeovers *takeovers, RpcRequest *request, const Node *holder, Node *node);
/* The holder has sent a pull. Returns whether that should be answered at once, to see if another follows. */
bool takeovers_note_pull(Takeovers *takeovers, const Node *holder);
void takeovers_dismiss(Takeovers *takeovers);

/* reports.c */
Reports *reports_start(Server *server);
/* The RpcHandler. */
void reports_take(void *reports, RpcRequest *request, const void *data, size_t size);
bool reports_are_behind(const Reports *reports);
void reports_dismiss(Reports *reports);
void reports_stop(Reports *reports);

/* pulls.c */
Pulls *pulls_start(Server *server, const Reports *reports);
/* For a node that has proved who it is. */
void pulls_take(Pulls *pulls, RpcRequest *request, PullRequest *asked);
/* Returns false if no pull of the node is waiting. */
bool pulls_answer_now(Pulls *pulls, Id node_id);
void pulls_dismiss(Pulls *pulls);
void pulls_stop(Pulls *pulls);

/* watches.c: tells the clients of changes to what their templates read. */
Watches *watches_start(Server *server);
/* Takes a Watches. */
void watches_dismiss(void *context);
/* For a server that no longer leads: each is refused in its turn, a slice at a time. */
void watches_wake_all(Watches *watches);
void watches_stop(Watches *watches);

MUST_USE Error *error_not_leading(void);
