/* Keeps the sums of what allocations are charged. */
#include "state/charges.h"

#include "model/cluster/reschedule.h"
#include "state/history.h"
#include "state/rows.h"

bool alloc_keeps_its_place(const Alloc *alloc, const JobRow *row)
{
    if (!alloc_has_ended(alloc) || alloc->job->kind != JOB_SERVICE || !alloc_fills_slot(alloc, row))
        return false;
    const Job *job = job_row_job(row);
    int64_t group = job_find_group(job, alloc);
    bool is_wanted = !job->stop && group >= 0 && alloc->number < job->groups.items[group]->count;
    return is_wanted && alloc_retry_time(alloc, row) != NEVER;
}

static const char *quota_of(const State *state, const Alloc *alloc)
{
    const Namespace *row = state_namespace(state, alloc->job->namespace_name);
    return row ? text_or_empty(row->quota) : "";
}

/* The lender's namespace, or the borrower's, may have been given another quota since. */
static void add_lent_use(QuotaUse *use, const State *state, const Alloc *borrower, Id lender_id)
{
    const Alloc *lender = state_alloc(state, lender_id);
    if (!lender || !text_equal(quota_of(state, lender), quota_of(state, borrower)))
        return;
    AUTO_QUOTA_USE QuotaUse its = quota_use_of_alloc(lender);
    quota_use_add(use, &its, 1);
}

QuotaUse alloc_charge(const State *state, const Alloc *alloc, const JobRow *row)
{
    if (alloc_has_ended(alloc))
        return alloc_keeps_its_place(alloc, row) ? quota_use_of_alloc(alloc) : (QuotaUse){0};
    QuotaUse use = quota_use_of_alloc(alloc);
    if (alloc_awaits_quota(alloc)) {
        AUTO_QUOTA_USE QuotaUse covered = {0};
        VEC_EACH (id, &alloc->history->awaited)
            add_lent_use(&covered, state, alloc, id);
        if (!alloc->history->awaited.count)
            add_lent_use(&covered, state, alloc, alloc->history->previous);
        quota_use_keep_excess(&use, &covered);
    }
    return use;
}

void namespace_add_use(QuotaUse *use, const State *state, const char *name, const char *pool, UseBasis basis)
{
    const NamespaceEntry *space = state_namespace_entry(state, name);
    for (size_t at = 0; at < space->pools.count; at++)
        if (pool_counts_in(space->pools.items[at].pool, pool))
            quota_use_add(use, &space->pools.items[at].use[basis], 1);
}

static PoolUse *pool_use_for(NamespaceEntry *space, const Job *job)
{
    for (size_t at = 0; at < space->pools.count; at++)
        if (space->pools.items[at].priority == job->priority && text_equal(space->pools.items[at].pool, job->node_pool))
            return &space->pools.items[at];
    vec_push(&space->pools, (PoolUse){.pool = xstrdup(job->node_pool), .priority = job->priority});
    return &vec_last(&space->pools);
}

void charge_alloc(State *state, JobEntry *entry, const Alloc *alloc, int64_t sign)
{
    if (alloc_has_ended(alloc) && !alloc_keeps_its_place(alloc, entry->row))
        return;
    AUTO_QUOTA_USE QuotaUse charge = alloc_charge(state, alloc, entry->row);
    PoolUse *pool = pool_use_for(entry->namespace_entry, alloc->job);
    quota_use_add(&entry->use, &charge, sign);
    quota_use_add(&pool->use[USE_CHARGED], &charge, sign);
    if (!alloc_has_ended(alloc))
        history_count_running(entry->namespace_entry, alloc, &charge, sign);
    if (!job_is_batch(alloc->job))
        quota_use_add(&pool->use[USE_LASTING], &charge, sign);
    AUTO_QUOTA_USE QuotaUse whole = alloc_awaits_quota(alloc) ? quota_use_of_alloc(alloc) : (QuotaUse){0};
    if (alloc_is_live(alloc))
        quota_use_add(&pool->use[USE_LIVE], alloc_awaits_quota(alloc) ? &whole : &charge, sign);
}

void charge_handovers(State *state, int64_t sign)
{
    VEC_EACH (node, &state->node_slots) {
        for (size_t at = 0; node && at < node->allocs.count; at++) {
            const Alloc *alloc = node->allocs.items[at];
            if (!alloc_has_ended(alloc) && alloc_awaits_quota(alloc))
                charge_alloc(state, state_job_of(state, alloc), alloc, sign);
        }
    }
}

void charge_kept_places(State *state, JobEntry *entry, int64_t sign)
{
    const Job *job = job_entry_job(entry);
    int64_t retrying = 0;
    for (size_t group = 0; job && job->kind == JOB_SERVICE && group < job->groups.count; group++)
        retrying += entry->tallies[group].retrying;
    for (size_t at = 0; retrying && at < entry->allocs.count; at++)
        if (alloc_has_ended(entry->allocs.items[at]))
            charge_alloc(state, entry, entry->allocs.items[at], sign);
}
