/* orch-plugin-host is the process in which an isolated plugin runs. The agent starts it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cmd/plugin-host/serve.h"
#include "plugin/isolate/message.h"

int main(void)
{
    if (fcntl(HELPER_CONTROL_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("orch-plugin-host runs an isolated plugin. The agent starts it; it has no use by hand.\n", stderr);
        return 2;
    }
    /* Out of the agent's group, a terminal's signals reach only the agent, which then ends this process in order. */
    setsid();
    signal(SIGPIPE, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* Threads may still be inside the plugin, so its destructors must not run. */
    _exit(plugin_serve());
}
