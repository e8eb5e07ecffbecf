/* Starts a shim for a process that a driver describes. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/loop/call.h"
#include "base/os/account.h"
#include "base/os/beneath.h"
#include "base/os/file.h"
#include "cmd/shim/protocol.h"
#include "plugin/process/launch.h"
#include "plugin/process/lost_shims.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    UNINTERRUPTED_MS = 1000,
};

int64_t launch_open_files;

__attribute__((constructor)) static void remember_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        launch_open_files = (int64_t)limit.rlim_cur;
}

static void put(Buf *spec, const char *key, const char *value)
{
    if (!value)
        return;
    buf_add_text(spec, key);
    buf_add_char(spec, '=');
    buf_add_terminated(spec, value);
}

static void put_number(Buf *spec, const char *key, int64_t value)
{
    buf_printf(spec, "%s=%" PRId64, key, value);
    buf_add_char(spec, '\0');
}

static void put_all(Buf *spec, const char *key, const char *const *values)
{
    for (; values && *values; values++)
        put(spec, key, *values);
}

static const char *env_get(const char *const *env, const char *name)
{
    for (; env && *env; env++) {
        const char *rest = text_after(*env, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

static bool is_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

static Error *find_program(const Launch *launch, const char *const *env, char **path)
{
    const char *program = launch->process.program;
    if (text_is_empty(program))
        return error_new(ERROR_INVALID, "the command is empty");
    if (program[0] == '/') {
        *path = xstrdup(program);
        return NULL;
    }
    const char *search = strchr(program, '/') ? "" : text_or(env_get(env, "PATH"), DEFAULT_PATH);
    AUTO_STRINGS Strings folders = strings_split(search, ':');
    const char *task_dir = launch->task.task_dir;
    if (task_dir) {
        vec_insert(&folders, 0, xstrdup(task_dir));
        vec_insert(&folders, 0, xasprintf("%s/local", task_dir));
    }
    VEC_EACH (folder, &folders) {
        AUTO_FREE char *candidate = xasprintf("%s/%s", folder, program);
        if (folder[0] == '/' && is_file(candidate)) {
            *path = TAKE(candidate);
            return NULL;
        }
    }
    return error_new(ERROR_NOT_FOUND, "cannot find the command \"%s\" in %s%s%s", program,
                     task_dir ? "the task's folder" : "", task_dir && *search ? " or in " : "", search);
}

/* A program that came as an artifact or a template has no execute bit. */
static void make_executable(const char *task_dir, const char *path)
{
    const char *relative = task_dir ? text_after(path, task_dir) : NULL;
    if (!relative || relative[0] != '/' || access(path, X_OK) == 0)
        return;
    AUTO_CLOSE int fd = -1;
    AUTO_ERROR Error *error = beneath_open(task_dir, relative, O_RDONLY, &fd, NULL);
    struct stat file;
    if (!error && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1)
        fchmod(fd, (file.st_mode & 0777) | 0555);
}

/* What the task only inherited from the agent would describe the wrong user. */
static void put_user_env(Buf *spec, const char *const *env, const Account *account)
{
    const char *const own[][2] = {{"HOME", account->home}, {"LOGNAME", account->name}, {"USER", account->name}};
    AUTO_STRINGS Strings replaced = {0};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        const char *given = env_get(env, own[i][0]);
        if (given && !text_equal(given, getenv(own[i][0])))
            continue;
        AUTO_FREE char *variable = xasprintf("%s=%s", own[i][0], own[i][1]);
        put(spec, "env", variable);
        strings_add(&replaced, own[i][0]);
    }
    for (; env && *env; env++) {
        AUTO_FREE char *name = xmemdup(*env, strcspn(*env, "="));
        if (!strings_contain(&replaced, name))
            put(spec, "env", *env);
    }
}

static Error *put_user_and_env(Buf *spec, const char *user, const char *const *env)
{
    if (text_is_empty(user)) {
        put_all(spec, "env", env);
        return NULL;
    }
    AUTO_ACCOUNT Account account = {0};
    TRY(account_find(user, &account));
    put_user_env(spec, env, &account);
    if (account.uid == geteuid() && account.gid == getegid())
        return NULL;
    if (geteuid() != 0)
        return error_new(ERROR_DENIED, "only an agent that runs as root can run a task as the user \"%s\"", user);
    put_number(spec, "uid", account.uid);
    put_number(spec, "gid", account.gid);
    VEC_EACH (group, &account.groups)
        put_number(spec, "group", group);
    return NULL;
}

