/* Accepts connections. */
#include "base/door.h"

#include <errno.h>
#include <unistd.h>

#include "base/alarm.h"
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
};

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
        door->entered(door->context, fd, &peer);
    }
}

static void await_callers(void *context)
{
    uv_poll_start(((Door *)context)->poll, UV_READABLE, on_callers);
}

Door *door_open(uv_loop_t *loop, int fd, DoorEntered *entered, void *context)
{
    Door *door = NEW(Door);
    *door = (Door){fd, NEW(uv_poll_t), alarm_new(loop, await_callers, door), entered, context};
    if (uv_poll_init(loop, door->poll, fd))
        out_of_memory();
    door->poll->data = door;
    await_callers(door);
    return door;
}

void door_close(Door *door)
{
    if (!door)
        return;
    handle_free(door->poll);
    alarm_free(door->rest);
    close(door->fd);
    free(door);
}
