/* Runs a command or an action inside a task, over a websocket of JSON messages. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/job_commands/show.h"

enum {
    INPUT_BYTES = 32 << 10,
    HEARTBEAT_MS = 10000,
};

typedef struct {
    WebSocketClient *websocket;
    bool reading, has_terminal, exited;
    struct winsize size; /* at the start */
    int status;
    /* On a terminal, the escape character and a dot at the start of a line end the session. */
    char escape;
    bool in_line, escaped;
} Session;

/* Takes the message. */
static void send_message(Session *session, json_t *message)
{
    AUTO_FREE char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    websocket_client_send(session->websocket, text, strlen(text));
}

static void send_size(Session *session)
{
    struct winsize size;
    if (!ioctl(STDIN_FILENO, TIOCGWINSZ, &size))
        send_message(session, json_pack("{s{sisi}}", "tty_size", "height", size.ws_row, "width", size.ws_col));
}

static void close_input(Session *session)
{
    session->reading = false;
    send_message(session, json_pack("{s{sb}}", "stdin", "close", true));
}

static Error *print_part(const json_t *message, const char *path, int fd)
{
    AUTO_BUF Buf bytes = {0};
    TRY(base64_decode(&bytes, get_text(message, path), strlen(get_text(message, path))));
    return fd_write_all(fd, "the output", buf_text(&bytes), bytes.size);
}

static Error *message_arrived(void *context, const void *data, size_t size)
{
    Session *session = context;
    AUTO_JSON json_t *message = NULL;
    TRY_WRAP(json_parse(data, size, &message), "the node's message");
    TRY(print_part(message, "stdout.data", STDOUT_FILENO));
    TRY(print_part(message, "stderr.data", STDERR_FILENO));
    if (get_bool(message, "exited")) {
        session->exited = true;
        session->status = (int)(get_int(message, "result.exit_code") & 0xff);
    }
    return get(message, "error") ? error_new(ERROR_FAILED, "%s", get_text(message, "error")) : NULL;
}

static Error *forward_input(Session *session)
{
    char input[INPUT_BYTES];
    ssize_t size = read(STDIN_FILENO, input, sizeof input);
    if (size <= 0) {
        if (!size || (errno != EINTR && errno != EAGAIN))
            close_input(session);
        return NULL;
    }
    AUTO_BUF Buf kept = {0};
    for (const char *at = input; at < input + size; at++) {
        if (session->escaped && *at == '.')
            return error_new(ERROR_CANCELED, "the session was ended from the keyboard");
        if (session->escaped && *at != session->escape)
            buf_add_char(&kept, session->escape);
        session->escaped = session->escape && *at == session->escape && !session->in_line;
        if (!session->escaped)
            buf_add_char(&kept, *at);
        session->in_line = *at != '\r' && *at != '\n';
    }
    AUTO_BUF Buf encoded = {0};
    base64_encode(&encoded, buf_text(&kept), kept.size);
    send_message(session, json_pack("{s{ss}}", "stdin", "data", buf_text(&encoded)));
    return NULL;
}

static Error *converse(Session *session, int signals)
{
    for (;;) {
        bool open;
        AUTO_ERROR Error *error = websocket_client_pump(session->websocket, &open);
        if (session->exited)
            return NULL;
        if (error || !open)
            return error ? TAKE(error) : error_new(ERROR_FAILED, "the session ended before the command did");

        bool backlog = websocket_client_has_queue(session->websocket);
        struct pollfd watched[] = {
            {.fd = websocket_client_fd(session->websocket), .events = backlog ? POLLIN | POLLOUT : POLLIN},
            {.fd = session->reading && !backlog ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = signals, .events = POLLIN},
        };
        /* Proxies close a connection that is silent for long. */
        if (!poll(watched, COUNT_OF(watched), HEARTBEAT_MS) && !backlog)
            send_message(session, json_object());
        if (watched[1].revents)
            TRY(forward_input(session));
        struct signalfd_siginfo signal;
        if (watched[2].revents && read(signals, &signal, sizeof signal) == sizeof signal) {
            if (signal.ssi_signo != SIGWINCH)
                return error_new(ERROR_CANCELED, "the session was ended by a signal");
            send_size(session);
        }
    }
}