static Error *describe(const Launch *launch, Buf *spec)
{
    const OrchTask *task = &launch->task;
    const OrchProcess *process = &launch->process;
    const char *const *env = process->env ? process->env : task->env;
    AUTO_FREE char *program = NULL;
    TRY(find_program(launch, env, &program));
    make_executable(task->task_dir, program);

    put(spec, "program", program);
    if (process->argv) {
        put_all(spec, "arg", process->argv);
    } else {
        put(spec, "arg", program);
        ORCH_EACH (arg, process->args)
            put(spec, "arg", text_or_empty(arg->string));
    }
    TRY(put_user_and_env(spec, process->user, env));
    put(spec, "work_dir", text_or(process->work_dir, task->task_dir));
    put(spec, "network_namespace", process->network_namespace);
    put_all(spec, "cgroup", process->cgroups);
    put(spec, "launcher", process->launcher ? "" : NULL);
    put(spec, "terminal", launch->terminal ? "" : NULL);
    if (process->oom_score_adj)
        put_number(spec, "oom_score_adj", process->oom_score_adj);
    if (launch_open_files > 0)
        put_number(spec, "open_files", launch_open_files);
    if (!launch->streams) {
        put(spec, "stdout_path", task->stdout_path);
        put(spec, "stderr_path", task->stderr_path);
        put_number(spec, "log_files", task->log_files);
        put_number(spec, "log_file_bytes", task->log_file_bytes);
    }
    return NULL;
}

/* posix_spawn shares the agent's memory until exec, so its cost does not grow with the agent. */
static int spawn(const Launch *launch, const int fds[SHIM_FD_END], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* A descriptor that has one of the shim's numbers could be overwritten while it is still needed, so it goes by way
     * of a number above them all. */
    int spare = SHIM_FD_END, problem = 0;
    for (int i = 0; i < SHIM_FD_END; i++)
        spare = MAX(spare, fds[i] + 1);
    for (int i = 0; i < SHIM_FD_END && !problem; i++)
        if (fds[i] < SHIM_FD_END)
            problem = posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i);
    for (int i = 0; i < SHIM_FD_END && !problem; i++)
        problem = posix_spawn_file_actions_adddup2(&actions, fds[i] < SHIM_FD_END ? spare + i : fds[i], i);
    if (problem == EBADF) /* Those numbers are past the limit. */
        problem = EMFILE;
    if (!problem)
        problem = posix_spawn_file_actions_addclosefrom_np(&actions, SHIM_FD_END);

    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    AUTO_FREE char *label = launch->control_path ? xasprintf(SHIM_CONTROL_VARIABLE "%s", launch->control_path) : NULL;
    if (!problem)
        problem = posix_spawn(pid, launch->shim_path, &actions, &attributes, (char *[]){"orch-shim", NULL},
                              (char *[]){label, NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

static Error *short_of_resources(int number, const char *path)
{
    Error *error = error_system(number, "cannot start %s", path);
    if (number == EAGAIN || number == ENOMEM || number == EMFILE || number == ENFILE)
        error->code = ERROR_UNAVAILABLE;
    return error;
}

static Error *write_spec(const Launch *launch, int *fd)
{
    AUTO_BUF Buf spec = {0};
    TRY(describe(launch, &spec));
    *fd = memfd_create("orch-shim", MFD_CLOEXEC);
    if (*fd < 0)
        return short_of_resources(errno, launch->shim_path);
    return fd_write_all(*fd, "the description of a process", spec.data, spec.size);
}

Error *launch_in_idle_shim(const Launch *launch, int ready_fd)
{
    AUTO_CLOSE int spec_fd = -1;
    TRY(write_spec(launch, &spec_fd));
    const int fds[SHIM_RUN_FDS] = {spec_fd, launch->control_fd, launch->status_fd};
    _Alignas(struct cmsghdr) char ancillary[CMSG_SPACE(sizeof fds)] = {0};
    struct msghdr packet = {.msg_iov = &(struct iovec){"", 1},
                            .msg_iovlen = 1,
                            .msg_control = ancillary,
                            .msg_controllen = sizeof ancillary};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, sizeof fds);
    return sendmsg(ready_fd, &packet, MSG_NOSIGNAL) == 1 ? NULL : error_system(errno, "cannot reach an idle shim");
}

Error *launch_shim(const Launch *launch, pid_t *shim, int *ready_fd)
{
    AUTO_CLOSE int spec_fd = -1;
    TRY(write_spec(launch, &spec_fd));
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int ready[2];
    /* A process that has the shim's own streams must see them closed when it ends, so that shim serves no other. */
    if (null < 0 ||
        (launch->streams ? pipe2(ready, O_CLOEXEC) : socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ready)) != 0)
        return short_of_resources(errno, launch->shim_path);

    int fds[SHIM_FD_END] = {
        null, null, null, spec_fd, launch->control_fd, ready[1], launch->status_fd >= 0 ? launch->status_fd : null};
    if (launch->streams)
        memcpy(fds, launch->streams, SHIM_FD_SPEC * sizeof *fds);
    int problem = spawn(launch, fds, shim);
    close(ready[1]);
    *ready_fd = ready[0];
    return problem ? short_of_resources(problem, launch->shim_path) : NULL;
}

Error *launch_await(OrchCall *call, int ready_fd)
{
    /* A start that is about to succeed is not given up, so that the task can be stopped in the orderly way. */
    if (poll(&(struct pollfd){.fd = ready_fd, .events = POLLIN}, 1, UNINTERRUPTED_MS) <= 0)
        TRY(call_wait(call, ready_fd, POLLIN));
    AUTO_BUF Buf reason = {0};
    TRY(fd_read_all(ready_fd, "the shim's answer", SHIM_MESSAGE_SIZE, &reason));
    return reason.size ? error_new(ERROR_FAILED, "%s", buf_text(&reason)) : NULL;
}
