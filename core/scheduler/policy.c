/* Puts the state's figures in the SDK's form, and asks the quota plugins. */
#include "scheduler/policy.h"

#include <math.h>

#include "model/cluster/reschedule.h"
#include "plugin/interfaces/quota.h"
#include "state/history.h"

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

typedef struct PastUse {
    Lists lists;
    const OrchAmount *by_age[USAGE_DAYS];
    bool is_known[USAGE_DAYS];
} PastUse;

void policies_add(Policies *policies, const char *name, const OrchQuota *table, void *self)
{
    Policy policy = {name, *table, self, table->admit && table->meta_keys ? table->meta_keys(self) : NULL};
    vec_push(&policies->running, policy);
    policies->any_enforces_limits |= table->enforces_limits && table->admit;
    policies->any_has_own_rules |= !table->enforces_limits && table->admit;
    policies->any_shares |= table->share != NULL;
    policies->inputs.parent |= table->reads_parent && table->admit;
    for (const char *const *key = policy.meta_keys; key && *key; key++)
        vec_push(&policies->inputs.meta_keys, *key);
}

Policies policies_of(const PluginRegistry *registry)
{
    Policies policies = {0};
    for (size_t at = 0; registry && at < registry->plugins.count; at++) {
        const Plugin *plugin = registry->plugins.items[at];
        const PluginOffer *offer = plugin_offer(plugin, &quota_interface);
        if (!offer)
            continue;
        if (plugin_serves(plugin, &quota_interface)) {
            policies_add(&policies, plugin->name, offer->table, plugin->self);
        } else if (plugin->enabled && plugin->load_error) {
            policies.broken = plugin;
        }
    }
    return policies;
}

