/* The exec driver: runs a command in namespaces and cgroups of its own, as an unprivileged user. The host supervises
 * its launcher, which does what must happen between fork and exec. */
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "drivers/exec/cgroups.h"
#include "drivers/exec/hierarchy.h"
#include "drivers/exec/privileges.h"
#include "drivers/users.h"
#include "orch/process.h"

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
    DENIED_ID_FIELDS,
    NULL,
};

static const char *const usual_root[] = {
    "/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/usr"};

typedef struct {
    const OrchHost *host;
    const OrchValue *settings;
    char launcher[PATH_MAX];
} Exec;

static bool check_mode(OrchCall *call, const OrchValue *map, const char *key)
{
    const char *mode = orch_get_string(map, key);
    return !mode || strcmp(mode, "private") == 0 || strcmp(mode, "host") == 0 ||
           orch_fail(call, ORCH_INVALID, "%s must be \"private\" or \"host\", not \"%s\"", key, mode);
}

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    if (!check_mode(call, settings, "default_pid_mode") || !check_mode(call, settings, "default_ipc_mode") ||
        !privileges_check_settings(call, settings))
        return false;
    if (orch_get_int(settings, "pids_limit") < 0 || orch_get_int(settings, "pids_limit") > INT32_MAX)
        return orch_fail(call, ORCH_INVALID, "pids_limit must be a number of processes, or 0 for no limit");
    Exec *driver = *self = malloc(sizeof *driver);
    if (!driver)
        return orch_fail(call, ORCH_FAILED, "out of memory");
    driver->host = host;
    driver->settings = settings;
    snprintf(driver->launcher, sizeof driver->launcher, "%s/orch-exec-launcher", host->plugin_dir);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const Exec *driver = self;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[2] = {{0}};
    if (geteuid() != 0 || syscall(SYS_capget, &header, held) != 0 || !(held[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)))
        return orch_fail(call, ORCH_UNAVAILABLE, "it needs an agent that runs as root, with CAP_SYS_ADMIN");
    if (access(driver->launcher, X_OK) != 0)
        return orch_fail(call, ORCH_UNAVAILABLE, "cannot run %s: %s", driver->launcher, strerror(errno));
    Hierarchy hierarchy;
    if (!hierarchy_find(driver->host, call, &hierarchy))
        return false;
    orch_attribute_int(facts, "driver.exec.cgroups.version", hierarchy.version, ORCH_PROBED, "/proc/self/mountinfo");
    return true;
}

static void add_option(Words *args, const char *name, const char *value)
{
    words_add(args, "%s", name);
    words_add(args, "%s", value);
}

static void add_mount(Words *args, const char *kind, const char *source, const char *target)
{
    add_option(args, "--mount", kind);
    add_option(args, source, target);
}

static bool describe_mounts(const Exec *driver, OrchCall *call, const OrchTask *task, Words *args)
{
    const OrchValue *chroot_env = orch_get(driver->host->node_settings, "chroot_env");
    ORCH_EACH (entry, chroot_env)
        add_mount(args, "system", entry->key, entry->string);
    for (size_t i = 0; !chroot_env && i < sizeof usual_root / sizeof *usual_root; i++)
        add_mount(args, "system", usual_root[i], usual_root[i]);
    add_mount(args, "rw", task->alloc_dir, "/alloc");
    if (task->resolv_conf)
        add_mount(args, "ro", task->resolv_conf, "/etc/resolv.conf");
    for (const OrchMount *const *each = task->mounts; each && *each; each++) {
        const OrchMount *mount = *each;
        if (strcmp(mount->propagation, "bidirectional") == 0)
            return orch_fail(call, ORCH_INVALID,
                             "%s: an exec task cannot mount anything, so propagation_mode cannot be \"bidirectional\"",
                             mount->task_path);
        if (!mount->task_path[strspn(mount->task_path, "/.")])
            return orch_fail(call, ORCH_INVALID, "a volume cannot be mounted on the task's root");
        char kind[sizeof "ro,slave"];
        snprintf(kind, sizeof kind, "%s%s", mount->read_only ? "ro" : "rw",
                 strcmp(mount->propagation, "private") == 0 ? "" : ",slave");
        add_mount(args, kind, mount->host_path, mount->task_path);
    }
    return true;
}

static bool describe_root(const Exec *driver, OrchCall *call, const OrchTask *task, Words *args)
{
    if (!check_mode(call, task->config, "pid_mode") || !check_mode(call, task->config, "ipc_mode"))
        return false;
    add_option(args, "--root", task->task_dir);
    if (strcmp(orch_get_string(task->config, "pid_mode") ?: orch_get_string(driver->settings, "default_pid_mode"),
               "private") == 0)
        add_option(args, "--private", "pid");
    if (strcmp(orch_get_string(task->config, "ipc_mode") ?: orch_get_string(driver->settings, "default_ipc_mode"),
               "private") == 0)
        add_option(args, "--private", "ipc");
    if (task->hostname)
        add_option(args, "--hostname", task->hostname);
    if (orch_get_bool(driver->settings, "no_pivot_root"))
        words_add(args, "--no-pivot");
    return describe_mounts(driver, call, task, args);
}

