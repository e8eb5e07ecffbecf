/* A look at one job: what it lacks is what is desired less what is there, worked out afresh from the state.
 * The work is then done in turns, each of which becomes one part of the plan. */
#pragma once

#include "scheduler/census.h"
#include "scheduler/round.h"

/* One allocation to be placed. */
typedef struct {
    int64_t number;
    const NodeEntry *node; /* the only one that will do, for a job that runs on every node */
    const Alloc *previous; /* what it takes over from, or NULL */
    bool replaces_live;    /* `previous` runs an older version, and stops only if this is placed */
    bool reschedules;      /* `previous` failed */
    bool stands_in;        /* `previous` is cut off, and is not told to stop */
    bool canary;
    bool waits; /* it was tried, and not placed */
} Vacancy;

/* One group of the job. While a deployment keeps to older versions, there is another for each that has a vacancy. */
typedef struct {
    const Job *job;
    const Group *group;
    int32_t position; /* of the group of this name in the job's present version */
    Shape *shape;     /* NULL until it is needed */
    Census census;
    VEC(Vacancy) vacancies;
    size_t tried;
    int64_t next_retry_ns; /* of an allocation that failed, or NEVER */

    bool deployed;     /* what it places or updates is part of the deployment */
    int64_t allowance; /* how many more may be placed before live ones are no longer replaced */
    bool replaces_with_canaries;

    /* What was found, and done. */
    int64_t kept, stopped, updated, placed, replaced, preempted, migrated, canaries;
    int64_t withheld; /* to be placed or replaced, but not yet */
    const char *withheld_for;
    int64_t waiting, waiting_to_replace;
    bool out_of_room;     /* for any more that bring no room of their own */
    OrchVerdict *refusal; /* set if a quota policy held some back */
    bool waits_alone;     /* where it can go depends on the job's own allocations, and not on its shape alone */
    bool brings_room;     /* some would take over the room or the quota of their previous allocation */
} GroupLook;

typedef struct {
    const Alloc *alloc;
    StepAction action;
    StopReason reason;
    const Alloc *displaced; /* if set, `alloc` succeeds it in the same turn, and `reason` is about it */
    StepAction displacing;
} Chore;

struct Look {
    Round *round;
    const JobEntry *entry; /* NULL for a job that is only being tried out */
    const JobRow *row;     /* these two are NULL for a purged job */
    const Job *job;
    VEC(GroupLook) groups; /* empty if the job wants nothing to run */
    VEC(Chore) chores;     /* what needs no placement */
    size_t chores_done;
    Presences presences;
    size_t vacancies_left;
    bool has_outdated; /* it has allocations that are to be replaced or to stop */
    EvalTrigger trigger;

    const Deployment *deployment; /* of this version, or NULL */
    Deployment *new_deployment;   /* the same, until a part has it */
    RolloutVerdict verdict;
    /* What calls for another look, besides the end of an allocation. */
    int64_t next_look_ns; /* or NEVER */
    bool paced;           /* any of its allocations starting to run, or getting a verdict on its health */
    bool watches_nodes;   /* any change to a node */

    PlanPart *part; /* of the turn in progress, once it has done something */
    Eval *own_eval; /* made for this look, since no request brought one */
    Id eval_id;
    bool finished;
};

/* Belongs to the round. `row` is the entry's own, or one that it might get. */
Look *look_begin(Round *round, const JobEntry *entry, const JobRow *row);
/* Does at most about `rows` rows of the work. The last turn sets `finished` and brings the evaluations up to date. */
void look_take_turn(Look *look, int64_t rows);
void look_free(Look *look);

/* A node on which the group would fit once the batch work there has finished, if the quota would then allow it too.
 * NULL if there is none. */
const NodeEntry *look_find_hold(Look *look, size_t group);

/* For the files of this folder. */
Shape *look_shape(Look *look, GroupLook *group);
/* Up to date with all that the look has decided. */
Census *look_census(Look *look, GroupLook *group);
void look_count(Look *look, const GroupLook *group, const NodeEntry *node, int32_t change);
PlanPart *look_part(Look *look);
Step *look_add_step(Look *look, const Alloc *alloc, StepAction action, StopReason reason);
void look_reconcile(Look *look);
/* Returns false if it has to wait. */
bool look_place(Look *look, GroupLook *group, const Vacancy *vacancy);
void look_conclude(Look *look);
/* The newest evaluation of its job that is pending, or NULL. */
const Eval *look_request(const Look *look);
/* Why the group's waiting allocations found no node. */
PlacementFailure *look_failure(Look *look, GroupLook *group);

/* Whether an allocation of the first must be replaced to become one of the second. */
bool groups_differ_at_runtime(const Job *old_job, const Group *old_group, const Job *job, const Group *group);
