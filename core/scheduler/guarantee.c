/* Compares use with guarantees. */
#include "scheduler/guarantee.h"

/* Whether `own`, which is part of `total`, is of something that is guaranteed, and `total` within each such guarantee.
 */
static bool is_covered(const QuotaResources *guaranteed, const QuotaUse *own, const QuotaUse *total)
{
    const int64_t amounts[][3] = {
        {guaranteed->cpu_mhz, own->cpu_mhz, total->cpu_mhz},
        {guaranteed->cores, own->cores, total->cores},
        {guaranteed->memory_mb, own->memory_mb, total->memory_mb},
        {guaranteed->memory_max_mb, own->memory_max_mb, total->memory_max_mb},
        {guaranteed->allocations, own->allocations, total->allocations},
    };
    bool uses_any = false;
    for (size_t at = 0; at < COUNT_OF(amounts); at++) {
        bool counts = amounts[at][0] && amounts[at][1];
        if (counts && amounts[at][2] > amounts[at][0])
            return false;
        uses_any |= counts;
    }
    VEC_EACH (device, &guaranteed->devices) {
        bool counts = device->count && quota_use_of_device(own, device->name);
        if (counts && quota_use_of_device(total, device->name) > device->count)
            return false;
        uses_any |= counts;
    }
    return uses_any;
}

static bool would_be_covered(const Account *account, const QuotaUse *more)
{
    AUTO_QUOTA_USE QuotaUse total = {0};
    quota_use_add(&total, more, 1);
    quota_use_add(&total, &account->budgets->items[0].used, 1);
    return is_covered(account->guaranteed, more, &total);
}

static bool are_guaranteed(PlanContext *plan_context, PlacementClass *placement_class, int64_t count)
{
    const Account *account = plan_context->state->guarantees
                                 ? accounts_get(&plan_context->live, placement_class->job->namespace_name)
                                 : NULL;
    if (!account || !account->guaranteed)
        return false;
    AUTO_QUOTA_USE QuotaUse each = class_quota_use(placement_class, plan_context->state), all = {0};
    quota_use_add(&all, &each, count);
    return would_be_covered(account, &all);
}

bool class_is_guaranteed(PlanContext *plan_context, PlacementClass *placement_class)
{
    return are_guaranteed(plan_context, placement_class, 1);
}

bool class_overrides_reservation(PlanContext *plan_context, PlacementClass *placement_class)
{
    PlacementClass *reserved = plan_context->scheduler->reservation.placement_class;
    return reserved && class_is_guaranteed(plan_context, placement_class) &&
           !accounts_are_joint(accounts_get(&plan_context->live, placement_class->job->namespace_name),
                               accounts_get(&plan_context->live, reserved->job->namespace_name)) &&
           !are_guaranteed(plan_context, reserved, reserved->gang_size);
}

bool alloc_is_borrowed(PlanContext *plan_context, const Alloc *alloc)
{
    const Account *account = accounts_get(&plan_context->live, alloc->job->namespace_name);
    if (!account->guaranteed)
        return true;
    AUTO_QUOTA_USE QuotaUse own = quota_use_of_alloc(alloc);
    return !is_covered(account->guaranteed, &own, &account->budgets->items[0].used);
}

bool alloc_holds_guarantee(PlanContext *plan_context, const Alloc *alloc)
{
    const Account *account = accounts_get(&plan_context->live, alloc->job->namespace_name);
    if (!alloc_history(alloc)->reclaimed || !account->guaranteed)
        return false;
    AUTO_QUOTA_USE QuotaUse own = quota_use_of_alloc(alloc);
    return is_covered(account->guaranteed, &own, &own);
}

bool eviction_keeps_guarantee(PlanContext *plan_context, const Alloc *victim, const Job *winner,
                              bool winner_is_guaranteed)
{
    const Account *account = accounts_get(&plan_context->live, victim->job->namespace_name);
    if (victim->desired != DESIRED_RUN || !account->guaranteed)
        return true;
    if (winner_is_guaranteed && accounts_are_joint(account, accounts_get(&plan_context->live, winner->namespace_name)))
        return true;
    if (!winner_is_guaranteed && alloc_holds_guarantee(plan_context, victim))
        return false;
    AUTO_QUOTA_USE QuotaUse own = quota_use_of_alloc(victim);
    return !would_be_covered(account, &own);
}

void count_as_evicted(PlanContext *plan_context, const Alloc *alloc, int64_t sign)
{
    int64_t changes = plan_context->live_changes;
    if (plan_context->state->guarantees && alloc->desired == DESIRED_RUN)
        plan_context_count_live(plan_context, alloc, -sign);
    plan_context->live_changes = changes;
}

bool class_is_guaranteed_without(PlanContext *plan_context, PlacementClass *placement_class, const Allocs *victims)
{
    VEC_EACH (alloc, victims)
        count_as_evicted(plan_context, alloc, 1);
    bool is_guaranteed = class_is_guaranteed(plan_context, placement_class);
    VEC_EACH (alloc, victims)
        count_as_evicted(plan_context, alloc, -1);
    return is_guaranteed;
}

bool spare_guarantee_holders(PlanContext *plan_context, Allocs *candidates)
{
    size_t kept = 0, count = candidates->count;
    if (!plan_context->state->guarantees)
        return false;
    VEC_EACH (alloc, candidates)
        if (alloc->desired != DESIRED_RUN || !alloc_holds_guarantee(plan_context, alloc))
            candidates->items[kept++] = alloc;
    candidates->count = kept;
    return kept < count;
}
