/* Making room by evicting allocations of lower priority. */
#pragma once

#include "scheduler/plan_context.h"
#include "scheduler/spread_counts.h"

/* An allocation is evicted only for one whose priority is higher by at least this much. */
enum {
    PREEMPTION_GAP = 10
};

/* The allocations to evict from a node that is short of room, with none that could be spared; empty if no
 * eviction would do. Those that are stopping anyway come first. None is of the job `spared`. Borrows them. */
Allocs preempt_on(PlanContext *plan_context, const PlacementClass *placement_class, const NodeEntry *node,
                  const JobEntry *spared);

/* The node on which evicting does least harm, with its victims; or NULL. */
const NodeEntry *preempt_anywhere(PlanContext *plan_context, PlacementClass *placement_class,
                                  SpreadCounts *spread_counts, const JobEntry *spared, Allocs *victims);
