/* The commands of the log. Applying one is deterministic: times, ids and defaults are in it already. */
#pragma once

#include "state/key_commands.h"
#include "state/plan.h"
#include "state/state.h"
#include "state/volumes.h"

/* The most rows that one command may touch. */
enum {
    COMMAND_ROWS = 1000
};

typedef struct {
    Record record;
    Job *job; /* canonical and valid */
    Submission *submission;
    bool enforce_revision; /* refuse unless the job is at `revision`; 0 if it must not exist */
    int64_t revision;
    bool preserve_counts;
    int64_t versions_kept;
    Id eval_id;
    char *submitter;
} RegisterJob;

typedef struct {
    Record record;
    char *namespace_name, *job_id;
    bool purge, no_shutdown_delay;
    int64_t versions_kept;
    Id eval_id;
    int64_t revision; /* that the job must be at; 0 for any */
} StopJob;
/* Refuses a command whose revision is not the job's. Below cluster version 2 the log leaves that out, so the API asks
 * this too. `job` may be NULL. */
MUST_USE Error *stop_job_check(const StopJob *command, const Job *job);

/* Cancels the children that a job has now. None of them starts from then on, and the scheduler stops each. */
typedef struct {
    Record record;
    char *namespace_name, *parent_id;
    bool pending_only; /* those that have had no allocation */
} StopChildren;
extern const Type stop_children_type;

/* Names the allocations of a service that are to move, in place of any named before. */
typedef struct {
    Record record;
    char *namespace_name, *job_id;
    Ids alloc_ids;
    Id eval_id;
} RebalanceJob;
extern const Type rebalance_job_type;
enum {
    MOST_MOVES = 1000
};

typedef struct {
    Record record;
    char *namespace_name, *job_id, *group;
    bool changes_count; /* otherwise the event is only recorded */
    ScalingEvent *event;
    int64_t revision; /* the version that the request was checked against */
    int64_t versions_kept;
} ScaleJob;

typedef struct {
    Record record;
    char *namespace_name, *job_id;
    bool force_reschedule;
    Id eval_id;
} EvaluateJob;

/* Asks for an evaluation of each job that has work on a node. */
typedef struct {
    Record record;
    VEC(EvaluateJob *) jobs;
} EvaluateNode;
extern const Type evaluate_node_type;

/* Gives a version of a job this tag, in place of any that it has, or takes the tag of this name away. */
typedef struct {
    Record record;
    char *namespace_name, *job_id;
    int64_t version;
    VersionTag *tag;
    bool remove;
} TagVersion;
extern const Type tag_version_type;
enum {
    MOST_TAGS = 1000 /* of one job */
};

/* Makes a dispatched or periodic child. */
typedef struct {
    Record record;
    char *namespace_name, *parent_id, *child_id;
    int64_t parent_revision;
    int64_t due_ns;           /* for a launch by the clock, which happens once and obeys prohibit_overlap */
    int64_t future_launch_ns; /* the row's last launch, if a clock that was ahead left that in the future */
    bool dispatches;
    Buf payload;
    StringMap meta;
    char *idempotency_token;
    int64_t priority; /* 0 for the parent's */
    Id eval_id;
    Strings after;   /* besides the parent's */
    char *submitter; /* NULL for the parent's */
} LaunchChild;

typedef struct {
    Record record;
    Id alloc_id, eval_id;
    bool no_shutdown_delay;
} StopAlloc;

/* Takes an instance out of the registry, until its allocation is next reported. */
typedef struct {
    Record record;
    Id alloc_id;
    char *key;
} WithdrawService;
extern const Type withdraw_service_type;

typedef struct {
    Record record;
    Id node_id;
    AllocReport *report;
} NodeReport;

typedef struct {
    Record record;
    VEC(NodeReport *) reports;
} ReportAllocs;

typedef enum {
    NODES_READY,
    NODES_DOWN,
    NODES_ELIGIBLE,
    NODES_INELIGIBLE,
    NODES_PURGED
} NodesAction;

typedef struct {
    Record record;
    Ids node_ids;
    uint8_t action; /* NodesAction */
    Id shut_out;    /* with NODES_PURGED: the holder of a certificate that is to be refused from now on */
} UpdateNodes;

