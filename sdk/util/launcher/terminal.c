/* A terminal between the launcher's streams and a container's process. One that is the container's own has a name
 * there, which programs such as tty, sudo and tmux need. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "orch/util/base.h"
#include "util/launcher/steps.h"

enum {
    CHUNK_BYTES = 4096,
    /* Bounds the last reads, should a process that is left behind keep writing. */
    FINAL_READS_MAX = 256,
};

void terminal_resize(const Terminal *terminal)
{
    struct winsize size;
    if (terminal->is_users && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_open(Terminal *terminal, const char *multiplexer, bool is_users)
{
    sigset_t all;
    sigfillset(&all);
    int master = open(multiplexer, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    int slave = master < 0 || unlockpt(master) != 0 ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    *terminal = (Terminal){master, slave, signalfd(-1, &all, SFD_CLOEXEC), .is_users = is_users};
    if (slave < 0 || terminal->signals < 0)
        launcher_die("cannot open a terminal");
    terminal_resize(terminal);
    struct termios raw;
    if (is_users && tcgetattr(STDIN_FILENO, &raw) == 0) {
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
}

static bool show_output(const Terminal *terminal)
{
    char bytes[CHUNK_BYTES];
    ssize_t size = read(terminal->master, bytes, sizeof bytes);
    for (ssize_t done = 0, written;
         done < size && (written = write(STDOUT_FILENO, bytes + done, (size_t)(size - done))) > 0;)
        done += written;
    return size > 0;
}

static void pass_input(Terminal *terminal, bool is_readable)
{
    if (is_readable) {
        ssize_t size = read(STDIN_FILENO, terminal->typed, sizeof terminal->typed);
        terminal->is_users = size > 0;
        terminal->typed_bytes = size > 0 ? (size_t)size : 0;
    }
    ssize_t taken = terminal->typed_bytes ? write(terminal->master, terminal->typed, terminal->typed_bytes) : 0;
    if (taken > 0)
        memmove(terminal->typed, terminal->typed + taken, terminal->typed_bytes -= (size_t)taken);
}

/* The launcher keeps the slave open too, so the master never hangs up. */
void terminal_relay(Terminal *terminal)
{
    for (;;) {
        struct pollfd waits[] = {
            {.fd = terminal->signals, .events = POLLIN},
            {.fd = terminal->master, .events = terminal->typed_bytes ? POLLIN | POLLOUT : POLLIN},
            {.fd = terminal->is_users && !terminal->typed_bytes ? STDIN_FILENO : -1, .events = POLLIN},
        };
        poll(waits, ORCH_COUNT_OF(waits), -1);
        if (waits[0].revents || (!show_output(terminal) && (waits[1].revents & POLLHUP)))
            return;
        pass_input(terminal, waits[2].revents);
    }
}

void terminal_drain(Terminal *terminal)
{
    for (int i = 0; i < FINAL_READS_MAX && show_output(terminal); i++)
        continue;
}
