/* The helper process in which an isolated plugin runs. Callers share a pool of channels to it, and a monitor thread
 * reads its control socket and replaces it when it ends. Only the monitor reaps it, so its pid is safe to kill while
 * it is `up`. */
#include "plugin/isolate/isolation.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/loop/call.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/thread.h"

enum {
    LOAD_MS = 10000,
    /* How long a cancelled call, or a helper that is told to end, may take over it. */
    GRACE_MS = 2000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 30000,
    LONGEST_URGENT_PAUSE_MS = 1000,
    /* A helper that has lasted this long starts over with the shortest pause. */
    STABLE_SECONDS = 60,
    POLL_MS = 20,
    IDLE_CHANNELS_KEPT = 4,
};

struct Isolation {
    char *helper_path;
    Value *open, *create, *description;
    const OrchHost *host;
    bool is_urgent;
    pthread_t monitor;
    Call lifetime; /* cancelled when the monitor is to end */

    pthread_mutex_t lock;
    pid_t pid;
    int control;
    bool up;
    int64_t generation;
    VEC(int) idle;
    char *fault;   /* why a caller killed this helper */
    char *trouble; /* why there is none */
};

/* A call that cancels itself after a while. */
typedef struct {
    OrchCall table;
    int timer;
} Timeout;

static int timeout_fd(OrchCall *call)
{
    return CONTAINER_OF(call, Timeout, table)->timer;
}

static bool timeout_has_passed(OrchCall *call)
{
    return poll(&(struct pollfd){.fd = timeout_fd(call), .events = POLLIN}, 1, 0) != 0;
}

static Timeout timeout_after(int milliseconds)
{
    Timeout timeout = {{.cancelled = timeout_has_passed, .cancel_fd = timeout_fd},
                       timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    struct itimerspec when = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000000L}};
    timerfd_settime(timeout.timer, 0, &when, NULL);
    return timeout;
}

static void timeout_free(const Timeout *timeout)
{
    close_pointee(&timeout->timer);
}
#define AUTO_TIMEOUT CLEANUP(timeout_free)

Error *answer_error(const Value *answer)
{
    int64_t code = message_int(answer, "code");
    const char *message = message_text(answer, "error");
    return message ? error_new(code >= ERROR_FAILED && code <= ERROR_CANCELED ? (ErrorCode)code : ERROR_FAILED, "%s",
                               message)
                   : NULL;
}

/* Passes on what comes before the answer, if `call` takes progress. */
static Error *await_answer(int channel, OrchCall *call, Value **answer)
{
    for (;;) {
        AUTO_VALUE Value *message = NULL;
        TRY(message_receive(channel, call, &message, NULL));
        if (text_equal(message_text(message, "type"), "answer")) {
            *answer = TAKE(message);
            return NULL;
        }
        if (!text_equal(message_text(message, "type"), "progress"))
            return error_new(ERROR_INVALID, "sent a message out of turn");
        if (call->progress)
            call->progress(call, message_text(message, "text"));
    }
}

/* With the lock, or before the helper is up. The control socket must never block a caller. */
static Error *open_channel(const Isolation *isolation, int *channel)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_new(ERROR_UNAVAILABLE, "cannot make a socket: %s", strerror(errno));
    AUTO_CLOSE int far = ends[1];
    *channel = ends[0];
    AUTO_VALUE Value *message = message_new("channel");
    AUTO_TIMEOUT Timeout timeout = timeout_after(1);
    error_free(message_send(isolation->control, &timeout.table, message, &(MessageFds){{far}, 1}));
    return NULL; /* If the helper did not get its end, the caller finds the channel closed. */
}

static Error *spawn(Isolation *isolation)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(errno, "cannot make a socket");
    AUTO_CLOSE int far = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, far, HELPER_CONTROL_FD);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, HELPER_CONTROL_FD + 1);
    char *argv[] = {"orch-plugin-host", (char *)message_text(isolation->open, "name"), NULL};
    int problem = posix_spawn(&isolation->pid, isolation->helper_path, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (problem) {
        close(ends[0]);
        return error_system(problem, "cannot start %s", isolation->helper_path);
    }
    isolation->control = ends[0];
    return NULL;
}

