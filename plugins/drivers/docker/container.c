/* Describes a task's container to the engine: its command, limits and privileges. */
#include <ctype.h>
#include <fnmatch.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "drivers/docker/docker.h"
#include "orch/util/capabilities.h"
#include "orch/util/cgroups.h"
#include "orch/util/paths.h"

/* Log shippers look for labels under the names that Nomad gives them. */
#define NOMAD_LABEL "com.hashicorp.nomad."

/* The keys that the engine takes as they are. */
static const struct {
    const char *key, *field;
    bool of_host;
} plain_keys[] = {
    {"entrypoint", "Entrypoint", false},
    {"work_dir", "WorkingDir", false},
    {"interactive", "OpenStdin", false},
    {"tty", "Tty", false},
    {"hostname", "Hostname", false},
    {"mac_address", "MacAddress", false},
    {"init", "Init", true},
    {"runtime", "Runtime", true},
    {"network_mode", "NetworkMode", true},
    {"extra_hosts", "ExtraHosts", true},
    {"dns_servers", "Dns", true},
    {"dns_search_domains", "DnsSearch", true},
    {"dns_options", "DnsOptions", true},
    {"volume_driver", "VolumeDriver", true},
    {"readonly_rootfs", "ReadonlyRootfs", true},
    {"storage_opt", "StorageOpt", true},
    {"shm_size", "ShmSize", true},
    {"cpuset_cpus", "CpusetCpus", true},
    {"oom_score_adj", "OomScoreAdj", true},
    {"sysctl", "Sysctls", true},
    {"privileged", "Privileged", true},
    {"group_add", "GroupAdd", true},
    {"pid_mode", "PidMode", true},
    {"ipc_mode", "IpcMode", true},
    {"uts_mode", "UTSMode", true},
    {"userns_mode", "UsernsMode", true},
    {"cgroupns", "CgroupnsMode", true},
};

json_t *container_labels(const Docker *driver, const OrchTask *task)
{
    return json_pack("{ss ss ss ss ss}", OWNER_LABEL, driver->owner, RUN_LABEL, task->run_id, ALLOC_LABEL,
                     task->alloc_id, "orch.job_id", task->job_id, TASK_LABEL, task->name);
}

static void plan_labels(Plan *plan)
{
    const OrchTask *task = plan->task;
    const OrchValue *settings = plan->driver->settings;
    const char *const extras[][2] = {
        {"job_name", task->job_name},          {"job_id", task->job_id},
        {"task_group_name", task->group_name}, {"task_name", task->name},
        {"namespace", task->job_namespace},    {"node_id", task->node_id},
        {"node_name", task->node_name},        {"parent_job_id", task->parent_job_id},
    };
    json_t *labels = orch_json_from_value(orch_get(task->config, "labels")) ?: json_object();
    ORCH_EACH (pattern, orch_get(settings, "extra_labels")) {
        for (size_t i = 0; i < ORCH_COUNT_OF(extras); i++) {
            ORCH_AUTO_FREE char *name = orch_format(NOMAD_LABEL "%s", extras[i][0]);
            if (extras[i][1] && fnmatch(pattern->string, extras[i][0], 0) == 0)
                json_object_set_new(labels, name, json_string(extras[i][1]));
        }
    }
    json_object_set_new(labels, NOMAD_LABEL "alloc_id", json_string(task->alloc_id));
    json_object_update_new(labels, container_labels(plan->driver, task));
    if (orch_get_bool(task->config, "advertise_ipv6_address"))
        json_object_set_new(labels, IPV6_LABEL, json_string("true"));

    /* What a later instance needs to start a follower. */
    bool collected = task->stdout_path && !orch_get_bool(settings, "disable_log_collection");
    json_auto_t *logs = collected ? json_pack("[ssII]", task->stdout_path, task->stderr_path,
                                              (json_int_t)task->log_files, (json_int_t)task->log_file_bytes)
                                  : json_array();
    ORCH_AUTO_FREE char *text = json_dumps(logs, JSON_COMPACT);
    json_object_set_new(labels, LOGS_LABEL, json_string(text ?: "[]"));
    json_object_set_new(plan->body, "Labels", labels);
}

static void plan_logging(Plan *plan)
{
    const OrchValue *logging = orch_get(plan->task->config, "logging");
    if (!orch_first(logging))
        logging = orch_get(plan->driver->settings, "logging");
    const char *type = orch_get_nonempty(logging, "type") ?: orch_get_nonempty(logging, "driver") ?: "json-file";
    json_t *options = orch_json_from_value(orch_get(logging, "config"));
    /* The follower may fall this far behind a burst of output before the engine drops what it has not read. */
    if (!options && orch_equal(type, "json-file"))
        options = json_pack("{ss ss}", "max-file", "2", "max-size", "32m");
    json_object_set_new(plan->host, "LogConfig", json_pack("{ss so*}", "Type", type, "Config", options));
}

