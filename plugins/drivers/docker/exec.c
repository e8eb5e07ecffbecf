/* Runs a command in a task's container, and carries its streams. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "drivers/docker/docker.h"

enum {
    BUFFER_BYTES = 16384,
    STEP_MS = 10,
};

typedef struct {
    char bytes[BUFFER_BYTES];
    size_t size;
} Queue;

typedef struct {
    Docker *driver;
    OrchCall *call;
    const OrchCommand *command;
    const char *id;
    Connection connection;
    Queue up, down;
    bool attached; /* the head of the engine's answer has been read */
    bool input_ended, output_ended;
    int resize_fd;
    int frame_fd;      /* where the current frame goes */
    size_t frame_left; /* and how much of it is still to come */
} Session;

static void drop(Queue *queue, size_t size)
{
    memmove(queue->bytes, queue->bytes + size, queue->size -= size);
}

static bool write_output(const Session *session, int fd, const char *bytes, size_t size)
{
    OrchCall *call = session->call;
    while (size > 0) {
        struct pollfd waits[] = {{.fd = fd, .events = POLLOUT}, {.fd = call->cancel_fd(call), .events = POLLIN}};
        if (poll(waits, ORCH_COUNT_OF(waits), -1) <= 0)
            continue;
        ssize_t written = waits[1].revents ? -1 : write(fd, bytes, MIN(size, PIPE_BUF));
        if (written < 0)
            return orch_fail(call, ORCH_CANCELLED, "nobody reads the command's output any more");
        bytes += written;
        size -= (size_t)written;
    }
    return true;
}

static bool forward_output(Session *session)
{
    Queue *down = &session->down;
    if (!session->attached) {
        const char *end = memmem(down->bytes, down->size, "\r\n\r\n", 4);
        if (!end && down->size < sizeof down->bytes && !session->output_ended)
            return true;
        if (!end || !(orch_skip_prefix(down->bytes, "HTTP/1.1 101") || orch_skip_prefix(down->bytes, "HTTP/1.1 200")))
            return orch_fail(session->call, ORCH_FAILED, "Docker did not start the command: %.*s",
                             end ? (int)(down->bytes + down->size - end - 4) : 0, end ? end + 4 : "");
        drop(down, (size_t)(end + 4 - down->bytes));
        session->attached = true;
    }
    while (down->size > 0) {
        if (session->command->terminal) {
            session->frame_left = down->size;
        } else if (session->frame_left == 0) {
            if (down->size < FRAME_HEADER_BYTES)
                break;
            session->frame_fd = down->bytes[0] == 1 ? session->command->stdout_fd : session->command->stderr_fd;
            session->frame_left = frame_size(down->bytes);
            drop(down, FRAME_HEADER_BYTES);
        }
        size_t size = MIN(down->size, session->frame_left);
        if (!write_output(session, session->frame_fd, down->bytes, size))
            return false;
        session->frame_left -= size;
        drop(down, size);
    }
    return true;
}

static void read_input(Session *session)
{
    ssize_t size = read(session->command->stdin_fd, session->up.bytes, sizeof session->up.bytes);
    session->up.size = size > 0 ? (size_t)size : 0;
    session->input_ended = size <= 0;
    /* With a terminal, the engine would take this for the user's leaving, and send no more. */
    if (session->input_ended && !session->command->terminal)
        shutdown(session->connection.fd, SHUT_WR);
}

static void resize(Session *session)
{
    uint16_t size[2];
    AUTO_REQUEST Request request = {.method = "POST"};
    if (read(session->resize_fd, size, sizeof size) != sizeof size)
        session->resize_fd = -1;
    else /* This fails only if the command has ended, which its output will show. */
        engine_request(&session->driver->engine, session->call, &request, "/exec/%s/resize?h=%u&w=%u", session->id,
                       size[0], size[1]);
}

