/* The field tables of what the client stores. */
#include "client/lifecycle/progress.h"

#include "client/lifecycle/task_machine.h"

static const char *const stage_names[] = {"waiting", "starting",    "running", "lingering", "stopping",
                                          "killing", "backing off", "dead",    NULL};
static const char *const intent_names[] = {"none", "restart", "stop", "retry", NULL};

/* clang-format off */
const Type template_progress_type = TYPE(TemplateProgress,
    FIELD(TemplateProgress, inputs, INT, 1, NULL),
    FIELD(TemplateProgress, written, INT, 2, NULL),
    FIELD(TemplateProgress, told, INT, 3, NULL));

const Type lease_type = TYPE(Lease,
    FIELD(Lease, renew_ns, TIME, 1, NULL),
    FIELD(Lease, expires_ns, TIME, 2, NULL),
    FIELD(Lease, first_ttl_ns, DURATION, 3, NULL),
    FIELD(Lease, renewable, BOOL, 4, NULL));

const Type credential_type = TYPE(Credential,
    FIELD(Credential, name, STRING, 1, NULL, .flags = FIELD_LABEL),
    FIELD(Credential, secret, STRING, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(Credential, lease, RECORD, 3, NULL, .flags = FIELD_REQUIRED, .type = &lease_type),
    FIELD(Credential, is_untold, BOOL, 4, NULL));

const Type task_network_type = TYPE(TaskNetwork,
    FIELD(TaskNetwork, id, ID, 1, NULL),
    FIELD(TaskNetwork, mode, STRING, 2, NULL),
    FIELD(TaskNetwork, ports, LIST, 3, NULL, .type = &assigned_port_type),
    FIELD(TaskNetwork, is_ready, BOOL, 4, NULL),
    FIELD(TaskNetwork, has_dns, BOOL, 5, NULL),
    FIELD(TaskNetwork, address, STRING, 6, NULL));

const Type task_progress_type = TYPE(TaskProgress,
    FIELD(TaskProgress, name, STRING, 1, NULL),
    FIELD(TaskProgress, stage, ENUM, 2, NULL, .names = stage_names),
    FIELD(TaskProgress, intent, ENUM, 3, NULL, .names = intent_names),
    FIELD(TaskProgress, run_id, ID, 4, NULL),
    FIELD(TaskProgress, spent_runs, IDS, 5, NULL),
    FIELD(TaskProgress, deadline_ns, TIME, 6, NULL),
    FIELD(TaskProgress, interval_start_ns, TIME, 7, NULL),
    FIELD(TaskProgress, attempts, INT, 8, NULL),
    FIELD(TaskProgress, prepared, BOOL, 9, NULL),
    FIELD(TaskProgress, state, RECORD, 10, NULL, .flags = FIELD_REQUIRED, .type = &task_state_type),
    FIELD(TaskProgress, templates, LIST, 20, NULL, .type = &template_progress_type),
    FIELD(TaskProgress, served_by, STRING, 40, NULL, .since = 2),
    FIELD(TaskProgress, network, RECORD, 41, NULL, .type = &task_network_type, .since = 2),
    FIELD(TaskProgress, credentials, LIST, 50, NULL, .type = &credential_type, .since = 2),
    FIELD(TaskProgress, oom_kills, INT, 51, NULL, .since = 2),
    FIELD(TaskProgress, device_env, STRING_MAP, 31, NULL, .since = 2));

const Type alloc_progress_type = TYPE(AllocProgress,
    FIELD(AllocProgress, id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(AllocProgress, tasks, LIST, 2, NULL, .type = &task_progress_type),
    FIELD(AllocProgress, status, ENUM, 3, NULL, .names = client_status_names),
    FIELD(AllocProgress, sequence, INT, 4, NULL),
    FIELD(AllocProgress, stop_ns, TIME, 5, NULL),
    FIELD(AllocProgress, holds_network, BOOL, 6, NULL),
    FIELD(AllocProgress, address, STRING, 7, NULL),
    FIELD(AllocProgress, folder_removed, BOOL, 8, NULL),
    FIELD(AllocProgress, abandoned, BOOL, 9, NULL),
    FIELD(AllocProgress, network_ready, BOOL, 10, NULL),
    FIELD(AllocProgress, disk_settled, BOOL, 15, NULL),
    FIELD(AllocProgress, changed_ns, TIME, 20, NULL, .since = 2),
    FIELD(AllocProgress, began_ns, TIME, 21, NULL, .since = 2),
    FIELD(AllocProgress, timed_out, BOOL, 22, NULL, .since = 2),
    FIELD(AllocProgress, ipv6_address, STRING, 30, NULL, .since = 2),
    FIELD(AllocProgress, network_has_dns, BOOL, 31, NULL, .since = 2),
    FIELD(AllocProgress, holds_volumes, BOOL, 50, NULL, .since = 2),
    FIELD(AllocProgress, volume_paths, STRING_MAP, 51, NULL, .since = 2),
    FIELD(AllocProgress, health, ENUM, 11, NULL, .names = health_names),
    FIELD(AllocProgress, health_revision, INT, 12, NULL),
    FIELD(AllocProgress, health_time_ns, INT, 13, NULL),
    FIELD(AllocProgress, services, LIST, 14, NULL, .type = &registration_type));
/* clang-format on */

AllocProgress *alloc_progress_new(const Alloc *alloc, int64_t now_ns)
{
    AllocProgress *progress = record_new(&alloc_progress_type);
    progress->id = alloc->id;
    VEC_EACH (task, &alloc_group(alloc)->tasks) {
        TaskProgress *added = records_add_new(&progress->tasks, &task_progress_type);
        added->name = xstrdup(task->name);
        added->state = record_new(&task_state_type);
        added->state->name = xstrdup(task->name);
        task_add_event(added, now_ns, "Received", "The node has received the task");
    }
    return progress;
}

bool alloc_progress_fits(const AllocProgress *progress, const Alloc *alloc)
{
    const Group *group = alloc_group(alloc);
    VEC_EACH (task, &progress->tasks)
        if (!records_find(&group->tasks, task->name))
            return false;
    return group->tasks.count == progress->tasks.count;
}
