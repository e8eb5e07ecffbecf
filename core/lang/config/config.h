/* An agent's settings, under Nomad's keys, read from libconfig, HCL and JSON files.
 *
 * Make one with config_new, read the files in order, set what the command line overrides, and call
 * config_finish. From then on every default is filled in and no string is NULL ("" is "not set"). */
#pragma once

#include "base/data/error.h"
#include "base/data/string_map.h"
#include "base/data/value.h"

typedef struct {
    Strings retry_join; /* HOST or HOST:PORT of a Raft port; `start_join` entries are in here too */
    int64_t retry_interval_ns;
    int64_t retry_max; /* 0: for ever */
} JoinConfig;

/* What a new cluster starts with; afterwards the API changes it. */
typedef struct {
    char *algorithm; /* "binpack" or "spread" */
    bool memory_oversubscription, reject_job_registration, pause_eval_broker;
    bool preempt_system, preempt_sysbatch, preempt_batch, preempt_service;
} SchedulerDefaults;

typedef struct {
    bool enabled;
    char *data_dir; /* DATA_DIR/server */
    int64_t bootstrap_expect;
    JoinConfig join;

    int64_t heartbeat_grace_ns, min_heartbeat_ttl_ns, failover_heartbeat_ttl_ns;
    double max_heartbeats_per_second;

    int64_t job_gc_interval_ns, job_gc_threshold_ns, eval_gc_threshold_ns, batch_eval_gc_threshold_ns;
    int64_t node_gc_threshold_ns, deployment_gc_threshold_ns;
    int64_t failed_gc_threshold_ns, failed_gc_max_allocs;

    int64_t job_default_priority, job_max_priority, job_max_count, job_tracked_versions;
    int64_t job_max_source_bytes;
    bool enable_event_broker;
    int64_t event_buffer_size;
    int64_t raft_snapshot_threshold, raft_trailing_logs;
    Strings shared_variables; /* patterns of the paths that any task of their namespace may read */
    char *oidc_issuer;
    bool fuzzy_search;
    int64_t search_results, search_min_length;
    SchedulerDefaults scheduler;
} ServerConfig;

typedef struct {
    int64_t cpu_mhz, memory_mb, disk_mb;
    char *cores, *ports;       /* as written: "0-3,8" */
    Ints core_list, port_list; /* the same, sorted and without repeats */
} ReservedConfig;

typedef struct {
    char *name, *path;
    bool read_only;
} HostVolumeConfig;

typedef struct {
    char *name, *cidr, *interface, *reserved_ports;
    Ints reserved_port_list;
} HostNetworkConfig;

typedef struct {
    int64_t http_read_timeout_ns, git_timeout_ns;
    int64_t http_max_bytes, decompression_max_bytes, decompression_max_files; /* 0: no limit */
} ArtifactConfig;

/* How a node drains itself before its agent leaves. */
typedef struct {
    bool enabled, force, ignore_system_jobs;
    int64_t deadline_ns; /* 0: none */
} ShutdownDrainConfig;

typedef struct {
    bool enabled;
    char *state_dir, *alloc_dir; /* DATA_DIR/client, DATA_DIR/alloc */
    char *host_volumes_dir;      /* DATA_DIR/host_volumes */
    /* HOST or HOST:PORT, with `server_join`'s. If none is given, the agent's own server, if it has one. */
    Strings servers;
    char *node_class, *node_pool;
    StringMap meta, options, chroot_env;
    bool no_host_uuid, disable_remote_exec;
    int64_t max_kill_timeout_ns, node_max_allocs;

    /* These override what the fingerprinters find. 0 and "" leave it to them. */
    int64_t cpu_total_compute_mhz, memory_total_mb, disk_total_mb, disk_free_mb, network_speed_mbits;
    char *network_interface, *preferred_address_family, *reservable_cores;
    Ints reservable_core_list;
    ReservedConfig reserved;

    int64_t min_dynamic_port, max_dynamic_port;
    VEC(HostVolumeConfig) host_volumes;
    VEC(HostNetworkConfig) host_networks;
    char *cni_path, *cni_config_dir, *bridge_network_name, *bridge_network_subnet, *cgroup_parent;
    bool bridge_network_hairpin_mode;

    int64_t gc_interval_ns, gc_max_allocs, gc_failed_threshold_ns, gc_max_failed_allocs;
    double gc_disk_usage_percent, gc_inode_usage_percent;
    ArtifactConfig artifact;
    ShutdownDrainConfig shutdown_drain;
} ClientConfig;

typedef enum {
    SWITCH_UNSET,
    SWITCH_ON,
    SWITCH_OFF
} Switch;

/* From `plugins.NAME` or `plugin "NAME"`. A Nomad file's `config { enabled = ... }` for a plugin, and its
 * option "driver.NAME.enable", arrive as `enabled` and are not left in `config`. */
