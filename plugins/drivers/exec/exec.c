/* The exec driver: runs a command in the SDK's sandbox, which is namespaces and cgroups of its own, as an unprivileged
 * user. */
#include "orch/util/capabilities.h"
#include "orch/util/cgroups.h"
#include "orch/util/sandbox.h"
#include "orch/util/users.h"

#define LAUNCHER "orch-exec-launcher"

static const OrchField *const task_schema[] = {
    ORCH_FIELD("command", ORCH_FIELD_STRING, .required = true,
               .help = "The program to run, as the task's root has it."),
    ORCH_FIELD("args", ORCH_FIELD_STRINGS, .help = "Its arguments."),
    ORCH_FIELD("work_dir", ORCH_FIELD_STRING, .fallback = "/",
               .help = "An absolute path in the task's root to run in."),
    ORCH_FIELD("pid_mode", ORCH_FIELD_STRING, .help = "\"private\", or \"host\" to see the host's processes."),
    ORCH_FIELD("ipc_mode", ORCH_FIELD_STRING, .help = "\"private\", or \"host\" to share the host's IPC objects."),
    ORCH_FIELD("cap_add", ORCH_FIELD_STRINGS, .help = "Capabilities to add, from the operator's allow_caps."),
    ORCH_FIELD("cap_drop", ORCH_FIELD_STRINGS, .help = "Capabilities to drop, or \"all\"."),
    NULL,
};

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("default_pid_mode", ORCH_FIELD_STRING, .fallback = "private", .help = "For tasks that set no pid_mode."),
    ORCH_FIELD("default_ipc_mode", ORCH_FIELD_STRING, .fallback = "private", .help = "For tasks that set no ipc_mode."),
    ORCH_FIELD("no_pivot_root", ORCH_FIELD_BOOL,
               .help = "Use the weaker chroot, on a host that runs from an initramfs."),
    ORCH_FIELD("allow_caps", ORCH_FIELD_STRINGS, .help = "The capabilities that tasks may have."),
    ORCH_FIELD("pids_limit", ORCH_FIELD_INT, .fallback = "8192",
               .help = "Processes and threads for each task; 0 for no limit."),
    ORCH_DENIED_ID_FIELDS,
    NULL,
};

typedef struct {
    const OrchHost *host;
    const OrchValue *settings;
} Exec;

static bool check_mode(OrchCall *call, const OrchValue *map, const char *key)
{
    const char *mode = orch_get_string(map, key);
    return !mode || strcmp(mode, "private") == 0 || strcmp(mode, "host") == 0 ||
           orch_fail(call, ORCH_INVALID, "%s must be \"private\" or \"host\", not \"%s\"", key, mode);
}

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    uint64_t allowed;
    if (!check_mode(call, settings, "default_pid_mode") || !check_mode(call, settings, "default_ipc_mode") ||
        !orch_capabilities_read(call, settings, "allow_caps", &allowed) || !orch_denied_ids_validate(call, settings))
        return false;
    if (orch_get_int(settings, "pids_limit") < 0 || orch_get_int(settings, "pids_limit") > INT32_MAX)
        return orch_fail(call, ORCH_INVALID, "pids_limit must be a number of processes, or 0 for no limit");
    Exec *driver = *self = orch_allocated(malloc(sizeof *driver));
    *driver = (Exec){host, settings};
    return true;
}

static const OrchHost *host_of(const Exec *driver)
{
    return driver->host;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    int version;
    if (!orch_sandbox_probe(host_of(self), call, LAUNCHER, &version))
        return false;
    orch_attribute_int(facts, "driver.exec.cgroups.version", version, ORCH_PROBED, "/proc/self/mountinfo");
    return true;
}

static bool is_host_mode(const Exec *driver, const OrchTask *task, const char *key, const char *default_key)
{
    return orch_equal(orch_get_string(task->config, key) ?: orch_get_string(driver->settings, default_key), "host");
}

/* Checks the config against what the operator allows. The sandbox points to `user`. */
static bool describe_sandbox(const Exec *driver, OrchCall *call, const OrchTask *task, OrchUser *user,
                             OrchSandbox *sandbox)
{
    *sandbox = (OrchSandbox){
        .launcher = LAUNCHER,
        .user = user,
        .work_dir = orch_get_string(task->config, "work_dir"),
        .pids_limit = orch_get_int(driver->settings, "pids_limit"),
        .host_pids = is_host_mode(driver, task, "pid_mode", "default_pid_mode"),
        .host_ipc = is_host_mode(driver, task, "ipc_mode", "default_ipc_mode"),
        .no_pivot_root = orch_get_bool(driver->settings, "no_pivot_root"),
    };
    if (!check_mode(call, task->config, "pid_mode") || !check_mode(call, task->config, "ipc_mode"))
        return false;
    if (sandbox->work_dir[0] != '/')
        return orch_fail(call, ORCH_INVALID, "work_dir must be an absolute path, not \"%s\"", sandbox->work_dir);
    return orch_user_find(call, task->user ?: "nobody", user) && orch_user_check_denylist(driver->host, call, user) &&
           orch_user_check_ids(call, driver->settings, user) &&
           orch_capabilities_choose(call, "exec", driver->settings, task->config, user->uid == 0,
                                    &sandbox->capabilities);
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    ORCH_AUTO_STRINGS OrchStrings argv = {0};
    orch_strings_add(&argv, "%s", orch_get_string(task->config, "command"));
    ORCH_EACH (arg, orch_get(task->config, "args"))
        orch_strings_add(&argv, "%s", arg->string);
    OrchUser user;
    OrchSandbox sandbox;
    return describe_sandbox(self, call, task, &user, &sandbox) &&
           orch_sandbox_start(host_of(self), call, task, &sandbox, (const char *const *)argv.items);
}

static bool exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    OrchUser user;
    OrchSandbox sandbox;
    return describe_sandbox(self, call, task, &user, &sandbox) &&
           orch_sandbox_exec(host_of(self), call, task, &sandbox, command, exit_code);
}

static bool inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    return orch_run_inspect(host_of(self), call, run_id, status);
}

static bool remove_run(void *self, OrchCall *call, const char *run_id)
{
    return orch_run_remove(host_of(self), call, run_id);
}

static bool list(void *self, OrchCall *call, OrchRuns *runs)
{
    return orch_run_list(host_of(self), call, runs);
}

static bool stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    return orch_cgroups_stats(host_of(self), call, run_id, usage);
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = task_schema,
        .filesystem = ORCH_FILESYSTEM_CHROOT,
        .mounts_volumes = true,
        .joins_network_namespace = true,
        .supervised = true,
        .probe = probe,
        .start = start,
        .inspect = inspect,
        .remove = remove_run,
        .list = list,
    };
    static const OrchStats meter = {sizeof meter, stats};
    static const OrchExec executor = {sizeof executor, exec};
    if (strcmp(id, ORCH_DRIVER) == 0)
        return &driver;
    if (strcmp(id, ORCH_STATS) == 0)
        return &meter;
    return strcmp(id, ORCH_EXEC) == 0 ? &executor : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "exec",
    .version = PLUGIN_VERSION,
    .summary = "Runs a command in namespaces and cgroups of its own, as an unprivileged user.",
    .settings = settings_schema,
    .create = create,
    .destroy = free,
    .interface = find_interface,
};
