/* The field tables of a job and its parts. */
#include "model/job/job.h"

const char *const job_kind_names[] = {"service", "batch", "system", "sysbatch", NULL};
const char *const job_outcome_names[] = {"", "succeeded", "failed", "stopped", NULL};
const char *const job_status_names[] = {"", "pending", "running", "dead", NULL};

/* clang-format off */
const Type port_type = TYPE(Port,
    FIELD(Port, label, STRING, 1, "Label", .flags = FIELD_LABEL),
    FIELD(Port, value, INT, 2, "Value", .file = "static"),
    FIELD(Port, to, INT, 3, "To", .file = "to"),
    FIELD(Port, host_network, STRING, 4, "HostNetwork", .file = "host_network", .default_text = "default"),
    FIELD(Port, ignore_collision, BOOL, 5, "IgnoreCollision", .file = "ignore_collision"));

static const Type dns_type = TYPE(Dns,
    FIELD(Dns, servers, STRINGS, 1, "Servers", .file = "servers"),
    FIELD(Dns, searches, STRINGS, 2, "Searches", .file = "searches"),
    FIELD(Dns, options, STRINGS, 3, "Options", .file = "options"));

static const Type cni_type = TYPE(Cni,
    FIELD(Cni, args, STRING_MAP, 1, "Args", .file = "args"));

const Type network_type = TYPE(Network,
    FIELD(Network, mode, STRING, 1, "Mode", .file = "mode"),
    FIELD(Network, mbits, INT, 2, "MBits", .file = "mbits", .flags = FIELD_OPTIONAL),
    FIELD(Network, static_ports, LIST, 3, "ReservedPorts", .file = "reserved_ports", .type = &port_type),
    FIELD(Network, dynamic_ports, LIST, 4, "DynamicPorts", .file = "port", .type = &port_type),
    FIELD(Network, device, STRING, 5, "Device", .file = "device"),
    FIELD(Network, cidr, STRING, 6, "CIDR", .file = "cidr"),
    FIELD(Network, ip, STRING, 7, "IP", .file = "ip"),
    FIELD(Network, hostname, STRING, 8, "Hostname", .file = "hostname"),
    FIELD(Network, dns, RECORD, 9, "DNS", .file = "dns", .type = &dns_type),
    FIELD(Network, cni, RECORD, 10, "CNI", .file = "cni", .type = &cni_type));

