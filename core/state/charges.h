/* What each allocation is charged against its quota, and the sums of that for each job and namespace.
 *
 * - An allocation is charged until its tasks have ended, however long they take to stop.
 * - One that awaits the quota of allocations that it replaces or has preempted is charged only what it adds.
 * - A service's allocation that has failed is charged until it is rescheduled, which keeps its place. */
#pragma once

#include "state/state.h"

/* `row` is its job's, or NULL. */
bool alloc_keeps_its_place(const Alloc *alloc, const JobRow *row);
QuotaUse alloc_charge(const State *state, const Alloc *alloc, const JobRow *row);

/* Whether a job for the pool `of_job` may run in `pool`. With NULL for that, any does. */
static inline bool pool_counts_in(const char *of_job, const char *pool)
{
    return !pool || text_equal(of_job, pool) || text_equal(of_job, EVERY_POOL);
}

/* Adds what a namespace uses in a node pool, or with NULL in all of them. */
void namespace_add_use(QuotaUse *use, const State *state, const char *name, const char *pool, UseBasis basis);

/* For the indexes. These add to the sums, or with a `sign` of -1 take away. */
void charge_alloc(State *state, JobEntry *entry, const Alloc *alloc, int64_t sign);
/* All that depends on which namespaces share a quota. */
void charge_handovers(State *state, int64_t sign);
/* All that depends on the job's row. */
void charge_kept_places(State *state, JobEntry *entry, int64_t sign);
