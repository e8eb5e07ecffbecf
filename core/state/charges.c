/* Keeps the sums of what allocations are charged. */
#include "state/charges.h"

#include "model/cluster/reschedule.h"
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

QuotaUse alloc_charge(const State *state, const Alloc *alloc, const JobRow *row)
{
    if (alloc_has_ended(alloc))
        return alloc_keeps_its_place(alloc, row) ? quota_use_of_alloc(alloc) : (QuotaUse){0};
    QuotaUse use = quota_use_of_alloc(alloc);
    const Alloc *previous = alloc_history(alloc)->awaits_quota ? state_alloc(state, alloc->history->previous) : NULL;
    if (previous) {
        AUTO_QUOTA_USE QuotaUse covered = quota_use_of_alloc(previous);
        quota_use_keep_excess(&use, &covered);
    }
    return use;
}

void namespace_add_use(QuotaUse *use, const State *state, const char *name, const char *pool, bool lasting_only)
{
    VEC_EACH (each, &state_namespace_entry(state, name)->pools)
        if (pool_counts_in(each.pool, pool))
            quota_use_add(use, lasting_only ? &each.lasting_use : &each.use, 1);
}

static PoolUse *pool_use_for(NamespaceEntry *space, const char *pool)
{
    for (size_t at = 0; at < space->pools.count; at++)
        if (text_equal(space->pools.items[at].pool, pool))
            return &space->pools.items[at];
    vec_push(&space->pools, (PoolUse){.pool = xstrdup(pool)});
    return &vec_last(&space->pools);
}

void charge_alloc(State *state, JobEntry *entry, const Alloc *alloc, int64_t sign)
{
    if (alloc_has_ended(alloc) && !alloc_keeps_its_place(alloc, entry->row))
        return;
    AUTO_QUOTA_USE QuotaUse charge = alloc_charge(state, alloc, entry->row);
    PoolUse *pool = pool_use_for(namespace_entry_for(state, entry->namespace_name), alloc->job->node_pool);
    quota_use_add(&entry->use, &charge, sign);
    quota_use_add(&pool->use, &charge, sign);
    if (!job_is_batch(alloc->job))
        quota_use_add(&pool->lasting_use, &charge, sign);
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
