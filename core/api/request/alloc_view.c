/* An allocation's full and short forms. Its resources appear three times over, because Nomad's clients read all three.
 */
#include "api/request/views.h"
#include "model/fit/device.h"

static const char *description_of(const Alloc *alloc)
{
    static const char *const descriptions[] = {
        [CLIENT_PENDING] = "No task is running yet", [CLIENT_RUNNING] = "Tasks are running",
        [CLIENT_UNKNOWN] = "Its node is cut off",    [CLIENT_COMPLETE] = "All tasks have completed",
        [CLIENT_FAILED] = "A task has failed",       [CLIENT_LOST] = "Its node went down",
    };
    if (alloc->status == CLIENT_FAILED && alloc_history(alloc)->cut_short)
        return alloc->history->migrated ? "It was killed at the deadline of its node's drain, before it had finished"
                                        : "It was killed because another member of its gang failed";
    if (alloc_awaits_quota(alloc) && alloc_is_live(alloc))
        return alloc->history->awaited.count
                   ? "Its quota is full, so it starts once the allocations that it preempted have stopped"
                   : "Its quota is full, so it starts once the allocation that it replaces has stopped";
    if (alloc_timed_out(alloc))
        return "It ran past its max_run_duration, and was killed";
    return descriptions[alloc->status];
}

AllocView alloc_view(const State *state, const Alloc *alloc)
{
    const Node *node = state_node(state, alloc->node_id);
    AllocView view = {
        .alloc = *alloc,
        .node = node,
        .namespace_name = alloc->job->namespace_name,
        .job_id = alloc->job->id,
        .group_name = alloc_group(alloc)->name,
        .node_name = node ? node->name : NULL,
        .job_version = alloc->job->version,
        .job_kind = alloc->job->kind,
        .description = (char *)description_of(alloc),
        .history = *alloc_history(alloc),
    };
    view.alloc.record.type = &alloc_view_type;
    const Deployment *deployment =
        alloc->deployed ? job_entry_deployment(state_job_of(state, alloc), alloc->job_revision) : NULL;
    if (deployment)
        view.deployment = deployment->id;
    const JobEntry *entry = alloc->status == CLIENT_FAILED ? state_job_of(state, alloc) : NULL;
    if (entry && entry->delayed_eval && alloc_fills_slot(alloc, entry->row) &&
        alloc_retry_time(alloc, entry->row) == entry->delayed_eval->wait_until_ns)
        view.followup_eval = entry->delayed_eval->id;
    return view;
}

static void write_name(JsonWriter *json, const void *alloc)
{
    AUTO_FREE char *name = alloc_name(alloc);
    json_write_string(json, name);
}

static void write_job(JsonWriter *json, const void *alloc)
{
    JobView view = job_view(NULL, ((const Alloc *)alloc)->job);
    view.job.status = alloc_has_ended(alloc) ? JOB_DEAD : JOB_RUNNING;
    record_write_json(json, &view);
}

static void write_tasks(JsonWriter *json, const void *alloc)
{
    AUTO_RECORD TaskStates *states = alloc_task_states(alloc);
    field_write_json(json, states, record_field_at(states, &states->tasks));
}

static void write_empty(JsonWriter *json, const void *alloc)
{
    (void)alloc;
    json_begin_object(json);
    json_end_object(json);
}

static void write_transition(JsonWriter *json, const void *alloc)
{
    json_begin_object(json);
    if (alloc_history(alloc)->migrated)
        json_put_bool(json, "Migrate", true);
    json_end_object(json);
}

static void write_health(JsonWriter *json, const void *view)
{
    const Alloc *alloc = view;
    if (alloc->health == HEALTH_UNDECIDED && !alloc->canary) {
        json_write_null(json);
        return;
    }
    bool by_client = alloc->report && alloc->report->health_revision == alloc->job_revision &&
                     alloc->report->health == alloc->health;
    json_begin_object(json);
    json_write_key(json, "Healthy");
    if (alloc->health == HEALTH_UNDECIDED)
        json_write_null(json);
    else
        json_write_bool(json, alloc->health == HEALTH_GOOD);
    json_put_string(json, "Timestamp",
                    time_format(by_client ? alloc->report->health_time_ns : alloc->modify_time_ns).text);
    json_put_bool(json, "Canary", alloc->canary);
    json_put_int(json, "ModifyIndex", alloc->modify_index);
    json_end_object(json);
}

