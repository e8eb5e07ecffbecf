/* Describes a task's sandbox to the launcher, and has the host supervise that. */
#include "orch/util/sandbox.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "util/devices.h"
#include "util/launch.h"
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

static bool describe_volumes(OrchCall *call, const OrchMount *const *mounts, Launch *launch)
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
        launch_add_mount(launch, kind, mount->host_path, mount->task_path);
    }
    return true;
}

static bool describe_root(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                          Launch *launch)
{
    OrchStrings *args = &launch->args;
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
        launch_add_mount(launch, "system", entry->key, entry->string);
    for (size_t i = 0; !chroot_env && i < ORCH_COUNT_OF(default_root); i++)
        launch_add_mount(launch, "system", default_root[i], default_root[i]);
    launch_add_mount(launch, "rw", task->alloc_dir, "/alloc");
    if (sandbox->hosts)
        launch_add_mount(launch, "ro", sandbox->hosts, "/etc/hosts");
    if (sandbox->resolv_conf || task->resolv_conf)
        launch_add_mount(launch, "ro", sandbox->resolv_conf ?: task->resolv_conf, "/etc/resolv.conf");
    return describe_volumes(call, task->mounts, launch) && describe_volumes(call, sandbox->mounts, launch);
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

/* What a task shares with the commands that are run beside it. */
static Launch describe_process(const OrchHost *host, const OrchTask *task, const OrchSandbox *sandbox)
{
    Launch launch = {host, task, launcher_path(host, sandbox->launcher), .network_namespace = task->network_namespace};
    orch_strings_add_pair(&launch.args, "--work-dir", sandbox->work_dir ?: "/");
    launch_add_number(&launch, "--uid", sandbox->user->uid);
    launch_add_number(&launch, "--gid", sandbox->user->gid);
    for (int i = 0; i < sandbox->user->group_count; i++)
        launch_add_number(&launch, "--group", sandbox->user->groups[i]);
    launch_add_number(&launch, "--capabilities", sandbox->capabilities);
    describe_env(task, sandbox->user, &launch.env);
    return launch;
}

bool orch_sandbox_start(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                        const char *const *argv)
{
    AUTO_LAUNCH Launch launch = describe_process(host, task, sandbox);
    ORCH_AUTO_STRINGS OrchStrings cgroups = {0};
    ORCH_AUTO_FREE OrchDeviceNode *devices = NULL;
    size_t count = 0;
    for (const OrchDeviceNode *const *node = orch_task_device_nodes(task); *node; node++) {
        devices = orch_allocated(reallocarray(devices, count + 1, sizeof *devices));
        devices[count++] = **node;
        launch_add_device(&launch, *node);
    }
    /* It can reach no node but those that the launcher makes, so rules add only their permissions. */
    const OrchCgroupLimits limits = {.pids = sandbox->pids_limit ? sandbox->pids_limit + LAUNCHER_PROCESSES : 0,
                                     .defer_cpu_share = true,
                                     .limits_devices = count > 0,
                                     .devices = devices,
                                     .device_count = count};
    return describe_root(host, call, task, sandbox, &launch) &&
           orch_cgroups_make(host, call, task, &limits, &cgroups) && launch_start(&launch, call, &cgroups, argv);
}

bool orch_sandbox_exec(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                       const OrchCommand *command, int *exit_code)
{
    AUTO_LAUNCH Launch launch = describe_process(host, task, sandbox);
    return launch_exec(&launch, call, command, exit_code);
}
