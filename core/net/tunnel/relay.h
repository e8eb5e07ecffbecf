/* The server's end of the nodes' second connections. It serves the API requests that clients forward, and carries
 * requests for logs, files and exec to the node that has them. */
#pragma once

#include <uv.h>

#include "net/http/exchange.h"
#include "net/rpc/rpc.h"

typedef struct Relay Relay;

/* Registers its methods on `rpc`. Requests that clients forward go to `handler`. */
Relay *relay_start(uv_loop_t *loop, RpcServer *rpc, ExchangeHandler *handler, void *context);
/* Breaks off whatever is being relayed. Call it before rpc_server_stop. Accepts NULL. */
void relay_stop(Relay *relay);

/* Takes the exchange, and has a node's API answer it. Only a connection that gave this id AND this secret, which the
 * caller reads from the state, is taken for the node. If none turns up within a few seconds, the answer is a 502. */
void relay_send(Relay *relay, const char *node_id, const char *node_secret, Exchange *exchange);
