/* An allocation's field tables, and what it takes of its node. */
#include "model/cluster/alloc.h"

#include <inttypes.h>

#include "model/record/record_wire.h"

const char *const task_phase_names[] = {"pending", "running", "dead", NULL};
const char *const desired_status_names[] = {"run", "stop", "evict", NULL};
const char *const client_status_names[] = {"pending", "running", "unknown", "complete", "failed", "lost", NULL};
const char *const health_names[] = {"undecided", "healthy", "unhealthy", NULL};

static void write_reschedule_time(JsonWriter *json, const void *record)
{
    const RescheduleEvent *event = record;
    json_write_int(json, event->time_ns + event->clock_offset_ns);
}

/* clang-format off */
const Type task_event_type = TYPE(TaskEvent,
    FIELD(TaskEvent, type, STRING, 1, "Type"),
    FIELD(TaskEvent, message, STRING, 2, "DisplayMessage"),
    FIELD(TaskEvent, time_ns, INT, 3, "Time"),
    FIELD(TaskEvent, exit_code, INT, 4, "ExitCode"),
    FIELD(TaskEvent, signal, INT, 5, "Signal"),
    FIELD(TaskEvent, fails_task, BOOL, 6, "FailsTask"),
    FIELD(TaskEvent, details, STRING_MAP, 7, "Details"));

const Type task_state_type = TYPE(TaskState,
    FIELD(TaskState, name, STRING, 1, NULL),
    FIELD(TaskState, phase, ENUM, 2, "State", .names = task_phase_names),
    FIELD(TaskState, failed, BOOL, 3, "Failed"),
    FIELD(TaskState, restarts, INT, 4, "Restarts"),
    FIELD(TaskState, last_restart_ns, TIME, 5, "LastRestart"),
    FIELD(TaskState, started_ns, TIME, 6, "StartedAt"),
    FIELD(TaskState, finished_ns, TIME, 7, "FinishedAt"),
    FIELD(TaskState, cpu_time_ns, INT, 9, NULL, .since = 2),
    FIELD(TaskState, peak_memory_bytes, INT, 10, NULL, .since = 2),
    FIELD(TaskState, events, LIST, 8, "Events", .type = &task_event_type));

const Type task_states_type = TYPE(TaskStates,
    FIELD(TaskStates, began_ns, INT, 2, NULL, .since = 2),
    FIELD(TaskStates, tasks, MAP, 1, NULL, .type = &task_state_type));

