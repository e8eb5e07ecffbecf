/* How far an allocation and its tasks have come on this node. This is what the client stores, and all that it needs,
 * with the allocation itself, to carry on after a crash. */
#pragma once

#include "model/cluster/alloc.h"

/* Stored by number, so the lists only grow at their ends. */
typedef enum {
    STAGE_WAITING,  /* for its turn */
    STAGE_STARTING, /* `run_id` may exist from here... */
    STAGE_RUNNING,
    STAGE_LINGERING,   /* until `deadline_ns`, for shutdown_delay; without one, for its turn to restart */
    STAGE_STOPPING,    /* asked to end by `deadline_ns` */
    STAGE_KILLING,     /* ...to here */
    STAGE_BACKING_OFF, /* until `deadline_ns`, before a restart */
    STAGE_DEAD,
} TaskStage;

/* What is to follow the present run, however that ends. */
typedef enum {
    INTENT_NONE,
    INTENT_RESTART,
    INTENT_STOP,
    INTENT_RETRY, /* the restart policy, as after a failure */
} TaskIntent;

/* Digests, or 0 for none. */
typedef struct {
    Record record;
    int64_t inputs;  /* of all that the template read for its file */
    int64_t written; /* of that file */
    int64_t told;    /* of the file that the task started with, or was last told of */
} TemplateProgress;

/* For how long a token or a secret holds. Without `renew_ns`, it does for ever. */
typedef struct {
    Record record;
    int64_t renew_ns, expires_ns;
    int64_t first_ttl_ns;
    bool renewable;
} Lease;

/* An identity, or the token of a `vault` block. It is stored so that a new agent keeps up the one that the task has.
 * Whoever can read the store has the node's secret too, and so could get another. */
typedef struct {
    Record record;
    char *name; /* the identity's, or VAULT_CREDENTIAL */
    char *secret;
    Lease *lease;
    bool is_untold; /* it has changed since the task started, or was last told */
} Credential;
#define VAULT_CREDENTIAL "vault token"

/* The network that a driver has asked for, for one run. Its namespace may exist. */
typedef struct {
    Record record;
    Id id; /* the run's */
    char *mode;
    VEC(AssignedPort *) ports;
    bool is_ready, has_dns;
    char *address;
} TaskNetwork;

typedef struct {
    Record record;
    char *name;
    uint8_t stage, intent; /* TaskStage, TaskIntent */
    Id run_id;
    Ids spent_runs; /* over, but the driver has yet to remove them */
    int64_t deadline_ns;
    int64_t interval_start_ns, attempts; /* of the restart policy */
    bool prepared;                       /* its artifacts are in place */
    TaskState *state;
    VEC(TemplateProgress *) templates;
    StringMap device_env; /* what device plugins set for its run */
    char *served_by;      /* the driver that has its runs, if that is not the one that the task names */
    TaskNetwork *network;
    VEC(Credential *) credentials;
    int64_t oom_kills;
} TaskProgress;

typedef struct {
    Record record;
    Id id;
    VEC(TaskProgress *) tasks;
    uint8_t status; /* ClientStatus */
    int64_t sequence, changed_ns;
    int64_t began_ns;       /* when its first task began to start, or 0 */
    bool timed_out;         /* it ran past its max_run_duration */
    int64_t stop_ns;        /* when it was first found that the allocation must stop, or 0 */
    bool holds_network;     /* its namespace may exist */
    bool network_ready;     /* and was set up whole */
    char *address;          /* in that namespace */
    char *ipv6_address;     /* likewise, if its network tells it apart */
    bool network_has_dns;   /* which is in the allocation's resolv.conf */
    bool holds_volumes;     /* a plugin may have mounted some */
    StringMap volume_paths; /* where, by the labels of their blocks */
    bool disk_settled;      /* no disk is to come from another node */
    bool folder_removed;    /* by the node's own garbage collection */
    bool abandoned;         /* the servers have forgotten it */

    /* As in its report. */
    uint8_t health;
    int64_t health_revision, health_time_ns;
    Registrations services;
} AllocProgress;

extern const Type lease_type, credential_type, template_progress_type, task_network_type, task_progress_type,
    alloc_progress_type;

/* With every task waiting. */
AllocProgress *alloc_progress_new(const Alloc *alloc, int64_t now_ns);
/* Whether the allocation's group has just the tasks that `progress` has. */
bool alloc_progress_fits(const AllocProgress *progress, const Alloc *alloc);
