/* The routes that run a command or an action beside a task: they carry a websocket's messages to and from the pipes
 * that the driver is given, with back-pressure both ways. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "api/request/access.h"
#include "api/request/route.h"
#include "base/os/file.h"
#include "client/environment/task_spec.h"
#include "client/operations.h"
#include "plugin/interfaces/driver.h"

enum {
    READ_BYTES = 32 * 1024,
    INPUT_BACKLOG_BYTES = 256 * 1024,
    EXIT_NOT_RUN = 126,
};

enum {
    PIPE_STDIN,
    PIPE_STDOUT,
    PIPE_STDERR,
    PIPE_RESIZE,
    PIPE_COUNT,
};

static const char *const pipe_names[] = {"stdin", "stdout", "stderr"};

typedef struct {
    ClientStream stream;
    Exchange *exchange;           /* NULL once it has ended */
    uv_pipe_t *pipes[PIPE_COUNT]; /* the loop's ends; NULL once closed */
    bool input_ends;              /* once what is queued has been written */
    bool running;
    Error *error;
    char buffer[READ_BYTES];

    /* The worker's while it is running. */
    Work work;
    const Plugin *driver;
    TaskSpec *spec;
    Strings argv;
    bool terminal;
    int far_ends[PIPE_COUNT];
    int exit_code;
} Session;

typedef struct {
    uv_write_t request;
    Buf bytes;
} Input;

static void close_pipe(Session *session, int which)
{
    if (session->pipes[which])
        session->pipes[which]->data = NULL; /* for the writes that closing cancels */
    handle_free(TAKE(session->pipes[which]));
}

static void close_far_ends(Session *session)
{
    for (int which = 0; which < PIPE_COUNT; which++) {
        close_pointee(&session->far_ends[which]);
        session->far_ends[which] = -1;
    }
}

/* The exchange has been ended. */
static void session_release(Session *session)
{
    session->exchange = NULL;
    link_remove(&session->stream.link);
    for (int which = 0; which < PIPE_COUNT; which++)
        close_pipe(session, which);
    if (session->running) {
        work_cancel(&session->work);
        return;
    }
    close_far_ends(session);
    task_spec_free(session->spec);
    strings_free(&session->argv);
    error_free(session->error);
    free(session);
}

static void on_gone(void *context)
{
    Session *session = context;
    exchange_abort(session->exchange);
    session_release(session);
}

static void on_abort(ClientStream *stream)
{
    on_gone(CONTAINER_OF(stream, Session, stream));
}

/* With no data, says that the stream has ended. */
static void send_output(Session *session, int which, const char *data, size_t size)
{
    AUTO_BUF Buf message = {0};
    JsonWriter json = {.out = &message};
    json_begin_object(&json);
    json_put_object(&json, pipe_names[which]);
    json_write_key(&json, data ? "data" : "close");
    if (data)
        json_write_base64(&json, data, size);
    else
        json_write_bool(&json, true);
    json_end_object(&json);
    json_end_object(&json);
    exchange_write(session->exchange, message.data, message.size);
}

static void finish_if_done(Session *session)
{
    if (session->running || session->pipes[PIPE_STDOUT] || session->pipes[PIPE_STDERR])
        return;
    if (session->error) {
        bool interrupted = session->error->code == ERROR_CANCELED;
        AUTO_FREE char *line = xasprintf("orch: %s%s", interrupted ? "the task has ended" : session->error->message,
                                         session->terminal ? "\r\n" : "\n");
        send_output(session, PIPE_STDERR, line, strlen(line));
    }
    send_output(session, PIPE_STDOUT, NULL, 0);
    send_output(session, PIPE_STDERR, NULL, 0);
    AUTO_FREE char *result = xasprintf("{\"exited\":true,\"result\":{\"exit_code\":%d}}",
                                       session->error ? EXIT_NOT_RUN : session->exit_code);
    exchange_write(session->exchange, result, strlen(result));
    exchange_finish(session->exchange);
    session_release(session);
}

static void lend_buffer(uv_handle_t *pipe, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    *buffer = uv_buf_init(((Session *)pipe->data)->buffer, READ_BYTES);
}

static void on_output(uv_stream_t *pipe, ssize_t size, const uv_buf_t *buffer)
{
    Session *session = pipe->data;
    int which = pipe == (uv_stream_t *)session->pipes[PIPE_STDOUT] ? PIPE_STDOUT : PIPE_STDERR;
    if (size < 0) {
        close_pipe(session, which);
        finish_if_done(session);
    } else if (size > 0) {
        send_output(session, which, buffer->base, (size_t)size);
        if (exchange_congested(session->exchange))
            uv_read_stop(pipe);
    }
}

