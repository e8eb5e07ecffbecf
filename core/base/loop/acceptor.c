/* Accepts connections. */
#include "base/loop/acceptor.h"

#include <errno.h>
#include <unistd.h>

#include "base/data/list.h"
#include "base/data/memory.h"
#include "base/loop/alarm.h"
#include "base/loop/caller.h"

enum {
    ACCEPTS_PER_TURN = 32,
    /* With no descriptor left, the socket stays ready. */
    REST_MS = 100,
};

struct Acceptor {
    int fd;
    uv_poll_t *poll;
    Alarm *rest;
    AcceptedCallback *entered;
    void *context;
    CallerChecker *checker;
    List unchecked;
    DescriptorShare share;
};

/* A connection whose caller is being checked. */
typedef struct {
    Link link;
    Acceptor *acceptor;
    int fd;
    SocketAddress peer;
    CallerCheck *check;
} Unchecked;

static void caller_checked(void *context, const char *refusal)
{
    AUTO_FREE Unchecked *connection = context;
    link_remove(&connection->link);
    /* After a reset its bytes can still be read, and its addresses may by now be those of another user's connection. */
    SocketAddress peer;
    if (getpeername(connection->fd, &peer.any, &(socklen_t){sizeof peer}))
        close(connection->fd);
    else
        connection->acceptor->entered(connection->acceptor->context, connection->fd, &connection->peer, refusal);
}

static void check_caller(Acceptor *acceptor, int fd, const SocketAddress *peer)
{
    SocketAddress local;
    if (getsockname(fd, &local.any, &(socklen_t){sizeof local})) {
        close(fd);
        return;
    }
    Unchecked *connection = xmemdup(&(Unchecked){.acceptor = acceptor, .fd = fd, .peer = *peer}, sizeof *connection);
    list_append(&acceptor->unchecked, &connection->link);
    CallerCheck *check = caller_check(acceptor->checker, &local, peer, caller_checked, connection);
    if (check)
        connection->check = check;
}

static void on_callers(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    Acceptor *acceptor = poll->data;
    for (int count = 0; count < ACCEPTS_PER_TURN; count++) {
        SocketAddress peer;
        int fd = accept4(acceptor->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            uv_poll_stop(poll);
            alarm_set(acceptor->rest, REST_MS);
        }
        if (fd < 0)
            return;
        if (!descriptor_is_within(fd, acceptor->share))
            close(fd);
        else if (acceptor->checker)
            check_caller(acceptor, fd, &peer);
        else
            acceptor->entered(acceptor->context, fd, &peer, NULL);
    }
}

static void await_callers(void *context)
{
    uv_poll_start(((Acceptor *)context)->poll, UV_READABLE, on_callers);
}

Acceptor *acceptor_open(uv_loop_t *loop, int fd, AcceptedCallback *entered, void *context)
{
    Acceptor *acceptor = NEW(Acceptor);
    *acceptor = (Acceptor){fd,      poll_new(loop, fd, acceptor), alarm_new(loop, await_callers, acceptor),
                           entered, .context = context,           .share = SHARE_OF_USERS};
    await_callers(acceptor);
    return acceptor;
}

void acceptor_set_share(Acceptor *acceptor, DescriptorShare share)
{
    acceptor->share = share;
}

void acceptor_check_callers(Acceptor *acceptor)
{
    acceptor->checker = caller_checker_new(acceptor->poll->loop);
}

void acceptor_close(Acceptor *acceptor)
{
    if (!acceptor)
        return;
    while (acceptor->unchecked.first) {
        AUTO_FREE Unchecked *connection = CONTAINER_OF(acceptor->unchecked.first, Unchecked, link);
        link_remove(&connection->link);
        caller_check_cancel(connection->check);
        close(connection->fd);
    }
    caller_checker_free(acceptor->checker);
    handle_free(acceptor->poll);
    alarm_free(acceptor->rest);
    close(acceptor->fd);
    free(acceptor);
}
