/* orch-shim supervises one process at a time: it starts it, logs its output, passes signals on, and when it exits,
 * kills what it left behind and records how it ended. It needs nothing from the agent after the start. See
 * cmd/shim/protocol.h. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cmd/shim/launch.h"
#include "cmd/shim/next_run.h"
#include "cmd/shim/procfs.h"
#include "orch/util/rotation.h"

enum {
    EXIT_USAGE = 2,
    EXIT_NOT_STARTED = 127,
    EXIT_SIGNALLED = 128,
    READ_BYTES = 16 * 1024,
    /* Bounds the last reads, should a process that is not ours hold a pipe and keep writing. */
    FINAL_READS_MAX = 1024,
    /* Beside a run of this length, a wait for the disk costs nothing, and nor does a new shim. */
    LONG_RUN_SECONDS = 2,
};

typedef enum Source {
    SOURCE_STDOUT,
    SOURCE_STDERR,
    SOURCE_CONTROL,
    SOURCE_CHILDREN,
    SOURCE_START_ERROR,
    SOURCE_COUNT,
} Source;

typedef struct Shim {
    struct pollfd sources[SOURCE_COUNT]; /* A descriptor is -1 once it has ended. */
    OrchRotation logs[2];
    pid_t pid; /* 0 once it has been waited for. */
    int wait_status;
    int64_t cpu_time_ns, peak_memory_bytes; /* of the processes that it has waited for */
    char failure[SHIM_MESSAGE_SIZE];
} Shim;

static bool fail(Shim *shim, const char *step, const char *subject)
{
    snprintf(shim->failure, sizeof shim->failure, "cannot %s %s: %s", step, subject, strerror(errno));
    return false;
}

/* Makes a pipe whose reading end is a source. */
static bool open_source(Shim *shim, Source source, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        return fail(shim, "make", "a pipe");
    shim->sources[source].fd = ends[0];
    *write_end = ends[1];
    return true;
}

static void close_source(Shim *shim, Source source)
{
    close(shim->sources[source].fd);
    shim->sources[source].fd = -1;
}

static bool open_log(Shim *shim, Source source, const Spec *spec, int *write_end)
{
    const char *path = source == SOURCE_STDOUT ? spec->stdout_path : spec->stderr_path;
    if (!orch_rotation_open(&shim->logs[source], path, spec_number(spec->log_files), spec_number(spec->log_file_bytes)))
        return fail(shim, "open the log", path);
    if (!open_source(shim, source, write_end))
        return false;
    /* A program opens /dev/stdout anew, which only the pipe's owner may do. */
    if (spec->uid && fchown(*write_end, (uid_t)spec_number(spec->uid), (gid_t)-1) != 0)
        return fail(shim, "hand the output to the user", spec->uid);
    return true;
}

