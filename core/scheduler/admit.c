/* Lets a replacement have the quota of what it replaces, without ever running both beyond the limit. */
#include "scheduler/admit.h"

const Alloc *admit_lender(const Look *look, const Vacancy *vacancy)
{
    const Alloc *previous = vacancy ? vacancy->previous : NULL;
    if (!previous)
        return NULL;
    Round *round = look->round;
    if (!accounts_get(&round->accounts, look->job->namespace_name)->quota &&
        !round->scheduler->policies->any_has_own_rules)
        return NULL;
    if (alloc_has_ended(previous))
        return alloc_keeps_its_place(previous, look->entry->row) ? previous : NULL;
    /* On a node that is down, it is being counted as lost, or may never be heard of again. */
    const Node *node = state_node(round->state, previous->node_id);
    if (!node || node->status == NODE_DOWN)
        return NULL;
    return alloc_history(previous)->awaits_quota ? NULL : previous;
}

void admit_count(const Look *look, Accounts *accounts, const Alloc *alloc, int64_t sign)
{
    AUTO_QUOTA_USE QuotaUse charge = alloc_charge(accounts->state, alloc, look->entry->row);
    account_add(accounts_get(accounts, alloc->job->namespace_name), alloc->job, &charge, sign);
}

void admit_count_loss(Look *look, const Alloc *alloc)
{
    Accounts *accounts = &look->round->accounts;
    admit_count(look, accounts, alloc, -1);
    const Alloc *successor = state_alloc(accounts->state, alloc_history(alloc)->next);
    if (!successor || alloc_has_ended(successor) || !alloc_history(successor)->awaits_quota)
        return;
    admit_count(look, accounts, successor, -1);
    AUTO_QUOTA_USE QuotaUse whole = quota_use_of_alloc(successor);
    account_add(accounts_get(accounts, successor->job->namespace_name), successor->job, &whole, 1);
}

Admission admit(Look *look, GroupLook *group, const Alloc *lender, OrchVerdict *verdict)
{
    Accounts *accounts = &look->round->accounts;
    Shape *shape = look_shape(look, group);
    if (!lender || !alloc_has_ended(lender)) {
        round_admit(look->round, shape, 1, verdict);
        if (verdict->allowed || !lender)
            return verdict->allowed ? ADMIT_AT_ONCE : ADMIT_REFUSED;
    }
    admit_count(look, accounts, lender, -1);
    account_admit(accounts, accounts_get(accounts, look->job->namespace_name), shape, 1, verdict);
    admit_count(look, accounts, lender, 1);
    return !verdict->allowed ? ADMIT_REFUSED : alloc_has_ended(lender) ? ADMIT_AT_ONCE : ADMIT_AFTER_PREVIOUS;
}

void admit_charge(Look *look, Alloc *placed, const Alloc *lender, Admission admission)
{
    assert(admission == ADMIT_AT_ONCE || (admission == ADMIT_AFTER_PREVIOUS && lender));
    Round *round = look->round;
    if (lender && alloc_has_ended(lender))
        admit_count(look, &round->accounts, lender, -1);
    if (admission == ADMIT_AFTER_PREVIOUS && state_has(round->state, CHANGE_QUOTA_HANDOVER))
        placed->history->awaits_quota = true;
    AUTO_QUOTA_USE QuotaUse charge = alloc_charge(round->state, placed, look->row);
    account_add(accounts_get(&round->accounts, look->job->namespace_name), placed->job, &charge, 1);
}
