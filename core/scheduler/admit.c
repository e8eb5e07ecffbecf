/* Lets a replacement have the quota of what it replaces, without ever running both beyond the limit. */
#include "scheduler/admit.h"

const Alloc *admit_lender(const EvalPass *pass, const PlacementRequest *request)
{
    const Alloc *previous = request ? request->previous : NULL;
    if (!previous)
        return NULL;
    PlanContext *plan_context = pass->plan_context;
    if (!accounts_get(&plan_context->accounts, pass->job->namespace_name)->quota &&
        !plan_context->scheduler->policies->any_has_own_rules)
        return NULL;
    if (alloc_has_ended(previous))
        return alloc_keeps_its_place(previous, pass->entry->row) ? previous : NULL;
    /* On a node that is down, it is being counted as lost, or may never be heard of again. */
    const Node *node = state_node(plan_context->state, previous->node_id);
    if (!node || node->status == NODE_DOWN)
        return NULL;
    return alloc_history(previous)->awaits_quota || alloc_history(previous)->yields_quota ? NULL : previous;
}

void admit_count(const EvalPass *pass, Accounts *accounts, const Alloc *alloc, int64_t sign)
{
    AUTO_QUOTA_USE QuotaUse charge = alloc_charge(accounts->state, alloc, pass->row);
    account_add(accounts_get(accounts, alloc->job->namespace_name), alloc->job->node_pool, &charge, sign);
}

void admit_count_loss(EvalPass *pass, const Alloc *alloc)
{
    /* Most of its charge passes to the one that preempted it. What is left is seen by the next plan. */
    if (alloc_history(alloc)->yields_quota)
        return;
    Accounts *accounts = &pass->plan_context->accounts;
    admit_count(pass, accounts, alloc, -1);
    const Alloc *successor = state_alloc(accounts->state, alloc_history(alloc)->next);
    if (!successor || alloc_has_ended(successor) || !alloc_history(successor)->awaits_quota ||
        successor->history->awaited.count)
        return;
    admit_count(pass, accounts, successor, -1);
    AUTO_QUOTA_USE QuotaUse whole = quota_use_of_alloc(successor);
    account_add(accounts_get(accounts, successor->job->namespace_name), successor->job->node_pool, &whole, 1);
}

Admission admit(EvalPass *pass, GroupPass *group, const Alloc *lender, OrchVerdict *verdict)
{
    Accounts *accounts = &pass->plan_context->accounts;
    PlacementClass *placement_class = pass_class(pass, group);
    if (!lender || !alloc_has_ended(lender)) {
        plan_context_admit(pass->plan_context, placement_class, 1, verdict);
        if (verdict->allowed || !lender)
            return verdict->allowed ? ADMIT_AT_ONCE : ADMIT_REFUSED;
    }
    admit_count(pass, accounts, lender, -1);
    account_admit(accounts, accounts_get(accounts, pass->job->namespace_name), placement_class, 1, verdict);
    admit_count(pass, accounts, lender, 1);
    return !verdict->allowed ? ADMIT_REFUSED : alloc_has_ended(lender) ? ADMIT_AT_ONCE : ADMIT_AFTER_PREVIOUS;
}

void admit_charge(EvalPass *pass, Alloc *placed, const Alloc *lender, Admission admission)
{
    assert(admission == ADMIT_AT_ONCE || (admission == ADMIT_AFTER_PREVIOUS && lender));
    PlanContext *plan_context = pass->plan_context;
    if (lender && alloc_has_ended(lender))
        admit_count(pass, &plan_context->accounts, lender, -1);
    if (admission == ADMIT_AFTER_PREVIOUS && state_has(plan_context->state, CHANGE_QUOTA_HANDOVER))
        placed->history->awaits_quota = true;
    admit_count(pass, &plan_context->accounts, placed, 1);
    plan_context_count_live(plan_context, placed, 1);
}
