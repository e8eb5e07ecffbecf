/* Decodes a container's command, ports, limits and privileges. */
#include <sys/param.h>

#include "orch/util/capabilities.h"
#include "orch/util/container.h"
#include "orch/util/ports.h"

enum {
    DEFAULT_PERIOD_US = 100000,
    LEAST_QUOTA_US = 1000,
};

static bool check_privileges(OrchCall *call, const OrchContainer *container)
{
    static const char *const modes[] = {"pid_mode", "ipc_mode", "uts_mode", "userns_mode"};
    const OrchValue *config = container->task->config;
    const char *wanted = orch_get_bool(config, "privileged") ? "privileged" : NULL;
    for (size_t i = 0; i < ORCH_COUNT_OF(modes) && !wanted; i++) {
        const char *mode = orch_get_nonempty(config, modes[i]);
        if (mode && !orch_equal(mode, "private") && !orch_equal(mode, "none"))
            wanted = modes[i];
    }
    return !wanted || orch_get_bool(container->settings, "allow_privileged") ||
           orch_fail(call, ORCH_DENIED, "%s: the operator has not set allow_privileged in the %s plugin", wanted,
                     container->plugin_name);
}

/* An addition outweighs a drop, unless it is of all. */
static bool decode_capabilities(OrchCall *call, OrchContainer *container)
{
    const OrchValue *config = container->task->config;
    uint64_t dropped = 0;
    if (!orch_capabilities_choose(call, container->plugin_name, container->settings, config, true,
                                  &container->capabilities) ||
        !orch_capabilities_read(call, config, "cap_drop", &dropped))
        return false;
    ORCH_EACH (item, orch_get(config, "cap_add"))
        if (orch_capability_covers(item->string, "all"))
            container->capabilities &= ~dropped;
    return true;
}

static bool check_range(OrchCall *call, const OrchValue *config, const char *key, int64_t least, int64_t most)
{
    int64_t value = orch_get_int(config, key);
    return !value || (value >= least && value <= most) ||
           orch_fail(call, ORCH_INVALID, "%s must be from %lld to %lld, not %lld", key, (long long)least,
                     (long long)most, (long long)value);
}

static bool decode_limits(OrchCall *call, OrchContainer *container)
{
    const OrchTask *task = container->task;
    const OrchValue *config = task->config;
    int64_t most_pids = MAX(orch_get_int(container->settings, "pids_limit"), 0);
    if (!check_range(call, config, "oom_score_adj", 0, 1000) ||
        !check_range(call, config, "cpu_cfs_period", 1000, 1000000) ||
        !check_range(call, config, "memory_hard_limit", task->memory_mb, INT32_MAX) ||
        !check_range(call, config, "pids_limit", 1, most_pids ?: INT32_MAX) ||
        !check_range(call, config, "shm_size", 1, INT64_MAX))
        return false;
    container->pids = orch_get_int(config, "pids_limit") ?: most_pids;

    int64_t hard_mb = MAX(orch_get_int(config, "memory_hard_limit"), task->memory_max_mb);
    if (hard_mb > 0 || task->memory_max_mb < 0)
        container->memory_soft_mb = task->memory_mb;
    if (hard_mb > 0 || task->memory_max_mb == 0)
        container->memory_mb = MAX(hard_mb, task->memory_mb);

    container->cpu_set = task->cpu_set ?: orch_get_nonempty(config, "cpuset_cpus");
    if (orch_get_bool(config, "cpu_hard_limit")) {
        int64_t period_us = container->cpu_period_us = orch_get_int(config, "cpu_cfs_period") ?: DEFAULT_PERIOD_US;
        int64_t quota_us = period_us * sysconf(_SC_NPROCESSORS_ONLN) * task->cpu_mhz / MAX(task->node_cpu_mhz, 1);
        container->cpu_quota_us = MAX(quota_us, LEAST_QUOTA_US);
    }
    return true;
}

