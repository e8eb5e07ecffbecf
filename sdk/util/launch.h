/* What both kinds of sandbox do to have the host run their launcher. */
#pragma once

#include "orch/process.h"
#include "orch/util/cgroups.h"

typedef struct {
    const OrchHost *host;
    const OrchTask *task;
    char *path;            /* of the launcher */
    OrchStrings args, env; /* see launcher/options.h; the arguments lack "--" and the command */
    const char *network_namespace;
    int32_t oom_score_adj;
} Launch;

void launch_free(Launch *launch);
#define AUTO_LAUNCH __attribute__((cleanup(launch_free)))

void launch_add_number(Launch *launch, const char *name, uint64_t number);
void launch_add_mount(Launch *launch, const char *kind, const char *source, const char *target);
void launch_add_device(Launch *launch, const OrchDeviceNode *node);
/* The cgroups are the run's, and were made with defer_cpu_share. */
bool launch_start(Launch *launch, OrchCall *call, const OrchStrings *cgroups, const char *const *argv);
/* Runs a command in the namespaces and cgroups of the running task. */
bool launch_exec(Launch *launch, OrchCall *call, const OrchCommand *command, int *exit_code);
