/* The cgroups of one run. */
#include "orch/util/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "orch/process.h"
#include "util/devices.h"
#include "util/hierarchy.h"

#define RECORD_SUFFIX ".cgroups"
#define NS_PER_SECOND INT64_C(1000000000)

enum {
    MB_SHIFT = 20,
    LEAST_SHARES = 2,
    MOST_SHARES = 262144,
    MOST_WEIGHT = 10000,
    /* A weight is a share of this many MHz, so that it stays in proportion and 100 MHz is not the same as 1. */
    MHZ_PER_WEIGHT = 10,
    STAT_BYTES = 8192,
    OPEN_FOLDERS = 8,
    REMOVE_PAUSE_MICROSECONDS = 2000,
};

typedef struct {
    char text[PATH_MAX + 64];
} Path;

static Path record_path(const OrchHost *host, const char *run_id)
{
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s" RECORD_SUFFIX, host->data_dir, run_id);
    return path;
}

static Path folder_of(const Hierarchy *hierarchy, Controller controller, const char *run_id)
{
    Path path;
    snprintf(path.text, sizeof path.text, "%s/orch-%s", hierarchy->parent[controller], run_id);
    return path;
}

static int64_t clamp(int64_t number, int64_t lowest, int64_t highest)
{
    return number < lowest ? lowest : number > highest ? highest : number;
}

static const char *share_file(int version)
{
    return version == 1 ? "cpu.shares" : "cpu.weight";
}

int64_t orch_cgroups_cpu_share(int version, int64_t cpu_mhz)
{
    return version == 1 ? clamp(cpu_mhz, LEAST_SHARES, MOST_SHARES) : clamp(cpu_mhz / MHZ_PER_WEIGHT, 1, MOST_WEIGHT);
}

static bool limit_memory(int version, const char *folder, const OrchTask *task)
{
    int64_t asked = task->memory_mb << MB_SHIFT,
            hard = task->memory_max_mb > 0 ? task->memory_max_mb << MB_SHIFT : asked;
    if (task->memory_max_mb &&
        !cgroup_write(folder, version == 1 ? "memory.soft_limit_in_bytes" : "memory.low", "%" PRId64, asked))
        return false;
    if (task->memory_max_mb < 0)
        return true;
    if (!cgroup_write(folder, version == 1 ? "memory.limit_in_bytes" : "memory.max", "%" PRId64, hard))
        return false;
    /* Swap would be a way around the limit. Kernels that do not count it lack the file. */
    return (version == 1 ? cgroup_write(folder, "memory.swappiness", "0")
                         : cgroup_write(folder, "memory.swap.max", "0")) ||
           errno == ENOENT;
}

static bool limit_cpu(int version, const char *folder, const OrchTask *task, const OrchCgroupLimits *limits)
{
    int64_t share = orch_cgroups_cpu_share(version, limits->defer_cpu_share ? INT64_MAX : task->cpu_mhz);
    if (!cgroup_write(folder, share_file(version), "%" PRId64, share))
        return false;
    if (!limits->cpu_quota_us)
        return true;
    if (version == 2)
        return cgroup_write(folder, "cpu.max", "%" PRId64 " %" PRId64, limits->cpu_quota_us, limits->cpu_period_us);
    return cgroup_write(folder, "cpu.cfs_period_us", "%" PRId64, limits->cpu_period_us) &&
           cgroup_write(folder, "cpu.cfs_quota_us", "%" PRId64, limits->cpu_quota_us);
}

static bool limit(int version, Controller controller, const char *folder, const OrchTask *task,
                  const OrchCgroupLimits *limits)
{
    switch (controller) {
    case CONTROLLER_MEMORY:
        return limit_memory(version, folder, task);
    case CONTROLLER_CPU:
        return limit_cpu(version, folder, task, limits);
    case CONTROLLER_DEVICES:
        return cgroup_limit_devices(1, folder, limits->devices, limits->device_count);
    case CONTROLLER_PIDS:
        return limits->pids == 0 || cgroup_write(folder, "pids.max", "%" PRId64, limits->pids);
    case CONTROLLER_CPUSET:
        return version == 1 ? cgroup_inherit_cpuset(folder, task->cpu_set)
                            : cgroup_write(folder, "cpuset.cpus", "%s", task->cpu_set);
    default:
        return true;
    }
}

