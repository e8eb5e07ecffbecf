/* Compares the fields that bear on tasks, and the meta that each task sees. */
#include "scheduler/differ.h"

enum {
    UNCOMPARED,
    SAME,
    DIFFERENT
};
enum {
    RECORD_EFFORT = 20
};

/* The job's, the group's and the task's. */
typedef struct {
    const StringMap *levels[3];
} Meta;

static bool differ_for_tasks(const void *a, const void *b, int64_t *effort)
{
    *effort += RECORD_EFFORT;
    TYPE_EACH_FIELD (field, record_type(a))
        if (field->bears & BEARS_ON_TASKS && !field_equal(a, b, field))
            return true;
    return false;
}

static MetaKeys changed_keys(const StringMap *before, const StringMap *after, int64_t *effort)
{
    MetaKeys keys = {0};
    *effort += (int64_t)(before->count + after->count);
    if (string_map_equal(before, after))
        return keys;
    VEC_EACH (pair, before) {
        const char *value = string_map_get(after, pair.key);
        if (!value || !text_equal(value, pair.value))
            vec_push(&keys, pair.key);
    }
    VEC_EACH (pair, after)
        if (!string_map_get(before, pair.key))
            vec_push(&keys, pair.key);
    return keys;
}

static const char *meta_value(Meta meta, const char *key)
{
    return string_map_get(meta.levels[2], key) ?: string_map_get(meta.levels[1], key) ?: string_map_get(meta.levels[0], key);
}

static bool any_value_differs(const MetaKeys *keys, Meta before, Meta after, int64_t *effort)
{
    VEC_EACH (key, keys) {
        const char *old_value = meta_value(before, key), *value = meta_value(after, key);
        *effort += 4;
        if (!old_value != !value || !text_equal(old_value, value))
            return true;
    }
    return false;
}

static bool groups_differ(const VersionComparison *comparison, const Group *old_group, const Group *group,
                          int64_t *effort)
{
    if (comparison->job_differs || old_group->tasks.count != group->tasks.count ||
        differ_for_tasks(old_group, group, effort))
        return true;
    AUTO_VEC MetaKeys group_meta = changed_keys(&old_group->meta, &group->meta, effort);
    AUTO_RECORD_INDEX RecordIndex old_tasks = {.list = &old_group->tasks};
    VEC_EACH (task, &group->tasks) {
        const Task *old_task = record_index_find(&old_tasks, task->name);
        if (!old_task || differ_for_tasks(old_task, task, effort))
            return true;
        AUTO_VEC MetaKeys task_meta = changed_keys(&old_task->meta, &task->meta, effort);
        Meta before = {{&comparison->old_job->meta, &old_group->meta, &old_task->meta}};
        Meta after = {{&comparison->job->meta, &group->meta, &task->meta}};
        if (any_value_differs(&task_meta, before, after, effort) ||
            any_value_differs(&group_meta, before, after, effort) ||
            any_value_differs(&comparison->job_meta, before, after, effort))
            return true;
    }
    return false;
}

VersionComparison comparison_of_versions(const Job *old_job, const Job *job, int64_t *effort)
{
    return (VersionComparison){old_job,
                               job,
                               differ_for_tasks(old_job, job, effort),
                               changed_keys(&old_job->meta, &job->meta, effort),
                               {.list = &old_job->groups},
                               xcalloc(job->groups.count, 1)};
}

void version_comparison_free(VersionComparison *comparison)
{
    vec_free(&comparison->job_meta);
    record_index_free(&comparison->old_groups);
    free(comparison->answers);
}

bool group_differs_at_runtime(VersionComparison *comparison, size_t position, int64_t *effort)
{
    uint8_t *answer = &comparison->answers[position];
    if (*answer == UNCOMPARED) {
        const Group *group = comparison->job->groups.items[position];
        const Group *old_group = record_index_find(&comparison->old_groups, group->name);
        *answer = groups_differ(comparison, old_group, group, effort) ? DIFFERENT : SAME;
    }
    return *answer == DIFFERENT;
}