/* Begins or changes a node's drain, or with NULL ends it. */
typedef struct {
    Record record;
    Id node_id;
    Drain *drain;
    bool mark_eligible;
    StringMap meta;
    int64_t modify_index; /* that the node must be at; 0 for any */
} DrainNode;
/* As stop_job_check. */
MUST_USE Error *drain_node_check(const DrainNode *command, const Node *node);

typedef enum {
    STEER_PROMOTE,
    STEER_FAIL,
    STEER_PAUSE,
    STEER_RESUME,
    STEER_JUDGE
} Steering;

/* An operator's word on a deployment. If the job goes back to a stable version, that is the outcome's row. */
typedef struct {
    Record record;
    Id id;
    uint8_t action;         /* Steering */
    Strings groups;         /* to promote; none for all */
    Ids healthy, unhealthy; /* for STEER_JUDGE */
    Id eval_id;
} SteerDeployment;

typedef struct {
    Record record;
    char *namespace_name, *job_id;
    int64_t version;
    bool stable;
} MarkStable;

typedef struct {
    Record record;
    char *namespace_name, *job_id;
    int64_t revision;
} JobName;

/* Removes those of these rows that are still garbage: see garbage.h. */
typedef struct {
    Record record;
    VEC(JobName *) jobs;
    Ids allocs, evals, nodes, deployments;
} Collect;

/* Writes or removes one row that an operator keeps. Exactly one of the rows is set. */
typedef struct {
    Record record;
    Namespace *namespace_row;
    NodePool *pool;
    Quota *quota;
    Variable *variable;
    SchedulerSettings *scheduler;
    Autopilot *autopilot;
    bool remove;
    bool check_index; /* refuse unless the row is at `index`; 0 if it must not exist */
    int64_t index;
    uint8_t lock_operation; /* LockOperation, with the variable's `lock` */
} EditRow;

/* Records the servers, and raises the cluster's version to what all of them know. */
typedef struct {
    Record record;
    Members members;
    int64_t version;
} SetMembers;

/* Replaces all but the cluster's servers with a snapshot. */
typedef struct {
    Record record;
    Buf snapshot;
    Id epoch;
    int64_t least_index; /* of the new state: far enough ahead that it can be read before the command's turn */
} Restore;

/* clang-format off */
/* Every command: its member of Command, its wire number, its struct and that struct's table, the function that applies
 * it (see apply.h), and anything more for its field's row, such as `.since`. Command's other fields have the numbers 1
 * and 24. */
