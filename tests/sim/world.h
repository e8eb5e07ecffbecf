/* A cluster without I/O: the real state, broker, scheduler and quota plugins, with a clock and a log in memory. */
#pragma once

#include "broker/broker.h"
#include "model/cluster/reschedule.h"
#include "scheduler/rebalance.h"
#include "server/gc_pass.h"
#include "server/periodic.h"

typedef struct {
    int64_t index;
    Buf bytes;
} LogEntry;

typedef struct {
    Random random;
    int64_t now_ns;          /* steady time */
    int64_t clock_offset_ns; /* how far the wall clock is ahead of it */
    State *state;
    PluginRegistry *plugins;
    Policies policies;
    Broker *broker;
    int64_t slice_effort; /* for each new broker; 0 for the usual */
    Periodics *periodics;
    Outcome outcome; /* of the last command */

    bool keeps_log;
    VEC(LogEntry) log;
    int64_t last_sequence;
    int64_t plan_read_index; /* of the last plan */
    int64_t faults;          /* audit repairs and rejected placements of earlier leaders */
} World;

/* `fairshare` is that plugin's settings as JSON, or NULL to leave it off. */
World *world_new(uint64_t seed, const char *fairshare);
void world_free(World *world);

/* Applies a command now. */
const Outcome *world_do(World *world, const void *action);
/* The same, for one that must not be refused. */
const Outcome *world_must(World *world, const void *action);
/* Forgets all that the leader had in memory. */
void world_lose_leader(World *world);
void world_new_leader(World *world);
/* Launches what is due, and plans and applies, until there is nothing to do at this time. */
void world_settle(World *world);
/* Lets time pass, settling whenever something falls due. */
void world_wait(World *world, int64_t time_ns);
void world_collect(World *world, bool forced, int64_t threshold_ns);
/* Audits every job, and returns the repairs and rejected placements of all time. */
int64_t world_faults(World *world);

/* Records from JSON in which ' stands for ". They abort on a mistake. */
void *world_parse(const Type *type, const char *format, ...) PRINTF_LIKE(2, 3);
/* A node with raw_exec, an address and four cores, not yet registered. Its number gives its name and id. */
Node *world_node(int number, int64_t cpu_mhz, int64_t memory_mb);
/* A job of one group "g" with one task. The last three are more JSON members, each after a comma, or "". */
Job *world_job(const char *id, const char *kind, int64_t count, int64_t cpu_mhz, int64_t memory_mb, const char *job,
               const char *group, const char *resources);

/* These take over the record. */
void world_add_node(World *world, Node *node);
const Outcome *world_register(World *world, Job *job);
void world_set_nodes(World *world, Id node_id, NodesAction action);
void world_stop(World *world, const char *namespace_name, const char *id, bool purge);
/* Returns the child. */
const Job *world_dispatch(World *world, const char *namespace_name, const char *id);
void world_report(World *world, const Alloc *alloc, ClientStatus status);
/* Reports it as running, with this verdict. */
void world_judge(World *world, const Alloc *alloc, Health health);
/* A deadline of 0 is none. */
void world_drain(World *world, Id node_id, int64_t deadline_ns, bool ignore_system);
const Outcome *world_steer(World *world, const Deployment *deployment, Steering action);
/* The allocations that a rebalancing would move. `run_slice` may be NULL; it stands in for rebalance_some. */
Ids world_find_moves(World *world, const JobEntry *job, const Rebalancing *(*run_slice)(Rebalancer *rebalancer));
const Outcome *world_rebalance(World *world, const JobEntry *job, Ids alloc_ids);
/* Gives a namespace, which it makes if need be, a quota of its own name with this RegionLimit. */
void world_set_quota(World *world, const char *namespace_name, const char *limit);
/* Takes over the record. */
void world_set_scheduler(World *world, SchedulerSettings *settings);

/* The bytes of a snapshot of the state as it is. */
Buf world_snapshot(const State *state);
void buf_write_piece(void *buf, const void *data, size_t size);
