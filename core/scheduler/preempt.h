/* Making room by evicting allocations of lower priority, or batch work that has borrowed it. */
#pragma once

#include "scheduler/plan_context.h"
#include "scheduler/spread_counts.h"

/* An allocation is evicted only for one whose priority is higher by at least this much. */
enum {
    PREEMPTION_GAP = 10
};

/* Whether the class may evict anything. */
bool may_evict_for(PlanContext *plan_context, PlacementClass *placement_class);
/* Whether that would be for its priority, and not for its guarantee. */
bool is_outranked(const State *state, const Alloc *alloc, const PlacementClass *placement_class);
/* Puts them in the order in which they are evicted. */
void victims_sort(const PlanContext *plan_context, Allocs *victims);

/* The allocations to evict from a node that is short of room, with none that could be spared; empty if no
 * eviction would do. Those that are stopping anyway come first. None is of the job `spared`. Borrows them. */
Allocs preempt_on(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node,
                  const JobEntry *spared);

/* The node on which evicting does least harm, with its victims; or NULL. */
const NodeEntry *preempt_anywhere(PlanContext *plan_context, PlacementClass *placement_class,
                                  SpreadCounts *spread_counts, const JobEntry *spared, Allocs *victims);
/* The same among the reserved nodes, for work that overrides the reservation. A node with free room has no victims. */
const NodeEntry *preempt_reserved(PlanContext *plan_context, PlacementClass *placement_class,
                                  SpreadCounts *spread_counts, const JobEntry *spared, Allocs *victims);
