/* The defaults of a job that depend on its kind, or on the block around. The rest are in the field tables. */
#include <ctype.h>

#include "model/job/identities.h"

enum {
    LONGEST_WORD_BYTES = 200
};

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

/* What is handed down is copied for each heir, so a small job could grow without bound. These words are all from short
 * lists: a long one is wrong, and stays so when it is cut. */
static void clip_word(char *word)
{
    if (word && strlen(word) > LONGEST_WORD_BYTES)
        word[LONGEST_WORD_BYTES] = '\0';
}

static void clip_words(void *policy)
{
    if (policy)
        TYPE_EACH_FIELD (field, record_type(policy))
            if (field->kind == FIELD_STRING)
                clip_word(*(char **)field_in(policy, field));
}

/* It stops once the name is too long to be valid. */
static char *expand_service_name(const char *name, const Job *job, const Group *group, const Task *task)
{
    const char *const words[] = {"${JOB}", "${TASKGROUP}", "${TASK}"};
    const char *const names[] = {job->name, group->name, task ? task->name : NULL};
    size_t count = task ? 3 : 2;
    Buf expanded = {0};
    while (*name && expanded.size <= LONGEST_WORD_BYTES) {
        const char *base = text_after(name, "${BASE}"), *rest = base;
        for (size_t i = 0; i < count; i++) {
            if (!base && !text_after(name, words[i]))
                continue;
            buf_printf(&expanded, "%s%.*s", base && i ? "-" : "", LONGEST_WORD_BYTES, text_or_empty(names[i]));
            rest = base ? base : text_after(name, words[i]);
        }
        if (!rest)
            buf_add_char(&expanded, *name);
        name = rest ? rest : name + 1;
    }
    buf_add_text(&expanded, name);
    return buf_take(&expanded);
}

static void canonicalize_service(Service *service, const Job *job, const Group *group, const Task *task)
{
    char *name = expand_service_name(text_or(service->name, "${BASE}"), job, group, task);
    free(service->name);
    service->name = name;
    clip_word(service->on_update);
    VEC_EACH (check, &service->checks) {
        if (text_is_empty(check->name)) {
            free(check->name);
            check->name = xasprintf("service: \"%.200s\" check", service->name);
        }
        if (text_is_empty(check->on_update))
            text_set(&check->on_update, text_or(service->on_update, "require_healthy"));
        inherit(&check->restart, service->check_restart);
        if (service->check_restart) {
            check->restart->limit = check->restart->limit ?: service->check_restart->limit;
            check->restart->ignore_warnings |= service->check_restart->ignore_warnings;
        }
    }
    record_replace(&service->check_restart, NULL);
}

/* Takes the name. */
static void require_attribute(Task *task, char *attribute)
{
    AUTO_FREE char *name = attribute, *left = xasprintf("${attr.%s}", name);
    VEC_EACH (constraint, &task->constraints)
        if (text_equal(constraint->left, left))
            return;
    Constraint *added = records_add_new(&task->constraints, &constraint_type);
    added->left = TAKE(left);
    added->operand = xstrdup("is_set");
}

static void require_providers(Task *task)
{
    if (task->vault)
        require_attribute(task, xasprintf(VAULT_ATTRIBUTE, vault_cluster(task->vault)));
    for (size_t at = 0; at < MIN(task->secrets.count, MOST_SECRETS); at++)
        if (!text_is_empty(task->secrets.items[at]->provider))
            require_attribute(task, xasprintf(PROVIDER_ATTRIBUTE, task->secrets.items[at]->provider));
}

static void canonicalize_task(Task *task, const Job *job, const Group *group)
{
    require_providers(task);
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
    VEC_EACH (block, &task->templates)
        if (text_equal(block->change_mode, "signal") && text_is_empty(block->change_signal))
            text_set(&block->change_signal, "SIGHUP");
    VEC_EACH (service, &task->services)
        canonicalize_service(service, job, group, task);
}

/* These keys came before the disconnect block, which wins where a group has both. */
static void translate_disconnect(Group *group)
{
    if (group->disconnect || !(group->max_client_disconnect_ns || group->stop_after_client_disconnect_ns ||
                               group->prevent_reschedule_on_lost))
        return;
    ensure(&group->disconnect, &disconnect_strategy_type);
    record_give(group->disconnect, lost_after_ns,
                group->prevent_reschedule_on_lost ? 0 : group->max_client_disconnect_ns);
    record_give(group->disconnect, stop_on_client_after_ns, group->stop_after_client_disconnect_ns);
    record_give(group->disconnect, replace, !group->prevent_reschedule_on_lost);
    record_give(group, max_client_disconnect_ns, 0);
    record_give(group, stop_after_client_disconnect_ns, 0);
    record_give(group, prevent_reschedule_on_lost, false);
}

static void canonicalize_group(Group *group, const Job *job)
{
    Scaling *scaling = group->scaling;
    if (record_is_unset(group, count))
        record_give(group, count, scaling && !record_is_unset(scaling, min) ? scaling->min : 1);
    if (scaling && record_is_unset(scaling, min))
        record_give(scaling, min, group->count);

    clip_words(group->restart);
    ensure(&group->disk, &ephemeral_disk_type);
    inherit(&group->restart, job_is_batch(job) ? &batch_restart : &service_restart);
    inherit(&group->reschedule, job->reschedule);
    if (!job_is_per_node(job))
        inherit(&group->reschedule, job_is_batch(job) ? &batch_reschedule : &service_reschedule);
    inherit(&group->update, job->update);
    inherit(&group->migrate, job->migrate);
    if (!job_is_batch(job))
        ensure(&group->update, &update_strategy_type);
    if (job->kind == JOB_SERVICE)
        ensure(&group->migrate, &migrate_strategy_type);
    translate_disconnect(group);

    VEC_EACH (service, &group->services)
        canonicalize_service(service, job, group, NULL);
    VEC_EACH (task, &group->tasks)
        canonicalize_task(task, job, group);
}

void job_canonicalize(Job *job)
{
    if (text_is_empty(job->name))
        text_set(&job->name, job->id);
    if (job->priority == 0)
        job->priority = record_field_at(job, &job->priority)->default_number;
    if (!job->datacenters.count)
        strings_add(&job->datacenters, "*");
    clip_words(job->reschedule);
    clip_words(job->update);
    clip_words(job->migrate);
    VEC_EACH (group, &job->groups)
        canonicalize_group(group, job);
    record_replace(&job->reschedule, NULL);
    record_replace(&job->migrate, NULL);
    record_fill_defaults(job);
}
