/* The supervised processes of one driver. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/loop/call.h"
#include "base/os/file.h"
#include "cmd/shim/procfs.h"
#include "plugin/process/launch.h"
#include "plugin/process/lost_shims.h"
#include "plugin/process/supervisor.h"
#include "plugin/process/watcher.h"

#define STATUS_SUFFIX ".status"
#define RUN_ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

struct Supervisor {
    char *folder, *shim_path;
    ShimPool *pool;
    Watcher *watcher;
    RunEnded *on_end;
    void *context;
    char boot_id[SHIM_BOOT_ID_SIZE];

    pthread_mutex_t lock;
    bool has_searched;
    Strings lost_runs; /* what the last search found */
};

/* A run as it is found on disk. */
typedef struct {
    char *control_path, *status_path;
    bool is_lost; /* its files are gone from the folder, so those paths lead through /proc */
    bool has_fifo;
    int control_fd;    /* -1 unless its shim lives */
    ShimStatus status; /* zeros until its process exists */
} Run;

static void run_close(Run *run)
{
    free(run->control_path);
    free(run->status_path);
    close_pointee(&run->control_fd);
}
#define AUTO_RUN CLEANUP(run_close)
#define NO_RUN ((Run){.control_fd = -1})

static Error *read_status(Run *run)
{
    AUTO_CLOSE int fd = open(run->status_path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, &run->status, sizeof run->status);
    if (size < 0 && errno != ENOENT)
        return error_system(errno, "cannot read %s", run->status_path);
    if (size != (ssize_t)sizeof run->status)
        run->status = (ShimStatus){0};
    if (run->status.format > SHIM_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "%s has format %u, from a newer orch; this one reads up to %d",
                         run->status_path, run->status.format, SHIM_FORMAT);
    run->status.boot_id[SHIM_BOOT_ID_SIZE - 1] = '\0';
    run->status.message[SHIM_MESSAGE_SIZE - 1] = '\0';
    return NULL;
}

