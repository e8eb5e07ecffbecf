/* The field tables of the parts of a job that speak to other products and regions. */
#include "model/job/integration.h"

/* clang-format off */
const Type vault_type = TYPE(Vault,
    FIELD(Vault, policies, STRINGS, 1, "Policies", .file = "policies"),
    FIELD(Vault, role, STRING, 2, "Role", .file = "role"),
    FIELD(Vault, namespace_name, STRING, 3, "Namespace", .file = "namespace"),
    FIELD(Vault, cluster, STRING, 4, "Cluster", .file = "cluster"),
    FIELD(Vault, env, BOOL, 5, "Env", .file = "env", .flags = FIELD_OPTIONAL, .default_number = true),
    FIELD(Vault, disable_file, BOOL, 6, "DisableFile", .file = "disable_file", .flags = FIELD_OPTIONAL),
    FIELD(Vault, change_mode, STRING, 7, "ChangeMode", .file = "change_mode", .default_text = "restart"),
    FIELD(Vault, change_signal, STRING, 8, "ChangeSignal", .file = "change_signal"),
    FIELD(Vault, allow_token_expiration, BOOL, 9, "AllowTokenExpiration", .file = "allow_token_expiration", .flags = FIELD_OPTIONAL));

const Type consul_type = TYPE(Consul,
    FIELD(Consul, namespace_name, STRING, 1, "Namespace", .file = "namespace"),
    FIELD(Consul, cluster, STRING, 2, "Cluster", .file = "cluster"),
    FIELD(Consul, partition, STRING, 3, "Partition", .file = "partition"));

const Type secret_type = TYPE(Secret,
    FIELD(Secret, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(Secret, provider, STRING, 2, "Provider", .file = "provider"),
    FIELD(Secret, path, STRING, 3, "Path", .file = "path"),
    FIELD(Secret, config, VALUE, 4, "Config", .file = "config"),
    FIELD(Secret, env, STRING_MAP, 5, "Env", .file = "env"));

const Type identity_type = TYPE(Identity,
    FIELD(Identity, name, STRING, 1, "Name", .file = "name", .flags = FIELD_NAMING),
    FIELD(Identity, audience, STRINGS, 2, "Audience", .file = "aud"),
    FIELD(Identity, change_mode, STRING, 3, "ChangeMode", .file = "change_mode"),
    FIELD(Identity, change_signal, STRING, 4, "ChangeSignal", .file = "change_signal"),
    FIELD(Identity, env, BOOL, 5, "Env", .file = "env"),
    FIELD(Identity, file, BOOL, 6, "File", .file = "file"),
    FIELD(Identity, filepath, STRING, 7, "Filepath", .file = "filepath"),
    FIELD(Identity, service_name, STRING, 8, "ServiceName", .file = "service_name"),
    FIELD(Identity, ttl_ns, DURATION, 9, "TTL", .file = "ttl"));

const Type csi_plugin_type = TYPE(CsiPlugin,
    FIELD(CsiPlugin, id, STRING, 1, "ID", .file = "id"),
    FIELD(CsiPlugin, type, STRING, 2, "Type", .file = "type"),
    FIELD(CsiPlugin, mount_dir, STRING, 3, "MountDir", .file = "mount_dir"),
    FIELD(CsiPlugin, stage_publish_base_dir, STRING, 4, "StagePublishBaseDir", .file = "stage_publish_base_dir"),
    FIELD(CsiPlugin, health_timeout_ns, DURATION, 5, "HealthTimeout", .file = "health_timeout"));

const Type mount_options_type = TYPE(MountOptions,
    FIELD(MountOptions, fs_type, STRING, 1, "FSType", .file = "fs_type"),
    FIELD(MountOptions, mount_flags, STRINGS, 2, "MountFlags", .file = "mount_flags"));

static const Type region_strategy_type = TYPE(RegionStrategy,
    FIELD(RegionStrategy, max_parallel, INT, 1, "MaxParallel", .file = "max_parallel", .flags = FIELD_OPTIONAL),
    FIELD(RegionStrategy, on_failure, STRING, 2, "OnFailure", .file = "on_failure"));

static const Type region_type = TYPE(Region,
    FIELD(Region, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(Region, count, INT, 2, "Count", .file = "count", .flags = FIELD_OPTIONAL),
    FIELD(Region, datacenters, STRINGS, 3, "Datacenters", .file = "datacenters"),
    FIELD(Region, node_pool, STRING, 4, "NodePool", .file = "node_pool"),
    FIELD(Region, meta, STRING_MAP, 5, "Meta", .file = "meta"));

const Type multiregion_type = TYPE(Multiregion,
    FIELD(Multiregion, strategy, RECORD, 1, "Strategy", .file = "strategy", .type = &region_strategy_type),
    FIELD(Multiregion, regions, LIST, 2, "Regions", .file = "region", .type = &region_type));
/* clang-format on */
