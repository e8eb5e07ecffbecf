/* The cgroups of one run. */
#include "drivers/exec/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/exec/hierarchy.h"

#define NOTE_SUFFIX ".cgroups"
#define NS_PER_SECOND INT64_C(1000000000)

enum {
    MB_SHIFT = 20,
    LEAST_SHARES = 2,
    MOST_SHARES = 262144,
    MOST_WEIGHT = 10000,
    /* A weight is a share of this many MHz, so that it stays in proportion and 100 MHz is not the same as 1. */
    MHZ_PER_WEIGHT = 10,
    LAUNCHER_PROCESSES = 2,
    STAT_BYTES = 8192,
    REMOVE_PAUSE_MICROSECONDS = 2000,
};

typedef struct {
    char text[PATH_MAX + 64];
} Path;

static Path note_path(const OrchHost *host, const char *run_id)
{
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s" NOTE_SUFFIX, host->data_dir, run_id);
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

static int64_t share_of(int version, int64_t cpu_mhz)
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

static bool limit(int version, Controller controller, const char *folder, const OrchTask *task, int64_t pids_limit)
{
    switch (controller) {
    case CONTROLLER_MEMORY:
        return limit_memory(version, folder, task);
    case CONTROLLER_CPU:
        return cgroup_write(folder, share_file(version), "%" PRId64, share_of(version, INT64_MAX));
    case CONTROLLER_PIDS:
        return pids_limit == 0 || cgroup_write(folder, "pids.max", "%" PRId64, pids_limit + LAUNCHER_PROCESSES);
    case CONTROLLER_CPUSET:
        return version == 1 ? cgroup_inherit_cpuset(folder, task->cpu_set)
                            : cgroup_write(folder, "cpuset.cpus", "%s", task->cpu_set);
    default:
        return true;
    }
}

static bool write_note(const OrchHost *host, OrchCall *call, const char *run_id, const Words *folders)
{
    Path path = note_path(host, run_id);
    FILE *file = fopen(path.text, "we");
    for (size_t i = 0; file && i < folders->count; i++)
        fprintf(file, "%s\n", folders->items[i]);
    return (file && fclose(file) == 0) ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot write %s: %s", path.text, strerror(errno));
}

static bool is_used(const Hierarchy *hierarchy, Controller controller, const OrchTask *task)
{
    return hierarchy->parent[controller][0] && (controller != CONTROLLER_CPUSET || task->cpu_set);
}

/* Adds the marker to the folders, if there can be one, notes them all, and makes the marker. */
static bool note_with_marker(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders)
{
    char parent[PATH_MAX];
    bool has_marker = hierarchy_find_unified(host, parent);
    if (has_marker)
        words_add(folders, "%s/orch-%s", parent, run_id);
    if (!words_check(folders, call) || !write_note(host, call, run_id, folders))
        return false;
    const char *marker = has_marker ? folders->items[folders->count - 1] : NULL;
    return !marker || mkdir(marker, 0755) == 0 || errno == EEXIST ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot set up the cgroup %s: %s", marker, strerror(errno));
}

bool cgroups_make_marker(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders)
{
    return cgroups_find(host, call, run_id, folders) &&
           (folders->count || note_with_marker(host, call, run_id, folders));
}

bool cgroups_make(const OrchHost *host, OrchCall *call, const OrchTask *task, int64_t pids_limit, Words *folders)
{
    Hierarchy hierarchy;
    if (!hierarchy_find(host, call, &hierarchy) || !hierarchy_prepare(&hierarchy, call))
        return false;
    if (task->cpu_set && !is_used(&hierarchy, CONTROLLER_CPUSET, task))
        return orch_fail(call, ORCH_UNAVAILABLE,
                         "the task asks for cores, but the agent has no cgroup controller \"cpuset\"");
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        Path folder = folder_of(&hierarchy, each, task->run_id);
        bool is_new = is_used(&hierarchy, each, task);
        for (size_t i = 0; i < folders->count; i++)
            is_new &= strcmp(folders->items[i], folder.text) != 0;
        if (is_new)
            words_add(folders, "%s", folder.text);
    }
    /* Sockets know only their cgroup of version 2, so a hybrid host's tasks get one of those too. */
    if (hierarchy.version == 1 ? !note_with_marker(host, call, task->run_id, folders)
                               : !words_check(folders, call) || !write_note(host, call, task->run_id, folders))
        return false;
    for (Controller each = 0; each < CONTROLLER_COUNT; each++) {
        Path folder = folder_of(&hierarchy, each, task->run_id);
        if (is_used(&hierarchy, each, task) && !((mkdir(folder.text, 0755) == 0 || errno == EEXIST) &&
                                                 limit(hierarchy.version, each, folder.text, task, pids_limit)))
            return orch_fail_for_now(call, ORCH_FAILED, "cannot set up the cgroup %s: %s", folder.text,
                                     strerror(errno));
    }
    return true;
}

