/* The cgroups of one run. Their paths are written down before they are made, so that an agent that has crashed, or
 * comes back in another cgroup, still finds them. */
#pragma once

#include "drivers/exec/words.h"
#include "orch/abilities.h"

/* Makes them with the task's limits, unless they exist, and gives their folders. */
bool cgroups_make(const OrchHost *host, OrchCall *call, const OrchTask *task, int64_t pids_limit, Words *folders);
/* Gives no folders for a run that has none. */
bool cgroups_find(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders);
/* Kills whatever is in them first. */
bool cgroups_remove(const OrchHost *host, OrchCall *call, const char *run_id);
void cgroups_list(const OrchHost *host, OrchRuns *runs);

bool cgroups_ran_out_of_memory(const Words *folders);
void cgroups_measure(const Words *folders, OrchUsage *usage);
