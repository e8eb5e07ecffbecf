/* The field tables of a cluster's settings. */
#include "model/cluster/cluster.h"

#include <inttypes.h>

static const char *const algorithm_names[] = {"binpack", "spread", NULL};

/* clang-format off */
static const Type capabilities_type = TYPE(Capabilities,
    FIELD(Capabilities, enabled_drivers, STRINGS, 1, "EnabledTaskDrivers", .file = "enabled_task_drivers"),
    FIELD(Capabilities, disabled_drivers, STRINGS, 2, "DisabledTaskDrivers", .file = "disabled_task_drivers"),
    FIELD(Capabilities, enabled_network_modes, STRINGS, 3, "EnabledNetworkModes", .file = "enabled_network_modes"),
    FIELD(Capabilities, disabled_network_modes, STRINGS, 4, "DisabledNetworkModes", .file = "disabled_network_modes"));

static const Type namespace_pools_type = TYPE(NamespacePools,
    FIELD(NamespacePools, default_pool, STRING, 1, "Default", .file = "default"),
    FIELD(NamespacePools, allowed, STRINGS, 2, "Allowed", .file = "allowed", .flags = FIELD_OPTIONAL),
    FIELD(NamespacePools, denied, STRINGS, 3, "Denied", .file = "denied"));

