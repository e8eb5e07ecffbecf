/* The sandbox's launcher: makes or joins a task's namespaces, starts the task in them, passes signals on to it, and
 * ends as it ends. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "orch/process.h"
#include "orch/util/sandbox.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"
#include "util/launcher/steps.h"

enum {
    EXIT_NOT_STARTED = 127,
    EXIT_SIGNALLED = 128,
    /* How long a container that has just started gets to set up its handlers. */
    HOLD_MS = 2000,
    HOLD_STEP_US = 2000,
    STATUS_BYTES = 4096,
};

typedef struct {
    Options options;
    Terminal terminal;
    int filter; /* a container's */
    int input;  /* for a container's standard input, or -1 */
    int share;  /* the options' share_file, or -1 */
} Launch;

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

/* Root could change the owner and mode of the host's /dev/null by a descriptor, so the task gets its own. */
static void replace_null_streams(void)
{
    struct stat file;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &file) != 0 || !S_ISCHR(file.st_mode) || file.st_rdev != makedev(1, 3))
            continue;
        ORCH_AUTO_CLOSE int own = open("/dev/null", O_RDWR | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
        if (own < 0 || dup2(own, fd) < 0)
            launcher_die("cannot open the task's /dev/null");
    }
}

static void find_container_program(const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", name);
    if (strchr(name, '/'))
        return;
    ORCH_AUTO_STRINGS OrchStrings folders = orch_split(getenv(LAUNCHER_ENV_PREFIX "PATH") ?: DEFAULT_PATH, ":");
    struct stat file;
    for (size_t i = 0; i < folders.count; i++) {
        snprintf(path, PATH_MAX, "%s/%s", folders.items[i], name);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_mode & 0111)
            return;
    }
    errno = 0;
    launcher_die("cannot find the command \"%s\" in the container's PATH", name);
}

static int exit_code_of(int status)
{
    return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Whether the container's first process has yet to catch, block or ignore the signal. */
static bool is_unprepared_for(int signal)
{
    static const char *const masks[] = {"SigCgt", "SigBlk", "SigIgn"};
    char status[STATUS_BYTES] = "", mask[32];
    ORCH_AUTO_CLOSE int fd = open("/proc/1/status", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || read(fd, status, sizeof status - 1) <= 0)
        return false;
    for (size_t i = 0; i < ORCH_COUNT_OF(masks); i++)
        if (!orch_parse_field(status, masks[i], mask, sizeof mask) || strtoull(mask, NULL, 16) >> (signal - 1) & 1)
            return false;
    return true;
}

/* Passes signals on to the child, and reaps orphans, until the child ends. Returns its wait status. The kernel drops a
 * signal for which the first process of a namespace has no handler, so one is held until it has, or `hold_until_ms`. */
static int supervise_child(pid_t child, Terminal *terminal, int64_t hold_until_ms)
{
    sigset_t signals;
    sigfillset(&signals);
    close(ORCH_LAUNCHER_ERROR_FD);
    for (;;) {
        siginfo_t signal = {0};
        int status;
        if (terminal)
            terminal_relay(terminal);
        bool is_for_child = sigwaitinfo(&signals, &signal) > 0 && signal.si_code == SI_USER;
        while (is_for_child && orch_monotonic_ms() < hold_until_ms && is_unprepared_for(signal.si_signo))
            usleep(HOLD_STEP_US);
        if (is_for_child)
            kill(child, signal.si_signo);
        if (terminal && signal.si_signo == SIGWINCH)
            terminal_resize(terminal);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return status;
    }
}

static pid_t must_fork(void)
{
    pid_t child = fork();
    if (child < 0)
        launcher_die("cannot start the task's process");
    return child;
}

static void enter_work_dir(const Options *options)
{
    ORCH_AUTO_CLOSE int folder =
        options->image ? launcher_find_in_image(options->work_dir) : open(options->work_dir, O_PATH | O_CLOEXEC);
    if (folder < 0 || fchdir(folder) != 0)
        launcher_die("cannot enter the work_dir %s", options->work_dir);
}

static void prepare_task(const Options *options, char program[PATH_MAX])
{
    if (options->root)
        launcher_enter_root(options);
    find_program(options->argv[0], program);
    hand_over_streams(options);
    replace_null_streams();
    launcher_confine(options);
    enter_work_dir(options);
}

/* No folder of the host's may be open by now: the image could name it, by way of /proc, as its work_dir. */
static void prepare_container(Launch *launch, char program[PATH_MAX])
{
    Options *options = &launch->options;
    if (options->root)
        launcher_enter_image(options);
    setenv(LAUNCHER_ENV_PREFIX "HOME", launcher_find_user(options), false);
    enter_work_dir(options);
    hand_over_streams(options);
    replace_null_streams();
    launcher_set_limits(options);
    umask(022);
    launcher_confine_container(options, launch->filter);
    find_container_program(options->argv[0], program);
}

static void connect_streams(const Launch *launch)
{
    int terminal = launch->terminal.slave;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int source = terminal >= 0 ? terminal : fd == STDIN_FILENO ? launch->input : -1;
        if (source >= 0 && dup2(source, fd) < 0)
            launcher_die("cannot give the task its streams");
    }
    /* In a session of its own, it cannot signal the launcher as a member of its group. */
    if (setsid() < 0 || (isatty(STDIN_FILENO) && ioctl(STDIN_FILENO, TIOCSCTTY, 1) != 0))
        launcher_die("cannot make the task's session");
}

