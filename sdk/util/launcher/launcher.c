/* The sandbox's launcher: makes or joins a task's namespaces, starts the task in them, passes signals on to it, and
 * ends as it ends. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "orch/process.h"
#include "orch/util/sandbox.h"
#include "util/launcher/options.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    EXIT_NOT_STARTED = 127,
    EXIT_SIGNALLED = 128,
};

void launcher_die(const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    vdprintf(ORCH_LAUNCHER_ERROR_FD, format, arguments);
    va_end(arguments);
    if (cause)
        dprintf(ORCH_LAUNCHER_ERROR_FD, ": %s", strerror(cause));
    _exit(EXIT_NOT_STARTED);
}

/* Returns how many arguments the option took, itself included. */
static int read_option(Options *options, char **args, int left)
{
    const char *name = args[0], *value = left > 1 ? args[1] : "";
    uint64_t number = strtoull(value, NULL, 10);
    if (strcmp(name, "--no-pivot") == 0) {
        options->no_pivot = true;
        return 1;
    }
    if (strcmp(name, "--mount") == 0 && left > 3) {
        options->mounts[options->mount_count++] =
            (Mount){args[2], args[3], strcmp(value, "system") == 0, strncmp(value, "rw", 2) != 0,
                    strstr(value, ",slave") != NULL};
        return 4;
    }
    if (strcmp(name, "--cpu-share") == 0 && left > 2) {
        options->share_file = args[1];
        options->share = args[2];
        return 3;
    }
    if (strcmp(name, "--root") == 0)
        options->root = value;
    else if (strcmp(name, "--join") == 0)
        options->join = (pid_t)number;
    else if (strcmp(name, "--private") == 0)
        *(strcmp(value, "pid") == 0 ? &options->private_pids : &options->private_ipc) = true;
    else if (strcmp(name, "--hostname") == 0)
        options->hostname = value;
    else if (strcmp(name, "--uid") == 0)
        options->uid = (uid_t)number;
    else if (strcmp(name, "--gid") == 0)
        options->gid = (gid_t)number;
    else if (strcmp(name, "--group") == 0)
        options->groups[options->group_count++] = (gid_t)number;
    else if (strcmp(name, "--capabilities") == 0)
        options->capabilities = number;
    else if (strcmp(name, "--work-dir") == 0)
        options->work_dir = value;
    else
        launcher_die("the launcher does not know the option %s", name);
    return 2;
}

static void read_options(Options *options, int count, char **args)
{
    *options = (Options){.mounts = calloc((size_t)count, sizeof(Mount)),
                         .groups = calloc((size_t)count, sizeof(gid_t)),
                         .work_dir = "/"};
    if (!options->mounts || !options->groups)
        launcher_die("the launcher is out of memory");
    errno = 0;
    int at = 1;
    while (at < count && strcmp(args[at], "--") != 0)
        at += read_option(options, args + at, count - at);
    if (at + 1 >= count || (!options->root && !options->join))
        launcher_die("the launcher was given no task");
    options->argv = args + at + 1;
}

static void make_namespaces(const Options *options)
{
    if (unshare(CLONE_NEWNS | (options->private_pids ? CLONE_NEWPID : 0) | (options->private_ipc ? CLONE_NEWIPC : 0) |
                (options->hostname ? CLONE_NEWUTS : 0)) != 0)
        launcher_die("cannot make the task's namespaces");
    if (options->hostname && sethostname(options->hostname, strlen(options->hostname)) != 0)
        launcher_die("cannot set the host name to %s", options->hostname);
    if (chdir("/") != 0)
        launcher_die("cannot enter /");
}

static void join_namespaces(const Options *options)
{
    /* The mount namespace is last, since /proc is another one there. */
    static const char *const names[] = {"ipc", "uts", "pid_for_children", "mnt"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/ns/%s", options->join, names[i]);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || setns(fd, 0) != 0)
            launcher_die("cannot enter the task's namespace %s", names[i]);
        close(fd);
    }
}

static bool is_on_device_of(const struct stat *file, const char *path)
{
    struct stat folder;
    return lstat(path, &folder) == 0 && file->st_dev == folder.st_dev;
}

/* A program that came as an artifact has no execute bit. Only the task's own files can be changed. */
static bool try_program(const char *folder, size_t length, const char *name, char path[PATH_MAX])
{
    struct stat file;
    snprintf(path, PATH_MAX, "%.*s/%s", (int)length, folder, name + (name[0] == '/'));
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return false;
    if (!(file.st_mode & 0111) && file.st_nlink == 1 &&
        (is_on_device_of(&file, "/") || is_on_device_of(&file, "/secrets")))
        chmod(path, (file.st_mode & 0777) | 0555);
    return true;
}

