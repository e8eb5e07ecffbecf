/* Accepts the connections of a listening socket, and pauses while there is no descriptor for one. */
#pragma once

#include <uv.h>

#include "base/os/descriptors.h"
#include "base/os/net.h"

typedef struct Acceptor Acceptor;

/* Takes the connection, which does not block. It must not close the acceptor. `refusal` is as in caller.h, and NULL
 * unless the acceptor checks its callers. */
typedef void AcceptedCallback(void *context, int fd, const SocketAddress *peer, const char *refusal);

/* Takes the listening socket. */
Acceptor *acceptor_open(uv_loop_t *loop, int fd, AcceptedCallback *entered, void *context);
/* Connections beyond the share are closed unread. It is SHARE_OF_USERS at first. */
void acceptor_set_share(Acceptor *acceptor, DescriptorShare share);
/* From now on, finds out who each caller over loopback is before it hands the connection over. */
void acceptor_check_callers(Acceptor *acceptor);
/* Accepts NULL. */
void acceptor_close(Acceptor *acceptor);
