/* Stops the allocations whose group has stop_on_client_after, once no server has answered for that long. */
#pragma once

#include "client/internal.h"

/* The silence begins now, unless an earlier agent has noted when it began. Blocks. */
Cutoff *cutoff_new(Client *client);
/* After the workers have stopped. Accepts NULL. */
void cutoff_free(Cutoff *cutoff);
/* A server has answered, so the silence begins only when the next heartbeat is due. */
void cutoff_heard(Cutoff *cutoff, int64_t next_heartbeat_ms);
