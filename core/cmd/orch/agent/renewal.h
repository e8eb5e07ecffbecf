/* With tls.renew, replaces the agent's certificate once a third of its life has passed. A server issues its own, and a
 * client asks the servers. */
#pragma once

#include "client/client.h"

typedef struct Renewer Renewer;

/* Borrows its arguments; `client` may be NULL. Returns NULL without tls.renew. */
Renewer *renewer_start(uv_loop_t *loop, const AgentConfig *config, Client *client);
/* Before the client stops. Accepts NULL. */
void renewer_stop(Renewer *renewer);
/* For a server that has been off for so long that it could not start. Blocks. */
MUST_USE Error *renew_if_expired(const AgentConfig *config);
