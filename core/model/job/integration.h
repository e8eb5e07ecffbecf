/* The parts of a job that speak to other products and regions. orch reads some only to name them. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    Strings policies;
    char *role, *namespace_name, *cluster, *change_mode, *change_signal;
    bool env, disable_file, allow_token_expiration;
} Vault;

typedef struct {
    Record record;
    char *namespace_name, *cluster, *partition;
} Consul;

typedef struct {
    Record record;
    char *name, *provider, *path;
    Value *config;
    StringMap env;
} Secret;

typedef struct {
    Record record;
    char *name, *change_mode, *change_signal, *filepath, *service_name;
    Strings audience;
    bool env, file;
    int64_t ttl_ns;
} Identity;

typedef struct {
    Record record;
    char *id, *type, *mount_dir, *stage_publish_base_dir;
    int64_t health_timeout_ns;
} CsiPlugin;

typedef struct {
    Record record;
    char *fs_type;
    Strings mount_flags;
} MountOptions;

typedef struct {
    Record record;
    int64_t max_parallel;
    char *on_failure;
} RegionStrategy;

typedef struct {
    Record record;
    char *name, *node_pool;
    int64_t count;
    Strings datacenters;
    StringMap meta;
} Region;

typedef struct {
    Record record;
    RegionStrategy *strategy;
    VEC(Region *) regions;
} Multiregion;

extern const Type vault_type, consul_type, secret_type, identity_type, csi_plugin_type, mount_options_type,
    multiregion_type;
