/* The quota plugins, asked together, and the use of each namespace while a plan is made. */
#pragma once

#include "orch/quota.h"
#include "plugin/registry.h"
#include "state/state.h"

/* In a verdict, for work that waits because a policy is missing. */
#define RESOURCE_POLICY "policy"
/* For work with no bound on its memory, under a quota that has one. */
#define RESOURCE_UNBOUNDED_MEMORY "unbounded memory"

typedef struct {
    const char *name;
    OrchQuota table;
    void *self;
} Policy;

typedef struct {
    VEC(Policy) running;
    const Plugin *broken; /* one that was enabled and did not start: all work waits for it */
    bool any_enforces_limits, any_shares;
} Policies;

/* Borrows the registry, which may be NULL. */
Policies policies_of(const PluginRegistry *registry);
void policies_free(Policies *policies);

typedef struct {
    const char *name;
    const Quota *quota; /* may be NULL */
    QuotaUse used;
    QuotaUse *quota_used; /* shared with the other accounts of its quota; without one, `used` */
    double share;
    bool share_known;
} Account;

/* The accounts of one plan. Set the first members, and leave the rest zero. */
typedef struct {
    const State *state;
    const Policies *policies;
    bool lasting_only; /* as if all batch work had finished */
    Hash by_namespace, by_quota;
} Accounts;

Account *accounts_get(Accounts *accounts, const char *namespace_name);
void accounts_free(Accounts *accounts);

/* Counts allocations of the group, or with a negative count takes them off. */
void account_add(Account *account, const Group *group, int64_t count);
/* How many of `wanted` more allocations the namespace may have, and if not all, why. */
void account_admit(const Accounts *accounts, const Account *account, const Group *group, int64_t wanted,
                   OrchVerdict *verdict);
double account_share(const Accounts *accounts, Account *account);

/* What all the namespaces that have this quota use together. */
QuotaUse quota_use_of(const State *state, const char *quota, bool lasting_only);
