/* The client's own state, which all of its parts share. */
#pragma once

#include "base/data/hash.h"
#include "base/loop/alarm.h"
#include "client/node/hosting.h"
#include "client/store/store.h"
#include "client/uplink/uplink.h"
#include "lang/config/config.h"
#include "model/cluster/node.h"
#include "net/tunnel/tunnel.h"

typedef struct Client Client;
typedef struct NodeMeta NodeMeta;
typedef struct Collector Collector;
typedef struct Feed Feed;
typedef struct HeartbeatStop HeartbeatStop;
typedef struct WallClock WallClock;
typedef struct DiskHealth DiskHealth;
typedef struct Rejoin Rejoin;
typedef struct Meter Meter;
typedef struct VolumeOperations VolumeOperations;

/* Something that serves a request for long, such as a followed log, and must end before the client does. */
typedef struct ClientStream ClientStream;
struct ClientStream {
    Link link; /* in Client.streams */
    /* Ends the request. Work that is in flight is cancelled afterwards, and its `done` must submit no more. */
    void (*abort)(ClientStream *stream);
    /* Optional: work that is cancelled when this run has ended. */
    Work *work;
    Id run;
};

struct Client {
    uv_loop_t *loop;
    const AgentConfig *config;
    PluginRegistry *registry;
    ExchangeHandler *api;
    void *api_context;
    NodeIdentity identity;
    Random random;

    Workers *workers; /* for the client's own files, networks and artifacts */
    Hosting *hosting;
    StringMap served_drivers; /* see serving_find */
    Store *store;             /* NULL while `identity.is_copy`: nothing is taken up or started then */
    Uplink *uplink;
    Feed *feed;
    Tunnel *tunnel;
    struct HttpListener *task_api; /* NULL until a task has called it */
    Collector *collector;
    HeartbeatStop *heartbeat_stop;
    WallClock *wall_clock;
    DiskHealth *disk_health;
    Meter *meter;
    VolumeOperations *volume_operations;
    Rejoin *rejoin; /* while the identity is being changed */

    Node *node; /* NULL until the first probes are in */
    NodeMeta *meta;
    size_t stray_networks; /* that are being taken down: no other is set up meanwhile */
    char *node_problem;

    Hash allocs; /* AllocRunners by id */
    Hash runs;   /* TaskRunners by the ids of their runs, spent ones too */
    List awake;  /* AllocRunners that may have something to do */
    List parked; /* those that wait for the node, a server's answer, or another allocation */
    List unreported, reporting;
    Deferred *advance;
    int64_t pulls_answered;
    int64_t drain_deadline_ns; /* monotonic; 0 unless the node has a drain with a deadline */

    List streams;
    bool purging; /* under -dev, on the way out */
    bool halted;  /* work that ends now only frees itself */
    Alarm *stop_alarm;
    Callback *stopped;
    void *stopped_context;
};
