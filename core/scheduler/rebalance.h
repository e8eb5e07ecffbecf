/* Finds the fewest allocations of a service whose moves would restore its spread. It changes nothing. */
#pragma once

#include "scheduler/eval_pass.h"

typedef struct {
    const Alloc *alloc;
    const NodeEntry *from, *to;
} Move;

typedef struct {
    VEC(Move) moves;
    bool has_more;     /* than MOST_MOVES */
    StringMap skipped; /* the groups that are left as they are, and why */
} Rebalancing;

typedef struct Rebalancer Rebalancer;

/* The pass is new, and is a dry run on a pinned view. */
Rebalancer *rebalancer_new(EvalPass *pass);
/* Works for one time slice. NULL until the result is whole; that lasts as long as the rebalancer. */
const Rebalancing *rebalance_some(Rebalancer *rebalancer);
void rebalancer_free(Rebalancer *rebalancer);
