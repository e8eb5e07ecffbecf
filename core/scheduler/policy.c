/* Puts the state's figures in the SDK's form, and asks the quota plugins. */
#include "scheduler/policy.h"

#include <math.h>

Policies policies_of(const PluginRegistry *registry)
{
    Policies policies = {0};
    for (size_t at = 0; registry && at < registry->plugins.count; at++) {
        const Plugin *plugin = registry->plugins.items[at];
        if (plugin->kind != PLUGIN_QUOTA)
            continue;
        Policy policy = {.name = plugin->name, .self = plugin->self};
        if (plugin_is_running(plugin) &&
            plugin_copy_interface(plugin, ORCH_QUOTA, &policy.table, sizeof policy.table)) {
            vec_push(&policies.running, policy);
            policies.any_enforces_limits |= policy.table.enforces_limits && policy.table.admit;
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

static void add_namespace_use(QuotaUse *use, const State *state, const char *name, bool lasting_only)
{
    const NamespaceEntry *entry = state_namespace_entry(state, name);
    quota_use_add(use, lasting_only ? &entry->lasting_use : &entry->use);
}

QuotaUse quota_use_of(const State *state, const char *quota, bool lasting_only)
{
    QuotaUse use = {0};
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->quota, quota))
            add_namespace_use(&use, state, each->name, lasting_only);
    return use;
}

static QuotaUse *shared_use(Accounts *accounts, const Quota *quota)
{
    QuotaUse *use = hash_get_text(&accounts->by_quota, quota->name);
    if (!use) {
        use = NEW(QuotaUse);
        *use = quota_use_of(accounts->state, quota->name, accounts->lasting_only);
        hash_put_text(&accounts->by_quota, quota->name, use);
    }
    return use;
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
    add_namespace_use(&account->used, accounts->state, namespace_name, accounts->lasting_only);
    account->quota_used = account->quota ? shared_use(accounts, account->quota) : &account->used;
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
        quota_use_free(slot->value);
        free(slot->value);
    }
    hash_free(&accounts->by_namespace);
    hash_free(&accounts->by_quota);
}

void account_add(Account *account, const Group *group, int64_t count)
{
    quota_use_add_group(&account->used, group, count);
    if (account->quota)
        quota_use_add_group(account->quota_used, group, count);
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

static const OrchAmount *list_use(Lists *lists, const QuotaUse *use)
{
    const OrchAmount *list = NULL;
    VEC_EACH (device, &use->devices)
        prepend(lists, &list, keep(lists, xasprintf(ORCH_DEVICE_PREFIX "%s", device.key)), device.value);
    prepend(lists, &list, ORCH_ALLOCATIONS, use->allocations);
    prepend(lists, &list, ORCH_MEMORY_MAX_MB, use->memory_max_mb);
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
    prepend_limit(lists, &list, ORCH_MEMORY_MAX_MB, limit->memory_max_mb);
    prepend_limit(lists, &list, ORCH_MEMORY_MB, limit->memory_mb);
    prepend_limit(lists, &list, ORCH_CORES, limit->cores);
    prepend_limit(lists, &list, ORCH_CPU_MHZ, limit->cpu_mhz);
    return list;
}

static OrchNamespace describe(Lists *lists, const Accounts *accounts, const Account *account)
{
    OrchNamespace space = {.size = sizeof space, .name = account->name, .used = list_use(lists, &account->used)};
    if (account->quota) {
        space.quota = account->quota->name;
        space.limits = list_limits(lists, quota_limit_in(account->quota, state_cluster(accounts->state)->region));
        space.quota_used = list_use(lists, account->quota_used);
    }
    return space;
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

/* No amount stands for `memory_max = -1`, so it cannot be left to the policies. */
static bool refuses_unbounded_memory(const OrchNamespace *space, const Group *group, OrchVerdict *verdict)
{
    const OrchAmount *limit = space->limits;
    while (limit && !text_equal(limit->name, ORCH_MEMORY_MAX_MB))
        limit = limit->next;
    for (size_t at = 0; limit && at < group->tasks.count; at++) {
        const Task *task = group->tasks.items[at];
        if (task->resources->memory_max_mb >= 0)
            continue;
        snprintf(verdict->resource, sizeof verdict->resource, RESOURCE_UNBOUNDED_MEMORY);
        snprintf(verdict->reason, sizeof verdict->reason,
                 "quota \"%s\" limits memory_max, and task \"%s\" asks for no limit with -1", space->quota, task->name);
        return true;
    }
    return false;
}

void account_admit(const Accounts *accounts, const Account *account, const Group *group, int64_t wanted,
                   OrchVerdict *verdict)
{
    CLEANUP(lists_free) Lists lists = {0};
    OrchNamespace space = describe(&lists, accounts, account);
    *verdict = (OrchVerdict){.size = sizeof *verdict, .resource = RESOURCE_POLICY};
    if (lacks_policy(accounts->policies, account->quota, &space, verdict->reason, sizeof verdict->reason) ||
        refuses_unbounded_memory(&space, group, verdict))
        return;

    AUTO_QUOTA_USE QuotaUse one = {0};
    quota_use_add_group(&one, group, 1);
    const OrchAmount *each = list_use(&lists, &one);
    verdict->allowed = wanted;
    VEC_EACH (policy, &accounts->policies->running) {
        OrchVerdict its = {.size = sizeof its, .allowed = verdict->allowed};
        if (policy.table.admit)
            policy.table.admit(policy.self, &space, each, &its);
        if (its.allowed >= verdict->allowed)
            continue;
        *verdict = its;
        verdict->allowed = MAX(its.allowed, 0);
        verdict->resource[sizeof its.resource - 1] = verdict->reason[sizeof its.reason - 1] = '\0';
        if (!verdict->reason[0])
            snprintf(verdict->reason, sizeof verdict->reason, "the quota plugin \"%s\" allows no more", policy.name);
    }
}

double account_share(const Accounts *accounts, Account *account)
{
    if (account->share_known)
        return account->share;
    CLEANUP(lists_free) Lists lists = {0};
    OrchNamespace space = describe(&lists, accounts, account);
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
