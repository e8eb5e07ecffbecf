/* `var lock`: runs a command while it holds the lock on a variable. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/id.h"
#include "base/os/clock.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"

#define RETRY_PAUSE (500 * MILLISECOND)

enum {
    CANNOT_RUN = 127,
    SIGNALLED = 128,
};

typedef struct {
    Cli *cli;
    const char *path;
    IdText id;
    int64_t ttl_ns, delay_ns;
    int64_t held_until_ns; /* by the boot clock; counted from before the request, so never later than on the server */
} Lock;

static struct timespec timespec_of(int64_t duration_ns)
{
    duration_ns = MAX(duration_ns, 0);
    return (struct timespec){(time_t)(duration_ns / SECOND), (long)(duration_ns % SECOND)};
}

static Error *try_acquire(Lock *lock)
{
    int64_t began_ns = clock_boot_ns();
    AUTO_JSON json_t *held = NULL;
    TRY(remote_put(
        lock->cli,
        BODY("{s{ss? ss?}}", "Lock", "TTL", cli_text(lock->cli, "ttl"), "LockDelay", cli_text(lock->cli, "delay")),
        &held, "/v1/var/%s?lock-acquire=%s", lock->path, "true"));
    snprintf(lock->id.text, sizeof lock->id.text, "%s", get_text(held, "Lock.ID"));
    TRY(duration_parse(get_text(held, "Lock.TTL"), &lock->ttl_ns));
    lock->held_until_ns = began_ns + lock->ttl_ns;
    return duration_parse(get_text(held, "Lock.LockDelay"), &lock->delay_ns);
}

/* Leaves the id empty if the lock is taken and -early-return was given. */
static Error *acquire(Lock *lock)
{
    int64_t pause_ns = SECOND, retries = cli_number(lock->cli, "max-retry", -1);
    if (cli_text(lock->cli, "backoff"))
        TRY_WRAP(duration_parse(cli_text(lock->cli, "backoff"), &pause_ns), "-backoff");
    struct timespec pause = timespec_of(MAX(pause_ns, RETRY_PAUSE));
    for (int64_t tries = 0;; tries++) {
        AUTO_ERROR Error *error = try_acquire(lock);
        bool is_taken = error && error->code == ERROR_CONFLICT;
        /* Once it has found the lock taken, it also waits through a change of leader. */
        if (!error || (!is_taken && (!tries || error->code == ERROR_NOT_FOUND)))
            return TAKE(error);
        if (cli_switch(lock->cli, "early-return"))
            return NULL;
        if (tries == retries)
            return is_taken ? error_new(ERROR_CONFLICT, "another holds the lock on %s", lock->path) : TAKE(error);
        if (!is_taken)
            print_warning(error->message);
        nanosleep(&pause, NULL);
    }
}

static Error *send_operation(const Lock *lock, bool renews)
{
    return remote_put(lock->cli, BODY("{s{ss}}", "Lock", "ID", lock->id.text), NULL,
                      "/v1/var/%s?lock-renew=%s&lock-release=%s", lock->path, if_set(renews), if_set(!renews));
}

/* An error means that the lock is lost. Otherwise, sets when to renew next. */
static Error *renew(Lock *lock, int64_t *next_ns)
{
    int64_t began_ns = clock_boot_ns();
    lock->cli->timeout_ms = MAX((int64_t)timer_ms(MIN(lock->held_until_ns - began_ns, lock->ttl_ns / 4)), 1);
    AUTO_ERROR Error *error = send_operation(lock, true);
    if (!error)
        lock->held_until_ns = began_ns + lock->ttl_ns;
    *next_ns = error ? clock_boot_ns() + RETRY_PAUSE : began_ns + lock->ttl_ns / 3;
    bool is_lost = error && (error->code == ERROR_CONFLICT || *next_ns >= lock->held_until_ns);
    return is_lost ? error_wrap(TAKE(error), "the lock is lost, so the command was stopped") : NULL;
}

static _Noreturn void become_command(const Cli *cli, const sigset_t *signals, bool has_group)
{
    Strings words = {0};
    for (size_t at = 1; cli_argument(cli, at); at++)
        strings_add(&words, cli_argument(cli, at));
    if (has_group)
        setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, signals, NULL);
    if (text_equal(cli_text(cli, "shell"), "false")) {
        vec_push(&words, NULL);
        execvp(cli_argument(cli, 1), words.items);
    } else {
        execl("/bin/sh", "sh", "-c", strings_join(&words, " "), NULL);
    }
    print_problem("Error", error_system(errno, "cannot run %s", cli_argument(cli, 1))->message);
    _exit(CANNOT_RUN);
}

/* Renews the lock and passes signals on, until the child ends. `target` is the child or its group. */
static Error *supervise(Lock *lock, pid_t child, pid_t target, const sigset_t *signals)
{
    Error *loss = NULL;
    int status = 0;
    int64_t next_ns = lock->held_until_ns - lock->ttl_ns * 2 / 3;
    while (waitpid(child, &status, WNOHANG) == 0) {
        struct timespec wait = timespec_of(next_ns - clock_boot_ns());
        int received = sigtimedwait(signals, NULL, &wait);
        if (received > 0 && received != SIGCHLD)
            kill(target, received);
        if (clock_boot_ns() < next_ns)
            continue;
        if (loss) {
            kill(target, SIGKILL);
            next_ns = clock_boot_ns() + SECOND;
        } else if ((loss = renew(lock, &next_ns))) {
            kill(target, SIGTERM);
            next_ns = MIN(clock_boot_ns(), lock->held_until_ns) + lock->delay_ns / 2;
        }
    }
    if (loss && target != child)
        kill(target, SIGKILL);
    lock->cli->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
    return loss;
}

static Error *variable_lock(Cli *cli)
{
    Lock lock = {cli, .path = cli_argument(cli, 0)};
    TRY(acquire(&lock));
    if (!*lock.id.text) {
        say("Another holds the lock on %s, so nothing was run.", lock.path);
        return NULL;
    }
    static const int watched[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t at = 0; at < COUNT_OF(watched); at++)
        sigaddset(&signals, watched[at]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    /* In a group of its own, it could not read the terminal. */
    bool has_group = !isatty(STDIN_FILENO);
    pid_t child = fork();
    if (child == 0)
        become_command(cli, &signals, has_group);
    if (child < 0)
        return error_system(errno, "cannot start the command");
    TRY(supervise(&lock, child, has_group ? -child : child, &signals));
    AUTO_ERROR Error *error = error_wrap(send_operation(&lock, false), "the lock is left to expire");
    if (error)
        print_warning(error->message);
    return NULL;
}

const Command variable_lock_commands[] = {
    {"var lock", "PATH COMMAND...", "Run a command while holding a variable's lock",
     "It waits for the lock, renews it while the command runs, and exits as the command does. If the lock is lost, the "
     "command gets SIGTERM, and SIGKILL after half of the delay.",
     FLAGS(TEXT("ttl", "DURATION", "How long the lock lasts without a renewal: 10s to 24h. The default is 15s."),
           TEXT("delay", "DURATION", "How long a lock that has expired stays closed to others. The default is 15s."),
           NUMBER("max-retry", "COUNT", "Fail if the lock is still taken after this many more tries."),
           TEXT("backoff", "DURATION", "The time between tries. The default is 1s."),
           SWITCH("early-return", "If the lock is taken, run nothing and exit with 0."),
           SWITCH("shell", "With -shell=false, run the command itself, not through /bin/sh."), VERBOSE_FLAG),
     .run = variable_lock, .flags_first = true},
    {0},
};
