/* A run from its start to its removal. It is a supervised process in cgroups of its own, and a folder in the store. */
#include <errno.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>

#include "drivers/oci/files.h"
#include "drivers/oci/oci.h"
#include "drivers/oci/store.h"
#include "orch/process.h"
#include "orch/util/cgroups.h"

/* In a run's folder. The target of the first link is its address, and the second is there if others can reach that. The
 * config's labels are for whoever looks at the node. */
#define ADDRESS "address"
#define ADVERTISED "advertised"
#define LABELS "labels.json"

static int open_programs(Oci *driver, OrchCall *call)
{
    pthread_mutex_lock(&driver->lock);
    if (driver->programs < 0)
        driver->programs = orch_image_sandbox_open(driver->host, call);
    int fd = driver->programs;
    pthread_mutex_unlock(&driver->lock);
    return fd;
}

/* Sets `is_started` instead if an earlier call got as far as its process. */
static bool make_run_folder(Oci *driver, OrchCall *call, const char *run_id, const char *path, bool *is_started)
{
    OrchRunStatus status = {.size = sizeof status};
    if (mkdir(path, 0700) == 0)
        return true;
    if (errno == EEXIST) {
        if (!driver->host->processes->inspect(driver->host, call, run_id, &status))
            return false;
        if ((*is_started = status.state != ORCH_RUN_UNKNOWN))
            return true;
    }
    return run_remove(driver, call, run_id) && store_create(driver->host, call) &&
           (mkdir(path, 0700) == 0 || fail_to(call, "make", path));
}

static bool write_notes(const OrchHost *host, OrchCall *call, const Plan *plan)
{
    const OrchTask *task = plan->container.task;
    ORCH_AUTO_FREE char *link = store_run_path(host, task->run_id, ADDRESS),
                        *file = store_run_path(host, task->run_id, LABELS);
    json_auto_t *labels = orch_json_from_value(orch_get(task->config, "labels"));
    if (plan->sandbox.network_namespace && task->address && symlink(task->address, link) != 0)
        return fail_to(call, "make", link);
    /* As with Docker, a network that the task names is taken to be one that its services are reached on. */
    ORCH_AUTO_FREE char *mark = store_run_path(host, task->run_id, ADVERTISED);
    if (task->has_own_network && !has_default_network(task) && symlink(ADDRESS, mark) != 0)
        return fail_to(call, "make", mark);
    return !labels || json_dump_file(labels, file, JSON_COMPACT) == 0 || fail_to(call, "write", file);
}

bool run_start(void *self, OrchCall *call, const OrchTask *task)
{
    Oci *driver = self;
    ORCH_AUTO_FREE char *folder = store_path(driver->host, RUNS, task->run_id);
    bool is_started = false;
    if (!make_run_folder(driver, call, task->run_id, folder, &is_started) || is_started)
        return is_started;
    gc_start(driver);
    AUTO_PLAN Plan plan;
    if (!plan_decode(driver, call, task, &plan) || !mounts_decode(call, &plan.container))
        return false;
    if (task->network_namespace && !task->has_own_network && !plan.sandbox.network_namespace)
        call->progress(call, "Its network_mode keeps it out of the group's network, and from the group's ports");
    json_auto_t *image = image_provide(driver, call, task);
    plan.sandbox.scratch_dir = folder;
    return image && plan_apply_image(driver, call, image, &plan) && mounts_prepare(driver, call, image, &plan) &&
           write_notes(driver->host, call, &plan) && (plan.sandbox.programs = open_programs(driver, call)) >= 0 &&
           orch_image_sandbox_start(driver->host, call, &plan.sandbox, (const char *const *)plan.argv.items);
}

static json_t *image_of(const Oci *driver, const char *run_id)
{
    ORCH_AUTO_FREE char *path = store_run_path(driver->host, run_id, IMAGE_RECORD);
    return json_load_file(path, 0, NULL);
}

bool run_exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    Oci *driver = self;
    json_auto_t *image = image_of(driver, task->run_id);
    if (!image)
        return orch_fail(call, ORCH_NOT_FOUND, "the task is not running");
    AUTO_PLAN Plan plan;
    if (!plan_decode(driver, call, task, &plan) || !plan_apply_image(driver, call, image, &plan))
        return false;
    bool has_term = false;
    for (size_t i = 0; i < plan.env.count; i++)
        has_term |= orch_skip_prefix(plan.env.items[i], "TERM=") != NULL;
    if (command->terminal && !has_term)
        orch_strings_add(&plan.env, "TERM=xterm");
    return (plan.sandbox.programs = open_programs(driver, call)) >= 0 &&
           orch_image_sandbox_exec(driver->host, call, &plan.sandbox, command, exit_code);
}

bool run_inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    const Oci *driver = self;
    ORCH_AUTO_FREE char *link = store_run_path(driver->host, run_id, ADDRESS);
    if (!orch_run_inspect(driver->host, call, run_id, status))
        return false;
    ssize_t length =
        status->state == ORCH_RUN_RUNNING ? readlink(link, status->address, sizeof status->address - 1) : 0;
    status->address[length > 0 ? length : 0] = '\0';
    ORCH_AUTO_FREE char *mark = store_run_path(driver->host, run_id, ADVERTISED);
    if (length > 0 && status->size > offsetof(OrchRunStatus, advertise_address))
        status->advertise_address = lstat(mark, &(struct stat){0}) == 0;
    return true;
}

/* A number, or a name such as "SIGQUIT", "quit" or "SIGRTMIN+3". Returns 0 if it is neither. */
static int parse_signal(const char *text)
{
    text += strncasecmp(text, "SIG", strlen("SIG")) == 0 ? strlen("SIG") : 0;
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigabbrev_np(number) && strcasecmp(text, sigabbrev_np(number)) == 0)
            return number;
    const char *from_least = orch_skip_prefix(text, "RTMIN"), *from_most = orch_skip_prefix(text, "RTMAX");
    char *end;
    long number = strtol(from_least ?: from_most ?: text, &end, 10);
    if (*end || labs(number) >= NSIG)
        return 0;
    number += from_least ? SIGRTMIN : from_most ? SIGRTMAX : 0;
    return number > 0 && number < NSIG ? (int)number : 0;
}

bool run_stop(void *self, OrchCall *call, const char *run_id, int signal)
{
    const Oci *driver = self;
    json_auto_t *image = signal ? NULL : image_of(driver, run_id);
    signal = signal ?: parse_signal(orch_json_text(image, "config.StopSignal")) ?: SIGTERM;
    return driver->host->processes->signal(driver->host, call, run_id, signal);
}

bool run_remove(void *self, OrchCall *call, const char *run_id)
{
    const Oci *driver = self;
    ORCH_AUTO_FREE char *folder = store_path(driver->host, RUNS, run_id);
    return orch_run_remove(driver->host, call, run_id) && remove_tree_in_call(call, folder);
}

/* A run's folder comes before all else, and goes after it. */
bool run_list(void *self, OrchCall *call, OrchRuns *runs)
{
    const Oci *driver = self;
    ORCH_AUTO_STRINGS OrchStrings folders = store_list(driver->host, RUNS);
    for (size_t i = 0; i < folders.count; i++)
        runs->add(runs, folders.items[i]);
    return orch_run_list(driver->host, call, runs);
}

bool run_stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    return orch_cgroups_stats(((const Oci *)self)->host, call, run_id, usage);
}