static void read_outputs(void *context)
{
    Session *session = context;
    for (int which = PIPE_STDOUT; which <= PIPE_STDERR; which++)
        if (session->pipes[which])
            uv_read_start((uv_stream_t *)session->pipes[which], lend_buffer, on_output);
}

static void pace_input(Session *session)
{
    const uv_stream_t *pipe = (uv_stream_t *)session->pipes[PIPE_STDIN];
    size_t backlog = pipe ? uv_stream_get_write_queue_size(pipe) : 0;
    exchange_pause(session->exchange, backlog > INPUT_BACKLOG_BYTES);
    if (session->input_ends && backlog == 0)
        close_pipe(session, PIPE_STDIN);
}

static void on_written(uv_write_t *request, int status)
{
    AUTO_FREE Input *input = CONTAINER_OF(request, Input, request);
    buf_free(&input->bytes);
    Session *session = request->handle->data;
    if (!session)
        return;
    if (status < 0) /* The command reads no more. */
        close_pipe(session, PIPE_STDIN);
    pace_input(session);
}

static Error *take_input(Session *session, const json_t *message)
{
    const json_t *data = json_object_get(message, "data");
    AUTO_BUF Buf bytes = {0};
    if (json_is_string(data))
        TRY(base64_decode(&bytes, json_string_value(data), json_string_length(data)));
    if (bytes.size > 0 && session->pipes[PIPE_STDIN] && !session->input_ends) {
        Input *input = NEW(Input);
        uv_buf_t whole = uv_buf_init(bytes.data, (unsigned)bytes.size);
        if (uv_write(&input->request, (uv_stream_t *)session->pipes[PIPE_STDIN], &whole, 1, on_written) == 0) {
            input->bytes = bytes;
            bytes = (Buf){0};
        } else {
            free(input);
        }
    }
    session->input_ends |= json_is_true(json_object_get(message, "close"));
    pace_input(session);
    return NULL;
}

static void take_size(Session *session, int64_t height, int64_t width)
{
    uint16_t size[] = {(uint16_t)height, (uint16_t)width};
    uv_buf_t whole = uv_buf_init((char *)size, sizeof size);
    /* A driver that has not read a pipeful of sizes has no use for one more. */
    uv_try_write((uv_stream_t *)session->pipes[PIPE_RESIZE], &whole, 1);
}

static void on_message(void *context, const void *data, size_t size)
{
    Session *session = context;
    AUTO_JSON json_t *message = NULL;
    AUTO_ERROR Error *error = json_parse(data, size, &message);
    const json_t *tty_size = json_object_get(message, "tty_size");
    if (json_is_object(tty_size))
        take_size(session, json_integer_value(json_object_get(tty_size, "height")),
                  json_integer_value(json_object_get(tty_size, "width")));
    if (!error)
        error = take_input(session, json_object_get(message, "stdin"));
    if (error && session->running && !session->error) {
        session->error = error_wrap(TAKE(error), "a message from the caller is wrong");
        work_cancel(&session->work);
    }
}

static Error *run_command(Work *work)
{
    Session *session = CONTAINER_OF(work, Session, work);
    const int *fds = session->far_ends;
    OrchCommand command = {sizeof command,    (const char *const *)session->argv.items,
                           session->terminal, fds[PIPE_STDIN],
                           fds[PIPE_STDOUT],  fds[PIPE_STDERR],
                           fds[PIPE_RESIZE]};
    return driver_exec(session->driver, &work->call, &session->spec->task, &command, &session->exit_code);
}

static void on_command_done(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Session *session = CONTAINER_OF(work, Session, work);
    session->running = false;
    session->stream.work = NULL;
    if (!session->error)
        session->error = TAKE(error);
    close_far_ends(session);
    if (session->exchange)
        finish_if_done(session);
    else
        session_release(session);
}

static Error *parse_command(const char *text, Strings *argv)
{
    AUTO_JSON json_t *words = json_loads(text_or_empty(text), 0, NULL);
    for (size_t i = 0; json_is_string(json_array_get(words, i)); i++)
        strings_add(argv, json_string_value(json_array_get(words, i)));
    if (argv->count == 0 || argv->count != json_array_size(words))
        return error_new(ERROR_INVALID, "command must be a JSON array of one or more strings");
    vec_push(argv, NULL);
    return NULL;
}

