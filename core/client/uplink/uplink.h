/* A node's conversation with its server: it registers, sends heartbeats, pulls allocations and pushes reports, and
 * moves on to the next server when a call fails. */
#pragma once

#include <uv.h>

#include "client/uplink/identity.h"
#include "model/cluster/protocol.h"
#include "net/rpc/rpc.h"

typedef struct Uplink Uplink;

typedef struct {
    /* A server has answered after a silence, or for the first time. */
    void (*connected)(void *context, const char *address);
    /* The allocations are linked to their jobs. `rewound`: the servers have gone back to an earlier state. */
    void (*pulled)(void *context, const PullReply *reply, bool rewound);
    /* Adds the reports that are due, up to MOST_REPORTS_PER_CALL; and learns whether the server has logged them. */
    void (*collect_reports)(void *context, ReportRequest *request);
    void (*reported)(void *context, bool logged);
    /* A heartbeat was answered, and the next is due after this long. May be NULL. */
    void (*heard)(void *context, int64_t next_heartbeat_ms);
    /* For a process that is many nodes: the jobs that any has unpacked. May be NULL. */
    Hash *(*known_jobs)(void *context);
    /* Another agent has this node's id, and is alive. May be NULL. */
    void (*displaced)(void *context, const char *reason);
} UplinkOwner;

/* `servers` are HOST or HOST:PORT. It stays quiet until it has a node. */
Uplink *uplink_new(uv_loop_t *loop, const Strings *servers, NodeIdentity identity, const UplinkOwner *owner,
                   void *context);
/* Tells the owner nothing more. Accepts NULL. */
void uplink_free(Uplink *uplink);

/* The highest cluster version that the leader knows, or 0 while none is connected. */
int64_t uplink_leader_version(const Uplink *uplink);
/* The version that was in force at the last greeting, or 0 before any. */
int64_t uplink_cluster_version(const Uplink *uplink);
/* As HOST:PORT, the present one first. */
const Strings *uplink_servers(const Uplink *uplink);
/* Puts these, as HOST:PORT, in place of all others. The present one is left only when it fails. */
void uplink_set_servers(Uplink *uplink, const Strings *servers);
/* Registers this description, and keeps a reference. */
void uplink_set_node(Uplink *uplink, const Node *node);
/* Has reports collected as soon as a server can be reached. Those that are not urgent wait a moment, to be batched. */
void uplink_request_report(Uplink *uplink, bool urgent);
bool uplink_is_connected(const Uplink *uplink);
/* A call of the caller's own to the present server, or NULL if there is none. It fails when the uplink moves on. */
RpcCall *uplink_call(Uplink *uplink, Method method, const void *request, int64_t timeout_ms, RpcDone *done,
                     void *context);

/* Pulls are numbered as they are sent. An answer to a higher number than this has seen whatever is logged by now. */
int64_t uplink_pulls_sent(const Uplink *uplink);