static bool relay_streams(Session *session)
{
    OrchCall *call = session->call;
    Queue *up = &session->up, *down = &session->down;
    while (!call->cancelled(call)) {
        ssize_t sent = up->size ? connection_send(&session->connection, up->bytes, up->size) : 0;
        session->input_ended |= sent < 0;
        drop(up, sent < 0 ? up->size : (size_t)sent);
        ssize_t got =
            connection_receive(&session->connection, down->bytes + down->size, sizeof down->bytes - down->size);
        session->output_ended = got < 0;
        down->size += got > 0 ? (size_t)got : 0;
        if (!forward_output(session))
            return false;
        if (session->output_ended)
            return true;
        bool wants_input = session->attached && !session->input_ended && up->size == 0;
        struct pollfd waits[] = {
            {.fd = wants_input ? session->command->stdin_fd : -1, .events = POLLIN},
            {.fd = session->attached ? session->resize_fd : -1, .events = POLLIN},
            {.fd = session->connection.fd, .events = up->size ? POLLIN | POLLOUT : POLLIN},
            {.fd = call->cancel_fd(call), .events = POLLIN},
        };
        /* TLS may hold more than the socket shows. */
        poll(waits, ORCH_COUNT_OF(waits), got > 0 ? 0 : -1);
        if (waits[1].revents)
            resize(session);
        if (waits[0].revents)
            read_input(session);
    }
    return orch_fail(call, ORCH_CANCELLED, "cancelled");
}

static bool attach(Session *session)
{
    Engine *engine = &session->driver->engine;
    const char *body = session->command->terminal ? "{\"Tty\":true}" : "{}";
    session->up.size = (size_t)snprintf(session->up.bytes, sizeof session->up.bytes,
                                        "POST /v1.%d/exec/%.128s/start HTTP/1.1\r\nHost: docker\r\n"
                                        "Connection: Upgrade\r\nUpgrade: tcp\r\n"
                                        "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                                        engine->api_minor, session->id, strlen(body), body);
    bool carried = connection_open(engine, session->call, &session->connection) && relay_streams(session);
    connection_close(&session->connection);
    return carried;
}

/* The engine's number for a process is the agent's too only if they share a host and a pid namespace. */
static bool is_in_container(pid_t pid, const char *container_id)
{
    ORCH_AUTO_FREE char *path = orch_format("/proc/%d/cgroup", pid);
    ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char cgroups[BUFFER_BYTES] = "";
    return fd >= 0 && *container_id && read(fd, cgroups, sizeof cgroups - 1) > 0 && strstr(cgroups, container_id);
}

/* Docker has no call for this, and each script check that timed out would leave a process in the container. */
static void kill_command(const Session *session)
{
    OrchLocalCall local = orch_local_call(-1);
    AUTO_REQUEST Request info = {.timeout_ms = INSPECT_MS};
    if (!engine_request(&session->driver->engine, &local.call, &info, "/exec/%s/json", session->id))
        return;
    pid_t pid = (pid_t)json_integer_value(orch_json_at(info.json, "Pid"));
    if (json_is_true(orch_json_at(info.json, "Running")) && pid > 1 &&
        is_in_container(pid, orch_json_text(info.json, "ContainerID")))
        kill(getpgid(pid) == pid ? -pid : pid, SIGKILL);
}

static bool await_exit(const Session *session, int *exit_code)
{
    AUTO_REQUEST Request info = {0};
    for (int pause_ms = STEP_MS;; pause_ms = MIN(2 * pause_ms, 1000)) {
        if (!engine_request(&session->driver->engine, session->call, &info, "/exec/%s/json", session->id))
            return false;
        if (!json_is_true(orch_json_at(info.json, "Running")))
            break;
        if (!orch_sleep(session->call, pause_ms))
            return false;
    }
    const json_t *code = orch_json_at(info.json, "ExitCode");
    *exit_code = (int)json_integer_value(code);
    return json_is_integer(code) || orch_fail(session->call, ORCH_FAILED, "Docker does not know how the command ended");
}

bool run_exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    Docker *driver = self;
    json_t *argv = orch_json_strings(command->argv);
    json_auto_t *body = json_pack("{so sb sb sb sb}", "Cmd", argv, "Tty", command->terminal, "AttachStdin", true,
                                  "AttachStdout", true, "AttachStderr", true);
    AUTO_REQUEST Request create = {.method = "POST", .body = body};
    if (!container_request(driver, call, &create, task->run_id, "exec"))
        return false;
    Session session = {driver,
                       call,
                       command,
                       orch_json_text(create.json, "Id"),
                       .frame_fd = command->stdout_fd,
                       .resize_fd = command->terminal ? command->resize_fd : -1};
    if (attach(&session) && await_exit(&session, exit_code))
        return true;
    kill_command(&session);
    return false;
}