/* Ends the helper, if it has not ended, and says how it did. */
static char *reap(Isolation *isolation, const char *fault)
{
    int status = 0;
    kill(isolation->pid, SIGKILL);
    while (waitpid(isolation->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(isolation->control);
    isolation->control = -1;
    isolation->pid = 0;
    if (!WIFSIGNALED(status))
        return xasprintf("its process exited with status %d", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL && fault)
        return xasprintf("its process %s, and was killed", fault);
    return xasprintf("its process died of SIG%s", text_or(sigabbrev_np(WTERMSIG(status)), "NAL"));
}

/* One of the requests that load the plugin, before anyone else may call. */
static Error *load_step(Isolation *isolation, const Value *request, Value **answer)
{
    AUTO_CLOSE int channel = -1;
    TRY(open_channel(isolation, &channel));
    AUTO_TIMEOUT Timeout timeout = timeout_after(LOAD_MS);
    AUTO_ERROR Error *error = message_send(channel, &timeout.table, request, NULL);
    if (!error)
        error = await_answer(channel, &timeout.table, answer);
    if (!error)
        return answer_error(*answer);
    AUTO_FREE char *end = reap(isolation, error->code == ERROR_CANCELED  ? "hung"
                                          : error->code == ERROR_INVALID ? error->message
                                                                         : NULL);
    return error_new(ERROR_FAILED, "while it was being loaded, %s", end);
}

static Error *restart(Isolation *isolation)
{
    AUTO_VALUE Value *description = NULL, *answer = NULL;
    TRY(spawn(isolation));
    TRY(load_step(isolation, isolation->open, &description));
    if (!value_equal(description, isolation->description))
        return error_new(ERROR_CONFLICT, "its file has been replaced; send the agent SIGHUP to load the new one");
    return load_step(isolation, isolation->create, &answer);
}

/* Returns when the helper has gone or misbehaved, or the monitor is to end. */
static Error *relay_notices(Isolation *isolation, OrchCall *until)
{
    const OrchHost *host = isolation->host;
    for (;;) {
        AUTO_VALUE Value *message = NULL;
        TRY(message_receive(isolation->control, until, &message, NULL));
        const char *type = message_text(message, "type"), *text = message_text(message, "text");
        if (text_equal(type, "log"))
            host->log(host, (OrchLogLevel)message_int(message, "level"), text);
        else if (!text_equal(type, "hint"))
            return error_new(ERROR_INVALID, "sent a message out of turn");
        else if (text)
            host->run_changed(host, text);
        else
            host->facts_changed(host);
    }
}

static void set_state(Isolation *isolation, bool up, const char *trouble)
{
    pthread_mutex_lock(&isolation->lock);
    isolation->up = up;
    isolation->generation++;
    text_set(&isolation->trouble, trouble);
    text_set(&isolation->fault, NULL);
    pthread_mutex_unlock(&isolation->lock);
    if (trouble)
        orch_log(isolation->host, ORCH_LOG_ERROR, "%s; its tasks run on, and it will be started again", trouble);
    if (up)
        isolation->host->run_changed(isolation->host, "");
    isolation->host->facts_changed(isolation->host);
}

static void close_channels(Isolation *isolation)
{
    pthread_mutex_lock(&isolation->lock);
    isolation->up = false;
    while (isolation->idle.count > 0)
        close(vec_pop(&isolation->idle));
    pthread_mutex_unlock(&isolation->lock);
}

/* False if the monitor is to end. */
static bool supervise(Isolation *isolation)
{
    AUTO_ERROR Error *error = relay_notices(isolation, &isolation->lifetime.table);
    close_channels(isolation);
    if (error->code == ERROR_CANCELED) {
        AUTO_TIMEOUT Timeout timeout = timeout_after(GRACE_MS);
        shutdown(isolation->control, SHUT_WR);
        error_free(relay_notices(isolation, &timeout.table));
        return false;
    }
    AUTO_FREE char *end = reap(isolation, error->code == ERROR_INVALID ? error->message : isolation->fault);
    set_state(isolation, false, end);
    return true;
}

static void *monitor(void *argument)
{
    Isolation *isolation = argument;
    OrchCall *lifetime = &isolation->lifetime.table;
    int pause_ms = FIRST_PAUSE_MS;
    for (int64_t began_ns = clock_monotonic_ns(); supervise(isolation); began_ns = clock_monotonic_ns()) {
        if (clock_monotonic_ns() - began_ns > STABLE_SECONDS * SECOND)
            pause_ms = FIRST_PAUSE_MS;
        if (isolation->is_urgent)
            pause_ms = MIN(pause_ms, LONGEST_URGENT_PAUSE_MS);
        for (bool up = false; !up; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
            poll(&(struct pollfd){.fd = lifetime->cancel_fd(lifetime), .events = POLLIN}, 1, pause_ms);
            if (lifetime->cancelled(lifetime))
                return NULL;
            AUTO_ERROR Error *error = restart(isolation);
            if (error && isolation->pid)
                free(reap(isolation, NULL));
            up = !error;
            set_state(isolation, up, error ? error->message : NULL);
        }
    }
    return NULL;
}

Error *isolation_start(const char *helper_path, Value *open, Isolation **started, const Value **description)
{
    Isolation *isolation = *started = NEW(Isolation);
    isolation->helper_path = xstrdup(helper_path);
    isolation->open = open;
    call_init(&isolation->lifetime);
    pthread_mutex_init(&isolation->lock, NULL);
    TRY(spawn(isolation));
    Error *error = load_step(isolation, open, &isolation->description);
    *description = isolation->description;
    return error;
}

Error *isolation_create(Isolation *isolation, Value *create, const OrchHost *host, bool is_urgent)
{
    AUTO_VALUE Value *answer = NULL;
    isolation->create = create;
    TRY(load_step(isolation, create, &answer));
    isolation->host = host;
    isolation->is_urgent = is_urgent;
    isolation->up = true;
    int problem = thread_start(&isolation->monitor, monitor, isolation);
    if (problem)
        isolation->host = NULL;
    return problem ? error_system(problem, "cannot start a thread") : NULL;
}

void isolation_free(Isolation *isolation)
{
    if (!isolation)
        return;
    call_cancel(&isolation->lifetime);
    if (isolation->host)
        pthread_join(isolation->monitor, NULL);
    if (isolation->pid)
        free(reap(isolation, NULL));
    call_free(&isolation->lifetime);
    vec_free(&isolation->idle);
    value_free(isolation->open);
    value_free(isolation->create);
    value_free(isolation->description);
    free(isolation->helper_path);
    free(isolation->fault);
    free(isolation->trouble);
    free(isolation);
}

/* With the lock. */
static Error *down_error(const Isolation *isolation)
{
    return error_new(ERROR_UNAVAILABLE, "%s", text_or(isolation->trouble, "its process has ended"));
}

static Error *take_channel(Isolation *isolation, int *channel, int64_t *generation)
{
    Error *error = NULL;
    pthread_mutex_lock(&isolation->lock);
    *generation = isolation->generation;
    if (!isolation->up)
        error = down_error(isolation);
    else if (isolation->idle.count > 0)
        *channel = vec_pop(&isolation->idle);
    else
        error = open_channel(isolation, channel);
    pthread_mutex_unlock(&isolation->lock);
    return error;
}

/* Takes the channel if it is worth keeping. */
static void return_channel(Isolation *isolation, int *channel, int64_t generation)
{
    pthread_mutex_lock(&isolation->lock);
    if (isolation->up && isolation->generation == generation && isolation->idle.count < IDLE_CHANNELS_KEPT) {
        vec_push(&isolation->idle, *channel);
        *channel = -1;
    }
    pthread_mutex_unlock(&isolation->lock);
}

/* Has the monitor replace the helper of that generation, and gives its account of what happened. */
static Error *give_up_on(Isolation *isolation, int64_t generation, const char *fault)
{
    pthread_mutex_lock(&isolation->lock);
    if (isolation->up && isolation->generation == generation && !isolation->fault) {
        isolation->fault = xstrdup(fault);
        shutdown(isolation->control, SHUT_RD);
    }
    for (int waited_ms = 0; isolation->generation == generation && waited_ms < GRACE_MS / 4; waited_ms++) {
        pthread_mutex_unlock(&isolation->lock);
        poll(NULL, 0, 1);
        pthread_mutex_lock(&isolation->lock);
    }
    Error *error = down_error(isolation);
    pthread_mutex_unlock(&isolation->lock);
    return error;
}

Error *isolation_call(Isolation *isolation, OrchCall *call, const Value *request, const MessageFds *fds, Value **answer)
{
    AUTO_CLOSE int channel = -1;
    int64_t generation;
    TRY(take_channel(isolation, &channel, &generation));
    AUTO_ERROR Error *error = message_send(channel, call, request, fds);
    if (error && error->code != ERROR_UNAVAILABLE)
        return TAKE(error);
    if (!error)
        error = await_answer(channel, call, answer);
    if (!error) {
        return_channel(isolation, &channel, generation);
        return NULL;
    }
    if (error->code == ERROR_CANCELED) {
        AUTO_TIMEOUT Timeout timeout = timeout_after(GRACE_MS);
        shutdown(channel, SHUT_WR);
        error_free(error);
        error = await_answer(channel, &timeout.table, answer);
        if (!error)
            return NULL;
    }
    AUTO_FREE char *hang = xasprintf("hung in %s", message_text(request, "type"));
    return give_up_on(isolation, generation,
                      error->code == ERROR_CANCELED  ? hang
                      : error->code == ERROR_INVALID ? error->message
                                                     : NULL);
}

bool isolation_await(Isolation *isolation, OrchCall *call)
{
    for (;; poll(NULL, 0, POLL_MS)) {
        pthread_mutex_lock(&isolation->lock);
        bool up = isolation->up;
        pthread_mutex_unlock(&isolation->lock);
        if (up || call->cancelled(call))
            return up;
    }
}