const Type device_request_type = TYPE(DeviceRequest,
    FIELD(DeviceRequest, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(DeviceRequest, count, INT, 2, "Count", .file = "count", .flags = FIELD_OPTIONAL, .default_number = 1),
    FIELD(DeviceRequest, constraints, LIST, 3, "Constraints", .file = "constraint", .type = &constraint_type),
    FIELD(DeviceRequest, affinities, LIST, 4, "Affinities", .file = "affinity", .type = &affinity_type));

const Type numa_type = TYPE(Numa,
    FIELD(Numa, affinity, STRING, 1, "Affinity", .file = "affinity", .default_text = "none"),
    FIELD(Numa, devices, STRINGS, 2, "Devices", .file = "devices"));

const Type resources_type = TYPE(Resources,
    FIELD(Resources, cpu_mhz, INT, 1, "CPU", .file = "cpu", .flags = FIELD_OPTIONAL, .default_number = 100),
    FIELD(Resources, cores, INT, 2, "Cores", .file = "cores", .flags = FIELD_OPTIONAL),
    FIELD(Resources, memory_mb, INT, 3, "MemoryMB", .file = "memory", .flags = FIELD_OPTIONAL, .default_number = 300),
    FIELD(Resources, memory_max_mb, INT, 4, "MemoryMaxMB", .file = "memory_max", .flags = FIELD_OPTIONAL),
    FIELD(Resources, disk_mb, INT, 5, "DiskMB", .file = "disk", .flags = FIELD_OPTIONAL),
    FIELD(Resources, networks, LIST, 6, "Networks", .file = "network", .type = &network_type),
    FIELD(Resources, devices, LIST, 7, "Devices", .file = "device", .type = &device_request_type),
    FIELD(Resources, secrets_mb, INT, 8, "SecretsMB", .file = "secrets", .flags = FIELD_OPTIONAL),
    FIELD(Resources, iops, INT, 9, "IOPS", .file = "iops", .flags = FIELD_OPTIONAL),
    FIELD(Resources, numa, RECORD, 10, "NUMA", .file = "numa", .type = &numa_type));

const Type restart_policy_type = TYPE(RestartPolicy,
    FIELD(RestartPolicy, attempts, INT, 1, "Attempts", .file = "attempts", .flags = FIELD_OPTIONAL),
    FIELD(RestartPolicy, interval_ns, DURATION, 2, "Interval", .file = "interval", .flags = FIELD_OPTIONAL),
    FIELD(RestartPolicy, delay_ns, DURATION, 3, "Delay", .file = "delay", .flags = FIELD_OPTIONAL),
    FIELD(RestartPolicy, mode, STRING, 4, "Mode", .file = "mode"),
    FIELD(RestartPolicy, render_templates, BOOL, 5, "RenderTemplates", .file = "render_templates", .flags = FIELD_OPTIONAL));

const Type reschedule_policy_type = TYPE(ReschedulePolicy,
    FIELD(ReschedulePolicy, attempts, INT, 1, "Attempts", .file = "attempts", .flags = FIELD_OPTIONAL),
    FIELD(ReschedulePolicy, interval_ns, DURATION, 2, "Interval", .file = "interval", .flags = FIELD_OPTIONAL),
    FIELD(ReschedulePolicy, delay_ns, DURATION, 3, "Delay", .file = "delay", .flags = FIELD_OPTIONAL),
    FIELD(ReschedulePolicy, max_delay_ns, DURATION, 4, "MaxDelay", .file = "max_delay", .flags = FIELD_OPTIONAL),
    FIELD(ReschedulePolicy, delay_function, STRING, 5, "DelayFunction", .file = "delay_function"),
    FIELD(ReschedulePolicy, unlimited, BOOL, 6, "Unlimited", .file = "unlimited", .flags = FIELD_OPTIONAL));

const Type log_settings_type = TYPE(LogSettings,
    FIELD(LogSettings, max_files, INT, 1, "MaxFiles", .file = "max_files", .flags = FIELD_OPTIONAL, .default_number = 10),
    FIELD(LogSettings, max_file_size_mb, INT, 2, "MaxFileSizeMB", .file = "max_file_size", .flags = FIELD_OPTIONAL, .default_number = 10),
    FIELD(LogSettings, disabled, BOOL, 3, "Disabled", .file = "disabled", .flags = FIELD_OPTIONAL),
    FIELD(LogSettings, enabled, BOOL, 4, "Enabled", .file = "enabled", .flags = FIELD_OPTIONAL));

const Type lifecycle_type = TYPE(Lifecycle,
    FIELD(Lifecycle, hook, STRING, 1, "Hook", .file = "hook"),
    FIELD(Lifecycle, sidecar, BOOL, 2, "Sidecar", .file = "sidecar"));

const Type dispatch_payload_type = TYPE(DispatchPayload,
    FIELD(DispatchPayload, file, STRING, 1, "File", .file = "file"));

const Type artifact_type = TYPE(Artifact,
    FIELD(Artifact, source, STRING, 1, "GetterSource", .file = "source", .flags = FIELD_NAMING),
    FIELD(Artifact, destination, STRING, 2, "RelativeDest", .file = "destination", .default_text = "local/"),
    FIELD(Artifact, mode, STRING, 3, "GetterMode", .file = "mode", .default_text = "any"),
    FIELD(Artifact, options, STRING_MAP, 4, "GetterOptions", .file = "options"),
    FIELD(Artifact, headers, STRING_MAP, 5, "GetterHeaders", .file = "headers"),
    FIELD(Artifact, insecure, BOOL, 6, "GetterInsecure", .file = "insecure", .flags = FIELD_OPTIONAL),
    FIELD(Artifact, chown, BOOL, 7, "Chown", .file = "chown"));

const Type volume_mount_type = TYPE(VolumeMount,
    FIELD(VolumeMount, volume, STRING, 1, "Volume", .file = "volume"),
    FIELD(VolumeMount, destination, STRING, 2, "Destination", .file = "destination"),
    FIELD(VolumeMount, propagation_mode, STRING, 3, "PropagationMode", .file = "propagation_mode", .default_text = "private"),
    FIELD(VolumeMount, read_only, BOOL, 4, "ReadOnly", .file = "read_only", .flags = FIELD_OPTIONAL),
    FIELD(VolumeMount, selinux_label, STRING, 5, "SELinuxLabel", .file = "selinux_label"));

const Type action_type = TYPE(Action,
    FIELD(Action, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(Action, command, STRING, 2, "Command", .file = "command"),
    FIELD(Action, args, STRINGS, 3, "Args", .file = "args"));

static const Type schedule_window_type = TYPE(ScheduleWindow,
    FIELD(ScheduleWindow, start, STRING, 1, "Start", .file = "start"),
    FIELD(ScheduleWindow, end, STRING, 2, "End", .file = "end"),
    FIELD(ScheduleWindow, time_zone, STRING, 3, "Timezone", .file = "timezone"));

static const Type task_schedule_type = TYPE(TaskSchedule,
    FIELD(TaskSchedule, cron, RECORD, 1, "Cron", .file = "cron", .type = &schedule_window_type));

/* A job's groups and a group's tasks are compared one by one, and meta once its three levels are merged. */
const Type task_type = TYPE(Task,
    FIELD(Task, name, STRING, 1, "Name", .bears = BEARS_ON_TASKS, .flags = FIELD_LABEL),
    FIELD(Task, driver, STRING, 2, "Driver", .bears = BEARS_ON_BOTH, .file = "driver"),
    FIELD(Task, user, STRING, 3, "User", .bears = BEARS_ON_TASKS, .file = "user"),
    FIELD(Task, kill_signal, STRING, 4, "KillSignal", .bears = BEARS_ON_NEITHER, .file = "kill_signal"),
    FIELD(Task, config, VALUE, 5, "Config", .bears = BEARS_ON_TASKS, .file = "config"),
    FIELD(Task, env, STRING_MAP, 6, "Env", .bears = BEARS_ON_TASKS, .file = "env"),
    FIELD(Task, meta, STRING_MAP, 7, "Meta", .bears = BEARS_ON_NEITHER, .file = "meta"),
    FIELD(Task, constraints, LIST, 8, "Constraints", .bears = BEARS_ON_PLACEMENT, .file = "constraint", .type = &constraint_type),
    FIELD(Task, affinities, LIST, 9, "Affinities", .bears = BEARS_ON_PLACEMENT, .file = "affinity", .type = &affinity_type),
    FIELD(Task, resources, RECORD, 10, "Resources", .bears = BEARS_ON_BOTH, .file = "resources", .type = &resources_type),
    FIELD(Task, restart, RECORD, 11, "RestartPolicy", .bears = BEARS_ON_NEITHER, .file = "restart", .type = &restart_policy_type),
    FIELD(Task, logs, RECORD, 12, "LogConfig", .bears = BEARS_ON_TASKS, .file = "logs", .type = &log_settings_type),
    FIELD(Task, lifecycle, RECORD, 13, "Lifecycle", .bears = BEARS_ON_BOTH, .file = "lifecycle", .type = &lifecycle_type),
    FIELD(Task, dispatch_payload, RECORD, 14, "DispatchPayload", .bears = BEARS_ON_TASKS, .file = "dispatch_payload", .type = &dispatch_payload_type),
    FIELD(Task, artifacts, LIST, 15, "Artifacts", .bears = BEARS_ON_TASKS, .file = "artifact", .type = &artifact_type),
    FIELD(Task, volume_mounts, LIST, 16, "VolumeMounts", .bears = BEARS_ON_TASKS, .file = "volume_mount", .type = &volume_mount_type),
    FIELD(Task, kill_timeout_ns, DURATION, 17, "KillTimeout", .bears = BEARS_ON_NEITHER, .file = "kill_timeout", .flags = FIELD_OPTIONAL, .default_number = 5 * SECOND),
    FIELD(Task, shutdown_delay_ns, DURATION, 18, "ShutdownDelay", .bears = BEARS_ON_NEITHER, .file = "shutdown_delay"),
    FIELD(Task, leader, BOOL, 19, "Leader", .bears = BEARS_ON_TASKS, .file = "leader"),
    FIELD(Task, kind, STRING, 20, "Kind", .bears = BEARS_ON_TASKS, .file = "kind"),
    FIELD(Task, services, LIST, 21, "Services", .bears = BEARS_ON_NEITHER, .file = "service", .type = &service_type),
    FIELD(Task, templates, LIST, 22, "Templates", .bears = BEARS_ON_TASKS, .file = "template", .type = &template_type),
    FIELD(Task, actions, LIST, 23, "Actions", .bears = BEARS_ON_NEITHER, .file = "action", .type = &action_type),
    FIELD(Task, scaling, LIST, 24, "ScalingPolicies", .bears = BEARS_ON_NEITHER, .file = "scaling", .type = &scaling_type),
    FIELD(Task, schedule, RECORD, 25, "Schedule", .bears = BEARS_ON_TASKS, .file = "schedule", .type = &task_schedule_type),
    FIELD(Task, identity, RECORD, 26, "Identity", .bears = BEARS_ON_TASKS, .type = &identity_type),
    FIELD(Task, identities, LIST, 27, "Identities", .bears = BEARS_ON_TASKS, .file = "identity", .type = &identity_type),
    FIELD(Task, secrets, LIST, 28, "Secrets", .bears = BEARS_ON_TASKS, .file = "secret", .type = &secret_type),
    FIELD(Task, vault, RECORD, 29, "Vault", .bears = BEARS_ON_TASKS, .file = "vault", .type = &vault_type),
    FIELD(Task, consul, RECORD, 30, "Consul", .bears = BEARS_ON_TASKS, .file = "consul", .type = &consul_type),
    FIELD(Task, csi_plugin, RECORD, 31, "CSIPluginConfig", .bears = BEARS_ON_TASKS, .file = "csi_plugin", .type = &csi_plugin_type));

const Type ephemeral_disk_type = TYPE(EphemeralDisk,
    FIELD(EphemeralDisk, size_mb, INT, 1, "SizeMB", .file = "size", .flags = FIELD_OPTIONAL, .default_number = 300),
    FIELD(EphemeralDisk, sticky, BOOL, 2, "Sticky", .file = "sticky", .flags = FIELD_OPTIONAL),
    FIELD(EphemeralDisk, migrate, BOOL, 3, "Migrate", .file = "migrate", .flags = FIELD_OPTIONAL));

const Type volume_request_type = TYPE(VolumeRequest,
    FIELD(VolumeRequest, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(VolumeRequest, type, STRING, 2, "Type", .file = "type"),
    FIELD(VolumeRequest, source, STRING, 3, "Source", .file = "source"),
    FIELD(VolumeRequest, read_only, BOOL, 4, "ReadOnly", .file = "read_only"),
    FIELD(VolumeRequest, per_alloc, BOOL, 5, "PerAlloc", .file = "per_alloc"),
    FIELD(VolumeRequest, sticky, BOOL, 6, "Sticky", .file = "sticky"),
    FIELD(VolumeRequest, access_mode, STRING, 7, "AccessMode", .file = "access_mode"),
    FIELD(VolumeRequest, attachment_mode, STRING, 8, "AttachmentMode", .file = "attachment_mode"),
    FIELD(VolumeRequest, mount_options, RECORD, 9, "MountOptions", .file = "mount_options", .type = &mount_options_type));

const Type scaling_type = TYPE(Scaling,
    FIELD(Scaling, min, INT, 1, "Min", .file = "min", .flags = FIELD_OPTIONAL),
    FIELD(Scaling, max, INT, 2, "Max", .file = "max", .flags = FIELD_OPTIONAL),
    FIELD(Scaling, enabled, BOOL, 3, "Enabled", .file = "enabled", .flags = FIELD_OPTIONAL, .default_number = true),
    FIELD(Scaling, type, STRING, 4, "Type", .file = "type", .default_text = "horizontal"),
    FIELD(Scaling, policy, VALUE, 5, "Policy", .file = "policy"),
    COMPUTED("ID", NULL),
    COMPUTED("Namespace", NULL),
    COMPUTED("Target", NULL),
    COMPUTED("CreateIndex", NULL),
    COMPUTED("ModifyIndex", NULL));

const Type group_type = TYPE(Group,
    FIELD(Group, name, STRING, 1, "Name", .bears = BEARS_ON_NEITHER, .flags = FIELD_LABEL),
    FIELD(Group, count, INT, 2, "Count", .bears = BEARS_ON_NEITHER, .file = "count", .flags = FIELD_OPTIONAL, .default_number = 1),
    FIELD(Group, shutdown_delay_ns, DURATION, 3, "ShutdownDelay", .bears = BEARS_ON_NEITHER, .file = "shutdown_delay", .flags = FIELD_OPTIONAL),
    FIELD(Group, tasks, LIST, 4, "Tasks", .bears = BEARS_ON_NEITHER, .file = "task", .type = &task_type),
    FIELD(Group, meta, STRING_MAP, 5, "Meta", .bears = BEARS_ON_NEITHER, .file = "meta"),
    FIELD(Group, constraints, LIST, 6, "Constraints", .bears = BEARS_ON_PLACEMENT, .file = "constraint", .type = &constraint_type),
    FIELD(Group, affinities, LIST, 7, "Affinities", .bears = BEARS_ON_PLACEMENT, .file = "affinity", .type = &affinity_type),
    FIELD(Group, spreads, LIST, 8, "Spreads", .bears = BEARS_ON_PLACEMENT, .file = "spread", .type = &spread_type),
    FIELD(Group, networks, LIST, 9, "Networks", .bears = BEARS_ON_BOTH, .file = "network", .type = &network_type),
    FIELD(Group, volumes, MAP, 10, "Volumes", .bears = BEARS_ON_BOTH, .file = "volume", .type = &volume_request_type),
    FIELD(Group, restart, RECORD, 11, "RestartPolicy", .bears = BEARS_ON_NEITHER, .file = "restart", .type = &restart_policy_type),
    FIELD(Group, reschedule, RECORD, 12, "ReschedulePolicy", .bears = BEARS_ON_NEITHER, .file = "reschedule", .type = &reschedule_policy_type),
    FIELD(Group, disk, RECORD, 13, "EphemeralDisk", .bears = BEARS_ON_BOTH, .file = "ephemeral_disk", .type = &ephemeral_disk_type),
    FIELD(Group, scaling, RECORD, 14, "Scaling", .bears = BEARS_ON_NEITHER, .file = "scaling", .type = &scaling_type),
    FIELD(Group, services, LIST, 15, "Services", .bears = BEARS_ON_NEITHER, .file = "service", .type = &service_type),
    FIELD(Group, update, RECORD, 16, "Update", .bears = BEARS_ON_NEITHER, .file = "update", .type = &update_strategy_type),
    FIELD(Group, migrate, RECORD, 17, "Migrate", .bears = BEARS_ON_NEITHER, .file = "migrate", .type = &migrate_strategy_type),
    FIELD(Group, disconnect, RECORD, 18, "Disconnect", .bears = BEARS_ON_NEITHER, .file = "disconnect", .type = &disconnect_strategy_type),
    FIELD(Group, consul, RECORD, 19, "Consul", .bears = BEARS_ON_TASKS, .file = "consul", .type = &consul_type),
    FIELD(Group, stop_after_client_disconnect_ns, DURATION, 20, "StopAfterClientDisconnect", .bears = BEARS_ON_NEITHER, .file = "stop_after_client_disconnect", .flags = FIELD_OPTIONAL),
    FIELD(Group, max_client_disconnect_ns, DURATION, 21, "MaxClientDisconnect", .bears = BEARS_ON_NEITHER, .file = "max_client_disconnect", .flags = FIELD_OPTIONAL),
    FIELD(Group, prevent_reschedule_on_lost, BOOL, 22, "PreventRescheduleOnLost", .bears = BEARS_ON_NEITHER, .file = "prevent_reschedule_on_lost", .flags = FIELD_OPTIONAL),
    FIELD(Group, max_run_duration_ns, DURATION, 23, "MaxRunDuration", .bears = BEARS_ON_NEITHER, .file = "max_run_duration", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Group, after, STRINGS, 24, "After", .bears = BEARS_ON_NEITHER, .file = "after", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Group, gang, BOOL, 25, "Gang", .bears = BEARS_ON_BOTH, .file = "gang", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Group, max_running, INT, 26, "MaxRunning", .bears = BEARS_ON_NEITHER, .file = "max_running", .flags = FIELD_OMIT_EMPTY, .since = 2));

const Type periodic_type = TYPE(Periodic,
    FIELD(Periodic, spec, STRING, 1, "Spec", .file = "cron"),
    FIELD(Periodic, specs, STRINGS, 2, "Specs", .file = "crons"),
    FIELD(Periodic, spec_type, STRING, 3, "SpecType", .default_text = "cron"),
    FIELD(Periodic, time_zone, STRING, 4, "TimeZone", .file = "time_zone", .default_text = "UTC"),
    FIELD(Periodic, enabled, BOOL, 5, "Enabled", .file = "enabled", .flags = FIELD_OPTIONAL, .default_number = true),
    FIELD(Periodic, prohibit_overlap, BOOL, 6, "ProhibitOverlap", .file = "prohibit_overlap", .flags = FIELD_OPTIONAL));

const Type parameterized_type = TYPE(Parameterized,
    FIELD(Parameterized, payload, STRING, 1, "Payload", .file = "payload", .default_text = "optional"),
    FIELD(Parameterized, meta_required, STRINGS, 2, "MetaRequired", .file = "meta_required"),
    FIELD(Parameterized, meta_optional, STRINGS, 3, "MetaOptional", .file = "meta_optional"),
    FIELD(Parameterized, max_running, INT, 4, "MaxRunning", .file = "max_running", .flags = FIELD_OMIT_EMPTY, .since = 2));

static const Type ui_link_type = TYPE(UiLink,
    FIELD(UiLink, label, STRING, 1, "Label", .file = "label", .flags = FIELD_NAMING),
    FIELD(UiLink, url, STRING, 2, "URL", .file = "url"));

static const Type job_ui_type = TYPE(JobUi,
    FIELD(JobUi, description, STRING, 1, "Description", .file = "description"),
    FIELD(JobUi, links, LIST, 2, "Links", .file = "link", .type = &ui_link_type));

const Type version_tag_type = TYPE(VersionTag,
    FIELD(VersionTag, name, STRING, 1, "Name"),
    FIELD(VersionTag, description, STRING, 2, "Description"),
    FIELD(VersionTag, time_ns, INT, 3, "TaggedTime"));

const Type job_type = TYPE(Job,
    FIELD(Job, id, STRING, 1, "ID", .bears = BEARS_ON_NEITHER, .file = "id", .flags = FIELD_LABEL),
    FIELD(Job, name, STRING, 2, "Name", .bears = BEARS_ON_NEITHER, .file = "name"),
    FIELD(Job, namespace_name, STRING, 3, "Namespace", .bears = BEARS_ON_PLACEMENT, .file = "namespace", .default_text = "default"),
    FIELD(Job, region, STRING, 4, "Region", .bears = BEARS_ON_NEITHER, .file = "region", .default_text = "global"),
    FIELD(Job, node_pool, STRING, 5, "NodePool", .bears = BEARS_ON_PLACEMENT, .file = "node_pool", .default_text = "default"),
    FIELD(Job, parent_id, STRING, 6, "ParentID", .bears = BEARS_ON_NEITHER),
    FIELD(Job, idempotency_token, STRING, 7, "DispatchIdempotencyToken", .bears = BEARS_ON_NEITHER),
    FIELD(Job, kind, ENUM, 8, "Type", .bears = BEARS_ON_PLACEMENT, .file = "type", .flags = FIELD_OPTIONAL, .names = job_kind_names),
    FIELD(Job, stop, BOOL, 9, "Stop", .bears = BEARS_ON_NEITHER, .flags = FIELD_OPTIONAL),
    FIELD(Job, all_at_once, BOOL, 10, "AllAtOnce", .bears = BEARS_ON_NEITHER, .file = "all_at_once", .flags = FIELD_OPTIONAL),
    FIELD(Job, dispatched, BOOL, 11, "Dispatched", .bears = BEARS_ON_NEITHER),
    FIELD(Job, priority, INT, 12, "Priority", .bears = BEARS_ON_PLACEMENT, .file = "priority", .flags = FIELD_OPTIONAL, .default_number = 50),
    FIELD(Job, datacenters, STRINGS, 13, "Datacenters", .bears = BEARS_ON_PLACEMENT, .file = "datacenters"),
    FIELD(Job, meta, STRING_MAP, 14, "Meta", .bears = BEARS_ON_NEITHER, .file = "meta"),
    FIELD(Job, constraints, LIST, 15, "Constraints", .bears = BEARS_ON_PLACEMENT, .file = "constraint", .type = &constraint_type),
    FIELD(Job, affinities, LIST, 16, "Affinities", .bears = BEARS_ON_PLACEMENT, .file = "affinity", .type = &affinity_type),
    FIELD(Job, spreads, LIST, 17, "Spreads", .bears = BEARS_ON_PLACEMENT, .file = "spread", .type = &spread_type),
    FIELD(Job, groups, LIST, 18, "TaskGroups", .bears = BEARS_ON_NEITHER, .file = "group", .type = &group_type),
    FIELD(Job, periodic, RECORD, 19, "Periodic", .bears = BEARS_ON_NEITHER, .file = "periodic", .type = &periodic_type),
    FIELD(Job, parameterized, RECORD, 20, "ParameterizedJob", .bears = BEARS_ON_NEITHER, .file = "parameterized", .type = &parameterized_type),
    FIELD(Job, payload, BYTES, 21, "Payload", .bears = BEARS_ON_NEITHER),
    FIELD(Job, version, INT, 22, "Version", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, submit_time_ns, INT, 23, "SubmitTime", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, create_index, INT, 24, "CreateIndex", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, modify_index, INT, 25, "ModifyIndex", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, revision, INT, 26, "JobModifyIndex", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, status, ENUM, 27, "Status", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER, .names = job_status_names),
    FIELD(Job, outcome, ENUM, 0, "Outcome", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER | FIELD_OMIT_EMPTY,
          .names = job_outcome_names),
    FIELD(Job, stable, BOOL, 28, "Stable", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER),
    FIELD(Job, update, RECORD, 29, "Update", .bears = BEARS_ON_NEITHER, .file = "update", .type = &update_strategy_type),
    FIELD(Job, reschedule, RECORD, 30, "Reschedule", .bears = BEARS_ON_NEITHER, .file = "reschedule", .type = &reschedule_policy_type),
    FIELD(Job, migrate, RECORD, 31, "Migrate", .bears = BEARS_ON_NEITHER, .file = "migrate", .type = &migrate_strategy_type),
    FIELD(Job, after, STRINGS, 40, "After", .bears = BEARS_ON_NEITHER, .file = "after", .flags = FIELD_OMIT_EMPTY, .since = 2),
    FIELD(Job, submitter, STRING, 41, NULL, .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER | FIELD_ADVISORY, .since = 2),
    FIELD(Job, multiregion, RECORD, 32, "Multiregion", .bears = BEARS_ON_NEITHER, .file = "multiregion", .type = &multiregion_type),
    FIELD(Job, ui, RECORD, 33, "UI", .bears = BEARS_ON_NEITHER, .file = "ui", .type = &job_ui_type),
    COMPUTED("ConsulNamespace", NULL),
    COMPUTED("VaultNamespace", NULL),
    COMPUTED("NomadTokenID", NULL),
    COMPUTED("StatusDescription", NULL),
    FIELD(Job, tag, RECORD, 0, "VersionTag", .bears = BEARS_ON_NEITHER, .flags = FIELD_FROM_SERVER, .type = &version_tag_type));
/* clang-format on */
