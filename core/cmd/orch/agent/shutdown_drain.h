/* Has the node drained before its agent stops, as client.drain_on_shutdown asks. */
#pragma once

#include "base/loop/alarm.h"
#include "client/client.h"

typedef struct ShutdownDrain ShutdownDrain;

/* Calls `done` once, later: when the drain is over, or there is no use in waiting for it. */
ShutdownDrain *shutdown_drain_start(uv_loop_t *loop, const ClientConfig *config, Client *client, Callback *done,
                                    void *context);
/* Before the client stops. Accepts NULL. */
void shutdown_drain_free(ShutdownDrain *drain);
