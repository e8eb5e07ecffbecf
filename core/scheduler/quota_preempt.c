/* Chooses whom to evict for a quota. */
#include "scheduler/quota_preempt.h"

#include "scheduler/admit.h"
#include "scheduler/guarantee.h"
#include "scheduler/preempt.h"

enum {
    CANDIDATE_EFFORT = 2,
    ADMIT_EFFORT = 10
};

static bool admits(PlanContext *plan_context, Accounts *accounts, PlacementClass *placement_class, int64_t wanted)
{
    OrchVerdict verdict;
    account_admit(accounts, accounts_get(accounts, placement_class->job->namespace_name), placement_class, wanted,
                  &verdict);
    plan_context->effort += ADMIT_EFFORT;
    return verdict.allowed == wanted;
}

/* Returns whether there is any such use. */
static bool count_outranked(PlanContext *plan_context, const Quota *quota, const Job *job, int64_t sign)
{
    bool any = false;
    TREE_EACH (Namespace, space, &plan_context->state->tables[TABLE_NAMESPACES]) {
        plan_context->effort++;
        if (!text_equal(space->quota, quota->name))
            continue;
        VEC_EACH (part, &state_namespace_entry(plan_context->state, space->name)->pools) {
            if (part.priority + PREEMPTION_GAP > job->priority || !text_equal(part.pool, job->node_pool))
                continue;
            account_add(accounts_get(&plan_context->live, space->name), part.pool, &part.use[USE_LIVE], sign);
            any |= part.use[USE_LIVE].allocations > 0;
        }
    }
    return any;
}

bool quota_may_yield(PlanContext *plan_context, PlacementClass *placement_class)
{
    const State *state = plan_context->state;
    Accounts *live = &plan_context->live;
    const Job *job = placement_class->job;
    if (!class_preempts(placement_class, state) || !state_has(state, CHANGE_QUOTA_HANDOVER))
        return false;
    const Quota *quota = accounts_get(live, job->namespace_name)->quota;
    /* It need only wait, if what is stopping will leave enough. */
    if (!quota || admits(plan_context, live, placement_class, placement_class->gang_size))
        return false;
    bool would_do = count_outranked(plan_context, quota, job, -1) &&
                    admits(plan_context, live, placement_class, placement_class->gang_size);
    count_outranked(plan_context, quota, job, 1);
    return would_do;
}

/* One of another node pool would cover the quota's own limit, and leave that of the pool uncovered. */
static bool is_candidate(EvalPass *pass, GroupPass *group, const Alloc *alloc)
{
    Accounts *accounts = &pass->plan_context->accounts;
    const Job *job = group->job, *other = alloc->job;
    if (!alloc_is_live(alloc) || !is_outranked(accounts->state, alloc, pass_class(pass, group)) ||
        alloc_awaits_quota(alloc))
        return false;
    bool is_own = text_equal(other->id, job->id) && text_equal(other->namespace_name, job->namespace_name);
    return !is_own && text_equal(other->node_pool, job->node_pool) &&
           accounts_are_joint(accounts_get(accounts, other->namespace_name),
                              accounts_get(accounts, job->namespace_name));
}

static const Allocs *candidates_for(EvalPass *pass, GroupPass *group)
{
    PlanContext *plan_context = pass->plan_context;
    if (group->quota_candidates.items)
        return &group->quota_candidates;
    vec_reserve(&group->quota_candidates, 1);
    VEC_EACH (node, &plan_context->state->node_slots) {
        for (size_t at = 0; node && at < node->allocs.count; at++)
            if (is_candidate(pass, group, node->allocs.items[at]))
                vec_push(&group->quota_candidates, node->allocs.items[at]);
        plan_context->effort += node ? CANDIDATE_EFFORT * (int64_t)node->allocs.count : 0;
    }
    victims_sort(plan_context, &group->quota_candidates);
    return &group->quota_candidates;
}

static bool is_among(const Allocs *allocs, const Alloc *alloc)
{
    VEC_EACH (each, allocs)
        if (each == alloc)
            return true;
    return false;
}

static Allocs choose_victims(EvalPass *pass, GroupPass *group, const Allocs *leaving, const Allocs *others)
{
    PlanContext *plan_context = pass->plan_context;
    Accounts *accounts = &plan_context->accounts;
    PlacementClass *placement_class = pass_class(pass, group);
    AUTO_VEC Allocs taken = {0};
    bool fits = false;
    for (size_t at = 0; at < leaving->count + others->count && !fits; at++) {
        bool leaves = at < leaving->count;
        Alloc *alloc = leaves ? leaving->items[at] : others->items[at - leaving->count];
        plan_context->effort++;
        if (leaves ? !is_candidate(pass, group, alloc)
                   : plan_context_has_touched(plan_context, alloc) || is_among(leaving, alloc))
            continue;
        vec_push(&taken, alloc);
        admit_count(pass, accounts, alloc, -1);
        fits = admits(plan_context, accounts, placement_class, 1);
    }
    Allocs victims = {0};
    while (taken.count) {
        Alloc *alloc = vec_pop(&taken);
        admit_count(pass, accounts, alloc, 1);
        if (fits && !admits(plan_context, accounts, placement_class, 1)) {
            admit_count(pass, accounts, alloc, -1);
            vec_push(&victims, alloc);
        }
    }
    VEC_EACH (alloc, &victims)
        admit_count(pass, accounts, alloc, 1);
    return victims;
}

static bool any_holds_guarantee(PlanContext *plan_context, const Allocs *allocs)
{
    VEC_EACH (alloc, allocs)
        if (alloc_holds_guarantee(plan_context, alloc))
            return true;
    return false;
}

Allocs quota_victims(EvalPass *pass, GroupPass *group, const Allocs *leaving)
{
    PlanContext *plan_context = pass->plan_context;
    Allocs victims = choose_victims(pass, group, leaving, candidates_for(pass, group));
    if (!any_holds_guarantee(plan_context, &victims) ||
        class_is_guaranteed_without(plan_context, pass_class(pass, group), &victims))
        return victims;
    /* The group's later allocations would be no more within the guarantee. */
    vec_free(&victims);
    spare_guarantee_holders(plan_context, &group->quota_candidates);
    return choose_victims(pass, group, leaving, &group->quota_candidates);
}
