/* Counts what allocations use of a quota. */
#include "model/fit/quota_use.h"

#include "model/job/job_validate.h"

/* In a task's config, for any driver that has it: the task may use this many MB, whatever its resources say. */
#define HARD_LIMIT_KEY "memory_hard_limit"

int64_t task_hard_limit_mb(const Task *task)
{
    const Value *given = value_get(task->config, HARD_LIMIT_KEY);
    int64_t limit_mb = 0;
    if (value_kind(given) == VALUE_INT) {
        limit_mb = given->integer;
    } else if (value_kind(given) == VALUE_FLOAT) {
        limit_mb = given->real > 0 ? (int64_t)MIN(given->real, (double)JOB_MAX_QUANTITY) : 0;
    } else if (value_kind(given) == VALUE_STRING) {
        AUTO_ERROR Error *error = int_parse(given->string, &limit_mb);
        if (error)
            return -1;
    }
    return MAX(MIN(limit_mb, JOB_MAX_QUANTITY), 0);
}

QuotaUse quota_use_of_group(const Group *group, int64_t core_mhz, bool oversubscribed)
{
    Amounts amounts = group_amounts(group, core_mhz);
    QuotaUse use = {amounts.cpu_mhz, .memory_mb = amounts.memory_mb, .allocations = 1,
                    .memory_max_mb = amounts.memory_mb, .memory_ceiling_mb = amounts.memory_mb};
    VEC_EACH (task, &group->tasks) {
        const Resources *resources = task->resources;
        int64_t hard_mb = MAX(task_hard_limit_mb(task), resources->memory_mb),
                asked_mb = MAX(hard_mb, resources->memory_max_mb);
        use.cores += resources->cores;
        use.memory_max_mb += asked_mb - resources->memory_mb;
        use.memory_ceiling_mb += (oversubscribed ? asked_mb : hard_mb) - resources->memory_mb;
        VEC_EACH (device, &resources->devices)
            int_map_add(&use.devices, device->name, device->count);
    }
    return use;
}

QuotaUse quota_use_of_alloc(const Alloc *alloc)
{
    const Assignment *assignment = alloc_assignment(alloc);
    QuotaUse use = quota_use_of_group(alloc_group(alloc), 0, assignment->oversubscribed);
    VEC_EACH (cores, &assignment->cores)
        use.cpu_mhz += cores->cpu_mhz;
    return use;
}

const Task *group_unbounded_task(const Group *group, bool oversubscribed)
{
    VEC_EACH (task, &group->tasks)
        if (task_hard_limit_mb(task) < 0 || (oversubscribed && task->resources->memory_max_mb < 0))
            return task;
    return NULL;
}

void quota_use_add(QuotaUse *use, const QuotaUse *more, int64_t sign)
{
    use->cpu_mhz += sign * more->cpu_mhz;
    use->cores += sign * more->cores;
    use->memory_mb += sign * more->memory_mb;
    use->allocations += sign * more->allocations;
    use->memory_max_mb += sign * more->memory_max_mb;
    use->memory_ceiling_mb += sign * more->memory_ceiling_mb;
    VEC_EACH (pair, &more->devices)
        int_map_add(&use->devices, pair.key, sign * pair.value);
}

void quota_use_keep_excess(QuotaUse *use, const QuotaUse *other)
{
    quota_use_add(use, other, -1);
    int64_t *amounts[] = {&use->cpu_mhz,     &use->cores,         &use->memory_mb,
                          &use->allocations, &use->memory_max_mb, &use->memory_ceiling_mb};
    for (size_t at = 0; at < COUNT_OF(amounts); at++)
        *amounts[at] = MAX(*amounts[at], 0);
    for (size_t at = 0; at < use->devices.count; at++)
        use->devices.items[at].value = MAX(use->devices.items[at].value, 0);
}

void quota_use_free(QuotaUse *use)
{
    int_map_free(&use->devices);
    *use = (QuotaUse){0};
}
