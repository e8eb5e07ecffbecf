/* The cluster's state: tables of immutable rows, and the indexes and sums that are derived from them.
 * Everyone may read it on the loop. Only state_apply (command.h) and state_restore (snapshot.h) change it. */
#pragma once

#include "base/data/hash.h"
#include "base/data/tree.h"
#include "model/cluster/cluster.h"
#include "model/cluster/deployment.h"
#include "model/cluster/eval.h"
#include "model/cluster/quota.h"
#include "model/cluster/variable.h"
#include "model/fit/quota_use.h"
#include "model/fit/usage.h"
#include "state/job_row.h"
#include "state/steady_time.h"

/* The numbers are in snapshots. A table's rows refer only to those of tables before it. */
typedef enum {
    TABLE_CLUSTER,       /* one Cluster */
    TABLE_QUOTAS,        /* Quota, by name */
    TABLE_NAMESPACES,    /* Namespace, by name */
    TABLE_POOLS,         /* NodePool, by name */
    TABLE_NODES,         /* Node, by id */
    TABLE_JOBS,          /* JobRow, by namespace and id */
    TABLE_EVALS,         /* Eval, by id */
    TABLE_ALLOCS,        /* Alloc, by id */
    TABLE_VARIABLES,     /* Variable, by namespace and path */
    TABLE_DEPLOYMENTS,   /* Deployment, by id */
    TABLE_ACL_POLICIES,  /* AclPolicy, by name */
    TABLE_ACL_ROLES,     /* AclRole, by id */
    TABLE_ACL_TOKENS,    /* AclToken, by accessor */
    TABLE_ACL_BOOTSTRAP, /* one AclBootstrap, once that is done */
    TABLE_SUCCESSES,     /* HistoryRow, of the allocations that did not fail: see history.h */
    TABLE_FAILURES,      /* HistoryRow, of those that did */
    TABLE_USAGE,         /* UsageTotal */
    TABLE_AUTH_METHODS,  /* AuthMethod, by name */
    TABLE_BINDING_RULES, /* BindingRule, by id */
    TABLE_VOLUMES,       /* Volume, by id */
    TABLE_VOLUME_CLAIMS, /* VolumeClaim, by id */
    TABLE_COUNT,
} Table;
#define TABLE_BIT(table) (1U << (table))
/* A job's status and summary come from all of these. */
#define JOB_TABLES                                                                                                     \
    (TABLE_BIT(TABLE_JOBS) | TABLE_BIT(TABLE_EVALS) | TABLE_BIT(TABLE_ALLOCS) | TABLE_BIT(TABLE_DEPLOYMENTS))

/* The allocations of one group of a job's newest version, collected ones included. */
typedef struct {
    int64_t by_status[CLIENT_LOST + 1];
    int64_t filled;   /* units of work that have an allocation, or are done */
    int64_t retrying; /* those of them that failed and will be replaced */
    int64_t given_up; /* those that failed and will not */
    int64_t finished; /* and those that are batch work, and done */
    int64_t unproven; /* live ones of its deployment that await a verdict on their health */
} GroupTally;

/* How a child counts against its parent's max_running. */
typedef enum {
    CHILD_IDLE,
    CHILD_BETWEEN_STEPS, /* it has begun and has more to do, but no allocation now */
    CHILD_RUNNING,
} ChildPhase;

typedef struct JobEntry JobEntry;
typedef struct NamespaceEntry NamespaceEntry;

/* Everything under one job's name. It outlasts the job while any row or child of it remains. */
struct JobEntry {
    char *namespace_name, *id;
    NamespaceEntry *namespace_entry;
    JobRow *row;                  /* NULL if the job is purged */
    Allocs allocs;                /* in no order */
    Evals evals;                  /* in no order */
    Deployments deployments;      /* in no order */
    const Deployment *deployment; /* the newest of them, or NULL */
    int64_t index;                /* when any of this last changed */

    GroupTally *tallies; /* one for each group of the row's job */
    int64_t live, unended, pending_evals, blocked_evals;
    QuotaUse use;             /* see charges.h */
    const Eval *delayed_eval; /* may be NULL */
    uint8_t status;           /* JobStatus; JOB_UNSUBMITTED without a row */