static void write_reschedules(JsonWriter *json, const void *alloc)
{
    const AllocHistory *history = alloc_history(alloc);
    if (!history->reschedules.count) {
        json_write_null(json);
        return;
    }
    json_begin_object(json);
    json_put_array(json, "Events");
    VEC_EACH (event, &history->reschedules)
        record_write_json(json, event);
    json_end_array(json);
    json_end_object(json);
}

/* Returns the address of the last that it wrote, or `address`. */
static const char *put_ports(JsonWriter *json, const char *key, const Alloc *alloc, const char *task,
                             const Ports *wanted, const char *address)
{
    json_put_array(json, key);
    VEC_EACH (port, &alloc_assignment(alloc)->ports) {
        if (text_equal(port->task, task) && (!wanted || records_find(wanted, port->label))) {
            record_write_json(json, port);
            address = port->address;
        }
    }
    json_end_array(json);
    return address;
}

/* Of one task, or with NULL of the group. */
static void put_networks(JsonWriter *json, const Alloc *alloc, const Task *task)
{
    const char *name = task ? task->name : NULL;
    json_put_array(json, "Networks");
    VEC_EACH (network, task ? &task->resources->networks : &alloc_group(alloc)->networks) {
        json_begin_object(json);
        json_put_string(json, "Mode", text_or(network->mode, "host"));
        const char *address = put_ports(json, "ReservedPorts", alloc, name, &network->static_ports, NULL);
        json_put_string(json, "IP", put_ports(json, "DynamicPorts", alloc, name, &network->dynamic_ports, address));
        json_put_int(json, "MBits", network->mbits);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_devices(JsonWriter *json, const AllocView *view, const Task *task)
{
    json_put_array(json, "Devices");
    VEC_EACH (assigned, &alloc_assignment(&view->alloc)->devices) {
        if (!text_equal(assigned->task, task->name))
            continue;
        json_begin_object(json);
        record_write_members(json, &assigned_device_type, assigned);
        json_put_array(json, "DeviceIDs");
        for (size_t at = 0; at < assigned->units.count; at++) {
            AUTO_FREE char *id = assigned_unit_id(assigned, at, view->node);
            json_write_string(json, id);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_allocated_task(JsonWriter *json, const AllocView *view, const Task *task)
{
    const Alloc *alloc = &view->alloc;
    const AssignedCores *cores = records_find(&alloc_assignment(alloc)->cores, task->name);
    json_put_object(json, task->name);
    json_put_object(json, "Cpu");
    json_put_int(json, "CpuShares", alloc_task_cpu_mhz(alloc, task));
    json_put_array(json, "ReservedCores");
    for (size_t at = 0; cores && at < cores->ids.count; at++)
        json_write_int(json, cores->ids.items[at]);
    json_end_array(json);
    json_end_object(json);
    json_put_object(json, "Memory");
    json_put_int(json, "MemoryMB", task->resources->memory_mb);
    json_put_int(json, "MemoryMaxMB", alloc_task_memory_max_mb(alloc, task));
    json_end_object(json);
    put_networks(json, alloc, task);
    put_devices(json, view, task);
    json_end_object(json);
}

static void write_allocated(JsonWriter *json, const void *view)
{
    const Alloc *alloc = view;
    json_begin_object(json);
    json_put_object(json, "Tasks");
    VEC_EACH (task, &alloc_group(alloc)->tasks)
        put_allocated_task(json, view, task);
    json_end_object(json);
    json_put_object(json, "Shared");
    json_put_int(json, "DiskMB", alloc_group(alloc)->disk->size_mb);
    put_networks(json, alloc, NULL);
    put_ports(json, "Ports", alloc, NULL, NULL, NULL);
    json_end_object(json);
    json_end_object(json);
}

static void write_flat(JsonWriter *json, const Alloc *alloc, const Task *task, Amounts amounts)
{
    json_begin_object(json);
    json_put_int(json, "CPU", amounts.cpu_mhz);
    json_put_int(json, "Cores", task ? task->resources->cores : 0);
    json_put_int(json, "MemoryMB", amounts.memory_mb);
    json_put_int(json, "MemoryMaxMB", task ? alloc_task_memory_max_mb(alloc, task) : 0);
    json_put_int(json, "DiskMB", amounts.disk_mb);
    put_networks(json, alloc, task);
    json_end_object(json);
}

static void write_total(JsonWriter *json, const void *alloc)
{
    write_flat(json, alloc, NULL, alloc_amounts(alloc));
}

static void write_by_task(JsonWriter *json, const void *alloc)
{
    json_begin_object(json);
    VEC_EACH (task, &alloc_group(alloc)->tasks) {
        json_write_key(json, task->name);
        write_flat(json, alloc, task, (Amounts){alloc_task_cpu_mhz(alloc, task), task->resources->memory_mb, 0});
    }
    json_end_object(json);
}

/* clang-format off */
#define IN_BOTH_FORMS                                                                                  \
    FIELD(AllocView, alloc.id, ID, 0, "ID"),                                                           \
    FIELD(AllocView, alloc.eval_id, ID, 0, "EvalID"),                                                  \
    COMPUTED("Name", write_name),                                                                      \
    FIELD(AllocView, namespace_name, STRING, 0, "Namespace"),                                          \
    FIELD(AllocView, alloc.node_id, ID, 0, "NodeID"),                                                  \
    FIELD(AllocView, node_name, STRING, 0, "NodeName"),                                                \
    FIELD(AllocView, job_id, STRING, 0, "JobID"),                                                      \
    FIELD(AllocView, job_kind, ENUM, 0, "JobType", .names = job_kind_names),                           \
    FIELD(AllocView, job_version, INT, 0, "JobVersion"),                                               \
    FIELD(AllocView, group_name, STRING, 0, "TaskGroup"),                                              \
    FIELD(AllocView, alloc.desired, ENUM, 0, "DesiredStatus", .names = desired_status_names),          \
    FIELD(AllocView, history.stop_reason, STRING, 0, "DesiredDescription"),                            \
    COMPUTED("DesiredTransition", write_transition),                                                   \
    FIELD(AllocView, alloc.status, ENUM, 0, "ClientStatus", .names = client_status_names),             \
    FIELD(AllocView, description, STRING, 0, "ClientDescription"),                                     \
    COMPUTED("TaskStates", write_tasks),                                                               \
    COMPUTED("DeploymentStatus", write_health),                                                        \
    FIELD(AllocView, followup_eval, ID, 0, "FollowupEvalID"),                                          \
    COMPUTED("RescheduleTracker", write_reschedules),                                                  \
    FIELD(AllocView, history.next, ID, 0, "NextAllocation"),                                           \
    FIELD(AllocView, history.preempted, IDS, 0, "PreemptedAllocations"),                               \
    FIELD(AllocView, history.preempted_by, ID, 0, "PreemptedByAllocation"),                            \
    FIELD(AllocView, alloc.create_index, INT, 0, "CreateIndex"),                                       \
    FIELD(AllocView, alloc.modify_index, INT, 0, "ModifyIndex"),                                       \
    FIELD(AllocView, alloc.create_time_ns, INT, 0, "CreateTime"),                                      \
    FIELD(AllocView, alloc.modify_time_ns, INT, 0, "ModifyTime")

const Type alloc_stub_type = TYPE(AllocView, IN_BOTH_FORMS);

const Type alloc_view_type = TYPE(AllocView,
    IN_BOTH_FORMS,
    FIELD(AllocView, history.previous, ID, 0, "PreviousAllocation"),
    FIELD(AllocView, alloc.desired_index, INT, 0, "AllocModifyIndex"),
    FIELD(AllocView, deployment, ID, 0, "DeploymentID"),
    COMPUTED("Metrics", write_empty),
    COMPUTED("Job", write_job),
    COMPUTED("Resources", write_total),
    COMPUTED("TaskResources", write_by_task),
    COMPUTED("AllocatedResources", write_allocated));

const Type alloc_resources_type = TYPE(AllocView, COMPUTED("AllocatedResources", write_allocated));
/* clang-format on */
