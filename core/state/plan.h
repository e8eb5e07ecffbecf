/* A plan: what the scheduler decided, for many jobs at once. */
#pragma once

#include "model/cluster/deployment.h"
#include "model/cluster/eval.h"
#include "state/job_row.h"

typedef enum {
    STEP_STOP,       /* no longer wanted */
    STEP_LOSE,       /* its node is gone */
    STEP_UPDATE,     /* runs on under the job's newest version */
    STEP_SUCCEED,    /* it has ended or been stopped before, and only gains a successor */
    STEP_EVICT,      /* makes way for an allocation of higher priority */
    STEP_PROMOTE,    /* it is a canary no more */
    STEP_DISCONNECT, /* its node is cut off, and it may still run */
    STEP_STAND_BY,   /* such a one gains a successor, and is not told to stop */
    STEP_RECONNECT,  /* its node is back, and has said how it is */
    STEP_REINSTATE,  /* it does its work again, in place of its successor */
} StepAction;

typedef enum {
    STOP_UNWANTED,
    STOP_JOB_STOPPED,
    STOP_OUTDATED,
    STOP_NODE_UNSUITED,
    STOP_RESCHEDULED,
    STOP_NODE_LOST,
    STOP_PREEMPTED,
    STOP_BY_OPERATOR,
    STOP_DRAINED,
    STOP_DRAIN_DEADLINE,
    STOP_CANARY_REJECTED,
    STOP_ORIGINAL_RETURNED,
    STOP_REPLACEMENT_KEPT,
    STOP_GANG_FAILED,
    STOP_GANG_RESTARTS,
    STOP_RECLAIMED,
    STOP_REBALANCED,
} StopReason;
const char *stop_reason_text(StopReason reason);

/* Something done to an allocation that exists. */
typedef struct {
    Record record;
    Id alloc_id;
    /* What the scheduler read. A task that merely started running since then changes nothing. */
    int64_t desired_index;
    bool ended;

    uint8_t action, reason; /* StepAction, StopReason */
    Id successor;           /* the new allocation that replaces or evicts it */
    bool deployed;          /* for STEP_UPDATE: see Alloc */
    bool hands_over;        /* the successor takes its room at once */
    bool yields_quota;      /* for STEP_EVICT: see AllocHistory */
} Step;

/* What the scheduler says of a job's deployment. */
typedef enum {
    ROLLOUT_GOES_ON,
    ROLLOUT_PROMOTE,
    ROLLOUT_SUCCEED,
    /* These fail it, which may make a version of the job. The log's index names that, so a plan has at most one. */
    ROLLOUT_TOO_SLOW,
    ROLLOUT_UNHEALTHY,
} RolloutVerdict;

/* One time slice of one job. It is applied whole or not at all. */
typedef struct {
    Record record;
    char *namespace_name, *job_id;
    int64_t job_revision; /* 0 for a purged job */
    VEC(Step *) steps;
    /* Without what is the same for all: times, indexes, evaluation, and the job's revision unless it is an older one.
     */
    Allocs placements;
    Id eval_id;
    Evals evals;            /* new or changed */
    bool closes;            /* see JobRow.closed */
    Deployment *deployment; /* a new one, or NULL */
    uint8_t verdict;        /* RolloutVerdict */
    Strings satisfied;      /* the jobs that it awaited, and that have succeeded */
    bool stops;             /* it is a child that was cancelled, and the part does nothing else */
} PlanPart;

typedef struct {
    Record record;
    int64_t read_index; /* the state that it was made from */
    VEC(PlanPart *) parts;
} Plan;

extern const Type step_type, plan_part_type, plan_type;
