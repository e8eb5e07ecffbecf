/* Making room by evicting allocations of lower priority. */
#pragma once

#include "scheduler/census.h"
#include "scheduler/round.h"

/* An allocation is evicted only for one whose priority is higher by at least this much. */
enum {
    PREEMPTION_GAP = 10
};

/* The allocations to evict from a node that is short of room, with none that could be spared; empty if no
 * eviction would do. Those that are stopping anyway come first. None is of the job `spared`. Borrows them. */
Allocs preempt_on(Round *round, const Shape *shape, const NodeEntry *node, const JobEntry *spared);

/* The node on which evicting does least harm, with its victims; or NULL. */
const NodeEntry *preempt_anywhere(Round *round, Shape *shape, Census *census, const JobEntry *spared, Allocs *victims);
