/* The jail driver: runs a script in the SDK's sandbox, within the task's limits, as the task's user, and with an
 * /etc/hosts and resolver settings of its own. It has no `create`, so `self` is the OrchHost throughout. */
#include <orch/util/cgroups.h>
#include <orch/util/etc.h>
#include <orch/util/sandbox.h>

#define LAUNCHER "jail-launcher"

static const OrchField *const task_schema[] = {
    ORCH_FIELD("script", ORCH_FIELD_STRING, .required = true, .help = "The shell commands to run."),
    ORCH_FIELD("extra_hosts", ORCH_FIELD_STRINGS, .help = "Entries for /etc/hosts, each NAME:ADDRESS."),
    ORCH_FIELD("dns_servers", ORCH_FIELD_STRINGS, .help = "Name servers, in place of the group's or the node's."),
    NULL,
};

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)facts;
    int cgroup_version;
    return orch_sandbox_probe(self, call, LAUNCHER, &cgroup_version);
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    OrchUser user;
    if (!orch_user_find(call, task->user ? task->user : "nobody", &user) ||
        !orch_user_check_denylist(self, call, &user))
        return false;
    ORCH_AUTO_FREE char *hosts = orch_etc_hosts(self, call, task, orch_get(task->config, "extra_hosts"));
    if (!hosts)
        return false;
    ORCH_AUTO_FREE char *resolv_conf =
        orch_etc_resolv_conf(self, call, task, orch_get(task->config, "dns_servers"), NULL, NULL);
    const OrchSandbox sandbox = {.launcher = LAUNCHER, .user = &user, .hosts = hosts, .resolv_conf = resolv_conf};
    const char *const argv[] = {"/bin/sh", "-c", orch_get_string(task->config, "script"), NULL};
    return resolv_conf && orch_sandbox_start(self, call, task, &sandbox, argv);
}

static bool inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    return orch_run_inspect(self, call, run_id, status);
}

static bool remove_run(void *self, OrchCall *call, const char *run_id)
{
    return orch_etc_remove(self, call, run_id) && orch_run_remove(self, call, run_id);
}

static bool list(void *self, OrchCall *call, OrchRuns *runs)
{
    return orch_run_list(self, call, runs);
}

static bool stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    return orch_cgroups_stats(self, call, run_id, usage);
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
    if (orch_equal(id, ORCH_DRIVER))
        return &driver;
    return orch_equal(id, ORCH_STATS) ? &meter : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "jail",
    .version = "1.0.0",
    .summary = "Runs a script in a sandbox, with its own /etc/hosts.",
    .interface = find_interface,
};
