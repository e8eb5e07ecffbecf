/* Making room in a full quota, by evicting its allocations of lower priority. The new allocation awaits their ends, so
 * the quota is never passed by what runs. */
#pragma once

#include "scheduler/eval_pass.h"

/* For a class that its quota refuses: whether evicting is needed, and may do. This costs little. */
bool quota_may_yield(PlanContext *plan_context, PlacementClass *placement_class);
/* The allocations to evict for one more of the group, with none that could be spared; empty if no eviction would do.
 * Those of `leaving`, which are evicted anyway, come first. Borrows them. */
Allocs quota_victims(EvalPass *pass, GroupPass *group, const Allocs *leaving);
