/* An evaluation: the API's record of a pass over a job. It holds no work; work is derived from the job. */
#pragma once

#include "model/job/job.h"

/* Why some of a group could not be placed, counting each node under its first reason. */
typedef struct {
    Record record;
    char *group;
    int64_t nodes_evaluated, nodes_filtered, nodes_in_pool, nodes_exhausted;
    IntMap nodes_available; /* by datacenter */
    IntMap constraint_filtered, dimension_exhausted;
    Strings quota_exhausted;
    int64_t further_failures; /* how many more than one are waiting */
} PlacementFailure;
typedef VEC(PlacementFailure *) PlacementFailures;

typedef enum {
    EVAL_PENDING,
    EVAL_BLOCKED,
    EVAL_COMPLETE,
    EVAL_CANCELED, /* what it waited for is no longer wanted */
    EVAL_DELAYED   /* announces the job's next reschedule; the API calls it pending */
} EvalStatus;

typedef enum {
    TRIGGER_REGISTER,
    TRIGGER_DEREGISTER,
    TRIGGER_PERIODIC,
    TRIGGER_SCALING,
    TRIGGER_ALLOC_STOP,
    TRIGGER_NODE_UPDATE,
    TRIGGER_ALLOC_FAILURE,
    TRIGGER_PREEMPTION,
    TRIGGER_QUEUED,
    TRIGGER_RESCHEDULE,
    TRIGGER_DEPLOYMENT,
    TRIGGER_DRAIN,
} EvalTrigger;
extern const char *const eval_status_names[], *const eval_trigger_names[];

typedef struct {
    Record record;
    Id id;
    char *namespace_name, *job_id;
    uint8_t kind;    /* JobKind */
    uint8_t trigger; /* EvalTrigger */
    uint8_t status;  /* EvalStatus */
    int64_t priority, job_revision;
    Id blocked, previous, deployment;
    PlacementFailures failures;
    IntMap queued; /* by group */
    char *quota_reached;
    bool no_shutdown_delay;                 /* for the allocations that it stops */
    int64_t wait_until_ns, clock_offset_ns; /* of one that is or was delayed, in steady time */
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} Eval;
typedef VEC(Eval *) Evals;

extern const Type placement_failure_type, eval_type;

static inline bool eval_is_over(const Eval *eval)
{
    return eval->status == EVAL_COMPLETE || eval->status == EVAL_CANCELED;
}

/* A pending one, without times and indexes. */
Eval *eval_new(Id id, const Job *job, EvalTrigger trigger);
