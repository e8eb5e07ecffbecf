/* An evaluation pass over one job: what it lacks is what is desired less what is there, worked out afresh from the
 * state. The work is then done in time slices, each of which becomes one part of the plan. */
#pragma once

#include "scheduler/pass_progress.h"
#include "scheduler/plan_context.h"
#include "scheduler/spread_counts.h"

/* `job` may be NULL. */
static inline bool job_wants_allocs(const Job *job)
{
    return job && !job->stop && !job_is_parent(job);
}

/* One allocation to be placed. */
typedef struct {
    int64_t number;
    const NodeEntry *node;      /* the only one that will do, for a job that runs on every node */
    const Alloc *previous;      /* what it takes over from, or NULL */
    bool replaces_live;         /* `previous` runs an older version, and stops only if this is placed */
    bool reschedules;           /* `previous` failed */
    const Alloc *failed_member; /* in a gang, the one whose attempts all of them carry on; or NULL */
    bool stands_in;             /* `previous` is cut off, and is not told to stop */
    bool canary;
    bool waits; /* it was tried, and not placed */
} PlacementRequest;

typedef struct VolumeSites VolumeSites;

/* One group of the job. While a deployment keeps to older versions, there is another for each that has a placement
 * request. */
typedef struct {
    const Job *job;
    const Group *group;
    int32_t position;                /* of the group of this name in the job's present version */
    PlacementClass *placement_class; /* NULL until it is needed */
    SpreadCounts spread_counts;
    VolumeSites *volume_sites; /* NULL until it is needed */
    Presences presences;       /* of all its versions, kept with the present one */
    VEC(PlacementRequest) requests;
    size_t tried;
    size_t unplaced;       /* of those that were tried */
    size_t tried_earlier;  /* the first requests, which an earlier pass could not place: see pass_progress.h */
    bool resumed;          /* it goes on from what an earlier pass found */
    int64_t next_retry_ns; /* of an allocation that failed, or NEVER */

    bool deployed;     /* what it places or updates is part of the deployment */
    int64_t allowance; /* how many more may be placed before live ones are no longer replaced */
    bool replaces_with_canaries;

    /* What was found, and done. */
    int64_t kept, stopped, updated, placed, replaced, preempted, migrated, canaries;
    int64_t withheld; /* to be placed or replaced, but not yet */
    const char *withheld_for;
    const Group *awaited_step; /* a group in its `after` that is not done, or NULL */
    int64_t gang_fitted;       /* how many members had a place when a gang turned out not to fit */
    Allocs quota_candidates;   /* see quota_preempt.c */
    int64_t waiting, waiting_to_replace;
    bool out_of_room;          /* for any more that bring no room of their own */
    OrchVerdict *refusal;      /* set if a quota policy held some back */
    PlacementFailure *failure; /* NULL until pass_failure has made it */
    bool waits_alone;          /* where it can go depends on the job's own allocations, and not on its class alone */
    bool brings_room;          /* some would take over the room or the quota of their previous allocation */
} GroupPass;

typedef struct {
    const Alloc *alloc;
    StepAction action;
    StopReason reason;
    const Alloc *displaced; /* if set, `alloc` succeeds it in the same time slice, and `reason` is about it */
    StepAction displacing;
    const GroupPass *group; /* set for STEP_UPDATE */
} AllocUpdate;

typedef struct Reconciler Reconciler;

struct EvalPass {
    PlanContext *plan_context;
    const JobEntry *entry; /* NULL for a job that is only being tried out */
    const JobRow *row;     /* these two are NULL for a purged job */
    const Job *job;
    const PassProgress *progress; /* of earlier passes, or NULL */
    size_t groups_filtered;       /* the first groups, for which the nodes are filtered ahead of reconciling */
    Reconciler *reconciler;       /* while the job is being reconciled */
    bool reconciled;
    int64_t reconciling_effort;
    int64_t futile_effort;    /* of what gave no row */
    VEC(GroupPass) groups;    /* empty if the job wants nothing to run */
    VEC(AllocUpdate) updates; /* what needs no placement */
    size_t updates_done;
    Presences presences;
    size_t requests_left;
    int64_t slices; /* since it was reconciled */
    bool tried_all;
    bool has_outdated; /* it has allocations that are to be replaced or to stop */
    EvalTrigger trigger;