void policies_free(Policies *policies)
{
    vec_free(&policies->running);
    vec_free(&policies->inputs.meta_keys);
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
        if (account->past_use)
            lists_free(&account->past_use->lists);
        free(account->past_use);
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

/* What a policy is shown, and what is needed to answer its questions. */
typedef struct {
    OrchNamespace space;
    const Accounts *accounts;
} Question;

static const OrchAmount *past_use(const OrchNamespace *space, int days_ago)
{
    if (days_ago < 0 || days_ago >= USAGE_DAYS)
        return NULL;
    const Accounts *accounts = ((const Question *)space)->accounts;
    Account *account = hash_get_text(&accounts->by_namespace, space->name);
    PastUse *past = account->past_use = account->past_use ?: NEW(PastUse);
    const OrchAmount **list = &past->by_age[days_ago];
    if (past->is_known[days_ago])
        return *list;
    past->is_known[days_ago] = true;
    AUTO_QUOTA_USE QuotaUse use =
        namespace_use_on_day(accounts->state, space->name, space->now_unix_ns / DAY - days_ago, accounts->now_ns);
    if (!use.allocations && !use.cpu_mhz)
        return NULL;
    VEC_EACH (device, &use.devices)
        prepend(&past->lists, list, keep(&past->lists, xasprintf(ORCH_DEVICE_PREFIX "%s", device.key)), device.value);
    prepend(&past->lists, list, ORCH_ALLOCATIONS, use.allocations);
    prepend(&past->lists, list, ORCH_MEMORY_MB, use.memory_mb);
    prepend(&past->lists, list, ORCH_CORES, use.cores);
    prepend(&past->lists, list, ORCH_CPU_MHZ, use.cpu_mhz);
    return *list;
}

/* `budget` is NULL for an account with no quota. */
static Question describe(Lists *lists, const Accounts *accounts, const Account *account, const Budget *budget)
{
    OrchNamespace space = {.size = sizeof space,
                           .name = account->name,
                           .used = list_use(lists, &account->used, budget),
                           .now_unix_ns = accounts->now_ns + state_clock_offset_ns(accounts->state),
                           .past_use = past_use};
    if (budget) {
        space.quota = account->quota->name;
        space.limits = list_limits(lists, budget->limits);
        space.quota_used = list_use(lists, &budget->used, budget);
    }
    return (Question){space, accounts};
}

static OrchQuotaJob describe_job(Lists *lists, const PlacementClass *placement_class, const Policy *policy)
{
    const Job *job = placement_class->job;
    size_t count = 0;
    while (policy->meta_keys && policy->meta_keys[count])
        count++;
    const char **meta = count ? keep(lists, xcalloc(count, sizeof *meta)) : NULL;
    for (size_t at = 0; at < count; at++)
        meta[at] = text_or(string_map_get(&job->meta, policy->meta_keys[at]), NULL);
    return (OrchQuotaJob){sizeof(OrchQuotaJob),
                          job_kind_names[job->kind],
                          job->priority,
                          job->node_pool,
                          placement_class->longest_stay_ns == NEVER ? 0 : placement_class->longest_stay_ns,
                          policy->table.reads_parent ? text_or(job->parent_id, NULL) : NULL,
                          meta};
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
static void ask_policies(const Accounts *accounts, const Account *account, const Budget *budget,
                         const PlacementClass *placement_class, const QuotaUse *one, OrchVerdict *verdict)
{
    CLEANUP(lists_free) Lists lists = {0};
    Question question = describe(&lists, accounts, account, budget);
    OrchVerdict its = {.size = sizeof its, .resource = RESOURCE_POLICY};
    if (lacks_policy(accounts->policies, account->quota, &question.space, its.reason, sizeof its.reason)) {
        *verdict = its;
        return;
    }
    const char *pool = budget ? budget->pool : NULL;
    const OrchAmount *each = list_use(&lists, one, budget);
    VEC_EACH (policy, &accounts->policies->running) {
        if (!policy.table.admit || (pool && !policy.table.enforces_limits))
            continue;
        its = (OrchVerdict){.size = sizeof its, .allowed = verdict->allowed};
        OrchQuotaJob job = describe_job(&lists, placement_class, &policy);
        question.space.job = &job;
        policy.table.admit(policy.self, &question.space, each, &its);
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
    return quota_use_of_group(placement_class->group, node_filter_core_mhz(placement_class->filter, state),
                              state_cluster(state)->scheduler->memory_oversubscription);
}

void account_admit(const Accounts *accounts, const Account *account, PlacementClass *placement_class, int64_t wanted,
                   OrchVerdict *verdict)
{
    bool oversubscribed = state_cluster(accounts->state)->scheduler->memory_oversubscription;
    AUTO_QUOTA_USE QuotaUse one = class_quota_use(placement_class, accounts->state);
    verdict->allowed = wanted;
    verdict->ask_again_unix_ns = 0;
    for (size_t at = 0; verdict->allowed && at < (account->budgets ? account->budgets->count : 1); at++) {
        const Budget *budget = account->budgets ? &account->budgets->items[at] : NULL;
        if (budget && !pool_counts_in(placement_class->job->node_pool, budget->pool))
            continue;
        if (!refuses_unbounded_memory(account, budget, placement_class->group, oversubscribed, verdict))
            ask_policies(accounts, account, budget, placement_class, &one, verdict);
    }
}

int64_t verdict_retry_time(const OrchVerdict *verdict, const State *state, int64_t now_ns)
{
    if (!verdict || verdict->ask_again_unix_ns <= 0)
        return NEVER;
    return MAX(saturating_add(verdict->ask_again_unix_ns, -state_clock_offset_ns(state)), now_ns + SECOND);
}

double account_share(const Accounts *accounts, Account *account)
{
    if (account->share_known)
        return account->share;
    CLEANUP(lists_free) Lists lists = {0};
    Question question = describe(&lists, accounts, account, region_budget(account));
    const OrchAmount *capacity = NULL;
    VEC_EACH (device, &accounts->state->devices)
        prepend(&lists, &capacity, keep(&lists, xasprintf(ORCH_DEVICE_PREFIX "%s", device.key)), device.value);
    prepend(&lists, &capacity, ORCH_MEMORY_MB, accounts->state->capacity.memory_mb);
    prepend(&lists, &capacity, ORCH_CORES, accounts->state->core_count);
    prepend(&lists, &capacity, ORCH_CPU_MHZ, accounts->state->capacity.cpu_mhz);
    account->share = 0;
    VEC_EACH (policy, &accounts->policies->running) {
        double share = policy.table.share ? policy.table.share(policy.self, &question.space, capacity) : 0;
        account->share += isfinite(share) ? share : 0;
    }
    account->share_known = true;
    return account->share;
}
