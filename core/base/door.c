/* Accepts connections. */
#include "base/door.h"

#include <errno.h>
#include <unistd.h>

#include "base/alarm.h"
#include "base/caller.h"
#include "base/list.h"
#include "base/memory.h"

enum {
    ACCEPTS_PER_TURN = 32,
    /* With no descriptor left, the socket stays ready. */
    REST_MS = 100,
};

struct Door {
    int fd;
    uv_poll_t *poll;
    Alarm *rest;
    DoorEntered *entered;
    void *context;
    CallerChecker *checker;
    List unchecked;
    DescriptorShare share;
};

/* A connection whose caller is being checked. */
typedef struct {
    Link link;
    Door *door;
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
        connection->door->entered(connection->door->context, connection->fd, &connection->peer, refusal);
}

static void check_caller(Door *door, int fd, const SocketAddress *peer)
{
    SocketAddress local;
    if (getsockname(fd, &local.any, &(socklen_t){sizeof local})) {
        close(fd);
        return;
    }
    Unchecked *connection = xmemdup(&(Unchecked){.door = door, .fd = fd, .peer = *peer}, sizeof *connection);
    list_append(&door->unchecked, &connection->link);
    CallerCheck *check = caller_check(door->checker, &local, peer, caller_checked, connection);
    if (check)
        connection->check = check;
}

static void on_callers(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    Door *door = poll->data;
    for (int count = 0; count < ACCEPTS_PER_TURN; count++) {
        SocketAddress peer;
        int fd = accept4(door->fd, &peer.any, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            uv_poll_stop(poll);
            alarm_set(door->rest, REST_MS);
        }
        if (fd < 0)
            return;
        if (!descriptor_is_within(fd, door->share))
            close(fd);
        else if (door->checker)
            check_caller(door, fd, &peer);
        else
            door->entered(door->context, fd, &peer, NULL);
    }
}

static void await_callers(void *context)
{
    uv_poll_start(((Door *)context)->poll, UV_READABLE, on_callers);
}

Door *door_open(uv_loop_t *loop, int fd, DoorEntered *entered, void *context)
{
    Door *door = NEW(Door);
    *door = (Door){fd,      NEW(uv_poll_t),     alarm_new(loop, await_callers, door),
                   entered, .context = context, .share = SHARE_OF_USERS};
    if (uv_poll_init(loop, door->poll, fd))
        out_of_memory();
    door->poll->data = door;
    await_callers(door);
    return door;
}

void door_set_share(Door *door, DescriptorShare share)
{
    door->share = share;
}

void door_check_callers(Door *door)
{
    door->checker = caller_checker_new(door->poll->loop);
}

void door_close(Door *door)
{
    if (!door)
        return;
    while (door->unchecked.first) {
        AUTO_FREE Unchecked *connection = CONTAINER_OF(door->unchecked.first, Unchecked, link);
        link_remove(&connection->link);
        caller_check_cancel(connection->check);
        close(connection->fd);
    }
    caller_checker_free(door->checker);
    handle_free(door->poll);
    alarm_free(door->rest);
    close(door->fd);
    free(door);
}
