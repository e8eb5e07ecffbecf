/* orch-docker-holder is the only process of a container that stands for a group's network namespace.
 *
 * Docker cannot put a container in a namespace that it did not make, but it can put one wherever another container's
 * process is. So this one enters the namespace, gives up its privileges, says "ready" and waits. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
};

int main(int argc, char **argv)
{
    if (argc != 2) {
        puts("orch-docker-holder holds a network namespace. The agent starts it; it has no use by hand.");
        return 2;
    }
    int fd = open(argv[1], O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0) {
        puts(strerror(errno));
        return 1;
    }
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    puts("ready");
    fflush(stdout);
    int signal;
    return sigwait(&ending, &signal);
}
