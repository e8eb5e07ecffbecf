/* Runs a helper program to its end. Its streams are files in memory, so it never waits for a reader. */
#include "orch/util/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "orch/process.h"
#include "orch/util/wait.h"

enum {
    EXIT_SIGNALLED = 128,
    POLL_MS = 10, /* on a kernel without pidfd_open */
};

/* Returns 0, or the number of the error. */
static int spawn(const OrchCommand *command, const char *const *env, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, command->stdin_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, command->stdout_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, command->stderr_fd, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int problem =
        posix_spawnp(pid, command->argv[0], &actions, &attributes, (char *const *)command->argv, (char *const *)env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

/* Does not reap it, so that its id still names its process group. */
static bool has_exited(pid_t pid)
{
    siginfo_t child = {0};
    return waitid(P_PID, (id_t)pid, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid != 0;
}

static bool run_directly(OrchCall *call, const OrchCommand *command, const char *const *env, int *exit_code)
{
    pid_t pid;
    int problem = spawn(command, env, &pid), status = 0;
    if (problem)
        return orch_fail(call, ORCH_UNAVAILABLE, "cannot run %s: %s", command->argv[0], strerror(problem));
    ORCH_AUTO_CLOSE int exit_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd waits[] = {{.fd = exit_fd, .events = POLLIN}, {.fd = call->cancel_fd(call), .events = POLLIN}};
    bool exited;
    while (!(exited = has_exited(pid)) && !call->cancelled(call))
        poll(waits, ORCH_COUNT_OF(waits), exit_fd < 0 ? POLL_MS : -1);
    kill(-pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return orch_fail(call, ORCH_FAILED, "cannot learn how %s ended: %s", command->argv[0], strerror(errno));
    *exit_code = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return exited || orch_fail(call, ORCH_CANCELLED, "cancelled");
}

/* The helper is the operator's, so no task's folder or variables have a say in what runs. */
static bool run_supervised(const OrchHost *host, OrchCall *call, const OrchCommand *command, const char *const *env,
                           int *exit_code)
{
    const OrchTask no_task = {.size = sizeof no_task, .run_id = "helper", .env = env};
    const OrchProcess process = {sizeof process, command->argv[0], .argv = command->argv, .work_dir = "/"};
    return host->processes->exec(host, call, &no_task, &process, command, exit_code);
}

static char *read_stream(int fd)
{
    struct stat file;
    size_t size = fstat(fd, &file) == 0 ? (size_t)MIN(file.st_size, ORCH_HELPER_OUTPUT_MAX) : 0;
    char *text = orch_allocated(malloc(size + 1));
    ssize_t length = pread(fd, text, size, 0);
    text[MAX(length, 0)] = '\0';
    return text;
}

static bool watch(int epoll_fd, int fd)
{
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
}

/* Makes `stop_fd` readable once the time is up or the call is cancelled. */
static bool arm(int stop_fd, int timer_fd, OrchCall *call, int timeout_ms)
{
    struct itimerspec timeout = {.it_value = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L}};
    int cancel_fd = call->cancel_fd(call);
    return timerfd_settime(timer_fd, 0, &timeout, NULL) == 0 && watch(stop_fd, timer_fd) &&
           (cancel_fd < 0 || watch(stop_fd, cancel_fd));
}

typedef struct {
    OrchCall *call;
    FILE *lines;
    int fd; /* the helper's end */
    pthread_t thread;
} Reporter;

static void *report_lines(void *context)
{
    const Reporter *reporter = context;
    for (char line[ORCH_MESSAGE_MAX]; fgets(line, sizeof line, reporter->lines);) {
        line[strcspn(line, "\n")] = '\0';
        reporter->call->progress(reporter->call, *line ? line : NULL);
    }
    return NULL;
}

static bool reporter_start(Reporter *reporter)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    reporter->lines = orch_allocated(fdopen(ends[0], "r"));
    reporter->fd = ends[1];
    if ((errno = pthread_create(&reporter->thread, NULL, report_lines, reporter)) == 0)
        return true;
    close(ends[1]);
    fclose(reporter->lines);
    return false;
}

static void reporter_end(Reporter *reporter)
{
    close(reporter->fd);
    pthread_join(reporter->thread, NULL);
    fclose(reporter->lines);
}

bool orch_helper_run(OrchCall *call, OrchHelper *helper)
{
    const char *program = helper->argv[0], *text = helper->input ?: "";
    ORCH_AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC),
                        errors = memfd_create("errors", MFD_CLOEXEC), stop_fd = epoll_create1(EPOLL_CLOEXEC),
                        timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    Reporter reporter = {call, .fd = output};
    if (output < 0 || errors < 0 || pwrite(input, text, strlen(text), 0) < 0 ||
        !arm(stop_fd, timer_fd, call, helper->timeout_ms) || (helper->reports_progress && !reporter_start(&reporter)))
        return orch_fail_for_now(call, ORCH_FAILED, "cannot run %s: %s", program, strerror(errno));

    const OrchCommand command = {sizeof command, helper->argv, false, input, reporter.fd, errors, -1};
    OrchLocalCall timed = orch_local_call(stop_fd);
    const char *const *env = helper->env ?: (const char *const *)environ;
    bool ran = helper->supervisor ? run_supervised(helper->supervisor, &timed.call, &command, env, &helper->exit_code)
                                  : run_directly(&timed.call, &command, env, &helper->exit_code);
    if (helper->reports_progress)
        reporter_end(&reporter);
    orch_helper_free(helper);
    helper->output = read_stream(output);
    helper->errors = read_stream(errors);
    if (ran)
        return true;
    if (timed.call.cancelled(&timed.call) && !call->cancelled(call))
        return orch_fail_for_now(call, ORCH_UNAVAILABLE, "%s did not end within %d ms", program, helper->timeout_ms);
    call->fail(call, &(OrchError){sizeof(OrchError), timed.code, timed.retry, timed.message});
    return false;
}

void orch_helper_free(OrchHelper *helper)
{
    free(helper->output);
    free(helper->errors);
    helper->output = helper->errors = NULL;
}
