/* A quota's guarantee. Use within it is the quota's own, and any beyond is borrowed, as is all the use of a namespace
 * that has none. Only live allocations count, since one that is stopping is on its way out already. */
#pragma once

#include "scheduler/plan_context.h"

/* Whether one more allocation of the class would be within a guarantee, and so may evict borrowed batch work. */
bool class_is_guaranteed(PlanContext *plan_context, PlacementClass *placement_class);
/* Whether that one may also have reserved room. It may unless the room is reserved for work of its own quota, or for
 * work that is within a guarantee too. */
bool class_overrides_reservation(PlanContext *plan_context, PlacementClass *placement_class);
/* For one that is live: its quota uses more of something than it is guaranteed, and it uses that; or it uses nothing
 * that is guaranteed. */
bool alloc_is_borrowed(PlanContext *plan_context, const Alloc *alloc);
/* Whether it took its room by a guarantee that still has space for it. When its quota goes on to borrow, it is the
 * later work that has borrowed. If priority could evict this one, it would reclaim again once that work is evicted too,
 * and so on for ever. So it yields only to its own quota's work, and only if that is then within the guarantee. */
bool alloc_holds_guarantee(PlanContext *plan_context, const Alloc *alloc);
/* For one that is counted as evicted already, with all others that are evicted for `winner`: whether it could not take
 * its room straight back. Otherwise they would evict each other for ever. Only its own quota's work may take its place
 * within the guarantee, and only if that is within it too. */
bool eviction_keeps_guarantee(PlanContext *plan_context, const Alloc *victim, const Job *winner,
                              bool winner_is_guaranteed);
/* With each that goes (1), less of its quota's work is borrowed. Undo it (-1) before the search for victims ends. */
void count_as_evicted(PlanContext *plan_context, const Alloc *alloc, int64_t sign);
bool class_is_guaranteed_without(PlanContext *plan_context, PlacementClass *placement_class, const Allocs *victims);
/* Takes those that hold a guarantee off the list, and returns whether there were any. */
bool spare_guarantee_holders(PlanContext *plan_context, Allocs *candidates);
