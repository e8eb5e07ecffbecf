/* A node's second connection to its server. It forwards the API requests that only a server can answer, and serves
 * those that the server relays to this node. It reconnects by itself. */
#pragma once

#include <uv.h>

#include "net/http/exchange.h"

/* On an answer that a server could not get, because the node that has it is down. */
#define NODE_DOWN_HEADER "X-Orch-Node-Down"

typedef struct Tunnel Tunnel;

/* Copies the strings. Requests that the server relays go to `handler`. */
Tunnel *tunnel_start(uv_loop_t *loop, const char *node_id, const char *node_secret, ExchangeHandler *handler,
                     void *context);
/* Names the server, as for rpc_client_dial: call it at the start, and whenever the client moves to another one.
 * Naming the same one again does nothing. What is under way with the last one gets a moment to finish. */
void tunnel_set_server(Tunnel *tunnel, const char *address);
/* Breaks off whatever is being carried. Accepts NULL. */
void tunnel_stop(Tunnel *tunnel);

/* Takes the exchange, and has the server's API answer it. If no server is reached within a few seconds, the answer
 * is a 502. */
void tunnel_forward(Tunnel *tunnel, Exchange *exchange);