static void plan_process(Plan *plan)
{
    const OrchTask *task = plan->task;
    json_t *command = orch_json_from_value(orch_get(task->config, "args")) ?: json_array();
    if (orch_get_nonempty(task->config, "command"))
        json_array_insert_new(command, 0, orch_json_from_value(orch_get(task->config, "command")));
    json_object_set_new(plan->body, "Cmd", command);
    json_object_set_new(plan->body, "Env", orch_json_strings(task->env));
    if (task->user)
        json_object_set_new(plan->body, "User", json_string_nocheck(task->user));
    if (orch_get_bool(orch_get(task->config, "healthchecks"), "disable"))
        json_object_set_new(plan->body, "Healthcheck", json_pack("{s[s]}", "Test", "NONE"));
}

static void set_limit(Plan *plan, const char *field, int64_t value)
{
    json_object_set_new(plan->host, field, json_integer(value));
}

static bool check_range(Plan *plan, const char *key, int64_t least, int64_t most)
{
    int64_t value = orch_get_int(plan->task->config, key);
    return !value || (value >= least && value <= most) ||
           orch_fail(plan->call, ORCH_INVALID, "%s must be from %lld to %lld, not %lld", key, (long long)least,
                     (long long)most, (long long)value);
}

static bool plan_limits(Plan *plan)
{
    const OrchTask *task = plan->task;
    int64_t most_pids = orch_get_int(plan->driver->settings, "pids_limit");
    if (!check_range(plan, "oom_score_adj", 0, 1000) || !check_range(plan, "cpu_cfs_period", 1000, 1000000) ||
        !check_range(plan, "memory_hard_limit", task->memory_mb, INT32_MAX) ||
        !check_range(plan, "pids_limit", 1, most_pids > 0 ? most_pids : INT32_MAX))
        return false;
    int64_t pids = orch_get_int(task->config, "pids_limit") ?: most_pids;
    if (pids > 0)
        set_limit(plan, "PidsLimit", pids);

    int64_t hard_mb = MAX(orch_get_int(task->config, "memory_hard_limit"), task->memory_max_mb);
    if (hard_mb > 0 || task->memory_max_mb < 0)
        set_limit(plan, "MemoryReservation", task->memory_mb << 20);
    if (hard_mb > 0 || task->memory_max_mb == 0) {
        set_limit(plan, "Memory", MAX(hard_mb, task->memory_mb) << 20);
        set_limit(plan, "MemorySwap", MAX(hard_mb, task->memory_mb) << 20);
    }

    set_limit(plan, "CpuShares", orch_cgroups_cpu_share(1, task->cpu_mhz));
    if (task->cpu_set)
        json_object_set_new(plan->host, "CpusetCpus", json_string(task->cpu_set));
    if (orch_get_bool(task->config, "cpu_hard_limit")) {
        int64_t period_us = orch_get_int(task->config, "cpu_cfs_period") ?: 100000;
        int64_t quota_us = period_us * sysconf(_SC_NPROCESSORS_ONLN) * task->cpu_mhz / MAX(task->node_cpu_mhz, 1);
        set_limit(plan, "CpuPeriod", period_us);
        set_limit(plan, "CpuQuota", MAX(quota_us, 1000));
    }
    return true;
}

static bool plan_ulimits(Plan *plan)
{
    json_t *limits = json_array();
    json_object_set_new(plan->host, "Ulimits", limits);
    ORCH_EACH (item, orch_get(plan->task->config, "ulimit")) {
        char *end;
        const char *last = item->string;
        json_int_t soft = strtoll(last, &end, 10), hard = soft;
        if (end != last && *end == ':')
            hard = strtoll(last = end + 1, &end, 10);
        if (end == last || *end)
            return orch_fail(plan->call, ORCH_INVALID, "ulimit: %s must be a number or SOFT:HARD, not \"%s\"",
                             item->key, item->string);
        json_array_append_new(limits, json_pack("{ss sI sI}", "Name", item->key, "Soft", soft, "Hard", hard));
    }
    return true;
}

static bool covers(const OrchValue *list, const char *capability)
{
    ORCH_EACH (item, list)
        if (orch_capability_covers(item->string, capability))
            return true;
    return false;
}

static bool is_allowed(const Plan *plan, const char *capability)
{
    const OrchValue *allowed = orch_get(plan->driver->settings, "allow_caps");
    for (int number = 0; !allowed && orch_capability_name(number); number++)
        if (ORCH_DEFAULT_CAPABILITIES & ORCH_CAPABILITY(number) &&
            orch_capability_covers(orch_capability_name(number), capability))
            return true;
    return covers(allowed, capability);
}

static void add_default_capabilities(const Plan *plan, const OrchValue *dropped, json_t *add)
{
    for (int number = 0; orch_capability_name(number); number++) {
        ORCH_AUTO_FREE char *name = orch_format("%s", orch_capability_name(number));
        for (char *at = name; *at; at++)
            *at = (char)toupper(*at);
        if (ORCH_DEFAULT_CAPABILITIES & ORCH_CAPABILITY(number) && is_allowed(plan, name) && !covers(dropped, name))
            json_array_append_new(add, json_string(name));
    }
}

