/* Decides whether a change to a job reaches its running tasks. */
#include "scheduler/eval_pass.h"

static bool differ_for_tasks(const void *a, const void *b)
{
    TYPE_EACH_FIELD (field, record_type(a))
        if (field->bears & BEARS_ON_TASKS && !field_equal(a, b, field))
            return true;
    return false;
}

static StringMap merged_meta(const Job *job, const Group *group, const Task *task)
{
    StringMap meta = {0};
    string_map_merge(&meta, &job->meta);
    string_map_merge(&meta, &group->meta);
    string_map_merge(&meta, &task->meta);
    return meta;
}

bool groups_differ_at_runtime(const Job *old_job, const Group *old_group, const Job *job, const Group *group)
{
    if (old_group->tasks.count != group->tasks.count || differ_for_tasks(old_job, job) ||
        differ_for_tasks(old_group, group))
        return true;
    VEC_EACH (task, &group->tasks) {
        const Task *old_task = records_find(&old_group->tasks, task->name);
        if (!old_task || differ_for_tasks(old_task, task))
            return true;
        AUTO_STRING_MAP StringMap old_meta = merged_meta(old_job, old_group, old_task);
        AUTO_STRING_MAP StringMap meta = merged_meta(job, group, task);
        if (!string_map_equal(&old_meta, &meta))
            return true;
    }
    return false;
}
