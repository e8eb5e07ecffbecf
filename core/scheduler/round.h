/* The making of one plan: the state as it would be with what was decided so far. The state does not change
 * during a round, and nothing in this folder reads a clock or does I/O. */
#pragma once

#include "scheduler/policy.h"
#include "scheduler/shape.h"
#include "state/draft.h"
#include "state/plan.h"

/* Room kept for work that has waited long, from other work of no higher priority. */
typedef struct {
    Shape *shape; /* of the work that it is for; NULL if nothing is held */
    const JobEntry *job;
    Id node_id;
} Hold;

/* What lasts from round to round. Set the first three, and leave the rest zero. */
typedef struct {
    const State *state;
    const Policies *policies;
    Random random;

    Shapes shapes;
    Hold hold;
    Ids avoided; /* nodes that rejected a placement a moment ago */

    /* Whether an explanation may name the jobs of a namespace. NULL allows all. */
    bool (*discloses)(const void *asker, const char *namespace_name);
    const void *asker;
} Scheduler;

static inline bool scheduler_discloses(const Scheduler *scheduler, const char *namespace_name)
{
    return !scheduler->discloses || scheduler->discloses(scheduler->asker, namespace_name);
}

void scheduler_free(Scheduler *scheduler);

typedef struct Look Look;

typedef struct {
    Scheduler *scheduler;
    const State *state;
    int64_t now_ns;
    Plan *plan;
    int64_t rows;        /* that the plan touches */
    int64_t effort;      /* nodes and allocations looked at: a measure of time that replays */
    int64_t idle_effort; /* of the turns that gave no row */

    Draft draft;
    Accounts accounts;
    Hash touched;   /* allocations that have a step */
    Hash preempted; /* jobs that lost one */
    bool fails_deployment;
    const Account *held_account; /* of the work that room is held for, if its quota is held too */
    VEC(Shape *) ranked;
    VEC(Look *) looks;
} Round;

void round_begin(Round *round, Scheduler *scheduler, int64_t now_ns);
/* Frees the round and its looks. Take a reference to keep its plan. */
void round_end(Round *round);
#define AUTO_ROUND CLEANUP(round_end)

/* Whether a node that suits the shape is kept from it for now. */
bool round_bars(const Round *round, const Shape *shape, const NodeEntry *node);
/* How many of `wanted` more allocations the quota policies and the hold allow. */
void round_admit(Round *round, Shape *shape, int64_t wanted, OrchVerdict *verdict);
/* Whether one more allocation of the shape could go on the node, by preemption if need be. */
bool round_has_room(Round *round, const Shape *shape, const NodeEntry *node);

void round_touch(Round *round, const Alloc *alloc);
bool round_has_touched(const Round *round, const Alloc *alloc);
/* Such a job must wait for the next round, which sees its loss. */
bool round_has_preempted(const Round *round, const JobEntry *job);
