/* The defaults of a job that depend on its kind, or on the block around. The rest are in the field tables. */
#include <ctype.h>

#include "model/job.h"

static const RestartPolicy service_restart = {RECORD_OF(restart_policy_type), .attempts = 2, .interval_ns = 30 * MINUTE,
                                              .delay_ns = 15 * SECOND, .mode = "fail"};
static const RestartPolicy batch_restart = {RECORD_OF(restart_policy_type), .attempts = 3, .interval_ns = 24 * HOUR,
                                            .delay_ns = 15 * SECOND, .mode = "fail"};
static const ReschedulePolicy service_reschedule = {RECORD_OF(reschedule_policy_type), .delay_ns = 30 * SECOND,
                                                    .max_delay_ns = HOUR, .delay_function = "exponential",
                                                    .unlimited = true};
static const ReschedulePolicy batch_reschedule = {RECORD_OF(reschedule_policy_type), .attempts = 1,
                                                  .interval_ns = 24 * HOUR, .delay_ns = 5 * SECOND,
                                                  .delay_function = "constant"};

static void ensure(void *slot, const Type *type)
{
    if (!*(void **)slot)
        *(void **)slot = record_new_unset(type);
}

static void inherit(void *slot, const void *parent)
{
    if (!parent)
        return;
    ensure(slot, record_type(parent));
    record_inherit(*(void **)slot, parent);
}

static void replace_all(char **text, const char *word, const char *replacement)
{
    Buf result = {0};
    const char *rest = *text;
    for (const char *found; (found = strstr(rest, word)); rest = found + strlen(word))
        buf_printf(&result, "%.*s%s", (int)(found - rest), rest, text_or_empty(replacement));
    buf_add_text(&result, rest);
    free(*text);
    *text = buf_take(&result);
}

static void canonicalize_service(Service *service, const Job *job, const Group *group, const Task *task)
{
    if (text_is_empty(service->name))
        text_set(&service->name, "${BASE}");
    if (strstr(service->name, "${")) {
        replace_all(&service->name, "${BASE}", task ? "${JOB}-${TASKGROUP}-${TASK}" : "${JOB}-${TASKGROUP}");
        if (task)
            replace_all(&service->name, "${TASK}", task->name);
        replace_all(&service->name, "${TASKGROUP}", group->name);
        replace_all(&service->name, "${JOB}", job->name);
    }
    VEC_EACH (check, &service->checks) {
        if (text_is_empty(check->name)) {
            free(check->name);
            check->name = xasprintf("service: \"%.200s\" check", service->name);
        }
        if (text_is_empty(check->on_update))
            text_set(&check->on_update, text_or(service->on_update, "require_healthy"));
        if (check->restart && service->check_restart && !check->restart->limit)
            check->restart->limit = service->check_restart->limit;
        inherit(&check->restart, service->check_restart);
    }
    record_replace(&service->check_restart, NULL);
}

static void canonicalize_task(Task *task, const Job *job, const Group *group)
{
    inherit(&task->restart, group->restart);
    ensure(&task->resources, &resources_type);
    if (task->resources->cores && record_is_unset(task->resources, cpu_mhz))
        record_give(task->resources, cpu_mhz, 0);

    /* `enabled` is the older way to say it. */
    ensure(&task->logs, &log_settings_type);
    if (record_is_unset(task->logs, disabled) && !record_is_unset(task->logs, enabled))
        record_give(task->logs, disabled, !task->logs->enabled);
    record_give(task->logs, enabled, !task->logs->disabled);

    for (char *letter = task->kill_signal; letter && *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    VEC_EACH (artifact, &task->artifacts) {
        const char *slash = artifact->source ? strrchr(artifact->source, '/') : NULL;
        if (text_is_empty(artifact->destination) && text_equal(artifact->mode, "file") && slash) {
            free(artifact->destination);
            artifact->destination = xasprintf("local/%.*s", (int)strcspn(slash + 1, "?"), slash + 1);
        }
    }
    VEC_EACH (service, &task->services)
        canonicalize_service(service, job, group, task);
}

static void canonicalize_group(Group *group, const Job *job)
{
    Scaling *scaling = group->scaling;
    if (record_is_unset(group, count))
        record_give(group, count, scaling && !record_is_unset(scaling, min) ? scaling->min : 1);
    if (scaling && record_is_unset(scaling, min))
        record_give(scaling, min, group->count);

    ensure(&group->disk, &ephemeral_disk_type);
    inherit(&group->restart, job_is_batch(job) ? &batch_restart : &service_restart);
    inherit(&group->reschedule, job->reschedule);
    if (!job_is_per_node(job))
        inherit(&group->reschedule, job_is_batch(job) ? &batch_reschedule : &service_reschedule);
    inherit(&group->update, job->update);
    inherit(&group->migrate, job->migrate);

    VEC_EACH (service, &group->services)
        canonicalize_service(service, job, group, NULL);
    VEC_EACH (task, &group->tasks)
        canonicalize_task(task, job, group);
}

void job_canonicalize(Job *job)
{
    if (text_is_empty(job->name))
        text_set(&job->name, job->id);
    if (!job->datacenters.count)
        strings_add(&job->datacenters, "*");
    VEC_EACH (group, &job->groups)
        canonicalize_group(group, job);
    record_replace(&job->reschedule, NULL);
    record_replace(&job->migrate, NULL);
    record_fill_defaults(job);
}
