/* Puts the state's figures in the SDK's form, and asks the quota plugins. */
#include "scheduler/policy.h"

#include <math.h>

#include "plugin/interfaces/quota.h"

Policies policies_of(const PluginRegistry *registry)
{
    Policies policies = {0};
    for (size_t at = 0; registry && at < registry->plugins.count; at++) {
        const Plugin *plugin = registry->plugins.items[at];
        const PluginOffer *offer = plugin_offer(plugin, &quota_interface);
        if (!offer)
            continue;
        if (plugin_serves(plugin, &quota_interface)) {
            Policy policy = {.name = plugin->name, .self = plugin->self, .table = *(const OrchQuota *)offer->table};
            vec_push(&policies.running, policy);
            policies.any_enforces_limits |= policy.table.enforces_limits && policy.table.admit;
            policies.any_has_own_rules |= !policy.table.enforces_limits && policy.table.admit;
            policies.any_shares |= policy.table.share != NULL;
        } else if (plugin->enabled && plugin->load_error) {
            policies.broken = plugin;
        }
    }
    return policies;
}

void policies_free(Policies *policies)
{
    vec_free(&policies->running);
}

QuotaUse quota_use_of(const State *state, const char *quota, const char *pool, UseBasis basis)
{
    QuotaUse use = {0};
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->quota, quota))
            namespace_add_use(&use, state, each->name, pool, basis);
    return use;
}

int64_t quota_use_of_device(const QuotaUse *use, const char *name)
{
    int64_t units = 0;
    VEC_EACH (device, &use->devices)
        units += orch_devices_overlap(name, device.key) ? device.value : 0;
    return units;
}

static void add_budget(const Accounts *accounts, const Quota *quota, const QuotaResources *limits, Budgets *budgets)
{
    const char *pool = limits ? limits->pool : NULL;
    vec_push(budgets, (Budget){limits, .pool = pool});
    if (!accounts->empty)
        vec_last(budgets).used = quota_use_of(accounts->state, quota->name, pool, accounts->basis);
}

static Budgets *budgets_of(Accounts *accounts, const Quota *quota)
{
    Budgets *budgets = hash_get_text(&accounts->by_quota, quota->name);
    if (budgets)
        return budgets;
    hash_put_text(&accounts->by_quota, quota->name, budgets = NEW(Budgets));
    const QuotaResources *limits = quota_limit_in(quota, state_cluster(accounts->state)->region);
    add_budget(accounts, quota, limits, budgets);
    for (size_t at = 0; limits && at < limits->pools.count; at++)
        add_budget(accounts, quota, limits->pools.items[at], budgets);
    return budgets;
}

Account *accounts_get(Accounts *accounts, const char *namespace_name)
{
    Account *account = hash_get_text(&accounts->by_namespace, namespace_name);
    if (account)
        return account;
    account = NEW(Account);
    account->name = xstrdup(namespace_name);
    const Namespace *row = state_namespace(accounts->state, namespace_name);
    account->quota = row && !text_is_empty(row->quota) ? state_quota(accounts->state, row->quota) : NULL;
    if (!accounts->empty)
        namespace_add_use(&account->used, accounts->state, namespace_name, NULL, accounts->basis);
    account->budgets = account->quota ? budgets_of(accounts, account->quota) : NULL;
    account->guaranteed =
        account->quota ? quota_guarantee_in(account->quota, state_cluster(accounts->state)->region) : NULL;
    hash_put_text(&accounts->by_namespace, namespace_name, account);
    return account;
}

void accounts_free(Accounts *accounts)
{
    HASH_EACH (slot, &accounts->by_namespace) {
        Account *account = slot->value;
        quota_use_free(&account->used);
        free((char *)account->name);
        free(account);
    }
    HASH_EACH (slot, &accounts->by_quota) {
        Budgets *budgets = slot->value;
        VEC_EACH (budget, budgets)
            quota_use_free(&budget.used);
        vec_free(budgets);
        free(budgets);
    }
    hash_free(&accounts->by_namespace);
    hash_free(&accounts->by_quota);
}

void account_add(Account *account, const char *pool, const QuotaUse *use, int64_t sign)
{
    quota_use_add(&account->used, use, sign);
    for (size_t at = 0; account->budgets && at < account->budgets->count; at++)
        if (pool_counts_in(pool, account->budgets->items[at].pool))
            quota_use_add(&account->budgets->items[at].used, use, sign);
    account->share_known = false;
}