static bool write_record(const OrchHost *host, OrchCall *call, const char *run_id, const OrchStrings *folders)
{
    Path path = record_path(host, run_id);
    FILE *file = fopen(path.text, "we");
    for (size_t i = 0; file && i < folders->count; i++)
        fprintf(file, "%s\n", folders->items[i]);
    return (file && fclose(file) == 0) ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot write %s: %s", path.text, strerror(errno));
}

static bool is_used(const Hierarchy *hierarchy, Controller controller, const OrchTask *task,
                    const OrchCgroupLimits *limits)
{
    return hierarchy->parent[controller][0] && (controller != CONTROLLER_CPUSET || task->cpu_set) &&
           (controller != CONTROLLER_DEVICES || limits->limits_devices);
}

/* The last of a run's folders is its cgroup of version 2, if it has one. */
static bool limit_devices_by_program(OrchCall *call, const OrchStrings *folders, const OrchCgroupLimits *limits)
{
    const char *folder = folders->items[folders->count - 1];
    return cgroup_limit_devices(2, folder, limits->devices, limits->device_count) ||
           orch_fail_for_now(
               call, ORCH_UNAVAILABLE,
               "cannot limit the devices of the cgroup %s, which takes the controller \"devices\" or BPF: %s", folder,
               strerror(errno));
}

/* Adds the marker to the folders, if there can be one, records them all, and makes the marker. */
static bool record_with_marker(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders)
{
    char parent[PATH_MAX];
    bool has_marker = hierarchy_find_unified(host, parent);
    if (has_marker)
        orch_strings_add(folders, "%s/orch-%s", parent, run_id);
    if (!write_record(host, call, run_id, folders))
        return false;
    const char *marker = has_marker ? folders->items[folders->count - 1] : NULL;
    return !marker || mkdir(marker, 0755) == 0 || errno == EEXIST ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot set up the cgroup %s: %s", marker, strerror(errno));
}

bool orch_cgroups_make_marker(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders)
{
    return orch_cgroups_find(host, call, run_id, folders) &&
           (folders->count || record_with_marker(host, call, run_id, folders));
}

bool orch_cgroups_make(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchCgroupLimits *limits,
                       OrchStrings *folders)
{
    if (!orch_cgroups_find(host, call, task->run_id, folders))
        return false;
    if (folders->count)
        return true;
    AUTO_HIERARCHY Hierarchy hierarchy = {0};
    if (!hierarchy_find(host, call, &hierarchy) || !hierarchy_prepare(&hierarchy, call))
        return false;
    if (task->cpu_set && !is_used(&hierarchy, CONTROLLER_CPUSET, task, limits))
        return orch_fail(call, ORCH_UNAVAILABLE,
                         "the task asks for cores, but the agent has no cgroup controller \"cpuset\"");
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        Path folder = folder_of(&hierarchy, each, task->run_id);
        bool is_new = is_used(&hierarchy, each, task, limits);
        for (size_t i = 0; i < folders->count; i++)
            is_new &= strcmp(folders->items[i], folder.text) != 0;
        if (is_new)
            orch_strings_add(folders, "%s", folder.text);
    }
    /* Sockets know only their cgroup of version 2, so a hybrid host's tasks get one of those too. */
    if (hierarchy.version == 1 ? !record_with_marker(host, call, task->run_id, folders)
                               : !write_record(host, call, task->run_id, folders))
        return false;
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        Path folder = folder_of(&hierarchy, each, task->run_id);
        if (is_used(&hierarchy, each, task, limits) && !((mkdir(folder.text, 0755) == 0 || errno == EEXIST) &&
                                                         limit(hierarchy.version, each, folder.text, task, limits)))
            return orch_fail_for_now(call, ORCH_FAILED, "cannot set up the cgroup %s: %s", folder.text,
                                     strerror(errno));
    }
    return !limits->limits_devices || hierarchy.parent[CONTROLLER_DEVICES][0] ||
           limit_devices_by_program(call, folders, limits);
}