const Type alloc_report_type = TYPE(AllocReport,
    FIELD(AllocReport, alloc_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(AllocReport, sequence, INT, 2, NULL),
    FIELD(AllocReport, status, ENUM, 3, NULL, .names = client_status_names),
    FIELD(AllocReport, tasks, BYTES, 5, NULL),
    FIELD(AllocReport, health, ENUM, 6, NULL, .names = health_names),
    FIELD(AllocReport, health_revision, INT, 7, NULL),
    FIELD(AllocReport, health_time_ns, INT, 8, NULL),
    FIELD(AllocReport, timed_out, BOOL, 12, NULL, .since = 2),
    FIELD(AllocReport, services, LIST, 9, NULL, .type = &registration_type));

const Type assigned_port_type = TYPE(AssignedPort,
    FIELD(AssignedPort, label, STRING, 1, "Label"),
    FIELD(AssignedPort, address, STRING, 2, "HostIP"),
    FIELD(AssignedPort, value, INT, 3, "Value"),
    FIELD(AssignedPort, to, INT, 4, "To"),
    FIELD(AssignedPort, task, STRING, 5, NULL),
    FIELD(AssignedPort, shared, BOOL, 6, "IgnoreCollision"));

const Type assigned_cores_type = TYPE(AssignedCores,
    FIELD(AssignedCores, task, STRING, 1, NULL),
    FIELD(AssignedCores, ids, INTS, 2, NULL),
    FIELD(AssignedCores, cpu_mhz, INT, 3, NULL));

const Type assigned_device_type = TYPE(AssignedDevice,
    FIELD(AssignedDevice, task, STRING, 1, NULL),
    FIELD(AssignedDevice, vendor, STRING, 2, "Vendor"),
    FIELD(AssignedDevice, type, STRING, 3, "Type"),
    FIELD(AssignedDevice, name, STRING, 4, "Name"),
    FIELD(AssignedDevice, units, INTS, 5, NULL),
    FIELD(AssignedDevice, unit_ids, STRINGS, 6, NULL, .flags = FIELD_ADVISORY, .since = 2));

const Type gang_type = TYPE(Gang,
    FIELD(Gang, size, INT, 1, NULL),
    FIELD(Gang, hosts, STRING, 2, NULL));

const Type assignment_type = TYPE(Assignment,
    FIELD(Assignment, ports, LIST, 1, NULL, .type = &assigned_port_type),
    FIELD(Assignment, cores, LIST, 2, NULL, .type = &assigned_cores_type),
    FIELD(Assignment, devices, LIST, 3, NULL, .type = &assigned_device_type),
    FIELD(Assignment, gang, RECORD, 10, NULL, .since = 2, .type = &gang_type),
    FIELD(Assignment, volumes, LIST, 11, NULL, .since = 2, .type = &assigned_volume_type),
    FIELD(Assignment, oversubscribed, BOOL, 4, NULL));

const Type reschedule_event_type = TYPE(RescheduleEvent,
    FIELD(RescheduleEvent, alloc_id, ID, 1, "PrevAllocID"),
    FIELD(RescheduleEvent, node_id, ID, 2, "PrevNodeID"),
    FIELD(RescheduleEvent, time_ns, INT, 3, NULL),
    FIELD(RescheduleEvent, clock_offset_ns, INT, 5, NULL, .since = 2),
    COMPUTED("RescheduleTime", write_reschedule_time),
    FIELD(RescheduleEvent, delay_ns, DURATION, 4, "Delay"));

const Type alloc_history_type = TYPE(AllocHistory,
    FIELD(AllocHistory, previous, ID, 1, "PreviousAllocation"),
    FIELD(AllocHistory, next, ID, 2, "NextAllocation"),
    FIELD(AllocHistory, preempted_by, ID, 3, "PreemptedByAllocation"),
    FIELD(AllocHistory, preempted, IDS, 4, "PreemptedAllocations"),
    FIELD(AllocHistory, reschedules, LIST, 5, NULL, .type = &reschedule_event_type),
    FIELD(AllocHistory, stop_reason, STRING, 6, "DesiredDescription"),
    FIELD(AllocHistory, no_shutdown_delay, BOOL, 8, NULL),
    FIELD(AllocHistory, handed_over, BOOL, 7, NULL),
    FIELD(AllocHistory, migrated, BOOL, 9, NULL),
    FIELD(AllocHistory, cut_short, BOOL, 10, NULL),
    FIELD(AllocHistory, awaits_quota, BOOL, 20, NULL, .since = 2),
    FIELD(AllocHistory, awaited, IDS, 21, NULL, .since = 2),
    FIELD(AllocHistory, yields_quota, BOOL, 22, NULL, .since = 2),
    FIELD(AllocHistory, reclaimed, BOOL, 23, NULL, .since = 2),
    FIELD(AllocHistory, was_up, BOOL, 11, NULL));

const Type alloc_type = TYPE(Alloc,
    FIELD(Alloc, id, ID, 1, "ID", .flags = FIELD_REQUIRED),
    FIELD(Alloc, node_id, ID, 2, "NodeID", .flags = FIELD_REQUIRED),
    FIELD(Alloc, eval_id, ID, 3, "EvalID"),
    FIELD(Alloc, job, RECORD, 0, NULL, .type = &job_type),
    FIELD(Alloc, job_revision, INT, 4, NULL),
    FIELD(Alloc, group, INT, 5, NULL),
    FIELD(Alloc, number, INT, 6, NULL),
    FIELD(Alloc, assignment, RECORD, 7, NULL, .type = &assignment_type),
    FIELD(Alloc, history, RECORD, 8, NULL, .type = &alloc_history_type),
    FIELD(Alloc, report, RECORD, 9, NULL, .type = &alloc_report_type),
    FIELD(Alloc, create_time_ns, INT, 10, "CreateTime"),
    FIELD(Alloc, modify_time_ns, INT, 11, "ModifyTime"),
    FIELD(Alloc, create_index, INT, 12, "CreateIndex"),
    FIELD(Alloc, modify_index, INT, 13, "ModifyIndex"),
    FIELD(Alloc, desired_index, INT, 14, "AllocModifyIndex"),
    FIELD(Alloc, desired, ENUM, 15, "DesiredStatus", .names = desired_status_names),
    FIELD(Alloc, status, ENUM, 16, "ClientStatus", .names = client_status_names),
    FIELD(Alloc, ended_ns, INT, 17, NULL),
    FIELD(Alloc, ended_index, INT, 18, NULL),
    FIELD(Alloc, deployed, BOOL, 19, NULL),
    FIELD(Alloc, canary, BOOL, 20, NULL),
    FIELD(Alloc, health, ENUM, 21, NULL, .names = health_names));
/* clang-format on */

const AllocHistory *alloc_history(const Alloc *alloc)
{
    static const AllocHistory none = {RECORD_OF(alloc_history_type)};
    return alloc->history ? alloc->history : &none;
}

const Assignment *alloc_assignment(const Alloc *alloc)
{
    static const Assignment none = {RECORD_OF(assignment_type)};
    return alloc->assignment ? alloc->assignment : &none;
}

char *alloc_name(const Alloc *alloc)
{
    return xasprintf("%s.%s[%" PRId64 "]", alloc->job->id, alloc_group(alloc)->name, alloc->number);
}

int64_t alloc_task_cpu_mhz(const Alloc *alloc, const Task *task)
{
    const AssignedCores *cores = records_find(&alloc_assignment(alloc)->cores, task->name);
    return cores ? cores->cpu_mhz : task->resources->cpu_mhz;
}

int64_t alloc_task_memory_max_mb(const Alloc *alloc, const Task *task)
{
    return alloc_assignment(alloc)->oversubscribed ? task->resources->memory_max_mb : 0;
}

Amounts group_amounts(const Group *group, int64_t core_mhz)
{
    /* Tasks of the first three stages never run together. Sidecars run throughout, and cores are held throughout. */
    enum {
        BEFORE,
        MAIN,
        AFTER,
        THROUGHOUT,
        STAGES
    };
    int64_t cpu_mhz[STAGES] = {0}, memory_mb[STAGES] = {0};
    VEC_EACH (task, &group->tasks) {
        const Lifecycle *lifecycle = task->lifecycle;
        const Resources *resources = task->resources;
        int stage = MAIN;
        if (lifecycle && text_equal(lifecycle->hook, "prestart"))
            stage = lifecycle->sidecar ? THROUGHOUT : BEFORE;
        else if (lifecycle && text_equal(lifecycle->hook, "poststop"))
            stage = AFTER;
        memory_mb[stage] = saturating_add(memory_mb[stage], resources->memory_mb);
        if (resources->cores)
            cpu_mhz[THROUGHOUT] = saturating_add(cpu_mhz[THROUGHOUT], saturating_multiply(resources->cores, core_mhz));
        else
            cpu_mhz[stage] = saturating_add(cpu_mhz[stage], resources->cpu_mhz);
    }
    return (Amounts){
        .cpu_mhz = saturating_add(cpu_mhz[THROUGHOUT], MAX(MAX(cpu_mhz[BEFORE], cpu_mhz[MAIN]), cpu_mhz[AFTER])),
        .memory_mb =
            saturating_add(memory_mb[THROUGHOUT], MAX(MAX(memory_mb[BEFORE], memory_mb[MAIN]), memory_mb[AFTER])),
        .disk_mb = group->disk->size_mb,
    };
}

Amounts alloc_amounts(const Alloc *alloc)
{
    Amounts amounts = group_amounts(alloc_group(alloc), 0);
    VEC_EACH (cores, &alloc_assignment(alloc)->cores)
        amounts.cpu_mhz = saturating_add(amounts.cpu_mhz, cores->cpu_mhz);
    return amounts;
}

Error *alloc_link_job(Alloc *alloc, const Job *job)
{
    if (!job || alloc->group < 0 || (uint64_t)alloc->group >= job->groups.count)
        return error_new(ERROR_INVALID,
                         "allocation %s is of group %" PRId64 " of job revision %" PRId64 ", which is missing",
                         ID_TEXT(alloc->id), alloc->group, alloc->job_revision);
    record_replace(&alloc->job, record_ref(job));
    return NULL;
}

TaskStates *alloc_task_states(const Alloc *alloc)
{
    TaskStates *states = NULL;
    const Buf *packed = alloc->report ? &alloc->report->tasks : NULL;
    if (packed && packed->size)
        error_free(record_unpack(&task_states_type, packed->data, packed->size, WIRE_MESSAGE, &states));
    return states ? states : record_new(&task_states_type);
}