static bool decode_ulimits(OrchCall *call, OrchContainer *container)
{
    const OrchValue *given = orch_get(container->task->config, "ulimit");
    container->ulimits = orch_allocated(calloc(orch_count(given) + 1, sizeof *container->ulimits));
    ORCH_EACH (item, given) {
        char *end;
        const char *last = item->string;
        int64_t soft = strtoll(last, &end, 10), hard = soft;
        if (end != last && *end == ':')
            hard = strtoll(last = end + 1, &end, 10);
        if (end == last || *end)
            return orch_fail(call, ORCH_INVALID, "ulimit: %s must be a number or SOFT:HARD, not \"%s\"", item->key,
                             item->string);
        container->ulimits[container->ulimit_count++] = (OrchUlimit){item->key, soft, hard};
    }
    return true;
}

bool orch_container_check_ports(OrchCall *call, const OrchTask *task, bool is_in_groups_network)
{
    ORCH_EACH (label, orch_get(task->config, "ports"))
        if (!orch_port_find(call, task, "ports", label->string))
            return false;
    ORCH_EACH (item, orch_get(task->config, "port_map")) {
        const OrchPort *port = orch_port_find(call, task, "port_map", item->key);
        int inside = port ? orch_port_mapped(call, item) : 0;
        if (!inside)
            return false;
        if (is_in_groups_network && inside != (port->task_port ?: port->host_port))
            return orch_fail(call, ORCH_INVALID,
                             "port_map cannot change the group's network: give the port \"%s\" `to = %d` instead",
                             item->key, inside);
    }
    return true;
}

int orch_container_port(const OrchTask *task, const OrchPort *port)
{
    const char *mapped = orch_get_string(orch_get(task->config, "port_map"), port->label);
    if (mapped)
        return (int)strtol(mapped, NULL, 10);
    bool is_published = port->of_task || orch_is_listed(port->label, orch_get(task->config, "ports"));
    return is_published ? port->task_port ?: port->host_port : 0;
}

/* NOMAD_PORT_label is the port to listen on, which port_map changes. */
static void decode_env(OrchContainer *container)
{
    ORCH_AUTO_STRINGS OrchStrings mapped = {0};
    ORCH_EACH (item, orch_get(container->task->config, "port_map")) {
        orch_strings_add(&mapped, "NOMAD_PORT_%s=%ld", item->key, strtol(item->string, NULL, 10));
        for (char *dash; (dash = strchr(mapped.items[mapped.count - 1], '-'));)
            *dash = '_';
    }
    for (const char *const *variable = container->task->env; *variable; variable++)
        orch_strings_add(&container->env, "%s", *variable);
    for (size_t i = 0; i < mapped.count; i++)
        orch_strings_set_variable(&container->env, mapped.items[i]);
}

bool orch_container_decode(OrchCall *call, const char *plugin_name, const OrchValue *settings, const OrchTask *task,
                           OrchContainer *container)
{
    *container = (OrchContainer){.plugin_name = plugin_name, .settings = settings, .task = task};
    if (orch_get_nonempty(task->config, "command"))
        orch_strings_add(&container->command, "%s", orch_get_string(task->config, "command"));
    ORCH_EACH (arg, orch_get(task->config, "args"))
        orch_strings_add(&container->command, "%s", arg->string);
    decode_env(container);
    return check_privileges(call, container) && decode_limits(call, container) && decode_ulimits(call, container) &&
           decode_capabilities(call, container);
}

void orch_container_free(OrchContainer *container)
{
    for (size_t i = 0; i < container->mount_count; i++) {
        free(container->mounts[i].source);
        free(container->mounts[i].target);
        free(container->mounts[i].options);
    }
    orch_strings_free(&container->command);
    orch_strings_free(&container->env);
    orch_strings_free(&container->device_texts);
    free(container->mounts);
    free(container->devices);
    free(container->ulimits);
}
