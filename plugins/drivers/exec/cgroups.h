/* The cgroups of one run. Their paths are written down before they are made, so that an agent that has crashed, or
 * comes back in another cgroup, still finds them. */
#pragma once

#include "drivers/exec/words.h"
#include "orch/abilities.h"

/* Makes them with the task's limits, unless they exist, and gives their folders. Their share of the CPUs is the largest
 * at first: on a busy node, a small one would draw the launcher's few milliseconds of work out to a second. */
bool cgroups_make(const OrchHost *host, OrchCall *call, const OrchTask *task, int64_t pids_limit, Words *folders);
/* For a run with no limits: only a cgroup of version 2, by which the agent knows that its connections are an isolated
 * task's. It gives no folder where the agent may not make one. */
bool cgroups_make_marker(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders);
/* Adds the option with which the launcher sets the task's own share, just before it runs the task. */
bool cgroups_describe_share(OrchCall *call, const OrchTask *task, const Words *folders, Words *args);
/* Gives no folders for a run that has none. */
bool cgroups_find(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders);
/* Kills whatever is in them first. */
bool cgroups_remove(const OrchHost *host, OrchCall *call, const char *run_id);
void cgroups_list(const OrchHost *host, OrchRuns *runs);

bool cgroups_ran_out_of_memory(const Words *folders);
void cgroups_measure(const Words *folders, OrchUsage *usage);