const Type namespace_type = TYPE(Namespace,
    FIELD(Namespace, name, STRING, 1, "Name", .file = "name"),
    FIELD(Namespace, description, STRING, 2, "Description", .file = "description"),
    FIELD(Namespace, quota, STRING, 3, "Quota", .file = "quota"),
    FIELD(Namespace, meta, STRING_MAP, 4, "Meta", .file = "meta"),
    FIELD(Namespace, create_index, INT, 5, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Namespace, modify_index, INT, 6, "ModifyIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Namespace, capabilities, RECORD, 7, "Capabilities", .file = "capabilities", .type = &capabilities_type),
    FIELD(Namespace, pools, RECORD, 8, "NodePoolConfiguration", .file = "node_pool_config", .type = &namespace_pools_type, .since = 2),
    FIELD(Namespace, max_priority, INT, 9, "MaxPriority", .file = "max_priority", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Namespace, default_run_duration_ns, DURATION, 10, "DefaultRunDuration", .file = "default_run_duration", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Namespace, max_run_duration_ns, DURATION, 11, "MaxRunDuration", .file = "max_run_duration", .flags = FIELD_OMIT_EMPTY, .since = 2),
    COMPUTED("Hash", NULL));

const Type node_pool_type = TYPE(NodePool,
    FIELD(NodePool, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(NodePool, description, STRING, 2, "Description", .file = "description"),
    FIELD(NodePool, meta, STRING_MAP, 3, "Meta", .file = "meta"),
    FIELD(NodePool, create_index, INT, 4, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(NodePool, modify_index, INT, 5, "ModifyIndex", .flags = FIELD_FROM_SERVER),
    FIELD(NodePool, identity_ttl_ns, DURATION, 6, "NodeIdentityTTL", .file = "node_identity_ttl", .since = 2),
    COMPUTED("Hash", NULL));

const Type preemption_type = TYPE(Preemption,
    FIELD(Preemption, system, BOOL, 1, "SystemSchedulerEnabled"),
    FIELD(Preemption, sysbatch, BOOL, 2, "SysBatchSchedulerEnabled"),
    FIELD(Preemption, batch, BOOL, 3, "BatchSchedulerEnabled"),
    FIELD(Preemption, service, BOOL, 4, "ServiceSchedulerEnabled"));

const Type scheduler_settings_type = TYPE(SchedulerSettings,
    FIELD(SchedulerSettings, algorithm, ENUM, 1, "SchedulerAlgorithm", .names = algorithm_names),
    FIELD(SchedulerSettings, preemption, RECORD, 2, "PreemptionConfig", .flags = FIELD_REQUIRED, .type = &preemption_type),
    FIELD(SchedulerSettings, memory_oversubscription, BOOL, 3, "MemoryOversubscriptionEnabled"),
    FIELD(SchedulerSettings, reject_jobs, BOOL, 4, "RejectJobRegistration"),
    FIELD(SchedulerSettings, paused, BOOL, 5, "PauseEvalBroker"),
    FIELD(SchedulerSettings, create_index, INT, 6, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(SchedulerSettings, modify_index, INT, 7, "ModifyIndex", .flags = FIELD_FROM_SERVER));

const Type member_type = TYPE(Member,
    FIELD(Member, id, INT, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(Member, name, STRING, 2, NULL),
    FIELD(Member, datacenter, STRING, 3, NULL),
    FIELD(Member, rpc_address, STRING, 4, NULL, .flags = FIELD_REQUIRED),
    FIELD(Member, raft_address, STRING, 5, NULL, .flags = FIELD_REQUIRED),
    FIELD(Member, build, STRING, 6, NULL),
    FIELD(Member, newest_version, INT, 7, NULL));

const Type autopilot_type = TYPE(Autopilot,
    FIELD(Autopilot, removes_dead, BOOL, 1, NULL),
    FIELD(Autopilot, most_lag, INT, 2, NULL),
    FIELD(Autopilot, min_quorum, INT, 3, NULL),
    FIELD(Autopilot, stabilization_ns, DURATION, 4, NULL),
    FIELD(Autopilot, create_index, INT, 5, "CreateIndex", .flags = FIELD_FROM_SERVER),
    FIELD(Autopilot, modify_index, INT, 6, "ModifyIndex", .flags = FIELD_FROM_SERVER));

const Type cluster_type = TYPE(Cluster,
    FIELD(Cluster, version, INT, 1, NULL),
    FIELD(Cluster, epoch, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(Cluster, region, STRING, 3, NULL),
    FIELD(Cluster, scheduler, RECORD, 4, NULL, .flags = FIELD_REQUIRED, .type = &scheduler_settings_type),
    FIELD(Cluster, autopilot, RECORD, 5, NULL, .type = &autopilot_type),
    FIELD(Cluster, members, LIST, 6, NULL, .type = &member_type),
    FIELD(Cluster, root_keys, LIST, 20, NULL, .type = &root_key_type, .since = 2),
    FIELD(Cluster, shut_out, IDS, 25, NULL, .since = 2),
    FIELD(Cluster, removed_keys, IDS, 21, NULL, .since = 2));
/* clang-format on */

enum {
    LONGEST_NAME = 128,
    LONGEST_DESCRIPTION = 256
};

Error *name_validate(const char *kind, const char *name, const char *description)
{
    name = text_or_empty(name);
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    if (!length || name[length] || length > LONGEST_NAME)
        return error_new(ERROR_INVALID,
                         "Name: \"%s\" cannot name a %s; use 1 to %d letters, digits, dashes and underscores", name,
                         kind, LONGEST_NAME);
    if (strlen(text_or_empty(description)) > LONGEST_DESCRIPTION)
        return error_new(ERROR_INVALID, "Description: that of %s \"%s\" is longer than %d bytes", kind, name,
                         LONGEST_DESCRIPTION);
    return NULL;
}

static bool allows(const Strings *enabled, const Strings *disabled, const char *name)
{
    return (!enabled->count || strings_contain(enabled, name)) && !strings_contain(disabled, name);
}

static Error *check_group(const Namespace *row, const Group *group)
{
    const Capabilities *rules = row->capabilities;
    VEC_EACH (task, &group->tasks)
        if (!allows(&rules->enabled_drivers, &rules->disabled_drivers, task->driver))
            return error_new(ERROR_INVALID, "task \"%s\": the driver %s is not allowed in namespace \"%s\"", task->name,
                             task->driver, row->name);
    VEC_EACH (network, &group->networks) {
        const char *mode = text_or(network->mode, "host");
        if (!allows(&rules->enabled_network_modes, &rules->disabled_network_modes, mode))
            return error_new(ERROR_INVALID, "the network mode %s is not allowed in namespace \"%s\"", mode, row->name);
    }
    return NULL;
}

Error *namespace_check_job(const Namespace *row, const Job *job)
{
    if (!row->capabilities)
        return NULL;
    VEC_EACH (group, &job->groups)
        TRY_WRAP(check_group(row, group), "group \"%s\"", group->name);
    return NULL;
}

Error *cluster_check_version(const Cluster *cluster, VersionNeed need)
{
    if (need.version <= cluster->version)
        return NULL;
    AUTO_BUF Buf lagging = {0};
    VEC_EACH (member, &cluster->members)
        if (member->newest_version < need.version)
            buf_printf(&lagging, "%s%s (orch %s)", lagging.size ? ", " : "", text_or_empty(member->name),
                       text_or_empty(member->build));
    if (!lagging.size)
        return error_new(ERROR_UNAVAILABLE,
                         "%s needs cluster version %" PRId64 ", which is not in force yet; try again",
                         version_need_name(need), need.version);
    return error_new(ERROR_CONFLICT,
                     "%s needs cluster version %" PRId64 ", and the cluster is at %" PRId64
                     "; first upgrade these servers, or remove any that are gone for good: %s",
                     version_need_name(need), need.version, cluster->version, buf_text(&lagging));
}
