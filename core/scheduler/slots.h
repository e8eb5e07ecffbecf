/* A job's allocations, sorted by the unit of work that each does. Private to the files that reconcile. */
#pragma once

#include "model/cluster/reschedule.h"
#include "scheduler/differ.h"
#include "scheduler/eval_pass.h"
#include "state/batch.h"

/* One unit of a group's work: a number, or for a job that runs on every node, a node. */
typedef struct {
    const Alloc *filler;   /* see alloc_fills_slot */
    const Alloc *previous; /* without a filler: the last that was there */
    const NodeEntry *node; /* the filler's */
    bool finished;
    bool frozen;    /* this pass does nothing more to the filler: it is cut off, cannot be replaced, or has just got the
                        slot */
    bool outdated;  /* the filler has to be replaced, to run the job's present version */
    bool stands_in; /* `previous` is cut off, and may come back */
    bool lost;      /* this pass finds `previous` lost */
} Slot;

typedef struct {
    Slot *slots;
    size_t count;
    Allocs canaries;  /* that run beside a slot's filler */
    Allocs returned;  /* that were replaced while they were cut off, and are back */
    bool has_leavers; /* some fillers are on a draining node, or are to be rebalanced */

    const GroupLedger *ledger;
    const DeploymentGroup *record; /* in the pass's deployment, or NULL */
    VEC(GroupPass *) older;        /* what the pass has added for the group's older versions */

    int64_t outdated;
    const Job *outdated_job; /* of one of those */

    /* What the deployment allows. */
    bool keeps_version; /* an empty slot gets the version that it had */
    bool adds_nothing;  /* and one that had none stays empty */
} Slots;

struct Reconciler {
    EvalPass *pass;
    const State *state;
    size_t group_count; /* the job's own, without those that the pass adds for older versions */
    Slots *by_group;
    RecordIndex groups, ledgers, records;
    Pipeline pipeline;
    VEC(VersionComparison) comparisons;
    Presences outdated; /* those that must be replaced, to be counted once all that can stay are */
    size_t stage, next; /* how far it has got, and how far within that stage */
};

/* reconcile.c. `group` may be NULL. */
void add_update(EvalPass *pass, GroupPass *group, AllocUpdate update);
/* Makes the allocation the slot's filler, and the successor of the last there, which stops unless it is cut off. */
void give_slot(Reconciler *reconciler, GroupPass *group, Slot *slot, AllocUpdate takeover, StopReason reason);

/* The filler's node is down, and its disconnect block keeps the slot for it. */
static inline bool slot_is_cut_off(const Slot *slot)
{
    return slot->frozen && slot->node->node->status == NODE_DOWN;
}

static inline void pass_again_at(EvalPass *pass, int64_t time_ns)
{
    pass->next_pass_ns = MIN(pass->next_pass_ns, time_ns);
}

/* disconnect.c: allocations whose node is cut off. */
/* For one that is wanted in this slot, and whose node is down or has yet to report it. False if it is lost. */
bool disconnect_sort(EvalPass *pass, Slot *slot, const Alloc *alloc, const NodeEntry *node);
void disconnect_settle_returns(Reconciler *reconciler, size_t position);
/* When an empty slot may be filled: what was there may be running until its client gives up. */
int64_t disconnect_replacement_time(const EvalPass *pass, const Slot *slot);

/* batch.c, in this order. */
/* Finds what the group waits for. */
void batch_hold_group(Reconciler *reconciler, size_t position);
/* Once the versions are compared: stops what must have ended before its replacement is placed. */
void batch_stop_in_way(Reconciler *reconciler, size_t position);
/* Withholds the requests that are not wanted yet. */
void batch_limit_requests(Reconciler *reconciler, size_t position);

/* drain.c */
void drain_group(Reconciler *reconciler, size_t position);

/* rollout.c: the deployment. */
/* Before the versions are compared: promotes, keeps or stops each canary. */
void rollout_sort_canaries(Reconciler *reconciler, size_t position);
/* After that: begins the deployment if there is none, judges it, and sets what each group may do. */
void rollout_pace(Reconciler *reconciler);