bool orch_cgroups_find(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders)
{
    Path path = record_path(host, run_id), line;
    FILE *file = fopen(path.text, "re");
    if (!file)
        return errno == ENOENT ||
               orch_fail_for_now(call, ORCH_FAILED, "cannot read %s: %s", path.text, strerror(errno));
    /* A line that was cut short would name some other cgroup. */
    while (fgets(line.text, sizeof line.text, file))
        if (strstr(line.text, run_id))
            orch_strings_add(folders, "%.*s", (int)strcspn(line.text, "\n"), line.text);
    fclose(file);
    return true;
}

bool orch_cgroups_add_cpu_share(OrchCall *call, const OrchTask *task, const OrchStrings *folders, OrchStrings *args)
{
    for (size_t i = 0; i < folders->count; i++) {
        for (int version = 1; version <= 2; version++) {
            Path file;
            snprintf(file.text, sizeof file.text, "%s/%s", folders->items[i], share_file(version));
            if (access(file.text, F_OK) != 0)
                continue;
            orch_strings_add(args, "%s", file.text);
            orch_strings_add(args, "%" PRId64, orch_cgroups_cpu_share(version, task->cpu_mhz));
            return true;
        }
    }
    return orch_fail_for_now(call, ORCH_FAILED, "the task's cgroup for the controller \"cpu\" is gone");
}

static void kill_process(const char *pid, const void *context)
{
    (void)context;
    kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
}

/* A privileged task may have made cgroups of its own. */
static int clear_cgroup(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file;
    if (kind == FTW_DP)
        cgroup_each_process(path, kill_process, NULL);
    if (kind == FTW_DP && place->level > 0)
        rmdir(path);
    return 0;
}

/* For a run whose record was wiped with the data folder: wherever this agent would have put its cgroups. */
static void guess_folders(const OrchHost *host, OrchCall *call, const char *run_id, OrchStrings *folders)
{
    AUTO_HIERARCHY Hierarchy hierarchy = {0};
    bool is_found = hierarchy_find(host, call, &hierarchy);
    for (Controller each = 0; is_found && each < CONTROLLER_COUNT; each++)
        if (hierarchy.parent[each][0])
            orch_strings_add(folders, "%s", folder_of(&hierarchy, each, run_id).text);
    char parent[PATH_MAX];
    if (hierarchy_find_unified(host, parent))
        orch_strings_add(folders, "%s/orch-%s", parent, run_id);
}

bool orch_cgroups_remove(const OrchHost *host, OrchCall *call, const char *run_id)
{
    ORCH_AUTO_STRINGS OrchStrings folders = {0};
    if (!orch_cgroups_find(host, call, run_id, &folders))
        return false;
    if (!folders.count)
        guess_folders(host, call, run_id, &folders);
    for (size_t i = 0; i < folders.count; i++) {
        while (access(folders.items[i], F_OK) == 0 && rmdir(folders.items[i]) != 0 && errno != ENOENT) {
            if (errno != EBUSY || call->cancelled(call))
                return orch_fail_for_now(call, ORCH_FAILED, "cannot remove the cgroup %s: %s", folders.items[i],
                                         strerror(errno));
            nftw(folders.items[i], clear_cgroup, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
            usleep(REMOVE_PAUSE_MICROSECONDS);
        }
    }
    Path path = record_path(host, run_id);
    return unlink(path.text) == 0 || errno == ENOENT ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", path.text, strerror(errno));
}

void orch_cgroups_list(const OrchHost *host, OrchRuns *runs)
{
    DIR *folder = opendir(host->data_dir);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char *suffix = strrchr(entry->d_name, '.');
        if (suffix && strcmp(suffix, RECORD_SUFFIX) == 0) {
            *suffix = '\0';
            runs->add(runs, entry->d_name);
        }
    }
    if (folder)
        closedir(folder);
}

/* The number after `key` in the file of that name, in whichever folder has it; with no key, the file's number; or -1.
 */
