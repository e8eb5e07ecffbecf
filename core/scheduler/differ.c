/* Decides whether a change to a job reaches its running tasks. */
#include "scheduler/look.h"

/* Fields that can change under a running task, by their JSON names. A change to any other replaces the allocation,
 * so a field that is new to the model errs on the safe side. Tasks and meta are compared apart. */
static const char *const group_keeps_running[] = {
    "Name",
    "Count",
    "Tasks",
    "Meta",
    "Constraints",
    "Affinities",
    "Spreads",
    "RestartPolicy",
    "ReschedulePolicy",
    "Scaling",
    "Update",
    "Migrate",
    "Services",
    "ShutdownDelay",
    "MaxRunDuration",
    "Disconnect",
    "StopAfterClientDisconnect",
    "MaxClientDisconnect",
    "PreventRescheduleOnLost",
    NULL,
};
static const char *const task_keeps_running[] = {
    "Meta",       "Constraints",     "RestartPolicy", "Services", "ShutdownDelay", "Affinities", "KillTimeout",
    "KillSignal", "ScalingPolicies", "Actions",       NULL,
};

static bool differ_outside(const void *a, const void *b, const char *const *harmless)
{
    TYPE_EACH_FIELD (field, record_type(a)) {
        const char *const *name = harmless;
        while (*name && !text_equal(*name, field->json))
            name++;
        if (!*name && !field_equal(a, b, field))
            return true;
    }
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
    if (old_group->tasks.count != group->tasks.count || differ_outside(old_group, group, group_keeps_running))
        return true;
    VEC_EACH (task, &group->tasks) {
        const Task *old_task = records_find(&old_group->tasks, task->name);
        if (!old_task || differ_outside(old_task, task, task_keeps_running))
            return true;
        AUTO_STRING_MAP StringMap old_meta = merged_meta(old_job, old_group, old_task);
        AUTO_STRING_MAP StringMap meta = merged_meta(job, group, task);
        if (!string_map_equal(&old_meta, &meta))
            return true;
    }
    return false;
}