/* The FIFO comes first: once the shim is known to be gone, its status is final. */
static Error *open_files(Run *run)
{
    run->control_fd = open(run->control_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    run->has_fifo = run->control_fd >= 0 || errno == ENXIO;
    if (!run->has_fifo && errno != ENOENT)
        return error_system(errno, "cannot open %s", run->control_path);
    return read_status(run);
}

static Error *run_open(const Supervisor *supervisor, const char *run_id, Run *run)
{
    if (text_is_empty(run_id) || run_id[strspn(run_id, RUN_ID_CHARACTERS)])
        return error_new(ERROR_INVALID, "\"%s\" is not a run id", text_or_empty(run_id));
    run->control_path = xasprintf("%s/%s" SHIM_CONTROL_SUFFIX, supervisor->folder, run_id);
    run->status_path = xasprintf("%s/%s" STATUS_SUFFIX, supervisor->folder, run_id);
    return open_files(run);
}

/* With the lock. Its cost grows with the number of processes on the host. */
static LostShims search(Supervisor *supervisor)
{
    LostShims lost = lost_shims_find(supervisor->folder);
    supervisor->has_searched = true;
    strings_free(&supervisor->lost_runs);
    VEC_EACH (shim, &lost)
        strings_add(&supervisor->lost_runs, shim.run_id);
    return lost;
}

/* Nearly every run without files has never started or has been removed. A shim that lives without them either had lost
 * them by the last search, or has been watched since. */
static LostShims search_if_may_be_lost(Supervisor *supervisor, const char *run_id)
{
    pthread_mutex_lock(&supervisor->lock);
    bool may_be_lost = !supervisor->has_searched || strings_contain(&supervisor->lost_runs, run_id) ||
                       watcher_has(supervisor->watcher, run_id);
    LostShims lost = may_be_lost ? search(supervisor) : (LostShims){0};
    pthread_mutex_unlock(&supervisor->lock);
    return lost;
}

/* As run_open, for a run that may have been started before the folder was emptied. */
static Error *run_find(Supervisor *supervisor, const char *run_id, Run *run)
{
    TRY(run_open(supervisor, run_id, run));
    if (run->has_fifo)
        return NULL;
    CLEANUP(lost_shims_free) LostShims lost = search_if_may_be_lost(supervisor, run_id);
    VEC_EACH (shim, &lost) {
        if (!text_equal(shim.run_id, run_id))
            continue;
        run_close(run);
        *run = (Run){shim_descriptor_path(shim.pid, SHIM_FD_CONTROL), shim_descriptor_path(shim.pid, SHIM_FD_STATUS),
                     .is_lost = true};
        return open_files(run);
    }
    return NULL;
}

/* `spawned` is 0 for a shim that was found. */
static Error *watch(Supervisor *supervisor, const char *run_id, Run *run, pid_t spawned)
{
    int fd = run->control_fd;
    flock(fd, LOCK_SH | LOCK_NB); /* See SHIM_FD_CONTROL. */
    run->control_fd = -1;
    return watcher_add(supervisor->watcher, run_id, fd, spawned ?: run->status.shim_pid, spawned != 0);
}

static void kill_tree(void *context, pid_t pid)
{
    kill(pid, SIGSTOP); /* so that it makes no more children while they are listed */
    procfs_each_child(pid, kill_tree, context);
    kill(pid, SIGKILL);
}

static void kill_if_in_session(void *context, pid_t pid)
{
    ProcessStat stat;
    if (procfs_stat(pid, &stat) && stat.session == *(const pid_t *)context)
        kill_tree(NULL, pid);
}

/* Ends what a shim that was itself killed has left running. A pid alone proves nothing, unless the shim was alive a
 * moment ago. */
static void kill_orphans(const Supervisor *supervisor, const ShimStatus *status, bool just_ended)
{
    pid_t leader = status->pid;
    ProcessStat stat;
    if (status->phase != SHIM_STARTED || leader <= 1 || !text_equal(status->boot_id, supervisor->boot_id))
        return;
    if (procfs_stat(leader, &stat) ? stat.start_ticks == status->start_ticks : just_ended)
        procfs_each_process(kill_if_in_session, &leader);
}

static void kill_orphans_of(const Supervisor *supervisor, const char *run_id)
{
    AUTO_RUN Run run = NO_RUN;
    AUTO_ERROR Error *error = run_open(supervisor, run_id, &run); /* inspect will meet it too, and report it */
    if (!error && run.control_fd < 0)
        kill_orphans(supervisor, &run.status, true);
}

static void on_shim_end(void *context, const char *run_id, bool shim_lives)
{
    Supervisor *supervisor = context;
    if (!shim_lives)
        kill_orphans_of(supervisor, run_id);
    supervisor->on_end(supervisor->context, run_id);
}

Supervisor *supervisor_new(const char *folder, const char *shim_path, RunEnded *on_end, void *context)
{
    Supervisor *supervisor = NEW(Supervisor);
    *supervisor =
        (Supervisor){xstrdup(folder), xstrdup(shim_path), shim_pool_new(), .on_end = on_end, .context = context};
    supervisor->watcher = watcher_new(supervisor->pool, on_shim_end, supervisor);
    pthread_mutex_init(&supervisor->lock, NULL);
    procfs_boot_id(supervisor->boot_id);
    return supervisor;
}

void supervisor_free(Supervisor *supervisor)
{
    if (!supervisor)
        return;
    watcher_free(supervisor->watcher);
    shim_pool_free(supervisor->pool);
    strings_free(&supervisor->lost_runs);
    free(supervisor->folder);
    free(supervisor->shim_path);
    free(supervisor);
}

const char *supervisor_shim_path(const Supervisor *supervisor)
{
    return supervisor->shim_path;
}

/* The FIFO has a reader from before the shim exists, so an agent that dies at any step leaves either a live shim that
 * the next one can see, or nothing that will ever run. */
static Error *spawn(Supervisor *supervisor, Run *run, Launch *launch, pid_t *shim, int *ready_fd)
{
    int failed = mkfifo(run->control_path, 0600);
    if (failed && errno == ENOENT) {
        TRY(folder_make(supervisor->folder, 0700));
        failed = mkfifo(run->control_path, 0600);
    }
    if (failed && errno != EEXIST)
        return error_system(errno, "cannot make %s", run->control_path);
    AUTO_CLOSE int reader = launch->control_fd = open(run->control_path, O_RDWR | O_CLOEXEC);
    if (reader >= 0)
        run->control_fd = open(run->control_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (run->control_fd < 0)
        return error_system(errno, "cannot open %s", run->control_path);
    AUTO_CLOSE int status = launch->status_fd = open(run->status_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (status < 0)
        return error_system(errno, "cannot make %s", run->status_path);
    launch->control_path = run->control_path;
    flock(run->control_fd, LOCK_SH | LOCK_NB); /* A short task may end before it is watched. */
    return shim_pool_launch(supervisor->pool, launch, shim, ready_fd);
}

Error *supervisor_start(Supervisor *supervisor, OrchCall *call, const OrchTask *task, const OrchProcess *process)
{
    AUTO_RUN Run run = NO_RUN;
    TRY(run_open(supervisor, task->run_id, &run));
    if (run.control_fd >= 0)
        return watch(supervisor, task->run_id, &run, 0);
    if (run.status.phase == SHIM_FAILED)
        return error_new(ERROR_FAILED, "%s", run.status.message);
    if (run.status.phase)
        return NULL;
    AUTO_CLOSE int ready_fd = -1;
    pid_t shim;
    TRY(spawn(supervisor, &run, &(Launch){.shim_path = supervisor->shim_path, .task = *task, .process = *process},
              &shim, &ready_fd));
    AUTO_ERROR Error *error = launch_await(call, ready_fd);
    shim_pool_assign(supervisor->pool, shim, task->run_id, error ? -1 : ready_fd);
    if (!error)
        ready_fd = -1;
    TRY(watch(supervisor, task->run_id, &run, shim));
    return TAKE(error);
}

static void describe_end(const Supervisor *supervisor, const ShimStatus *shim, OrchRunStatus *status)
{
    AUTO_FREE char *message = NULL;
    if (shim->phase == SHIM_STARTED) {
        status->state = ORCH_RUN_LOST;
        message = xstrdup(text_equal(shim->boot_id, supervisor->boot_id) ? "its supervisor, orch-shim, was killed"
                                                                         : "the host was restarted");
    } else {
        status->state = ORCH_RUN_EXITED;
        status->exit_code = shim->exit_code;
        status->signal = shim->signal;
        status->exited_unix_ns = shim->exited_unix_ns;
        status->cpu_time_ns = shim->phase == SHIM_EXITED ? shim->cpu_time_ns : 0;
        status->peak_memory_bytes = shim->phase == SHIM_EXITED ? shim->peak_memory_bytes : 0;
        message = shim->lost_log_bytes ? xasprintf("%" PRId64 " bytes of its output could not be logged: %s",
                                                   shim->lost_log_bytes, shim->message)
                                       : xstrdup(shim->message);
    }
    snprintf(status->message, sizeof status->message, "%s", message);
}

Error *supervisor_inspect(Supervisor *supervisor, const char *run_id, OrchRunStatus *status)
{
    AUTO_RUN Run run = NO_RUN;
    TRY(run_find(supervisor, run_id, &run));
    if (run.control_fd >= 0) {
        status->state = ORCH_RUN_RUNNING;
        status->pid = run.status.pid;
        return watch(supervisor, run_id, &run, 0);
    }
    kill_orphans(supervisor, &run.status, false);
    if (run.status.phase)
        describe_end(supervisor, &run.status, status);
    return NULL;
}

static Error *send_signal(const Run *run, int signal)
{
    /* Holding a reading end meanwhile keeps a shim that exits just now from costing the caller a SIGPIPE. */
    AUTO_CLOSE int fd = open(run->control_path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    unsigned char byte = (unsigned char)signal;
    return fd >= 0 && write(fd, &byte, 1) == 1 ? NULL : error_system(errno, "cannot write to %s", run->control_path);
}

Error *supervisor_signal(Supervisor *supervisor, const char *run_id, int signal)
{
    if (signal < 1 || signal >= NSIG)
        return error_new(ERROR_INVALID, "there is no signal %d", signal);
    AUTO_RUN Run run = NO_RUN;
    TRY(run_find(supervisor, run_id, &run));
    return run.control_fd < 0 ? NULL : send_signal(&run, signal);
}

static Error *remove_file(const char *path)
{
    return unlink(path) == 0 || errno == ENOENT ? NULL : error_system(errno, "cannot remove %s", path);
}

Error *supervisor_remove(Supervisor *supervisor, OrchCall *call, const char *run_id)
{
    AUTO_RUN Run run = NO_RUN;
    TRY(run_find(supervisor, run_id, &run));
    if (run.control_fd >= 0) {
        TRY(send_signal(&run, SIGKILL));
        TRY(call_wait(call, run.control_fd, 0));
    }
    if (run.is_lost)
        return NULL;
    if (run.control_fd >= 0)
        TRY(read_status(&run));
    kill_orphans(supervisor, &run.status, false);
    shim_pool_release(NULL, run.status.shim_pid, run_id); /* It may have ended between two instances. */
    /* The FIFO is what list looks for, so it goes last. */
    TRY(remove_file(run.status_path));
    return remove_file(run.control_path);
}

Error *supervisor_list(Supervisor *supervisor, OrchRuns *runs)
{
    AUTO_STRINGS Strings files = {0};
    AUTO_ERROR Error *error = folder_list(supervisor->folder, &files);
    if (error && error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    VEC_EACH (file, &files) {
        if (!text_ends_with(file, SHIM_CONTROL_SUFFIX))
            continue;
        file[strlen(file) - strlen(SHIM_CONTROL_SUFFIX)] = '\0';
        runs->add(runs, file);
    }
    pthread_mutex_lock(&supervisor->lock);
    CLEANUP(lost_shims_free) LostShims lost = search(supervisor);
    pthread_mutex_unlock(&supervisor->lock);
    VEC_EACH (shim, &lost)
        runs->add(runs, shim.run_id);
    return NULL;
}

static void add_usage(void *context, pid_t pid)
{
    OrchUsage *usage = context;
    ProcessStat stat;
    if (!procfs_stat(pid, &stat))
        return;
    int64_t tick_ns = SECOND / sysconf(_SC_CLK_TCK);
    usage->cpu_user_ns += (int64_t)stat.user_ticks * tick_ns;
    usage->cpu_system_ns += (int64_t)stat.system_ticks * tick_ns;
    usage->memory_rss_bytes += (int64_t)stat.resident_pages * sysconf(_SC_PAGESIZE);
    procfs_each_child(pid, add_usage, usage);
}

Error *supervisor_stats(Supervisor *supervisor, const char *run_id, OrchUsage *usage)
{
    AUTO_RUN Run run = NO_RUN;
    TRY(run_open(supervisor, run_id, &run));
    if (run.control_fd < 0)
        return error_new(ERROR_NOT_FOUND, "the run %s is not running", run_id);
    usage->cpu_user_ns = usage->cpu_system_ns = usage->memory_rss_bytes = 0;
    if (run.status.shim_pid > 0)
        procfs_each_child(run.status.shim_pid, add_usage, usage);
    return NULL;
}
