/* What the host offers a plugin. The table and all that it points to last until the plugin's destroy returns. */
#pragma once

#include "orch/call.h"
#include "orch/value.h"

typedef enum OrchLogLevel {
    ORCH_LOG_DEBUG,
    ORCH_LOG_INFO,
    ORCH_LOG_WARNING,
    ORCH_LOG_ERROR,
} OrchLogLevel;

typedef struct OrchProcesses OrchProcesses;

/* Every function may be called on any thread, and none of them blocks. */
typedef struct OrchHost OrchHost;
struct OrchHost {
    size_t size;
    /* The private folder of a driver, device, network, artifact or volume plugin, which outlives the agent. It exists
     * from the first call other than probe. NULL where no task can run, as on a server or under `orch plugin list`. */
    const char *data_dir;
    /* The folder of the plugin's own file, where the programs that it ships are found too. */
    const char *plugin_dir;
    /* What a probe puts before "/proc", "/sys" and "/etc": "", or the client option fingerprint.root. */
    const char *system_root;
    /* These of the operator's `client` settings, by their names in the configuration: cpu_total_compute,
     * reservable_cores, memory_total_mb, disk_total_mb, disk_free_mb, network_interface, network_speed, host_network,
     * preferred_address_family, alloc_dir, cgroup_parent, cni_path, chroot_env and options. One that was not set and
     * has no default is absent. Since 1.1 also cni_config_dir, bridge_network_name, bridge_network_subnet,
     * bridge_network_hairpin_mode, and the block artifact, whose limits are in bytes, files or nanoseconds, and absent
     * where there is none. */
    const OrchValue *node_settings;
    /* Supervised processes: see orch/process.h. */
    const OrchProcesses *processes;

    void (*log)(const OrchHost *host, OrchLogLevel level, const char *message);
    /* Hints that save a poll: the host soon calls the driver's inspect, or the plugin's probe. */
    void (*run_changed)(const OrchHost *host, const char *run_id);
    void (*facts_changed)(const OrchHost *host);
};

static inline ORCH_PRINTF(3, 4) void orch_log(const OrchHost *host, OrchLogLevel level, const char *format, ...)
{
    char message[ORCH_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    host->log(host, level, message);
}