    JobEntry *parent;
    int64_t children[JOB_DEAD + 1]; /* by status */
    int64_t busy_children;          /* those that are not dead, or whose tasks have yet to stop */
    int64_t failed_children;
    int64_t children_by_phase[CHILD_RUNNING + 1];
    Hash children_by_token;
    Tree dependents; /* the entries whose rows await this job, unless they are stopped */
    bool busy;
    uint8_t outcome; /* JobOutcome */
    uint8_t phase;   /* ChildPhase */

    Ints revisions; /* its keys in job_entries_by_revision */
    /* The broker's own. */
    void *queue_entry;
    int64_t last_turn;
};

/* Everything on one node. It outlasts the node while allocations remain. */
typedef struct {
    Id id;
    Node *node; /* NULL if the node is collected */
    bool takes_work, limits_allocs;
    uint32_t slot;      /* its place in node_slots */
    int64_t node_index; /* when `node` last changed */
    Amounts capacity;
    Usage usage;

    /* A ranking reads what is above of every node, so that is kept together. */
    int64_t batch_allocs;                           /* of those that hold room */
    int64_t unended_system, unended_other, unknown; /* its allocations, for a drain and for its status */
    Allocs allocs;                                  /* in no order */
    int64_t allocs_index;                           /* when one of them last changed */
    int64_t desired_index;                          /* when one that the client must hear of did */
    int64_t removed_index;                          /* when one was last collected */
} NodeEntry;

typedef enum {
    USE_CHARGED, /* see charges.h */
    USE_LASTING, /* the part of that which is not batch work */
    USE_LIVE,    /* what is left once all that was told to stop has */
    USE_BASES,
} UseBasis;

/* What a namespace's jobs of one priority and for one node pool use. */
typedef struct {
    char *pool;
    int64_t priority;
    QuotaUse use[USE_BASES];
} PoolUse;

/* A namespace's allocations that were placed on one day and have not ended, summed so that their use up to any later
 * time follows. */
typedef struct {
    int64_t day, index; /* by the wall clock of the command at that index */
    int64_t allocs;
    QuotaUse use;
    QuotaUse starts; /* the use of each, times the second of the day at which it was placed */
} RunningUse;

struct NamespaceEntry {
    char *name;
    VEC(PoolUse) pools;
    VEC(RunningUse) running;
    int64_t living_jobs, variables, variable_bytes, volumes, volume_mb;
    int64_t table_index[TABLE_COUNT]; /* see state_table_index_in */
};

/* One row came, changed or went. The indexes are up to date with it, but the command may not be over. */
typedef struct {
    Table table;
    const void *before, *after; /* either may be NULL; take a reference to keep one */
    JobEntry *job;              /* for jobs, evaluations, allocations and deployments */
    NodeEntry *node;            /* for nodes and allocations; and for volumes, if it has an entry */
    bool planned;               /* the scheduler's own doing */
} Change;

/* Any member may be NULL. None may change the state. */
typedef struct {
    void (*changed)(void *context, const Change *change);
    /* The entry is about to be freed. */
    void (*job_leaving)(void *context, JobEntry *job);
    /* A command is over. `tables` has a TABLE_BIT for each table that it changed. */
    void (*applied)(void *context, unsigned tables);
    /* A snapshot is about to replace all rows and entries. The observer may forget itself. */
    void (*restoring)(void *context);
    /* A snapshot has replaced all rows and entries, with no other call. */
    void (*restored)(void *context);
} StateObserver;

typedef struct {
    const StateObserver *observer;
    void *context;
} Observation;