static _Noreturn void become_task(Launch *launch)
{
    const Options *options = &launch->options;
    connect_streams(launch);
    int share = launch->share;
    char program[PATH_MAX];
    if (options->image)
        prepare_container(launch, program);
    else
        prepare_task(options, program);

    char **env = environ;
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, LAUNCHER_ENV_PREFIX, strlen(LAUNCHER_ENV_PREFIX)) == 0)
            *env++ = *variable + strlen(LAUNCHER_ENV_PREFIX);
    *env = NULL;
    if (options->share_file && (write(share, options->share, strlen(options->share)) < 0 || close(share) != 0))
        launcher_die("cannot set the task's share of the CPUs");
    /* A container's init is as confined as its task, which may be allowed to trace it. */
    if (options->init) {
        prctl(PR_SET_NAME, "init"); /* before the task can look */
        pid_t task = must_fork();
        if (task)
            _exit(exit_code_of(supervise_child(task, NULL, 0)));
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv(program, options->argv);
    bool lacks_loader = errno == ENOENT && access(program, F_OK) == 0;
    launcher_die(lacks_loader ? "cannot run %s, whose interpreter or loader is not in the task's root"
                              : "cannot run %s",
                 program);
}

/* Before there is a cgroup namespace: with nsdelegate, as systemd mounts cgroups, a file of the namespace's own cgroup
 * cannot be written if it was opened from within. */
static void open_share(Launch *launch)
{
    const char *file = launch->options.share_file;
    launch->share = file ? open(file, O_WRONLY | O_CLOEXEC) : -1;
    if (file && launch->share < 0)
        launcher_die("cannot open %s", file);
}

static void close_share(const Launch *launch)
{
    if (launch->share >= 0)
        close(launch->share);
}

static int run_task(Launch *launch)
{
    pid_t task = must_fork();
    if (task == 0)
        become_task(launch);
    close_share(launch);
    Terminal *terminal = launch->terminal.master >= 0 ? &launch->terminal : NULL;
    bool is_first = launch->options.image && launch->options.private_pids && !launch->options.init;
    int status = supervise_child(task, terminal, is_first ? orch_monotonic_ms() + HOLD_MS : 0);
    if (terminal)
        terminal_drain(terminal);
    return status;
}

/* The first process of a pid namespace gets no signal that it does not handle, so that is no place for the task. This
 * one is the task's parent, and takes the whole namespace with it when it ends. It cannot die of the task's signal, so
 * it leaves the task's status in shared memory. */
static int run_task_under_init(Launch *launch)
{
    int *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t init = shared == MAP_FAILED ? -1 : fork();
    if (init < 0)
        launcher_die("cannot start the first process of the pid namespace");
    if (init == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "init");
        *shared = run_task(launch);
        _exit(0);
    }
    close_share(launch);
    int status = supervise_child(init, NULL, 0);
    return status == 0 ? *shared : status;
}

/* The launcher holds the other end of each, so the container's input never ends. */
static void open_container_streams(Launch *launch)
{
    Options *options = &launch->options;
    int ends[2];
    if (options->join && isatty(STDIN_FILENO)) {
        terminal_open(&launch->terminal, "/dev/pts/ptmx", true);
    } else if (options->terminal) {
        terminal_open(&launch->terminal, "/dev/ptmx", false);
        options->mounts[options->mount_count++] = (Mount){ptsname(launch->terminal.master), .target = "/dev/console"};
    } else if (options->interactive) {
        if (pipe2(ends, O_CLOEXEC) != 0)
            launcher_die("cannot make the task's input");
        launch->input = ends[0];
    }
}

int orch_launcher_main(int count, char **args)
{
    if (fcntl(ORCH_LAUNCHER_ERROR_FD, F_SETFD, FD_CLOEXEC) != 0) {
        dprintf(STDERR_FILENO, "This is a part of a driver. The agent starts it; it has no use by hand.\n");
        return EXIT_NOT_STARTED;
    }
    Launch launch = {.terminal = {.master = -1, .slave = -1}, .input = -1};
    const Options *options = &launch.options;
    launcher_read_options(&launch.options, count, args);
    sigset_t signals;
    sigfillset(&signals);
#ifdef __SANITIZE_ADDRESS__
    sigdelset(&signals, SIGILL); /* by which UBSan reports */
#endif
    sigprocmask(SIG_SETMASK, &signals, NULL);
    /* Its root is the host's at first, and no task may look into it, nor have it dump core. */
    prctl(PR_SET_DUMPABLE, 0);
    launch.filter = launcher_open_filter(options);
    open_share(&launch);
    if (options->join)
        launcher_join_namespaces(options);
    else
        launcher_make_namespaces(options);
    if (options->image)
        open_container_streams(&launch);

    /* A container's program is the first process, as images expect. */
    int status = options->private_pids && !options->image ? run_task_under_init(&launch) : run_task(&launch);
    if (WIFSIGNALED(status)) {
        sigdelset(&signals, WTERMSIG(status));
        signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_SETMASK, &signals, NULL);
        raise(WTERMSIG(status));
    }
    _exit(exit_code_of(status));
}
