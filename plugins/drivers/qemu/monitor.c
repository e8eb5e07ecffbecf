/* Speaks QMP: lines of JSON, in which a greeting and events come between the answers. */
#include "drivers/qemu/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    TIMEOUT_MS = 5000,
    LINE_BYTES = 4096,
};

typedef struct {
    OrchCall *call;
    int fd;
    int64_t deadline_ms;
} Monitor;

static bool fail_unanswered(const Monitor *monitor, const char *reason)
{
    return orch_fail_for_now(monitor->call, ORCH_UNAVAILABLE, "qemu's monitor does not answer: %s", reason);
}

/* Going by way of a descriptor lifts the limit on the length of a socket's path. */
static bool connect_to(const Monitor *monitor, const char *path)
{
    ORCH_AUTO_CLOSE int file = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    return (file >= 0 && connect(monitor->fd, (const struct sockaddr *)&address, sizeof address) == 0) ||
           fail_unanswered(monitor, strerror(errno));
}

/* Cuts a line that is too long, which can only be an event. */
static bool read_line(const Monitor *monitor, char line[LINE_BYTES])
{
    struct pollfd waits[] = {{.fd = monitor->fd, .events = POLLIN},
                             {.fd = monitor->call->cancel_fd(monitor->call), .events = POLLIN}};
    size_t length = 0;
    for (char next = '\0'; next != '\n';) {
        int64_t left_ms = monitor->deadline_ms - orch_monotonic_ms();
        if (left_ms <= 0 || poll(waits, ORCH_COUNT_OF(waits), (int)left_ms) <= 0 || waits[1].revents)
            return fail_unanswered(monitor, "it is silent");
        if (read(monitor->fd, &next, 1) != 1)
            return fail_unanswered(monitor, "it has hung up");
        if (length < LINE_BYTES - 1)
            line[length++] = next;
    }
    line[length] = '\0';
    return true;
}

static bool execute(const Monitor *monitor, const char *command)
{
    ORCH_AUTO_FREE char *request = orch_format("{\"execute\": \"%s\"}\n", command);
    if (send(monitor->fd, request, strlen(request), MSG_NOSIGNAL) < 0)
        return fail_unanswered(monitor, strerror(errno));
    for (char line[LINE_BYTES]; read_line(monitor, line);) {
        json_auto_t *message = json_loads(line, 0, NULL);
        const char *error = json_string_value(json_object_get(json_object_get(message, "error"), "desc"));
        if (error)
            return orch_fail(monitor->call, ORCH_FAILED, "qemu refuses %s: %s", command, error);
        if (json_object_get(message, "return"))
            return true;
    }
    return false;
}

bool monitor_execute(OrchCall *call, const char *socket_path, const char *command)
{
    ORCH_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    Monitor monitor = {call, fd, orch_monotonic_ms() + TIMEOUT_MS};
    char greeting[LINE_BYTES];
    return connect_to(&monitor, socket_path) && read_line(&monitor, greeting) &&
           execute(&monitor, "qmp_capabilities") && execute(&monitor, command);
}