/* Holds the lists that one call of a plugin sees. */
typedef struct {
    OrchAmount room[24];
    size_t used;
    VEC(void *) allocated;
} Lists;

static void lists_free(Lists *lists)
{
    VEC_EACH (memory, &lists->allocated)
        free(memory);
    vec_free(&lists->allocated);
}

static void *keep(Lists *lists, void *memory)
{
    vec_push(&lists->allocated, memory);
    return memory;
}

static void prepend(Lists *lists, const OrchAmount **list, const char *name, int64_t value)
{
    OrchAmount *amount =
        lists->used < COUNT_OF(lists->room) ? &lists->room[lists->used++] : keep(lists, NEW(OrchAmount));
    *amount = (OrchAmount){sizeof *amount, name, value, *list};
    *list = amount;
}

static const OrchAmount *list_use(Lists *lists, const QuotaUse *use, const Budget *budget)
{
    const OrchAmount *list = NULL;
    VEC_EACH (device, &use->devices)
        prepend(lists, &list, keep(lists, xasprintf(ORCH_DEVICE_PREFIX "%s", device.key)), device.value);
    prepend(lists, &list, ORCH_ALLOCATIONS, use->allocations);
    prepend(lists, &list, ORCH_MEMORY_MAX_MB,
            budget && limits_bound_ceiling(budget->limits) ? use->memory_ceiling_mb : use->memory_max_mb);
    prepend(lists, &list, ORCH_MEMORY_MB, use->memory_mb);
    prepend(lists, &list, ORCH_CORES, use->cores);
    prepend(lists, &list, ORCH_CPU_MHZ, use->cpu_mhz);
    return list;
}

/* A file's "0 is unlimited, negative forbids" becomes the SDK's "absent is unlimited, 0 forbids". */
static void prepend_limit(Lists *lists, const OrchAmount **list, const char *name, int64_t written)
{
    if (written)
        prepend(lists, list, name, MAX(written, 0));
}

static const OrchAmount *list_limits(Lists *lists, const QuotaResources *limit)
{
    const OrchAmount *list = NULL;
    if (!limit)
        return NULL;
    VEC_EACH (device, &limit->devices)
        prepend_limit(lists, &list, keep(lists, xasprintf(ORCH_DEVICE_PREFIX "%s", device->name)), device->count);
    prepend_limit(lists, &list, ORCH_ALLOCATIONS, limit->allocations);
    prepend_limit(lists, &list, ORCH_MEMORY_MAX_MB,
                  limits_bound_ceiling(limit) ? limit->memory_mb : limit->memory_max_mb);
    prepend_limit(lists, &list, ORCH_MEMORY_MB, limit->memory_mb);
    prepend_limit(lists, &list, ORCH_CORES, limit->cores);
    prepend_limit(lists, &list, ORCH_CPU_MHZ, limit->cpu_mhz);
    return list;
}

/* `budget` is NULL for an account with no quota. */
static OrchNamespace describe(Lists *lists, const Account *account, const Budget *budget)
{
    OrchNamespace space = {
        .size = sizeof space, .name = account->name, .used = list_use(lists, &account->used, budget)};
    if (budget) {
        space.quota = account->quota->name;
        space.limits = list_limits(lists, budget->limits);
        space.quota_used = list_use(lists, &budget->used, budget);
    }
    return space;
}

static const Budget *region_budget(const Account *account)
{
    return account->budgets ? account->budgets->items : NULL;
}

static bool is_running(const Policies *policies, const char *name)
{
    VEC_EACH (policy, &policies->running)
        if (text_equal(policy.name, name))
            return true;
    return false;
}

/* Says in `reason` which policy is wanted and not there, if one is. */
static bool lacks_policy(const Policies *policies, const Quota *quota, const OrchNamespace *space, char *reason,
                         size_t size)
{
    if (policies->broken)
        return snprintf(reason, size, "the quota plugin \"%s\" did not load: %s", policies->broken->name,
                        policies->broken->load_error->message);
    if (space->limits && !policies->any_enforces_limits)
        return snprintf(reason, size,
                        "quota \"%s\" has limits, and the leader runs no quota plugin that enforces limits",
                        space->quota);
    for (size_t at = 0; quota && at < quota->policies.count; at++)
        if (!is_running(policies, quota->policies.items[at]))
            return snprintf(reason, size, "quota \"%s\" calls for the plugin \"%s\", which the leader does not run",
                            space->quota, quota->policies.items[at]);
    return false;
}

