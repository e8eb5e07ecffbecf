/* Describes a task's container to the engine: its command, limits and privileges. */
#include <ctype.h>
#include <fnmatch.h>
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
    json_object_set_new(plan->body, "Cmd", orch_json_strings((const char *const *)plan->container.command.items));
    json_object_set_new(plan->body, "Env", orch_json_strings((const char *const *)plan->container.env.items));
    if (task->user)
        json_object_set_new(plan->body, "User", json_string_nocheck(task->user));
    if (orch_get_bool(orch_get(task->config, "healthchecks"), "disable"))
        json_object_set_new(plan->body, "Healthcheck", json_pack("{s[s]}", "Test", "NONE"));
}

static void plan_limits(Plan *plan)
{
    const OrchContainer *container = &plan->container;
    const struct {
        const char *field;
        int64_t value;
    } limits[] = {
        {"PidsLimit", container->pids},
        {"MemoryReservation", container->memory_soft_mb << 20},
        {"Memory", container->memory_mb << 20},
        {"MemorySwap", container->memory_mb << 20},
        {"CpuShares", orch_cgroups_cpu_share(1, plan->task->cpu_mhz)},
        {"CpuPeriod", container->cpu_period_us},
        {"CpuQuota", container->cpu_quota_us},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(limits); i++)
        if (limits[i].value)
            json_object_set_new(plan->host, limits[i].field, json_integer(limits[i].value));
    if (container->cpu_set)
        json_object_set_new(plan->host, "CpusetCpus", json_string(container->cpu_set));
    json_t *ulimits = json_array();
    json_object_set_new(plan->host, "Ulimits", ulimits);
    for (const OrchUlimit *each = container->ulimits; each < container->ulimits + container->ulimit_count; each++)
        json_array_append_new(ulimits, json_pack("{ss sI sI}", "Name", each->name, "Soft", (json_int_t)each->soft,
                                                 "Hard", (json_int_t)each->hard));
}

/* An old engine refuses the names of new capabilities, so all are asked for by that word. */
static void plan_capabilities(Plan *plan)
{
    const OrchValue *config = plan->task->config;
    bool has_all = false;
    ORCH_EACH (item, orch_get(config, "cap_add"))
        has_all |= orch_capability_covers(item->string, "all");
    json_t *add = has_all ? json_pack("[s]", "ALL") : json_array();
    for (int number = 0; !has_all && orch_capability_name(number); number++) {
        ORCH_AUTO_FREE char *name = orch_format("%s", orch_capability_name(number));
        for (char *at = name; *at; at++)
            *at = (char)toupper(*at);
        if (plan->container.capabilities & ORCH_CAPABILITY(number))
            json_array_append_new(add, json_string(name));
    }
    json_object_set_new(plan->host, "CapAdd", add);
    json_object_set_new(plan->host, "CapDrop",
                        has_all ? orch_json_from_value(orch_get(config, "cap_drop")) ?: json_array()
                                : json_pack("[s]", "ALL"));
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
        ORCH_AUTO_FREE char *path = orch_container_path(plan->call, &plan->container, file);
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

static bool check_runtime(const Plan *plan)
{
    const OrchValue *config = plan->task->config, *settings = plan->driver->settings;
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
    if (!reference || !check_runtime(plan) ||
        !orch_container_decode(plan->call, "docker", plan->driver->settings, plan->task, &plan->container))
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
    plan_limits(plan);
    plan_capabilities(plan);
    return plan_security(plan) && plan_mounts(plan) && plan_network(plan);
}