static int64_t read_stat(const OrchStrings *folders, const char *file, const char *key)
{
    char text[STAT_BYTES] = "\n", wanted[64];
    snprintf(wanted, sizeof wanted, key ? "\n%s " : "\n", key);
    for (size_t i = 0; i < folders->count; i++) {
        const char *found =
            cgroup_read(folders->items[i], file, text + 1, sizeof text - 1) ? strstr(text, wanted) : NULL;
        if (found)
            return strtoll(found + strlen(wanted), NULL, 10);
    }
    return -1;
}

/* A statistic of version 1, in units of `unit_1`, or else of version 2. */
static int64_t read_either_version(const OrchStrings *folders, const char *file_1, const char *key_1, int64_t unit_1,
                                   const char *file_2, const char *key_2, int64_t unit_2)
{
    int64_t number = read_stat(folders, file_1, key_1);
    if (number >= 0)
        return number * unit_1;
    number = read_stat(folders, file_2, key_2);
    return number >= 0 ? number * unit_2 : -1;
}

bool orch_cgroups_ran_out_of_memory(const OrchStrings *folders)
{
    return read_either_version(folders, "memory.oom_control", "oom_kill", 1, "memory.events", "oom_kill", 1) > 0;
}

static void measure(const OrchStrings *folders, OrchUsage *usage)
{
    int64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    usage->cpu_user_ns = read_either_version(folders, "cpuacct.stat", "user", tick_ns, "cpu.stat", "user_usec", 1000);
    usage->cpu_system_ns =
        read_either_version(folders, "cpuacct.stat", "system", tick_ns, "cpu.stat", "system_usec", 1000);
    usage->cpu_throttled_ns =
        read_either_version(folders, "cpu.stat", "throttled_time", 1, "cpu.stat", "throttled_usec", 1000);
    usage->cpu_throttled_periods = read_stat(folders, "cpu.stat", "nr_throttled");
    usage->memory_rss_bytes = read_either_version(folders, "memory.stat", "rss", 1, "memory.stat", "anon", 1);
    usage->memory_cache_bytes = read_either_version(folders, "memory.stat", "cache", 1, "memory.stat", "file", 1);
    usage->memory_swap_bytes = read_either_version(folders, "memory.stat", "swap", 1, "memory.swap.current", NULL, 1);
    usage->memory_usage_bytes =
        read_either_version(folders, "memory.usage_in_bytes", NULL, 1, "memory.current", NULL, 1);
    usage->memory_peak_bytes =
        read_either_version(folders, "memory.max_usage_in_bytes", NULL, 1, "memory.peak", NULL, 1);
}

bool orch_cgroups_stats(const OrchHost *host, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    ORCH_AUTO_STRINGS OrchStrings folders = {0};
    if (!orch_cgroups_find(host, call, run_id, &folders))
        return false;
    measure(&folders, usage);
    return folders.count > 0 || orch_fail(call, ORCH_NOT_FOUND, "there is no run %s", run_id);
}

bool orch_cgroups_probe(const OrchHost *host, OrchCall *call, int *version)
{
    AUTO_HIERARCHY Hierarchy hierarchy = {0};
    if (!hierarchy_find(host, call, &hierarchy))
        return false;
    *version = hierarchy.version;
    return true;
}

bool orch_run_inspect(const OrchHost *host, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    ORCH_AUTO_STRINGS OrchStrings folders = {0};
    if (!host->processes->inspect(host, call, run_id, status))
        return false;
    if (status->state == ORCH_RUN_LOST) /* With its supervisor gone, only the cgroup still knows every process. */
        return orch_cgroups_remove(host, call, run_id);
    if (status->state != ORCH_RUN_EXITED || status->exit_code == 0)
        return true;
    if (!orch_cgroups_find(host, call, run_id, &folders))
        return false;
    status->out_of_memory = orch_cgroups_ran_out_of_memory(&folders);
    return true;
}

bool orch_run_remove(const OrchHost *host, OrchCall *call, const char *run_id)
{
    return host->processes->remove(host, call, run_id) && orch_cgroups_remove(host, call, run_id);
}

/* A run's cgroups come before its process and go after it. */
bool orch_run_list(const OrchHost *host, OrchCall *call, OrchRuns *runs)
{
    orch_cgroups_list(host, runs);
    return host->processes->list(host, call, runs);
}
