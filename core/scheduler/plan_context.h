/* A plan context, in which one plan is made: the state as it would be with what was decided so far. The state does not
 * change while a plan is made, and nothing in this folder reads a clock or does I/O. */
#pragma once

#include "scheduler/placement_class.h"
#include "scheduler/policy.h"
#include "state/draft.h"
#include "state/plan.h"

/* A time slice ends once it has cost this much: see `effort` in PlanContext. */
enum {
    SLICE_EFFORT = 100000
};

/* Room kept for work that has waited long, from other work of no higher priority. */
typedef struct {
    PlacementClass *placement_class; /* of the work that it is for; NULL if nothing is reserved */
    const JobEntry *job;
    Ids node_ids; /* sorted; the scheduler owns them */
    /* When the work in the way will have ended, by its time limits. Other work that will have too may use the nodes. 0
     * if some has no limit. */
    int64_t start_ns;
} Reservation;

bool reservation_has_node(const Reservation *reservation, Id node_id);

/* What lasts from plan to plan. Set the first three, and leave the rest zero. */
typedef struct {
    const State *state;
    const Policies *policies;
    Random random;

    int64_t slice_effort; /* 0 for SLICE_EFFORT */

    PlacementClasses classes;
    Reservation reservation;
    Ids avoided;             /* nodes that rejected a placement a moment ago */
    size_t next_ranked_slot; /* see ranking_widen */

    /* Whether an explanation may name the jobs of a namespace. NULL allows all. */
    bool (*discloses)(const void *asker, const char *namespace_name);
    const void *asker;
} Scheduler;

static inline bool scheduler_discloses(const Scheduler *scheduler, const char *namespace_name)
{
    return !scheduler->discloses || scheduler->discloses(scheduler->asker, namespace_name);
}

static inline int64_t scheduler_slice_effort(const Scheduler *scheduler)
{
    return scheduler->slice_effort ? scheduler->slice_effort : SLICE_EFFORT;
}

void scheduler_free(Scheduler *scheduler);

typedef struct EvalPass EvalPass;

/* What preempt_on last answered about a node, until that node changes. */
typedef struct {
    const PlacementClass *placement_class; /* NULL if nothing is known */
    const JobEntry *spared;
    int64_t live_changes; /* of the plan context at the time */
    Allocs victims;
} KnownVictims;

typedef struct {
    Scheduler *scheduler;
    const State *state;
    int64_t now_ns;
    Plan *plan;
    bool dry_run;        /* the plan is not for the log: each pass is taken to its end, and writes no evaluation */
    bool pinned;         /* the state is a pinned view, so a job may be reconciled over several turns of the loop */
    int64_t rows;        /* that the plan touches */
    int64_t effort;      /* nodes and allocations looked at: a measure of time that replays */
    int64_t idle_effort; /* of the time slices that gave no row */

    Draft draft;
    Accounts accounts;
    Accounts live;               /* by USE_LIVE; kept up to date only for namespaces that have a quota */
    int64_t live_changes;        /* counts the changes to those */
    Hash starting;               /* by a capped parent's entry: an int64_t, of its children that this plan starts */
    Hash touched;                /* allocations that have a step */
    Hash preempted;              /* jobs that lost one */
    KnownVictims *known_victims; /* by node slot; NULL until a search for victims */
    bool fails_deployment;
    const Account *reserved_account; /* of the work that room is reserved for, if its quota is reserved too */
    VEC(PlacementClass *) ranked;
    VEC(EvalPass *) passes;
} PlanContext;

void plan_context_begin(PlanContext *plan_context, Scheduler *scheduler, int64_t now_ns);
/* Frees the plan context and its passes. Take a reference to keep its plan. */
void plan_context_end(PlanContext *plan_context);
#define AUTO_PLAN_CONTEXT CLEANUP(plan_context_end)

/* The effort at which a time slice that begins now ends. */
static inline int64_t plan_context_slice_end(const PlanContext *plan_context)
{
    return plan_context->effort + scheduler_slice_effort(plan_context->scheduler);
}

bool node_is_avoided(const PlanContext *plan_context, const NodeEntry *node);
/* Whether a node that suits the class is kept from it for now. */
bool node_is_withheld(const PlanContext *plan_context, const PlacementClass *placement_class, const NodeEntry *node);
/* Whether it is kept from it even as a last resort. */
bool node_is_denied(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node);
/* How many of `wanted` more allocations the quota policies and the reservation allow. */
void plan_context_admit(PlanContext *plan_context, PlacementClass *placement_class, int64_t wanted,
                        OrchVerdict *verdict);
/* Whether one more allocation of the class could go on the node, by preemption if need be. */
bool plan_context_has_room(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node);

/* Counts an allocation as becoming live (1), or as live no longer (-1). */
void plan_context_count_live(PlanContext *plan_context, const Alloc *alloc, int64_t sign);

/* Call it when the use of a node changes in the draft. */
void plan_context_forget_victims(PlanContext *plan_context, const NodeEntry *node);
void plan_context_touch(PlanContext *plan_context, const Alloc *alloc);
bool plan_context_has_touched(const PlanContext *plan_context, const Alloc *alloc);
/* Such a job must wait for the next plan, which sees its loss. */
bool plan_context_has_preempted(const PlanContext *plan_context, const JobEntry *job);
