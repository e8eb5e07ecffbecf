/* Accepts the connections of a listener that speaks TLS, which libmicrohttpd would do on the loop. */
#pragma once

#include <uv.h>

#include "base/net.h"

typedef struct Door Door;

typedef struct {
    /* Asked before any work is spent on a handshake. */
    bool (*admits)(void *context, const SocketAddress *peer);
    /* Takes the plain end of a bridge. */
    void (*entered)(void *context, int fd, const SocketAddress *peer);
} DoorKeeper;

/* Takes the listening socket. */
Door *door_open(uv_loop_t *loop, int fd, const DoorKeeper *keeper, void *context);
/* Accepts NULL. */
void door_close(Door *door);