typedef struct State {
    int64_t index, time_ns; /* of the last command, by its leader's wall clock */
    ClockSteps clock_steps;
    int64_t index_offset;   /* added to the log's indexes, so that they stay above those of a restored snapshot */
    int64_t plan_index;     /* of the last plan */
    int64_t restored_index; /* of the snapshot that it was last read from, or 0 */
    Tree tables[TABLE_COUNT];
    int64_t table_index[TABLE_COUNT]; /* when each last changed */

    Tree job_entries;             /* by namespace and id */
    Hash job_entries_by_revision; /* of the versions that allocations have run, as a short cut */
    int64_t jobs_by_status[JOB_DEAD + 1];
    Hash node_entries;
    Tree nodes_by_name;          /* see node_names.h */
    VEC(NodeEntry *) node_slots; /* with NULL in the gaps */
    Ints free_node_slots;
    Amounts capacity; /* of the nodes that are ready */
    Amounts used;     /* on all nodes */
    int64_t core_count;
    IntMap devices;     /* the units of the nodes that are ready, by type */
    int64_t guarantees; /* the quotas' limits that have a `guaranteed` block */
    Hash namespace_entries;
    Hash tokens_by_digest;
    Tree services, service_entries; /* see registry.h */
    int64_t services_index;
    Tree scaling_policies; /* see scaling.h */
    int64_t scaling_index;
    Tree volumes_by_node, volume_operations; /* by node and name: all, and those that have an operation */
    Tree claims_by_owner, claims_by_volume;

    VEC(Observation) observers;
    unsigned changed_tables;
    bool planning;
} State;

State *state_new(void);
void state_free(State *state);
static inline void state_free_pointee(State **variable)
{
    state_free(*variable);
}
#define AUTO_STATE CLEANUP(state_free_pointee)

void state_observe(State *state, const StateObserver *observer, void *context);
void state_forget_observer(State *state, const void *context);

/* Each gives NULL for what is not there. The cluster is, from its first leader on. */
const Cluster *state_cluster(const State *state);
const Quota *state_quota(const State *state, const char *name);
const Namespace *state_namespace(const State *state, const char *name);
const NodePool *state_pool(const State *state, const char *name);
const Variable *state_variable(const State *state, const char *namespace_name, const char *path);
Eval *state_eval(const State *state, Id id);
Deployment *state_deployment(const State *state, Id id);
Alloc *state_alloc(const State *state, Id id);
Node *state_node(const State *state, Id id);
NodeEntry *state_node_entry(const State *state, Id id);
JobEntry *state_job_entry(const State *state, const char *namespace_name, const char *id);
/* An empty one for a namespace that has nothing. */
const NamespaceEntry *state_namespace_entry(const State *state, const char *name);
/* When a table of jobs, evaluations, allocations, deployments or variables last changed in one namespace, or later. */
int64_t state_table_index_in(const State *state, Table table, const char *namespace_name);

/* How far the wall clock was ahead of steady time at the last command. */
static inline int64_t state_clock_offset_ns(const State *state)
{
    return clock_steps_offset_at(&state->clock_steps, state->index);
}

/* The steady time of a stamp that the command at this index made by the wall clock. */
static inline int64_t state_steady_time_of(const State *state, int64_t wall_ns, int64_t index)
{
    return wall_ns - clock_steps_offset_at(&state->clock_steps, index);
}

/* The steady time of the last command. */
static inline int64_t state_steady_ns(const State *state)
{
    return state->time_ns - state_clock_offset_ns(state);
}

/* Since when the node has had its status, in steady time, up to a second early. */
static inline int64_t state_node_status_ns(const State *state, const Node *node)
{
    return state_steady_time_of(state, node->status_time_s * SECOND, node->status_index);
}

/* Whether every server applies commands with this change. */
static inline bool state_has(const State *state, ApplyChange change)
{
    return state_cluster(state)->version >= change;
}

/* What the variables of a quota's namespaces would take with `more_bytes`, rounded up. */
int64_t state_quota_variable_mb(const State *state, const char *quota, int64_t more_bytes);
/* The entry of a job that exists, or an error that names it. */
MUST_USE Error *state_need_job(const State *state, const char *namespace_name, const char *id, JobEntry **entry);
/* An error unless the namespace exists. */
MUST_USE Error *state_need_namespace(const State *state, const char *name);

static inline Job *job_entry_job(const JobEntry *entry)
{
    return entry ? job_row_job(entry->row) : NULL;
}

JobEntry *state_job_of(const State *state, const Alloc *alloc);

/* The deployment of this revision of the job, or NULL. `entry` may be NULL. */
const Deployment *job_entry_deployment(const JobEntry *entry, int64_t revision);
/* The job's blocked evaluation, or NULL. */
Eval *job_entry_blocked_eval(const JobEntry *entry);
/* How many allocations a group of the job lacks, even if it has to wait for other work. */
int64_t job_entry_queued(const JobEntry *entry, size_t group);
