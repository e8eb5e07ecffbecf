/* A quota's guarantee. Use within it is the quota's own, and any beyond is borrowed, as is all the use of a namespace
 * that has none. Only live allocations count, since one that is stopping is on its way out already. */
#pragma once

#include "scheduler/plan_context.h"

/* Whether one more allocation of the class would be within a guarantee, and so may evict borrowed batch work. */
bool class_is_guaranteed(PlanContext *plan_context, PlacementClass *placement_class);
/* For one that is live: its quota uses more of something than it is guaranteed, and it uses that; or it uses nothing
 * that is guaranteed. */
bool alloc_is_borrowed(PlanContext *plan_context, const Alloc *alloc);