/* The options that a task shares with the commands run beside it, which end the launcher's own. */
static bool describe_surroundings(const Exec *driver, OrchCall *call, const OrchTask *task, Words *args, Words *env)
{
    const char *work_dir = orch_get_string(task->config, "work_dir");
    if (work_dir[0] != '/')
        return orch_fail(call, ORCH_INVALID, "work_dir must be an absolute path, not \"%s\"", work_dir);
    add_option(args, "--work-dir", work_dir);
    if (!privileges_describe(driver->host, driver->settings, call, task, args, env))
        return false;
    words_add(args, "--");
    return words_check(env, call);
}

static OrchProcess launcher_process(const Exec *driver, const OrchTask *task, const Words *args, const Words *env,
                                    const Words *cgroups)
{
    return (OrchProcess){
        .size = sizeof(OrchProcess),
        .program = driver->launcher,
        .argv = (const char *const *)args->items,
        .env = (const char *const *)env->items,
        .network_namespace = task->network_namespace,
        .cgroups = (const char *const *)cgroups->items,
        .launcher = true,
    };
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const Exec *driver = self;
    AUTO_WORDS Words args = {0}, env = {0}, cgroups = {0};
    words_add(&args, "orch-exec-launcher");
    if (!describe_root(driver, call, task, &args) || !cgroups_find(driver->host, call, task->run_id, &cgroups))
        return false;
    if (cgroups.count == 0 &&
        !cgroups_make(driver->host, call, task, orch_get_int(driver->settings, "pids_limit"), &cgroups))
        return false;
    if (!cgroups_describe_share(call, task, &cgroups, &args) || !describe_surroundings(driver, call, task, &args, &env))
        return false;
    words_add(&args, "%s", orch_get_string(task->config, "command"));
    ORCH_EACH (arg, orch_get(task->config, "args"))
        words_add(&args, "%s", arg->string);
    if (!words_check(&args, call))
        return false;
    OrchProcess process = launcher_process(driver, task, &args, &env, &cgroups);
    return driver->host->processes->start(driver->host, call, task, &process);
}

static bool inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    const OrchHost *host = ((const Exec *)self)->host;
    AUTO_WORDS Words cgroups = {0};
    if (!host->processes->inspect(host, call, run_id, status))
        return false;
    if (status->state == ORCH_RUN_LOST) /* With its supervisor gone, only the cgroup still knows every process. */
        return cgroups_remove(host, call, run_id);
    if (status->state != ORCH_RUN_EXITED || status->exit_code == 0)
        return true;
    if (!cgroups_find(host, call, run_id, &cgroups))
        return false;
    status->out_of_memory = cgroups_ran_out_of_memory(&cgroups);
    return true;
}

static bool remove_run(void *self, OrchCall *call, const char *run_id)
{
    const OrchHost *host = ((const Exec *)self)->host;
    return host->processes->remove(host, call, run_id) && cgroups_remove(host, call, run_id);
}

/* A run's cgroups come before its process and go after it. */
static bool list(void *self, OrchCall *call, OrchRuns *runs)
{
    const OrchHost *host = ((const Exec *)self)->host;
    cgroups_list(host, runs);
    return host->processes->list(host, call, runs);
}

static bool stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    AUTO_WORDS Words cgroups = {0};
    if (!cgroups_find(((const Exec *)self)->host, call, run_id, &cgroups))
        return false;
    cgroups_measure(&cgroups, usage);
    return cgroups.count > 0 || orch_fail(call, ORCH_NOT_FOUND, "there is no run %s", run_id);
}

static bool exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    const Exec *driver = self;
    const OrchHost *host = driver->host;
    AUTO_WORDS Words args = {0}, env = {0}, cgroups = {0};
    OrchRunStatus status = {.size = sizeof status};
    if (!host->processes->inspect(host, call, task->run_id, &status) ||
        !cgroups_find(host, call, task->run_id, &cgroups))
        return false;
    if (status.state != ORCH_RUN_RUNNING || status.pid == 0)
        return orch_fail(call, ORCH_NOT_FOUND, "the task is not running");
    words_add(&args, "orch-exec-launcher");
    words_add(&args, "--join");
    words_add(&args, "%d", status.pid);
    if (!describe_surroundings(driver, call, task, &args, &env))
        return false;
    for (const char *const *arg = command->argv; *arg; arg++)
        words_add(&args, "%s", *arg);
    OrchProcess process = launcher_process(driver, task, &args, &env, &cgroups);
    return words_check(&args, call) && host->processes->exec(host, call, task, &process, command, exit_code);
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