/* Signals are read and not obeyed, so that the terminal is always put back as it was. */
static Error *converse_on_terminal(Session *session)
{
    struct termios before, raw;
    if (tcgetattr(STDIN_FILENO, &before))
        return error_system(errno, "-t needs a terminal on standard input");
    sigset_t caught;
    sigemptyset(&caught);
    static const int numbers[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t at = 0; at < COUNT_OF(numbers); at++)
        sigaddset(&caught, numbers[at]);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    AUTO_CLOSE int signals = signalfd(-1, &caught, SFD_CLOEXEC);
    raw = before;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    send_size(session);
    Error *error = converse(session, signals);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &before);
    return error;
}

static Error *read_session_flags(const Cli *cli, Session *session)
{
    session->reading = !cli_text(cli, "i") || cli_switch(cli, "i");
    session->has_terminal =
        cli_text(cli, "t") ? cli_switch(cli, "t") : session->reading && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (session->has_terminal && (!session->reading || !isatty(STDIN_FILENO)))
        return cli_misuse(cli, "-t needs a terminal on standard input, and -i");
    const char *escape = text_or(cli_text(cli, "e"), "~");
    if (escape[1] && !text_equal(escape, "none"))
        return cli_misuse(cli, "-e takes one character, or \"none\"");
    if (session->has_terminal && !escape[1])
        session->escape = escape[0];
    if (session->has_terminal)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &session->size);
    return NULL;
}

#define SESSION_QUERY "task=%s&tty=%s&tty_height=%s&tty_width=%s"
#define SESSION_VALUES(session, task)                                                                                  \
    task, true_or_false((session).has_terminal), NUM((session).size.ws_row), NUM((session).size.ws_col)

static Error *run_session(Cli *cli, Session *session)
{
    if (!session->reading)
        close_input(session);
    Error *error = session->has_terminal ? converse_on_terminal(session) : converse(session, -1);
    websocket_client_free(session->websocket);
    cli->status = session->status;
    return error;
}

static Error *alloc_exec(Cli *cli)
{
    Session session = {0};
    TRY(read_session_flags(cli, &session));
    AUTO_JSON json_t *words = json_array();
    for (size_t at = text_equal(cli_argument(cli, 1), "--") ? 2 : 1; at < cli->arguments.count; at++)
        if (json_array_append_new(words, json_string(cli_argument(cli, at))))
            return error_new(ERROR_INVALID, "the command is not valid UTF-8");
    AUTO_FREE char *command = json_dumps(words, JSON_COMPACT);

    AUTO_JSON json_t *alloc = NULL;
    const char *task;
    TRY(find_target_alloc(cli, &alloc));
    TRY(find_task(alloc, cli_text(cli, "task"), &task));
    TRY(remote_websocket(cli, message_arrived, &session, &session.websocket,
                         "/v1/client/allocation/%s/exec?" SESSION_QUERY "&command=%s", get_text(alloc, "ID"),
                         SESSION_VALUES(session, task), command));
    return run_session(cli, &session);
}