#define COMMAND_TABLE(COMMAND) \
    COMMAND(initialize, 2, Cluster, cluster_type, apply_initialize) \
    COMMAND(register_job, 3, RegisterJob, register_job_type, apply_register_job) \
    COMMAND(stop_job, 4, StopJob, stop_job_type, apply_stop_job) \
    COMMAND(scale_job, 5, ScaleJob, scale_job_type, apply_scale_job) \
    COMMAND(evaluate_job, 6, EvaluateJob, evaluate_job_type, apply_evaluate_job) \
    COMMAND(launch_child, 7, LaunchChild, launch_child_type, apply_launch_child) \
    COMMAND(stop_alloc, 8, StopAlloc, stop_alloc_type, apply_stop_alloc) \
    COMMAND(report_allocs, 9, ReportAllocs, report_allocs_type, apply_report_allocs, .flags = FIELD_ADVISORY) \
    COMMAND(register_node, 10, Node, node_type, apply_register_node, .flags = FIELD_ADVISORY) \
    COMMAND(update_nodes, 11, UpdateNodes, update_nodes_type, apply_update_nodes) \
    COMMAND(plan, 12, Plan, plan_type, apply_plan) \
    COMMAND(collect, 13, Collect, collect_type, apply_collect) \
    COMMAND(edit_row, 14, EditRow, edit_row_type, apply_edit_row) \
    COMMAND(set_members, 15, SetMembers, set_members_type, apply_set_members) \
    COMMAND(restore, 16, Restore, restore_type, apply_restore) \
    COMMAND(drain_node, 21, DrainNode, drain_node_type, apply_drain_node) \
    COMMAND(steer_deployment, 22, SteerDeployment, steer_deployment_type, apply_steer_deployment) \
    COMMAND(mark_stable, 23, MarkStable, mark_stable_type, apply_mark_stable) \
    COMMAND(withdraw_service, 30, WithdrawService, withdraw_service_type, apply_withdraw_service) \
    COMMAND(stop_children, 31, StopChildren, stop_children_type, apply_stop_children, .since = 2) \
    COMMAND(rebalance_job, 32, RebalanceJob, rebalance_job_type, apply_rebalance_job, .since = 2) \
    COMMAND(tag_version, 33, TagVersion, tag_version_type, apply_tag_version, .since = 2) \
    COMMAND(evaluate_node, 34, EvaluateNode, evaluate_node_type, apply_evaluate_node, .since = 2) \
    COMMAND(edit_volume, 60, EditVolume, edit_volume_type, apply_edit_volume, .since = 2) \
    COMMAND(report_volume, 61, VolumeReport, volume_report_type, apply_report_volume, .since = 2) \
    COMMAND(delete_claim, 62, DeleteClaim, delete_claim_type, apply_delete_claim, .since = 2) \
    COMMAND(edit_root_key, 50, EditRootKey, edit_root_key_type, apply_edit_root_key, .since = 2) \
    COMMAND(reseal_variables, 51, ResealVariables, reseal_variables_type, apply_reseal_variables, .since = 2) \
    COMMAND(edit_acl, 40, struct EditAcl, edit_acl_type, apply_edit_acl)

#define COMMAND_MEMBER(member, number, Struct, ...) Struct *member;
/* clang-format on */

/* At most one action is set. With none, it only tells the time. */
typedef struct {
    Record record;
    int64_t time_ns, clock_offset_ns; /* see steady_time.h */
    COMMAND_TABLE(COMMAND_MEMBER)
} Command;

extern const Type register_job_type, stop_job_type, scale_job_type, evaluate_job_type, launch_child_type,
    stop_alloc_type, node_report_type, report_allocs_type, update_nodes_type, job_name_type, collect_type,
    edit_row_type, set_members_type, restore_type, drain_node_type, steer_deployment_type, mark_stable_type,
    command_type;

/* What came of a command. */
typedef struct {
    Error *refusal; /* if set, nothing changed */
    int64_t index;
    Job *job;   /* the version that a job command left, or the child that it made or found */
    Id eval_id; /* if it made one */
    void *row;  /* for EditRow: the row as it is now, if there is one */

    /* For a plan: the positions of the parts that were dropped, and the nodes that lacked the room that the
     * scheduler thought they had, which is a fault in orch. */
    Ints dropped_parts;
    Ids rejected_nodes;
} Outcome;

void outcome_free(Outcome *outcome);
#define AUTO_OUTCOME CLEANUP(outcome_free)

/* Borrows the action: any record that a Command can hold, or NULL. */
Command command_of(int64_t time_ns, int64_t clock_offset_ns, const void *action);
/* Appends the log entry for a command, in a form that every server of the cluster can read. If there is none, that is
 * an error, and the entry is an empty command. `cluster` is NULL before it has started. */
MUST_USE Error *command_pack(Buf *out, const Command *command, const Cluster *cluster);

/* Applies the log entry that has this index in the log. An error means that it cannot be understood, and that this
 * server must not go on. */
MUST_USE Error *state_apply(State *state, int64_t index, const void *data, size_t size, Outcome *outcome);

/* state_apply in two steps, for a large entry. The first needs no state, and may run on any thread. It gives NULL if
 * the entry cannot be understood. The second borrows what the first gave. */
typedef struct PreparedCommand PreparedCommand;
PreparedCommand *command_prepare(const void *data, size_t size);
MUST_USE Error *state_apply_prepared(State *state, int64_t index, PreparedCommand *prepared, Outcome *outcome);
void prepared_command_free(PreparedCommand *prepared);

/* Whether a new version of a job may replace the present one, as apply will judge it. */
MUST_USE Error *state_check_job(const State *state, const Job *job);
