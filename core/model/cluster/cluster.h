/* What operators set for a cluster as a whole: namespaces, node pools, and how to schedule. */
#pragma once

#include "model/cluster/root_key.h"
#include "model/job/job.h"
#include "model/record/cluster_version.h"

#define DEFAULT_NAMESPACE "default"
#define DEFAULT_POOL "default"
#define EVERY_POOL "all"

/* What a namespace's jobs may use. An empty list of what is enabled enables all, and disabling wins. */
typedef struct {
    Record record;
    Strings enabled_drivers, disabled_drivers, enabled_network_modes, disabled_network_modes;
} Capabilities;

/* The lists hold patterns, and at most one is set. The default pool is always allowed. */
typedef struct {
    Record record;
    char *default_pool;
    Strings allowed, denied;
} NamespacePools;

typedef struct {
    Record record;
    char *name, *description, *quota;
    StringMap meta;
    Capabilities *capabilities; /* may be NULL */
    int64_t create_index, modify_index;
    NamespacePools *pools; /* may be NULL */
    /* 0 for none. The durations are for the max_run_duration of batch work. */
    int64_t max_priority, default_run_duration_ns, max_run_duration_ns;
} Namespace;

typedef struct {
    Record record;
    char *name, *description;
    StringMap meta;
    int64_t create_index, modify_index;
    int64_t identity_ttl_ns; /* only kept for the tools that set it: nodes have no identities that expire */
} NodePool;

typedef struct {
    Record record;
    bool system, sysbatch, batch, service;
} Preemption;

typedef enum {
    ALGORITHM_BINPACK,
    ALGORITHM_SPREAD
} Algorithm;

typedef struct {
    Record record;
    uint8_t algorithm; /* Algorithm */
    Preemption *preemption;
    bool memory_oversubscription, reject_jobs, paused;
    int64_t create_index, modify_index;
} SchedulerSettings;

/* A server, as it describes itself. */
typedef struct {
    Record record;
    int64_t id; /* in the log */
    char *name, *datacenter, *rpc_address, *raft_address, *build;
    int64_t newest_version; /* the highest cluster version that it knows */
} Member;
typedef VEC(Member *) Members;

/* How the leader looks after the set of servers. */
typedef struct {
    Record record;
    bool removes_dead;
    int64_t most_lag, min_quorum, stabilization_ns;
    int64_t create_index, modify_index;
} Autopilot;

typedef struct {
    Record record;
    int64_t version;
    Id epoch; /* log indexes compare only within an epoch */
    char *region;
    SchedulerSettings *scheduler;
    Autopilot *autopilot; /* may be NULL */
    Members members;
    RootKeys root_keys;
    Ids shut_out;     /* sorted: the holders of the certificates of nodes that were removed */
    Ids removed_keys; /* which each server deletes from its keyring */
} Cluster;

extern const Type namespace_type, node_pool_type, preemption_type, scheduler_settings_type, member_type, autopilot_type,
    cluster_type;

/* An error, which names the servers that lag, unless the cluster's version meets the need. */
MUST_USE Error *cluster_check_version(const Cluster *cluster, VersionNeed need);
/* For the names of namespaces, pools and quotas. `kind` says which, for the message. */
MUST_USE Error *name_validate(const char *kind, const char *name, const char *description);
/* An error unless the namespace's capabilities allow all that the job uses. */
MUST_USE Error *namespace_check_job(const Namespace *row, const Job *job);

/* namespace_limits.c. Where a job is given, `row` may be NULL. */
/* Checks a namespace from a request, and puts its node_pool_config in the form that is stored. */
MUST_USE Error *namespace_prepare_limits(Namespace *row);
const char *namespace_default_pool(const Namespace *row);
bool namespace_allows_pool(const Namespace *row, const char *name);
/* Gives a time limit to the groups that lack one. The job must not be shared yet, but its groups may be. */
void namespace_fill_job(const Namespace *row, Job *job);
/* An error unless the job's priority, node pool and time limits are allowed. */
MUST_USE Error *namespace_check_limits(const Namespace *row, const Job *job);
