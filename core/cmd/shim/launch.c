/* Makes the process of a run: the fork, and the steps between that and exec. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cmd/shim/launch.h"
#include "cmd/shim/procfs.h"

enum {
    LAUNCHER_ERROR_FD = 3,
    EXIT_NOT_STARTED = 127,
};

/* These are read once, for all of the shim's runs. */
static char boot_id[SHIM_BOOT_ID_SIZE];
static bool has_default_oom_score;

static _Noreturn void give_up(int error_fd, const char *step, const char *subject)
{
    dprintf(error_fd, "cannot %s %s: %s", step, subject, strerror(errno));
    _exit(EXIT_NOT_STARTED);
}

/* Doing this here, not in the parent, leaves no moment at which the program runs unrecorded. */
static bool record_start(void)
{
    ShimStatus status = {.format = SHIM_FORMAT, .phase = SHIM_STARTED, .shim_pid = getppid(), .pid = getpid()};
    ProcessStat stat;
    if (procfs_stat(status.pid, &stat))
        status.start_ticks = stat.start_ticks;
    memcpy(status.boot_id, boot_id, sizeof boot_id);
    return pwrite(SHIM_FD_STATUS, &status, sizeof status, 0) == (ssize_t)sizeof status;
}

static bool write_at(int folder, const char *path, const char *text)
{
    int fd = openat(folder, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

static bool join_cgroup(const char *path)
{
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Version 1's `tasks` moves only the calling thread, which saves the kernel a grace period of about 10 ms. */
    return folder >= 0 &&
           (write_at(folder, "tasks", "0") || (errno == ENOENT && write_at(folder, "cgroup.procs", "0")));
}

static bool join_network(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && setns(fd, CLONE_NEWNET) == 0;
}

static bool limit_open_files(rlim_t soft)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return false;
    if (soft < limit.rlim_cur)
        limit.rlim_cur = soft;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static bool become_user(const Spec *spec)
{
    size_t count = 0;
    while (spec->group[count])
        count++;
    gid_t groups[count + 1];
    for (size_t i = 0; i < count; i++)
        groups[i] = (gid_t)spec_number(spec->group[i]);
    return setgroups(count, groups) == 0 && setgid((gid_t)spec_number(spec->gid)) == 0 &&
           setuid((uid_t)spec_number(spec->uid)) == 0;
}

/* After vfork the shim waits for the exec, which can hang, as on a mount that is dead. It cannot pass a signal on
 * meanwhile, so the kernel is told to answer any by killing the process. */
static bool die_on_control(void)
{
    if (fcntl(SHIM_FD_CONTROL, F_SETOWN, getpid()) != 0 || fcntl(SHIM_FD_CONTROL, F_SETSIG, SIGKILL) != 0 ||
        fcntl(SHIM_FD_CONTROL, F_SETFL, O_ASYNC) != 0)
        return false;
    if (poll(&(struct pollfd){.fd = SHIM_FD_CONTROL, .events = POLLIN}, 1, 0) > 0)
        kill(getpid(), SIGKILL);
    return true;
}

/* Sharing the shim's memory until exec saves a short task a tenth of its cost. A process may not while it is another
 * user's, nor while it is under a memory limit, which would then bear on the shim. A launcher is followed for
 * longer than until its exec. */
static bool may_share_memory(const Spec *spec)
{
    return !spec->uid && !spec->cgroup[0] && !spec->launcher;
}

static _Noreturn void become_program(const Spec *spec, const int output[2], int error_fd)
{
    if (!record_start())
        give_up(error_fd, "record the start of", spec->program);
    if (may_share_memory(spec) && !die_on_control())
        give_up(error_fd, "supervise", spec->program);
    if (setsid() < 0 || (spec->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0))
        give_up(error_fd, "make a session for", spec->program);
    if (output[0] >= 0 && (dup2(output[0], STDOUT_FILENO) < 0 || dup2(output[1], STDERR_FILENO) < 0))
        give_up(error_fd, "connect the output of", spec->program);
    for (char **cgroup = spec->cgroup; *cgroup; cgroup++)
        if (!join_cgroup(*cgroup))
            give_up(error_fd, "join the cgroup", *cgroup);
    if (spec->network_namespace && !join_network(spec->network_namespace))
        give_up(error_fd, "join the network namespace", spec->network_namespace);
    if (spec->oom_score_adj && !write_at(AT_FDCWD, "/proc/self/oom_score_adj", spec->oom_score_adj))
        give_up(error_fd, "set oom_score_adj to", spec->oom_score_adj);
    /* The agent's score is not the task's. Lowering it fails where whoever started the agent has forbidden that. */
    if (!spec->oom_score_adj && !has_default_oom_score)
        write_at(AT_FDCWD, "/proc/self/oom_score_adj", "0");
    if (spec->open_files && !limit_open_files((rlim_t)spec_number(spec->open_files)))
        give_up(error_fd, "limit open files to", spec->open_files);
    /* The folder comes first: the user need not be able to walk the agent's folders above it. */
    if (spec->work_dir && chdir(spec->work_dir) != 0)
        give_up(error_fd, "enter the folder", spec->work_dir);
    if (spec->uid && !become_user(spec))
        give_up(error_fd, "become the user", spec->uid);
    if (spec->launcher && (dup2(error_fd, LAUNCHER_ERROR_FD) < 0 || fcntl(LAUNCHER_ERROR_FD, F_SETFD, 0) != 0))
        give_up(error_fd, "pass a descriptor to", spec->program);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(spec->program, spec->arg, spec->env);
    give_up(error_fd, "run", spec->program);
}

pid_t launch(const Spec *spec, const int output[2], int error_fd)
{
    if (!boot_id[0]) {
        procfs_boot_id(boot_id);
        has_default_oom_score = procfs_has_default_oom_score();
    }
    pid_t pid = may_share_memory(spec) ? vfork() : fork();
    if (pid == 0)
        become_program(spec, output, error_fd);
    return pid;
}

void launch_finish(void)
{
    fcntl(SHIM_FD_CONTROL, F_SETFL, 0);
}
