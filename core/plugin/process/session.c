/* Runs a command beside a task, on a user's streams or on a terminal. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/memory.h"
#include "base/loop/call.h"
#include "base/os/file.h"
#include "plugin/process/session.h"

enum {
    CHUNK_BYTES = 4096,
    EXIT_SIGNALLED = 128,
    END_OF_INPUT = 'D' - '@',
};

enum {
    WAIT_TERMINAL,
    WAIT_INPUT,
    WAIT_RESIZE,
    WAIT_CANCEL,
    WAIT_COUNT,
};

static Error *open_terminal(int *master, int *slave)
{
    char path[64];
    *master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (*master >= 0 && unlockpt(*master) == 0 && ptsname_r(*master, path, sizeof path) == 0)
        *slave = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return *slave < 0 ? error_system(errno, "cannot open a terminal") : NULL;
}

/* Returns false when there will be no more sizes. */
static bool resize(int master, int resize_fd)
{
    uint16_t size[2];
    if (read(resize_fd, size, sizeof size) != (ssize_t)sizeof size)
        return false;
    ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = size[0], .ws_col = size[1]});
    return true;
}

/* Returns false at the end of the input, which a terminal passes on as a character. */
static bool read_input(int fd, Buf *typed)
{
    ssize_t size = read(fd, buf_room(typed, CHUNK_BYTES), CHUNK_BYTES);
    if (size > 0)
        buf_resize(typed, typed->size + (size_t)size);
    else
        buf_add_char(typed, END_OF_INPUT);
    return size > 0;
}

/* Carries bytes both ways until nobody has the terminal open, which is after the shim has gone. */
static Error *relay_terminal(OrchCall *call, int master, const OrchCommand *command)
{
    AUTO_BUF Buf typed = {0};
    int input_fd = command->stdin_fd, resize_fd = command->resize_fd;
    while (!call->cancelled(call)) {
        struct pollfd waits[WAIT_COUNT] = {
            [WAIT_TERMINAL] = {.fd = master, .events = typed.size ? POLLIN | POLLOUT : POLLIN},
            [WAIT_INPUT] = {.fd = typed.size ? -1 : input_fd, .events = POLLIN},
            [WAIT_RESIZE] = {.fd = resize_fd, .events = POLLIN},
            [WAIT_CANCEL] = {.fd = call->cancel_fd(call), .events = POLLIN},
        };
        if (poll(waits, WAIT_COUNT, -1) < 0 && errno != EINTR)
            return error_system(errno, "cannot wait for the terminal");
        if (waits[WAIT_RESIZE].revents && !resize(master, resize_fd))
            resize_fd = -1;
        if (waits[WAIT_INPUT].revents && !read_input(input_fd, &typed))
            input_fd = -1;
        ssize_t size = typed.size ? write(master, typed.data, typed.size) : 0;
        if (size > 0)
            buf_consume(&typed, (size_t)size);

        char shown[CHUNK_BYTES];
        size = read(master, shown, sizeof shown);
        if (size > 0)
            TRY(fd_write_all(command->stdout_fd, "the command's output", shown, (size_t)size));
        else if (size == 0 || errno != EAGAIN)
            return NULL;
    }
    return error_new(ERROR_CANCELED, "cancelled");
}

static Error *spawn(const Launch *given, const OrchCommand *command, int control_fd, int *master, pid_t *shim,
                    int *ready_fd)
{
    int streams[] = {command->stdin_fd, command->stdout_fd, command->stderr_fd};
    AUTO_CLOSE int slave = -1;
    if (command->terminal) {
        TRY(open_terminal(master, &slave));
        streams[0] = streams[1] = streams[2] = slave;
        if (poll(&(struct pollfd){.fd = command->resize_fd, .events = POLLIN}, 1, 0) > 0)
            resize(*master, command->resize_fd);
    }
    Launch launch = *given;
    launch.streams = streams;
    launch.terminal = command->terminal;
    launch.control_fd = control_fd;
    launch.status_fd = -1;
    return launch_shim(&launch, shim, ready_fd);
}

Error *session_run(const Launch *launch, OrchCall *call, const OrchCommand *command, int *exit_code)
{
    int control[2];
    if (pipe2(control, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_CLOSE int master = -1, ready_fd = -1;
    pid_t shim = 0;
    Error *error = spawn(launch, command, control[0], &master, &shim, &ready_fd);
    close(control[0]);
    if (!error)
        error = launch_await(call, ready_fd);
    if (!error && command->terminal)
        error = relay_terminal(call, master, command);
    if (!error)
        error = call_wait(call, control[1], 0);

    close(control[1]); /* If the shim is still there, this has it kill the command. */
    int status = 0;
    while (shim > 0 && waitpid(shim, &status, 0) < 0 && errno == EINTR)
        continue;
    *exit_code = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return error;
}