/* No amount stands for memory with no bound, so it cannot be left to the policies. */
static bool refuses_unbounded_memory(const Account *account, const Budget *budget, const Group *group,
                                     bool oversubscribed, OrchVerdict *verdict)
{
    const QuotaResources *limits = budget ? budget->limits : NULL;
    if (!limits || !(limits->memory_mb || limits->memory_max_mb))
        return false;
    const Task *task = group_unbounded_task(group, oversubscribed || limits->memory_max_mb);
    if (!task)
        return false;
    *verdict = (OrchVerdict){.size = sizeof *verdict, .resource = RESOURCE_UNBOUNDED_MEMORY};
    snprintf(verdict->reason, sizeof verdict->reason, "quota \"%s\" limits memory, and task \"%s\" %s",
             account->quota->name, task->name,
             task->resources->memory_max_mb < 0 ? "asks for no limit with memory_max = -1"
                                                : "has a memory_hard_limit that is not a number");
    return true;
}

/* Lowers the verdict to what the policies allow within one budget. */
static void ask_policies(const Accounts *accounts, const Account *account, const Budget *budget, const QuotaUse *one,
                         OrchVerdict *verdict)
{
    CLEANUP(lists_free) Lists lists = {0};
    OrchNamespace space = describe(&lists, account, budget);
    OrchVerdict its = {.size = sizeof its, .resource = RESOURCE_POLICY};
    if (lacks_policy(accounts->policies, account->quota, &space, its.reason, sizeof its.reason)) {
        *verdict = its;
        return;
    }
    const char *pool = budget ? budget->pool : NULL;
    const OrchAmount *each = list_use(&lists, one, budget);
    VEC_EACH (policy, &accounts->policies->running) {
        if (!policy.table.admit || (pool && !policy.table.enforces_limits))
            continue;
        its = (OrchVerdict){.size = sizeof its, .allowed = verdict->allowed};
        policy.table.admit(policy.self, &space, each, &its);
        if (its.allowed >= verdict->allowed)
            continue;
        *verdict = its;
        verdict->allowed = MAX(its.allowed, 0);
        verdict->resource[sizeof its.resource - 1] = verdict->reason[sizeof its.reason - 1] = '\0';
        if (!verdict->reason[0])
            snprintf(verdict->reason, sizeof verdict->reason, "the quota plugin \"%s\" allows no more", policy.name);
        size_t length = strlen(verdict->reason);
        if (pool)
            snprintf(verdict->reason + length, sizeof verdict->reason - length, ", in node pool %s", pool);
    }
}

QuotaUse class_quota_use(PlacementClass *placement_class, const State *state)
{
    return quota_use_of_group(placement_class->group, class_core_mhz(placement_class, state),
                              state_cluster(state)->scheduler->memory_oversubscription);
}

void account_admit(const Accounts *accounts, const Account *account, PlacementClass *placement_class, int64_t wanted,
                   OrchVerdict *verdict)
{
    bool oversubscribed = state_cluster(accounts->state)->scheduler->memory_oversubscription;
    AUTO_QUOTA_USE QuotaUse one = class_quota_use(placement_class, accounts->state);
    verdict->allowed = wanted;
    for (size_t at = 0; verdict->allowed && at < (account->budgets ? account->budgets->count : 1); at++) {
        const Budget *budget = account->budgets ? &account->budgets->items[at] : NULL;
        if (budget && !pool_counts_in(placement_class->job->node_pool, budget->pool))
            continue;
        if (!refuses_unbounded_memory(account, budget, placement_class->group, oversubscribed, verdict))
            ask_policies(accounts, account, budget, &one, verdict);
    }
}

double account_share(const Accounts *accounts, Account *account)
{
    if (account->share_known)
        return account->share;
    CLEANUP(lists_free) Lists lists = {0};
    OrchNamespace space = describe(&lists, account, region_budget(account));
    const OrchAmount *capacity = NULL;
    prepend(&lists, &capacity, ORCH_MEMORY_MB, accounts->state->capacity.memory_mb);
    prepend(&lists, &capacity, ORCH_CORES, accounts->state->core_count);
    prepend(&lists, &capacity, ORCH_CPU_MHZ, accounts->state->capacity.cpu_mhz);
    account->share = 0;
    VEC_EACH (policy, &accounts->policies->running) {
        double share = policy.table.share ? policy.table.share(policy.self, &space, capacity) : 0;
        account->share += isfinite(share) ? share : 0;
    }
    account->share_known = true;
    return account->share;
}