static bool plan_capabilities(Plan *plan)
{
    const OrchValue *added = orch_get(plan->task->config, "cap_add");
    const OrchValue *dropped = orch_get(plan->task->config, "cap_drop");
    ORCH_EACH (item, added)
        if (!is_allowed(plan, item->string))
            return orch_fail(plan->call, ORCH_DENIED,
                             "cap_add: the operator has not put \"%s\" in the docker plugin's allow_caps",
                             item->string);
    /* The engine checks the names in both lists, and an addition outweighs a drop. */
    json_t *add = orch_json_from_value(added) ?: json_array(), *drop = orch_json_from_value(dropped) ?: json_array();
    if (!covers(added, "all")) {
        json_array_append_new(drop, json_string("ALL"));
        add_default_capabilities(plan, dropped, add);
    }
    json_object_set_new(plan->host, "CapAdd", add);
    json_object_set_new(plan->host, "CapDrop", drop);
    return true;
}

/* Docker wants a seccomp profile itself, where the user names its file. Podman opens the file. */
static bool plan_security(Plan *plan)
{
    json_t *options = json_array();
    json_object_set_new(plan->host, "SecurityOpt", options);
    ORCH_EACH (item, orch_get(plan->task->config, "security_opt")) {
        const char *file = orch_skip_prefix(item->string, "seccomp=") ?: orch_skip_prefix(item->string, "seccomp:");
        if (!file || orch_equal(file, "unconfined") || *file == '{') {
            json_array_append_new(options, orch_json_from_value(item));
            continue;
        }
        bool anywhere = orch_get_bool(orch_get(plan->driver->settings, "volumes"), "enabled");
        ORCH_AUTO_FREE char *path = resolve_path(plan->call, plan->task, plan->task->task_dir, file, anywhere);
        if (!path)
            return false;
        ORCH_AUTO_CLOSE int fd = orch_open_without_links(path, false);
        ORCH_AUTO_FREE char *opened = orch_format("/proc/self/fd/%d", fd);
        struct stat status;
        bool is_file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
        json_auto_t *profile = is_file ? json_load_file(opened, 0, NULL) : NULL;
        if (!profile)
            return orch_fail(plan->call, ORCH_INVALID, "security_opt: %s is not a file of JSON", file);
        ORCH_AUTO_FREE char *text = plan->driver->engine.is_podman ? pin_source(plan, path, false)
                                                                   : orch_allocated(json_dumps(profile, JSON_COMPACT));
        if (!text)
            return false;
        json_array_append_new(options, json_sprintf("seccomp=%s", text));
    }
    return true;
}

static bool check_allowed(const Plan *plan)
{
    static const char *const modes[] = {"pid_mode", "ipc_mode", "uts_mode", "userns_mode"};
    const OrchValue *config = plan->task->config, *settings = plan->driver->settings;
    const char *wanted = orch_get_bool(config, "privileged") ? "privileged" : NULL;
    for (size_t i = 0; i < ORCH_COUNT_OF(modes) && !wanted; i++) {
        const char *mode = orch_get_nonempty(config, modes[i]);
        if (mode && !orch_equal(mode, "private") && !orch_equal(mode, "none"))
            wanted = modes[i];
    }
    if (wanted && !orch_get_bool(settings, "allow_privileged"))
        return orch_fail(plan->call, ORCH_DENIED, "%s: the operator has not set allow_privileged in the docker plugin",
                         wanted);
    const char *runtime = orch_get_nonempty(config, "runtime");
    const OrchValue *runtimes = orch_get(settings, "allow_runtimes");
    if (runtime &&
        !(runtimes ? orch_is_listed(runtime, runtimes) : orch_equal(runtime, "runc") || orch_equal(runtime, "nvidia")))
        return orch_fail(plan->call, ORCH_DENIED,
                         "runtime: the operator has not put \"%s\" in the docker plugin's allow_runtimes", runtime);
    return true;
}

bool plan_container(Plan *plan)
{
    static const char *const idle_keys[] = {"container_exists_attempts", "isolation"};
    const OrchValue *config = plan->task->config;
    ORCH_AUTO_FREE char *reference = image_reference(plan->call, orch_get_string(config, "image"));
    if (!reference || !check_allowed(plan))
        return false;
    for (size_t i = 0; i < ORCH_COUNT_OF(idle_keys); i++) {
        ORCH_AUTO_FREE char *warning = orch_format("The key %s has no effect in orch", idle_keys[i]);
        if (orch_get(config, idle_keys[i]))
            plan->call->progress(plan->call, warning);
    }
    plan->host = json_object();
    json_object_set_new(plan->body, "HostConfig", plan->host);
    json_object_set_new(plan->body, "Image", json_string(reference));
    for (size_t i = 0; i < ORCH_COUNT_OF(plain_keys); i++) {
        const OrchValue *value = orch_get(config, plain_keys[i].key);
        if (value && !orch_equal(value->string, ""))
            json_object_set_new(plain_keys[i].of_host ? plan->host : plan->body, plain_keys[i].field,
                                orch_json_from_value(value));
    }
    plan_process(plan);
    plan_labels(plan);
    plan_logging(plan);
    return plan_limits(plan) && plan_ulimits(plan) && plan_capabilities(plan) && plan_security(plan) &&
           plan_mounts(plan) && plan_network(plan);
}