bool cgroups_find(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders)
{
    Path path = note_path(host, run_id), line;
    FILE *file = fopen(path.text, "re");
    if (!file)
        return errno == ENOENT ||
               orch_fail_for_now(call, ORCH_FAILED, "cannot read %s: %s", path.text, strerror(errno));
    /* A line that was cut short would name some other cgroup. */
    while (fgets(line.text, sizeof line.text, file))
        if (strstr(line.text, run_id))
            words_add(folders, "%.*s", (int)strcspn(line.text, "\n"), line.text);
    fclose(file);
    return words_check(folders, call);
}

bool cgroups_describe_share(OrchCall *call, const OrchTask *task, const Words *folders, Words *args)
{
    for (size_t i = 0; i < folders->count; i++) {
        for (int version = 1; version <= 2; version++) {
            Path file;
            snprintf(file.text, sizeof file.text, "%s/%s", folders->items[i], share_file(version));
            if (access(file.text, F_OK) != 0)
                continue;
            words_add(args, "--cpu-share");
            words_add(args, "%s", file.text);
            words_add(args, "%" PRId64, share_of(version, task->cpu_mhz));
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

/* For a run whose note was wiped with the data folder: wherever this agent would have put its cgroups. */
static bool guess_folders(const OrchHost *host, OrchCall *call, const char *run_id, Words *folders)
{
    Hierarchy hierarchy;
    bool is_found = hierarchy_find(host, call, &hierarchy);
    for (Controller each = 0; is_found && each < CONTROLLER_COUNT; each++)
        if (hierarchy.parent[each][0])
            words_add(folders, "%s", folder_of(&hierarchy, each, run_id).text);
    char parent[PATH_MAX];
    if (hierarchy_find_unified(host, parent))
        words_add(folders, "%s/orch-%s", parent, run_id);
    return words_check(folders, call);
}

bool cgroups_remove(const OrchHost *host, OrchCall *call, const char *run_id)
{
    AUTO_WORDS Words folders = {0};
    if (!cgroups_find(host, call, run_id, &folders) || (!folders.count && !guess_folders(host, call, run_id, &folders)))
        return false;
    for (size_t i = 0; i < folders.count; i++) {
        while (access(folders.items[i], F_OK) == 0 && rmdir(folders.items[i]) != 0 && errno != ENOENT) {
            if (errno != EBUSY || call->cancelled(call))
                return orch_fail_for_now(call, ORCH_FAILED, "cannot remove the cgroup %s: %s", folders.items[i],
                                         strerror(errno));
            cgroup_each_process(folders.items[i], kill_process, NULL);
            usleep(REMOVE_PAUSE_MICROSECONDS);
        }
    }
    Path path = note_path(host, run_id);
    return unlink(path.text) == 0 || errno == ENOENT ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", path.text, strerror(errno));
}

void cgroups_list(const OrchHost *host, OrchRuns *runs)
{
    DIR *folder = opendir(host->data_dir);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char *suffix = strrchr(entry->d_name, '.');
        if (suffix && strcmp(suffix, NOTE_SUFFIX) == 0) {
            *suffix = '\0';
            runs->add(runs, entry->d_name);
        }
    }
    if (folder)
        closedir(folder);
}

/* The number after `key` in the file of that name, in whichever folder has it; with no key, the file's number; or -1.
 */
static int64_t figure(const Words *folders, const char *file, const char *key)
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

/* A figure of version 1, in units of `unit_1`, or else of version 2. */
static int64_t either(const Words *folders, const char *file_1, const char *key_1, int64_t unit_1, const char *file_2,
                      const char *key_2, int64_t unit_2)
{
    int64_t number = figure(folders, file_1, key_1);
    if (number >= 0)
        return number * unit_1;
    number = figure(folders, file_2, key_2);
    return number >= 0 ? number * unit_2 : -1;
}

bool cgroups_ran_out_of_memory(const Words *folders)
{
    return either(folders, "memory.oom_control", "oom_kill", 1, "memory.events", "oom_kill", 1) > 0;
}

void cgroups_measure(const Words *folders, OrchUsage *usage)
{
    int64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    usage->cpu_user_ns = either(folders, "cpuacct.stat", "user", tick_ns, "cpu.stat", "user_usec", 1000);
    usage->cpu_system_ns = either(folders, "cpuacct.stat", "system", tick_ns, "cpu.stat", "system_usec", 1000);
    usage->memory_rss_bytes = either(folders, "memory.stat", "rss", 1, "memory.stat", "anon", 1);
    usage->memory_cache_bytes = either(folders, "memory.stat", "cache", 1, "memory.stat", "file", 1);
    usage->memory_swap_bytes = either(folders, "memory.stat", "swap", 1, "memory.swap.current", NULL, 1);
    usage->memory_usage_bytes = either(folders, "memory.usage_in_bytes", NULL, 1, "memory.current", NULL, 1);
    usage->memory_peak_bytes = either(folders, "memory.max_usage_in_bytes", NULL, 1, "memory.peak", NULL, 1);
}
