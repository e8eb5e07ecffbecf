/* Lets one shim serve short runs one after another, which spares each the start of a program. */
#include "cmd/shim/next_run.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cmd/shim/protocol.h"

static bool is_connected = true;

void report_running(void)
{
    is_connected = send(SHIM_FD_READY, "", 0, MSG_NOSIGNAL) == 0;
    if (!is_connected)
        close(SHIM_FD_READY);
}

bool offer_next_run(void)
{
    return is_connected && send(SHIM_FD_READY, "", 1, MSG_NOSIGNAL) == 1;
}

bool take_next_run(void)
{
    /* The kernel gives the lowest numbers that are free, and those are the ones that were just closed. */
    static const int places[SHIM_RUN_FDS] = {SHIM_FD_SPEC, SHIM_FD_CONTROL, SHIM_FD_STATUS};
    _Alignas(struct cmsghdr) char ancillary[CMSG_SPACE(sizeof places)];
    struct msghdr packet = {.msg_iov = &(struct iovec){&(char){0}, 1},
                            .msg_iovlen = 1,
                            .msg_control = ancillary,
                            .msg_controllen = sizeof ancillary};
    if (recvmsg(SHIM_FD_READY, &packet, MSG_CMSG_CLOEXEC) != 1)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
    if (rights && rights->cmsg_len == CMSG_LEN(sizeof places) && memcmp(CMSG_DATA(rights), places, sizeof places) == 0)
        return true;
    static const char reason[] = "orch-shim did not get the descriptors of the run";
    send(SHIM_FD_READY, reason, sizeof reason - 1, MSG_NOSIGNAL);
    return false;
}
