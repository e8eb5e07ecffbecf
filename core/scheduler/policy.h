/* The quota plugins, asked together, and the use of each namespace while a plan is made. */
#pragma once

#include "orch/quota.h"
#include "plugin/host/registry.h"
#include "scheduler/placement_class.h"
#include "state/charges.h"

/* In a verdict, for work that waits because a policy is missing. */
#define RESOURCE_POLICY "policy"
/* For work that waits because the rest of its quota is reserved. */
#define RESOURCE_HOLD "hold"
/* For a child that waits because of its parent's cap. */
#define RESOURCE_MAX_RUNNING "max_running"
/* For work with no bound on its memory, under a quota that has one. */
#define RESOURCE_UNBOUNDED_MEMORY "unbounded memory"

/* Accepts NULL. */
static inline bool verdict_is_cap(const OrchVerdict *verdict)
{
    return verdict && text_equal(verdict->resource, RESOURCE_MAX_RUNNING);
}

typedef struct {
    const char *name;
    OrchQuota table;
    void *self;
    const char *const *meta_keys; /* may be NULL */
} Policy;

typedef struct {
    VEC(Policy) running;
    const Plugin *broken; /* one that was enabled and did not start: all work waits for it */
    bool any_enforces_limits, any_shares;
    bool any_has_own_rules; /* it may refuse a namespace that has no quota */
    PolicyInputs inputs;
} Policies;

/* Borrows the registry, which may be NULL. */
Policies policies_of(const PluginRegistry *registry);
void policies_add(Policies *policies, const char *name, const OrchQuota *table, void *self);
void policies_free(Policies *policies);

/* One set of a quota's limits, and what all of its namespaces use of that. */
typedef struct {
    const QuotaResources *limits; /* may be NULL */
    const char *pool;             /* NULL for the whole region */
    QuotaUse used;
} Budget;
typedef VEC(Budget) Budgets; /* the region's first */

typedef struct {
    const char *name;
    const Quota *quota;               /* may be NULL */
    const QuotaResources *guaranteed; /* may be NULL */
    QuotaUse used;
    Budgets *budgets; /* shared with the other accounts of its quota; NULL without one */
    double share;
    bool share_known;
    struct PastUse *past_use; /* the days that policies have asked for */
} Account;

/* The accounts of one plan. Set the first members, and leave the rest zero. */
typedef struct {
    const State *state;
    const Policies *policies;
    UseBasis basis;
    bool empty;     /* as if all work had finished */
    int64_t now_ns; /* in steady time */
    Hash by_namespace, by_quota;
} Accounts;

Account *accounts_get(Accounts *accounts, const char *namespace_name);
void accounts_free(Accounts *accounts);

/* Whether two accounts draw on the same quota. */
static inline bool accounts_are_joint(const Account *a, const Account *b)
{
    return a == b || (a->budgets && a->budgets == b->budgets);
}

/* Counts a use by a job for this node pool, or with a `sign` of -1 takes it off. */
void account_add(Account *account, const char *pool, const QuotaUse *use, int64_t sign);
/* The most that one allocation of the class is charged. */
QuotaUse class_quota_use(PlacementClass *placement_class, const State *state);
/* How many of `wanted` more allocations of the class the namespace may have, and if not all, why. */
void account_admit(const Accounts *accounts, const Account *account, PlacementClass *placement_class, int64_t wanted,
                   OrchVerdict *verdict);
/* The steady time at which work that got this verdict, which may be NULL, is to be asked about again; or NEVER. */
int64_t verdict_retry_time(const OrchVerdict *verdict, const State *state, int64_t now_ns);
double account_share(const Accounts *accounts, Account *account);

/* What all the namespaces that have this quota use together, in a node pool or with NULL in all. */
QuotaUse quota_use_of(const State *state, const char *quota, const char *pool, UseBasis basis);
/* The units that count against a limit on the devices of this name. */
int64_t quota_use_of_device(const QuotaUse *use, const char *name);
/* With no memory_max of its own, a limit on memory bounds the hard limits too. */
static inline bool limits_bound_ceiling(const QuotaResources *limits)
{
    return limits && limits->memory_mb && !limits->memory_max_mb;
}