typedef struct {
    char *name;
    Switch enabled;
    bool required;   /* the agent does not start without it */
    char *isolation; /* "process", "none" or "" */
    Value *config;   /* a map. A block is a map, and a repeated one is a list of maps */
    char *origin;    /* FILE:LINE:COLUMN, for messages */
} PluginConfig;

typedef struct {
    bool prometheus_metrics, publish_allocation_metrics, publish_node_metrics;
    bool disable_hostname, use_node_name, disable_dispatched_job_summary_metrics;
} TelemetryConfig;

/* What a new cluster starts with. */
typedef struct {
    bool cleanup_dead_servers;
    int64_t max_trailing_logs, min_quorum, stabilization_ns;
} AutopilotDefaults;

typedef struct {
    bool http, rpc; /* `rpc` covers Raft too */
    char *ca_file, *cert_file, *key_file, *min_version;
    bool verify_server_hostname, verify_https_client;
    /* In a cluster that issues its own certificates. */
    bool renews;
    char *ca_key_file;
    int64_t certificate_ttl_ns;
} TlsConfig;

typedef struct {
    int64_t http_connections, rpc_connections; /* from one address; 0: no limit */
    int64_t https_handshake_ns, rpc_handshake_ns, http_request_ns;
} LimitsConfig;

typedef struct {
    bool enabled;
    int64_t token_min_ttl_ns, token_max_ttl_ns, token_gc_threshold_ns;
} AclConfig;

typedef struct {
    bool enabled;
    char *path; /* "": DATA_DIR/audit/audit.log */
} AuditConfig;

/* One `vault` block. Servers use the last three, and clients the rest. */
typedef struct {
    char *name;
    bool enabled, skips_verification;
    char *address, *namespace_name, *auth_path, *default_role;
    char *ca_file, *ca_path, *cert_file, *key_file, *server_name;
    Strings audience;
    int64_t ttl_ns;
    StringMap extra_claims;
} VaultConfig;

/* One of the listeners. Hosts are IP addresses or names, IPv6 without brackets. */
typedef struct {
    char *host; /* `addresses`, else `bind_addr`, else 127.0.0.1 */
    int64_t port;
    char *advertise_host;
    int64_t advertise_port;
    char *advertise; /* HOST:PORT, IPv6 in brackets */
} ListenerConfig;

typedef struct {
    bool dev; /* `data_dir` stays "" unless given: the agent then sets a temporary one before config_finish */
    char *name, *region, *datacenter, *data_dir, *bind_addr;
    char *log_level;
    bool log_json;
    bool leave_on_interrupt, leave_on_terminate;
    bool insecure;                  /* it may listen beyond loopback without TLS and ACLs */
    ListenerConfig http, rpc, raft; /* Nomad calls the third "serf" */
    ListenerConfig dns, consul;     /* each is off while its port is 0 */
    Strings recursors;              /* IP:PORT of the resolvers for names that are not orch's */
    StringMap http_api_response_headers;
    TlsConfig tls;
    LimitsConfig limits;
    Strings http_allowed_hosts; /* patterns of the names by which a browser may reach the API */
    AclConfig acl;
    AuditConfig audit;
    ServerConfig server;
    ClientConfig client;
    TelemetryConfig telemetry;
    AutopilotDefaults autopilot;
    char *plugin_dir; /* "": DATA_DIR/plugins if there is a data folder */
    VEC(PluginConfig) plugins;
    VEC(VaultConfig) vaults;

    Strings files;    /* those that were read, in order */
    Strings warnings; /* each to be shown once */
} AgentConfig;

/* With `dev`: a server and a client, with raw_exec on. */
AgentConfig *config_new(bool dev);
void config_free(AgentConfig *config);

static inline void config_free_pointee(AgentConfig **variable)
{
    config_free(*variable);
}
#define AUTO_CONFIG CLEANUP(config_free_pointee)

/* Merges a file, or a folder's .conf, .hcl and .json files in the order of their names. The error has
 * every problem, each with its place and source line. */
MUST_USE Error *config_read_path(AgentConfig *config, const char *path);
/* The same for text. The name's ending gives the format; HCL if it is neither .conf nor .json. */
MUST_USE Error *config_read_text(AgentConfig *config, const char *name, const char *text, size_t size);

/* Derives the remaining defaults, resolves address templates, and checks settings against each other. */
MUST_USE Error *config_finish(AgentConfig *config);
/* What an agent needs beyond that: a server or a client, an absolute data folder, an address to advertise. */
MUST_USE Error *config_check_agent(const AgentConfig *config);

/* Replaces each {{ template }} that picks one of this machine's addresses or interfaces. */
MUST_USE Error *address_template_expand(char **text);

/* NULL if the configuration does not name the plugin. */
const PluginConfig *config_plugin(const AgentConfig *config, const char *name);
/* NULL unless a `vault` block of that name is enabled. */
const VaultConfig *config_vault(const AgentConfig *config, const char *name);
