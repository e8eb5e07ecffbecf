/* Describes a task's sandbox to the launcher, and has the host supervise that. */
#include "orch/util/sandbox.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "orch/process.h"
#include "orch/util/cgroups.h"
#include "util/launcher/options.h"

enum {
    LAUNCHER_PROCESSES = 2,
};

static const char *const default_root[] = {
    "/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin", "/usr"};

static char *launcher_path(const OrchHost *host, const char *name)
{
    return orch_format("%s/%s", host->plugin_dir, name);
}

bool orch_sandbox_probe(const OrchHost *host, OrchCall *call, const char *launcher, int *cgroup_version)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[2] = {{0}};
    if (geteuid() != 0 || syscall(SYS_capget, &header, held) != 0 || !(held[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)))
        return orch_fail(call, ORCH_UNAVAILABLE, "it needs an agent that runs as root, with CAP_SYS_ADMIN");
    ORCH_AUTO_FREE char *path = launcher_path(host, launcher);
    if (access(path, X_OK) != 0)
        return orch_fail(call, ORCH_UNAVAILABLE, "cannot run %s: %s", path, strerror(errno));
    return orch_cgroups_probe(host, call, cgroup_version);
}

static void add_mount(OrchStrings *args, const char *kind, const char *source, const char *target)
{
    orch_strings_add_pair(args, "--mount", kind);
    orch_strings_add_pair(args, source, target);
}

static bool describe_volumes(OrchCall *call, const OrchMount *const *mounts, OrchStrings *args)
{
    for (const OrchMount *const *each = mounts; each && *each; each++) {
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

static bool describe_root(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                          OrchStrings *args)
{
    orch_strings_add_pair(args, "--root", task->task_dir);
    if (!sandbox->host_pids)
        orch_strings_add_pair(args, "--private", "pid");
    if (!sandbox->host_ipc)
        orch_strings_add_pair(args, "--private", "ipc");
    if (task->hostname)
        orch_strings_add_pair(args, "--hostname", task->hostname);
    if (sandbox->no_pivot_root)
        orch_strings_add(args, "--no-pivot");

    const OrchValue *chroot_env = orch_get(host->node_settings, "chroot_env");
    ORCH_EACH (entry, chroot_env)
        add_mount(args, "system", entry->key, entry->string);
    for (size_t i = 0; !chroot_env && i < ORCH_COUNT_OF(default_root); i++)
        add_mount(args, "system", default_root[i], default_root[i]);
    add_mount(args, "rw", task->alloc_dir, "/alloc");
    if (sandbox->hosts)
        add_mount(args, "ro", sandbox->hosts, "/etc/hosts");
    if (sandbox->resolv_conf || task->resolv_conf)
        add_mount(args, "ro", sandbox->resolv_conf ?: task->resolv_conf, "/etc/resolv.conf");
    return describe_volumes(call, task->mounts, args) && describe_volumes(call, sandbox->mounts, args);
}

/* What the task only inherited from the agent would describe the wrong user, and folders that it cannot see. */
static void describe_env(const OrchTask *task, const OrchUser *user, OrchStrings *env)
{
    const char *const own[][2] = {
        {"USER", user->name}, {"LOGNAME", user->name}, {"HOME", "/local"}, {"TMPDIR", "/tmp"}};
    bool from_job[sizeof own / sizeof *own] = {false};
    for (const char *const *variable = task->env; *variable; variable++) {
        bool is_inherited = false;
        for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
            size_t length = strlen(own[i][0]);
            if (strncmp(*variable, own[i][0], length) != 0 || (*variable)[length] != '=')
                continue;
            const char *agents = getenv(own[i][0]);
            is_inherited = agents && strcmp(agents, *variable + length + 1) == 0;
            from_job[i] = !is_inherited;
        }
        if (!is_inherited)
            orch_strings_add(env, LAUNCHER_ENV_PREFIX "%s", *variable);
    }
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (!from_job[i])
            orch_strings_add(env, LAUNCHER_ENV_PREFIX "%s=%s", own[i][0], own[i][1]);
}

static void add_number(OrchStrings *args, const char *name, uint64_t number)
{
    orch_strings_add(args, "%s", name);
    orch_strings_add(args, "%" PRIu64, number);
}

/* The options that a task shares with the commands run beside it, and then the command. */
static void describe_command(const OrchSandbox *sandbox, const char *const *argv, OrchStrings *args)
{
    orch_strings_add_pair(args, "--work-dir", sandbox->work_dir ?: "/");
    add_number(args, "--uid", sandbox->user->uid);
    add_number(args, "--gid", sandbox->user->gid);
    for (int i = 0; i < sandbox->user->group_count; i++)
        add_number(args, "--group", sandbox->user->groups[i]);
    add_number(args, "--capabilities", sandbox->capabilities);
    orch_strings_add(args, "--");
    for (; *argv; argv++)
        orch_strings_add(args, "%s", *argv);
}

static OrchProcess launcher_process(const char *path, const OrchTask *task, const OrchStrings *args,
                                    const OrchStrings *env, const OrchStrings *cgroups)
{
    return (OrchProcess){
        .size = sizeof(OrchProcess),
        .program = path,
        .argv = (const char *const *)args->items,
        .env = (const char *const *)env->items,
        .network_namespace = task->network_namespace,
        .cgroups = (const char *const *)cgroups->items,
        .launcher = true,
    };
}

bool orch_sandbox_start(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                        const char *const *argv)
{
    ORCH_AUTO_STRINGS OrchStrings args = {0}, env = {0}, cgroups = {0};
    const OrchCgroupLimits limits = {.pids = sandbox->pids_limit ? sandbox->pids_limit + LAUNCHER_PROCESSES : 0,
                                     .defer_cpu_share = true};
    orch_strings_add(&args, "%s", sandbox->launcher);
    if (!describe_root(host, call, task, sandbox, &args) || !orch_cgroups_make(host, call, task, &limits, &cgroups))
        return false;
    orch_strings_add(&args, "--cpu-share");
    if (!orch_cgroups_add_cpu_share(call, task, &cgroups, &args))
        return false;
    describe_command(sandbox, argv, &args);
    describe_env(task, sandbox->user, &env);
    ORCH_AUTO_FREE char *path = launcher_path(host, sandbox->launcher);
    OrchProcess process = launcher_process(path, task, &args, &env, &cgroups);
    return host->processes->start(host, call, task, &process);
}

bool orch_sandbox_exec(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                       const OrchCommand *command, int *exit_code)
{
    ORCH_AUTO_STRINGS OrchStrings args = {0}, env = {0}, cgroups = {0};
    OrchRunStatus status = {.size = sizeof status};
    if (!host->processes->inspect(host, call, task->run_id, &status) ||
        !orch_cgroups_find(host, call, task->run_id, &cgroups))
        return false;
    if (status.state != ORCH_RUN_RUNNING || status.pid == 0)
        return orch_fail(call, ORCH_NOT_FOUND, "the task is not running");
    orch_strings_add(&args, "%s", sandbox->launcher);
    add_number(&args, "--join", (uint64_t)status.pid);
    describe_command(sandbox, command->argv, &args);
    describe_env(task, sandbox->user, &env);
    ORCH_AUTO_FREE char *path = launcher_path(host, sandbox->launcher);
    OrchProcess process = launcher_process(path, task, &args, &env, &cgroups);
    return host->processes->exec(host, call, task, &process, command, exit_code);
}
