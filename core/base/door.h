/* Accepts the connections of a listening socket, and rests while there is no descriptor for one. */
#pragma once

#include <uv.h>

#include "base/net.h"

typedef struct Door Door;

/* Takes the connection, which does not block. It must not close the door. */
typedef void DoorEntered(void *context, int fd, const SocketAddress *peer);

/* Takes the listening socket. */
Door *door_open(uv_loop_t *loop, int fd, DoorEntered *entered, void *context);
/* Accepts NULL. */
void door_close(Door *door);
