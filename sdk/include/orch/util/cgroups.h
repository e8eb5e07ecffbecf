/* A run's cgroups, on version 1 or 2: limits, usage and kills for lack of memory.
 *
 * They go beneath the client's cgroup_parent, else beneath the agent's own cgroup, or in orch.slice if that is a
 * systemd unit's on version 2. Their folders are recorded in OrchHost.data_dir before they are made, so that an agent
 * that has crashed, or comes back in another cgroup, still finds them. `folders` starts empty, and suits
 * OrchProcess.cgroups. */
#pragma once

#include "orch/abilities.h"
#include "orch/util/text.h"

ORCH_BEGIN_C

/* Memory, cores and the share of the CPUs come from the task. A zeroed one adds nothing to those. */
typedef struct OrchCgroupLimits {
    int64_t pids; /* Processes and threads; 0 for no limit. */
    /* Starts with the largest share of the CPUs: on a busy node, a small one would draw a launcher's few milliseconds
     * of work out to a second. The launcher then sets the task's own: see orch_cgroups_add_cpu_share. */
    bool defer_cpu_share;
    int64_t cpu_period_us, cpu_quota_us; /* A ceiling: so much processor time in each period. */
    /* It may use only these devices, and the usual ones such as /dev/null. */
    bool limits_devices;
    const OrchDeviceNode *devices;
    size_t device_count;
} OrchCgroupLimits;

/* For a driver's probe: fails, with what to do, unless the agent can make them. Changes nothing. */
bool orch_cgroups_probe(const OrchHost *host, OrchCall *call, int *version);
/* Makes them, unless the run has them already, and gives their folders. */
bool orch_cgroups_make(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchCgroupLimits *limits,
                       OrchStrings *folders);
/* Instead, for a run with no limits: only the cgroup of version 2 that orch/driver.h asks for, by which the agent knows
 * an isolated task's connections. It gives no folder where the agent may not make one. */
bool orch_cgroups_make_marker(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders);
/* Gives no folders for a run that has none. */
bool orch_cgroups_find(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders);
/* Kills whatever is in them first. Succeeds if there are none. */
bool orch_cgroups_remove(const OrchHost *host, OrchCall *call, const char *run_id);
/* The runs that have them. */
void orch_cgroups_list(const OrchHost *host, OrchRuns *runs);

/* For OrchStats.stats. */
bool orch_cgroups_stats(const OrchHost *host, OrchCall *call, const char *run_id, OrchUsage *usage);
/* Whether the kernel has killed any process in them for lack of memory. */
bool orch_cgroups_ran_out_of_memory(const OrchStrings *folders);

/* What cpu.shares (version 1) or cpu.weight (version 2) is for a task with this much CPU. */
int64_t orch_cgroups_cpu_share(int version, int64_t cpu_mhz);
/* Adds two strings to a launcher's arguments: that file of the task's, and what to write to it. */
bool orch_cgroups_add_cpu_share(OrchCall *call, const OrchTask *task, const OrchStrings *folders, OrchStrings *args);

/* OrchDriver's inspect, remove and list, for a run that is a supervised process in such cgroups. Inspect reports a kill
 * for lack of memory, and kills what is left of a run that is lost. */
bool orch_run_inspect(const OrchHost *host, OrchCall *call, const char *run_id, OrchRunStatus *status);
bool orch_run_remove(const OrchHost *host, OrchCall *call, const char *run_id);
bool orch_run_list(const OrchHost *host, OrchCall *call, OrchRuns *runs);

ORCH_END_C