static Error *find_action(const Request *request, const TaskRunner *runner, Strings *argv)
{
    const char *name = text_or_empty(exchange_query(request->exchange, "action"));
    const Task *task = task_runner_task(runner);
    AUTO_FREE char *own_path = xasprintf("/v1/job/%s/action", runner->owner->stored.alloc->job->id);
    if (!text_equal(own_path, exchange_path(request->exchange)))
        return error_new(ERROR_INVALID, "allocID: allocation %s belongs to another job", request->argument);
    const Action *action = records_find(&task->actions, name);
    if (!action)
        return error_new(ERROR_NOT_FOUND, "task \"%s\" has no action \"%s\"", task->name, name);
    strings_add(argv, action->command);
    VEC_EACH (argument, &action->args)
        strings_add(argv, text_or_empty(argument));
    vec_push(argv, NULL);
    return NULL;
}

static Error *open_pipes(Session *session, uv_loop_t *loop)
{
    for (int which = 0; which < PIPE_COUNT; which++) {
        int ends[2], far = which == PIPE_STDOUT || which == PIPE_STDERR;
        if (pipe2(ends, O_CLOEXEC) != 0)
            return error_system(errno, "cannot make a pipe");
        session->far_ends[which] = ends[far];
        uv_pipe_t *pipe = session->pipes[which] = NEW(uv_pipe_t);
        uv_pipe_init(loop, pipe, 0);
        pipe->data = session;
        int problem = uv_pipe_open(pipe, ends[!far]);
        if (problem) {
            close(ends[!far]);
            return error_system(problem, "cannot use a pipe");
        }
    }
    return NULL;
}

static Error *prepare(Session *session, const Request *request, TaskRunner **task)
{
    if (request->config->client.disable_remote_exec)
        return error_new(ERROR_DENIED, "this node runs no commands for users: its client.disable_remote_exec is set");
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(alloc_runner_find_task(alloc, exchange_query(request->exchange, "task"), task));
    TRY(task_runner_require_running(*task));
    session->driver = (*task)->driver->plugin;
    if (driver_traits(session->driver)->filesystem == ORCH_FILESYSTEM_HOST &&
        exchange_header(request->exchange, ISOLATED_ONLY_HEADER))
        return error_new(
            ERROR_DENIED,
            "Permission denied: the driver %s does not isolate its tasks, and the token lacks alloc-node-exec",
            session->driver->name);
    if (!driver_can_exec(session->driver))
        return error_new(ERROR_UNSUPPORTED, "the driver %s cannot run commands beside a task", session->driver->name);
    TRY(request_bool(request, "tty", &session->terminal));
    if (text_equal(request->route->path, API_ACTION_PATH))
        TRY(find_action(request, *task, &session->argv));
    else
        TRY(parse_command(exchange_query(request->exchange, "command"), &session->argv));
    if (!exchange_wants_upgrade(request->exchange))
        return error_new(ERROR_INVALID, "this route needs a websocket");
    TRY(task_spec_new(*task, &session->spec));
    TRY(open_pipes(session, request->loop));

    /* A size that comes in a message may be later than the command's first look at its terminal. */
    int64_t height = 0, width = 0;
    TRY(request_int(request, "tty_height", &height));
    TRY(request_int(request, "tty_width", &width));
    if (height && width)
        take_size(session, height, width);
    return NULL;
}

static Error *exec_command(Request *request)
{
    static const WorkKind kind = {"exec", WORK_SESSION, 0, run_command, on_command_done, NULL};
    static const ExchangeWatcher watcher = {.gone = on_gone, .writable = read_outputs, .message = on_message};
    Session *session = NEW(Session);
    memset(session->far_ends, -1, sizeof session->far_ends);
    TaskRunner *task = NULL;
    Error *error = prepare(session, request, &task);
    if (error) {
        session_release(session);
        return error;
    }
    session->exchange = request_take(request);
    session->stream = (ClientStream){.abort = on_abort, .run = task->progress->run_id, .work = &session->work};
    list_append(&request->client->streams, &session->stream.link);
    exchange_upgrade(session->exchange);
    exchange_watch(session->exchange, &watcher, session);
    read_outputs(session);
    session->running = true;
    workers_submit(task->driver->workers, &session->work, &kind, NULL);
    if (exchange_is_gone(session->exchange))
        on_gone(session);
    return NULL;
}

const Route client_exec_routes[] = {
    {"GET", "/v1/client/allocation/*/exec", ON_ALLOC_NODE, "alloc-exec", ABOUT_ALLOC, exec_command},
    {"GET", API_ACTION_PATH, ON_ALLOC_NODE, "alloc-exec", ABOUT_ALLOC, exec_command},
    {0},
};