    const char *awaited_job; /* one in its `after` that has yet to succeed, or NULL */
    bool cancelled;          /* see job_entry_is_cancelled: it is only to be stopped */
    bool has_started;        /* it has placed something, and so has its place under its parent's cap */
    size_t undone_presences; /* those of a gang that did not fit */

    const Deployment *deployment; /* of this version, or NULL */
    Deployment *new_deployment;   /* the same, until a part has it */
    RolloutVerdict verdict;
    /* What calls for another pass, besides the end of an allocation. */
    int64_t next_pass_ns; /* or NEVER */
    bool paced;           /* any of its allocations starting to run, or getting a verdict on its health */
    bool watches_nodes;   /* any change to a node */

    PlanPart *part; /* of the time slice in progress, once it has done something */
    Eval *own_eval; /* made for this pass, since no request brought one */
    Id eval_id;
    bool finished;
};

/* Belongs to the plan context. `row` is the entry's own, or one that it might get. `progress` may be NULL. */
EvalPass *pass_new(PlanContext *plan_context, const JobEntry *entry, const JobRow *row, const PassProgress *progress);
/* A new pass that has reconciled its job, whatever that cost. */
EvalPass *pass_begin(PlanContext *plan_context, const JobEntry *entry, const JobRow *row);
/* About what reconciling the job costs. */
int64_t pass_reconciling_effort(const State *state, const JobEntry *entry);
/* Goes on with reconciling for one time slice, and returns whether that is done. Once `reconciler` is set, it stops
 * short only on a pinned view. */
bool pass_reconcile(EvalPass *pass);
/* Reconciles if need be. Then does at most about `rows` rows of the work, and fewer if they are costly. The last time
 * slice sets `finished` and brings the evaluations up to date. */
void pass_run_slice(EvalPass *pass, int64_t rows);
void pass_free(EvalPass *pass);

/* The nodes on which one allocation of the group, or all of a gang, would fit soonest as the batch work there finishes,
 * if the quota would then allow it too. It has no class if there are none. The pass is of no further use. */
Reservation pass_find_reservation(EvalPass *pass, size_t group);

/* For the files of this folder. */
PlacementClass *pass_class(EvalPass *pass, GroupPass *group);
/* Up to date with all that the pass has decided. */
SpreadCounts *pass_spread_counts(EvalPass *pass, GroupPass *group);
void pass_count(EvalPass *pass, const GroupPass *group, const NodeEntry *node, int32_t change);
/* Adds what one allocation of the group would use on the node, and places nothing. */
void pass_claim_room(EvalPass *pass, GroupPass *group, const NodeEntry *node, Usage *usage);
PlanPart *pass_part(EvalPass *pass);
Step *pass_add_step(EvalPass *pass, const Alloc *alloc, StepAction action, StopReason reason);
void reconciler_free(Reconciler *reconciler);
/* Returns false if it has to wait. */
bool pass_place(EvalPass *pass, GroupPass *group, const PlacementRequest *request);
/* Takes back the placements that the part has gained since it had so many, and their steps. */
void pass_undo_placements(EvalPass *pass, GroupPass *group, size_t placements, size_t steps);
/* Places all of a gang's requests or none, and returns which. Unless `keeps`, it only tries. */
bool pass_place_gang(EvalPass *pass, GroupPass *group, bool keeps);
/* Whether its parent's cap holds the job back. If so, that is the group's refusal. */
bool pass_is_capped(EvalPass *pass, GroupPass *group);
/* Call it once something is placed. */
void pass_note_start(EvalPass *pass);
/* Ends a time slice. It finishes the pass if all was tried, unless explaining the failures outlasts `last_effort`. */
void pass_conclude(EvalPass *pass, int64_t last_effort);
/* The newest evaluation of its job that is pending, or NULL. */
const Eval *pass_request(const EvalPass *pass);
/* Whether the group waits, and no version of it that comes before it in the pass does. */
bool pass_is_first_to_wait(const EvalPass *pass, const GroupPass *group);
/* Why the group's waiting allocations found no node. Returns a reference. */
PlacementFailure *pass_failure(EvalPass *pass, GroupPass *group);
