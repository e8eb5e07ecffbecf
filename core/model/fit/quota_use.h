/* What allocations count against a quota. */
#pragma once

#include "model/cluster/alloc.h"

/* A zeroed one is nothing. */
typedef struct {
    int64_t cpu_mhz; /* with the speed of reserved cores */
    int64_t cores, memory_mb, allocations;
    int64_t memory_max_mb;     /* the hard limits that were asked for */
    int64_t memory_ceiling_mb; /* those in force: memory_max is not, without oversubscription */
    IntMap devices;            /* by the name in the job's `device` block */
} QuotaUse;

/* Its config's memory_hard_limit: 0 if it has none, and -1 if that is only known on the node. */
int64_t task_hard_limit_mb(const Task *task);
/* Of one allocation that is yet to be placed, on cores of this speed. */
QuotaUse quota_use_of_group(const Group *group, int64_t core_mhz, bool oversubscribed);
QuotaUse quota_use_of_alloc(const Alloc *alloc);
/* The first task whose memory has no bound that is known before it starts, or NULL. */
const Task *group_unbounded_task(const Group *group, bool oversubscribed);

/* `sign` is 1, or -1 to take it away. */
void quota_use_add(QuotaUse *use, const QuotaUse *more, int64_t sign);
/* Leaves only what it has beyond `other`, of each resource. */
void quota_use_keep_excess(QuotaUse *use, const QuotaUse *other);
void quota_use_free(QuotaUse *use);
#define AUTO_QUOTA_USE CLEANUP(quota_use_free)