static void find_program(const char *name, char path[PATH_MAX])
{
    if ((name[0] != '/' && try_program("/local", strlen("/local"), name, path)) || try_program("", 0, name, path))
        return;
    const char *search = strchr(name, '/') ? "" : getenv(LAUNCHER_ENV_PREFIX "PATH") ?: DEFAULT_PATH;
    for (size_t length; *search; search += length + (search[length] == ':'))
        if (try_program(search, length = strcspn(search, ":"), name, path))
            return;
    errno = 0;
    launcher_die(
        "cannot find the command \"%s\" in the task's root, which has the task's folder and the node's chroot_env",
        name);
}

/* A program opens /dev/stdout anew, which only the owner of the pipe or terminal may do. */
static void hand_over_streams(const Options *options)
{
    struct stat file;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || isatty(fd)) && fchown(fd, options->uid, (gid_t)-1) != 0)
            launcher_die("cannot give the task its streams");
}

static _Noreturn void become_task(const Options *options)
{
    /* In a session of its own, it cannot signal the launcher as a member of its group. */
    if (setsid() < 0 || (isatty(STDIN_FILENO) && ioctl(STDIN_FILENO, TIOCSCTTY, 1) != 0))
        launcher_die("cannot make the task's session");
    int share = options->share_file ? open(options->share_file, O_WRONLY | O_CLOEXEC) : -1;
    if (options->share_file && share < 0)
        launcher_die("cannot open %s", options->share_file);
    if (options->root)
        launcher_enter_root(options);
    char program[PATH_MAX];
    find_program(options->argv[0], program);
    hand_over_streams(options);
    launcher_confine(options);
    if (chdir(options->work_dir) != 0)
        launcher_die("cannot enter the work_dir %s", options->work_dir);

    char **env = environ;
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, LAUNCHER_ENV_PREFIX, strlen(LAUNCHER_ENV_PREFIX)) == 0)
            *env++ = *variable + strlen(LAUNCHER_ENV_PREFIX);
    *env = NULL;
    sigset_t none;
    sigemptyset(&none);
    if (options->share_file && write(share, options->share, strlen(options->share)) < 0)
        launcher_die("cannot set the task's share of the CPUs");
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(program, options->argv);
    launcher_die(errno == ENOENT ? "cannot run %s, whose interpreter or loader is not in the task's root"
                                 : "cannot run %s",
                 program);
}

/* Passes signals on to the child, and reaps orphans, until the child ends. Returns its wait status. */
static int supervise_child(pid_t child)
{
    sigset_t signals;
    sigfillset(&signals);
    close(ORCH_LAUNCHER_ERROR_FD);
    for (;;) {
        siginfo_t signal;
        int status;
        if (sigwaitinfo(&signals, &signal) > 0 && signal.si_code == SI_USER)
            kill(child, signal.si_signo);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return status;
    }
}

static int run_task(const Options *options)
{
    pid_t task = fork();
    if (task < 0)
        launcher_die("cannot start the task's process");
    if (task == 0)
        become_task(options);
    return supervise_child(task);
}

/* The first process of a pid namespace gets no signal that it does not handle, so that is no place for the task. This
 * one is the task's parent, and takes the whole namespace with it when it ends. It cannot die of the task's signal, so
 * it leaves the task's status in shared memory. */
static int run_task_under_init(const Options *options)
{
    int *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t init = shared == MAP_FAILED ? -1 : fork();
    if (init < 0)
        launcher_die("cannot start the first process of the pid namespace");
    if (init == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "init");
        *shared = run_task(options);
        _exit(0);
    }
    int status = supervise_child(init);
    return status == 0 ? *shared : status;
}

int orch_launcher_main(int count, char **args)
{
    if (fcntl(ORCH_LAUNCHER_ERROR_FD, F_SETFD, FD_CLOEXEC) != 0) {
        dprintf(STDERR_FILENO, "This is a part of a driver. The agent starts it; it has no use by hand.\n");
        return EXIT_NOT_STARTED;
    }
    Options options;
    read_options(&options, count, args);
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Its root is the host's at first, and no task may look into it, nor have it dump core. */
    prctl(PR_SET_DUMPABLE, 0);
    if (options.join)
        join_namespaces(&options);
    else
        make_namespaces(&options);

    int status = options.private_pids ? run_task_under_init(&options) : run_task(&options);
    if (WIFSIGNALED(status)) {
        sigdelset(&signals, WTERMSIG(status));
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_SETMASK, &signals, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status));
}