/* Sets -group and -task to those of the one action of the job that suits the command line. */
static Error *locate_action(Cli *cli, const json_t *job)
{
    const char *name = cli_argument(cli, 0), *wanted_group = cli_text(cli, "group"),
               *wanted_task = cli_text(cli, "task");
    const char *found_group = NULL, *found_task = NULL;
    size_t found = 0;
    AUTO_BUF Buf all = {0};
    JSON_EACH (group, get(job, "TaskGroups"))
        JSON_EACH (task, get(group, "Tasks"))
            JSON_EACH (action, get(task, "Actions")) {
                AUTO_FREE char *line = xasprintf("-group %s -task %s %s", get_text(group, "Name"),
                                                 get_text(task, "Name"), get_text(action, "Name"));
                buf_add_text(&all, "\n  ");
                text_add_printable(&all, line);
                if (!get_is(action, "Name", name) || (wanted_group && !get_is(group, "Name", wanted_group)) ||
                    (wanted_task && !get_is(task, "Name", wanted_task)))
                    continue;
                found++;
                found_group = get_text(group, "Name");
                found_task = get_text(task, "Name");
            }
    if (found != 1)
        return error_new(ERROR_INVALID, "job \"%s\" has %s action \"%s\"%s%s%s", get_text(job, "ID"),
                         found ? "more than one" : "no", name, wanted_group || wanted_task ? " there" : "",
                         all.size ? "; choose one of:" : "", buf_text(&all));
    cli_set(cli, "group", found_group);
    cli_set(cli, "task", found_task);
    return NULL;
}

static Error *find_action_alloc(Cli *cli, json_t **alloc)
{
    const char *job_prefix = cli_text(cli, "job");
    AUTO_JSON json_t *job = NULL;
    if (!job_prefix && !cli_text(cli, "alloc"))
        return cli_misuse(cli, "name a job with -job, or an allocation with -alloc");
    if (job_prefix)
        TRY(find_job(cli, job_prefix, &job));
    if (!cli_text(cli, "alloc")) {
        TRY(locate_action(cli, job));
        return find_alloc_of_job(cli, get_text(job, "ID"), alloc);
    }
    TRY(find_alloc(cli, cli_text(cli, "alloc"), alloc));
    if (job && !get_is(*alloc, "JobID", get_text(job, "ID")))
        return error_new(ERROR_INVALID, "allocation %.8s belongs to job \"%s\"", get_text(*alloc, "ID"),
                         get_text(*alloc, "JobID"));
    cli_set(cli, "group", get_text(*alloc, "TaskGroup"));
    return locate_action(cli, get(*alloc, "Job"));
}

static Error *job_action(Cli *cli)
{
    Session session = {0};
    AUTO_JSON json_t *alloc = NULL;
    TRY(read_session_flags(cli, &session));
    TRY(find_action_alloc(cli, &alloc));
    TRY(remote_websocket(cli, message_arrived, &session, &session.websocket,
                         "/v1/job/%s/action?" SESSION_QUERY "&allocID=%s&action=%s", get_text(alloc, "JobID"),
                         SESSION_VALUES(session, cli_text(cli, "task")), get_text(alloc, "ID"), cli_argument(cli, 0)));
    return run_session(cli, &session);
}

#define SESSION_FLAGS                                                                                                  \
    SWITCH("i", "With -i=false, give the command no input."),                                                          \
        SWITCH("t", "Give the command a terminal. That is the default on a terminal."),                                \
        TEXT("e", "CHARACTER",                                                                                         \
             "On a terminal, this and a dot at the start of a line end the session. The default is ~, and \"none\" "   \
             "turns it off.")

const Command alloc_exec_commands[] = {
    {"alloc exec", "ALLOCATION COMMAND [ARGUMENT...]", "Run a command inside a running task",
     "The command has the task's environment and isolation, and its exit status becomes this one's. Flags go before "
     "the allocation.",
     FLAGS(TASK_FLAG, JOB_FLAG, GROUP_FLAG, SESSION_FLAGS), .run = alloc_exec, .flags_first = true},
    {"job action", "ACTION", "Run one of a task's action blocks",
     "It runs as by \"alloc exec\". Without -alloc, it runs in the newest allocation that has it.",
     FLAGS(TEXT("job", "JOB", "The job that has the action."),
           TEXT("alloc", "ALLOCATION", "Run it in this allocation."),
           TEXT("group", "NAME", "The group, where several have the action."),
           TEXT("task", "NAME", "The task, where several have the action."), SESSION_FLAGS),
     .run = job_action},
    {0},
};