static bool start(Shim *shim)
{
    Spec spec;
    if (!spec_read(SHIM_FD_SPEC, &spec))
        return fail(shim, "read", "the description of the process");
    close(SHIM_FD_SPEC);

    /* No signal ends the shim before its process. SIGKILL cannot be helped, and the agent cleans up after it. */
    sigset_t signals;
    sigfillset(&signals);
#ifdef __SANITIZE_ADDRESS__
    sigdelset(&signals, SIGILL); /* by which UBSan reports */
#endif
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    shim->sources[SOURCE_CHILDREN].fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (shim->sources[SOURCE_CHILDREN].fd < 0 || chdir("/") != 0)
        return fail(shim, "supervise", spec.program);
    /* Where this fails, as under an emulator, only the process group is cleaned up. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int output[2] = {-1, -1}, error_fd;
    if (spec.stdout_path && spec.stderr_path &&
        !(open_log(shim, SOURCE_STDOUT, &spec, &output[0]) && open_log(shim, SOURCE_STDERR, &spec, &output[1])))
        return false;
    if (!open_source(shim, SOURCE_START_ERROR, &error_fd))
        return false;
    pid_t pid = launch(&spec, output, error_fd);
    if (pid < 0)
        return fail(shim, "make a process for", spec.program);

    shim->pid = pid;
    close(error_fd);
    for (int i = 0; i < 2 && output[i] >= 0; i++)
        close(output[i]);
    spec_free(&spec);
    return true;
}

/* Returns whether there may be more to read at once. */
static bool read_output(Shim *shim, Source source)
{
    char bytes[READ_BYTES];
    ssize_t size = read(shim->sources[source].fd, bytes, sizeof bytes);
    if (size > 0)
        orch_rotation_write(&shim->logs[source], bytes, (size_t)size);
    else if (size == 0)
        close_source(shim, source);
    return size > 0;
}

static bool read_control(Shim *shim, Source source)
{
    unsigned char signal = SIGKILL;
    ssize_t size = read(shim->sources[source].fd, &signal, 1);
    if (size >= 0 && shim->pid)
        kill(shim->pid, signal);
    if (size == 0)
        close_source(shim, source);
    return false;
}

/* As waitpid, and counts what the process has used. */
static pid_t reap(Shim *shim, pid_t pid, int *status, int options)
{
    struct rusage use;
    pid_t gone = wait4(pid, status, options, &use);
    if (gone <= 0)
        return gone;
    int64_t seconds = (int64_t)use.ru_utime.tv_sec + use.ru_stime.tv_sec, peak_bytes = (int64_t)use.ru_maxrss * 1024;
    shim->cpu_time_ns += (seconds * 1000000 + use.ru_utime.tv_usec + use.ru_stime.tv_usec) * 1000;
    if (peak_bytes > shim->peak_memory_bytes)
        shim->peak_memory_bytes = peak_bytes;
    return gone;
}

static bool read_children(Shim *shim, Source source)
{
    struct signalfd_siginfo notice;
    if (read(shim->sources[source].fd, &notice, sizeof notice) < 0)
        return false;
    for (siginfo_t child = {0}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;) {
        bool is_main = child.si_pid == shim->pid;
        if (is_main) { /* Until it is waited for, no other group can take its number. */
            kill(-shim->pid, SIGKILL);
            shim->pid = 0;
        }
        reap(shim, child.si_pid, is_main ? &shim->wait_status : NULL, 0);
        child.si_pid = 0;
    }
    return false;
}

static bool read_start_error(Shim *shim, Source source)
{
    size_t length = strlen(shim->failure);
    ssize_t size = read(shim->sources[source].fd, shim->failure + length, sizeof shim->failure - 1 - length);
    if (size != 0)
        return size > 0;
    close_source(shim, source);
    if (shim->sources[SOURCE_CONTROL].fd >= 0)
        launch_finish();
    if (length == 0)
        report_running();
    else if (shim->pid)
        kill(shim->pid, SIGKILL);
    return false;
}

static bool (*const readers[SOURCE_COUNT])(Shim *, Source) = {
    [SOURCE_STDOUT] = read_output,     [SOURCE_STDERR] = read_output,           [SOURCE_CONTROL] = read_control,
    [SOURCE_CHILDREN] = read_children, [SOURCE_START_ERROR] = read_start_error,
};

static void supervise(Shim *shim)
{
    while (shim->pid) {
        if (poll(shim->sources, SOURCE_COUNT, -1) < 0)
            continue;
        for (Source source = 0; source < SOURCE_COUNT; source++)
            if (shim->sources[source].revents)
                readers[source](shim, source);
    }
}

static void kill_child(void *context, pid_t pid)
{
    if (kill(pid, SIGKILL) == 0)
        ++*(int *)context;
}

/* Orphans become the shim's children, so killing children until there are none reaches every descendant. Returns
 * whether none is left. */
static bool kill_leftovers(Shim *shim)
{
    for (pid_t gone; (gone = reap(shim, -1, NULL, WNOHANG)) >= 0;) {
        if (gone > 0)
            continue;
        int killed = 0;
        procfs_each_child(getpid(), kill_child, &killed);
        if (killed == 0) /* What is left runs as a user whom the shim may not signal. */
            return false;
        reap(shim, -1, NULL, 0);
    }
    return true;
}

static void drain(Shim *shim, Source source)
{
    for (int i = 0; i < FINAL_READS_MAX && shim->sources[source].fd >= 0 && readers[source](shim, source); i++)
        continue;
}

/* An agent that is watching saves the status at once. Without one, all that the run left must last until the next. */
static void sync_status(bool was_long)
{
    if (flock(SHIM_FD_CONTROL, LOCK_EX | LOCK_NB) == 0)
        syncfs(SHIM_FD_STATUS);
    else if (was_long)
        fsync(SHIM_FD_STATUS);
}

/* A shim is not used again after a long run, during which an operator may have changed its priority or its limits, nor
 * once its files are deleted, since the agent then reaches the run through the shim's own descriptors. */
static int record_end(const Shim *shim, bool *may_be_reused)
{
    ShimStatus status;
    if (pread(SHIM_FD_STATUS, &status, sizeof status, 0) != (ssize_t)sizeof status)
        status = (ShimStatus){.format = SHIM_FORMAT};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    status.exited_unix_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    if (shim->failure[0]) {
        status.phase = SHIM_FAILED;
        status.exit_code = EXIT_NOT_STARTED;
        memcpy(status.message, shim->failure, sizeof status.message);
        dprintf(SHIM_FD_READY, "%s", shim->failure);
    } else {
        status.phase = SHIM_EXITED;
        status.signal = WIFSIGNALED(shim->wait_status) ? WTERMSIG(shim->wait_status) : 0;
        status.exit_code = status.signal ? EXIT_SIGNALLED + status.signal : WEXITSTATUS(shim->wait_status);
        status.lost_log_bytes = shim->logs[0].lost_bytes + shim->logs[1].lost_bytes;
        status.cpu_time_ns = shim->cpu_time_ns;
        status.peak_memory_bytes = shim->peak_memory_bytes;
        if (status.lost_log_bytes)
            snprintf(status.short_message, sizeof status.short_message, "%s",
                     strerror(shim->logs[0].lost_bytes ? shim->logs[0].lost_errno : shim->logs[1].lost_errno));
    }
    struct stat file;
    bool is_kept = fstat(SHIM_FD_STATUS, &file) == 0 && S_ISREG(file.st_mode);
    bool was_long = is_kept && now.tv_sec - file.st_mtime >= LONG_RUN_SECONDS;
    *may_be_reused = is_kept && !was_long && file.st_nlink > 0;
    /* Should this fail, the agent finds a shim that is gone without a word, and reports the run as lost. */
    if (pwrite(SHIM_FD_STATUS, &status, sizeof status, 0) < 0)
        return EXIT_NOT_STARTED;
    if (is_kept)
        sync_status(was_long);
    return status.exit_code;
}

/* Returns whether the shim is free for another run. If so, it has closed all that belongs to this one. */
static bool serve_run(int *exit_code)
{
    Shim shim = {.logs = {{.folder = -1, .file = -1}, {.folder = -1, .file = -1}}};
    for (Source source = 0; source < SOURCE_COUNT; source++)
        shim.sources[source] = (struct pollfd){.fd = source == SOURCE_CONTROL ? SHIM_FD_CONTROL : -1, .events = POLLIN};

    bool is_alone = false, may_be_reused;
    if (start(&shim)) {
        supervise(&shim);
        is_alone = kill_leftovers(&shim);
        drain(&shim, SOURCE_START_ERROR);
        drain(&shim, SOURCE_STDOUT);
        drain(&shim, SOURCE_STDERR);
    }
    *exit_code = record_end(&shim, &may_be_reused);
    bool has_run = !shim.failure[0] && shim.sources[SOURCE_START_ERROR].fd < 0;
    if (!has_run || !is_alone || !may_be_reused || !offer_next_run())
        return false;
    orch_rotation_close(&shim.logs[0]);
    orch_rotation_close(&shim.logs[1]);
    close(SHIM_FD_STATUS);
    for (Source source = 0; source < SOURCE_COUNT; source++)
        if (shim.sources[source].fd >= 0)
            close_source(&shim, source);
    return true;
}

int main(void)
{
    for (int fd = SHIM_FD_SPEC; fd < SHIM_FD_END; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
            dprintf(STDERR_FILENO, "orch-shim supervises one task. The agent starts it; it has no use by hand.\n");
            return EXIT_USAGE;
        }
    }
    int exit_code;
    while (serve_run(&exit_code) && take_next_run())
        continue;
    return exit_code;
}
