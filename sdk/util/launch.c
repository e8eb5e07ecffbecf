/* Has the host run a sandbox's launcher. */
#include "util/launch.h"

#include <inttypes.h>

void launch_free(Launch *launch)
{
    free(launch->path);
    orch_strings_free(&launch->args);
    orch_strings_free(&launch->env);
}

void launch_add_number(Launch *launch, const char *name, uint64_t number)
{
    orch_strings_add(&launch->args, "%s", name);
    orch_strings_add(&launch->args, "%" PRIu64, number);
}

void launch_add_mount(Launch *launch, const char *kind, const char *source, const char *target)
{
    orch_strings_add_pair(&launch->args, "--mount", kind);
    orch_strings_add_pair(&launch->args, source, target);
}

void launch_add_device(Launch *launch, const OrchDeviceNode *node)
{
    orch_strings_add(&launch->args, "--device");
    orch_strings_add_pair(&launch->args, node->host_path, node->task_path);
}

/* It points into `all`, which starts empty. */
static OrchProcess describe(const Launch *launch, const OrchStrings *cgroups, const char *const *argv, OrchStrings *all)
{
    orch_strings_add(all, "%s", basename(launch->path));
    for (size_t i = 0; i < launch->args.count; i++)
        orch_strings_add(all, "%s", launch->args.items[i]);
    for (orch_strings_add(all, "--"); *argv; argv++)
        orch_strings_add(all, "%s", *argv);
    return (OrchProcess){
        .size = sizeof(OrchProcess),
        .program = launch->path,
        .argv = (const char *const *)all->items,
        .env = (const char *const *)launch->env.items,
        .network_namespace = launch->network_namespace,
        .cgroups = (const char *const *)cgroups->items,
        .oom_score_adj = launch->oom_score_adj,
        .launcher = true,
    };
}

bool launch_start(Launch *launch, OrchCall *call, const OrchStrings *cgroups, const char *const *argv)
{
    ORCH_AUTO_STRINGS OrchStrings all = {0};
    orch_strings_add(&launch->args, "--cpu-share");
    if (!orch_cgroups_add_cpu_share(call, launch->task, cgroups, &launch->args))
        return false;
    OrchProcess process = describe(launch, cgroups, argv, &all);
    return launch->host->processes->start(launch->host, call, launch->task, &process);
}

bool launch_exec(Launch *launch, OrchCall *call, const OrchCommand *command, int *exit_code)
{
    const OrchHost *host = launch->host;
    ORCH_AUTO_STRINGS OrchStrings all = {0}, cgroups = {0};
    OrchRunStatus status = {.size = sizeof status};
    if (!host->processes->inspect(host, call, launch->task->run_id, &status) ||
        !orch_cgroups_find(host, call, launch->task->run_id, &cgroups))
        return false;
    if (status.state != ORCH_RUN_RUNNING || status.pid == 0)
        return orch_fail(call, ORCH_NOT_FOUND, "the task is not running");
    launch_add_number(launch, "--join", (uint64_t)status.pid);
    OrchProcess process = describe(launch, &cgroups, command->argv, &all);
    return host->processes->exec(host, call, launch->task, &process, command, exit_code);
}
