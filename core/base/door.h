/* Accepts the connections of a listening socket, and rests while there is no descriptor for one. */
#pragma once

#include <uv.h>

#include "base/descriptors.h"
#include "base/net.h"

typedef struct Door Door;

/* Takes the connection, which does not block. It must not close the door. `refusal` is as in caller.h, and NULL
 * unless the door checks its callers. */
typedef void DoorEntered(void *context, int fd, const SocketAddress *peer, const char *refusal);

/* Takes the listening socket. */
Door *door_open(uv_loop_t *loop, int fd, DoorEntered *entered, void *context);
/* Connections beyond the share are closed unread. It is SHARE_OF_USERS at first. */
void door_set_share(Door *door, DescriptorShare share);
/* From now on, finds out who each caller over loopback is before it hands the connection over. */
void door_check_callers(Door *door);
/* Accepts NULL. */
void door_close(Door *door);
