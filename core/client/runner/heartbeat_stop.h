/* Stops the allocations whose group has stop_on_client_after, once no server has answered for that long. */
#pragma once

#include "client/context/context.h"

/* The silence begins now, unless an earlier agent has noted when it began. Blocks. */
HeartbeatStop *heartbeat_stop_new(Client *client);
/* After the workers have stopped. Accepts NULL. */
void heartbeat_stop_free(HeartbeatStop *heartbeat_stop);
/* A server has answered, so the silence begins only when the next heartbeat is due. */
void heartbeat_stop_heard(HeartbeatStop *heartbeat_stop, int64_t next_heartbeat_ms);
