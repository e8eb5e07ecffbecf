/* The HTTP API: finds each request's route, and the agent that can answer it. */
#pragma once

#include "api/request/route.h"

/* Borrows its arguments. */
Api *api_new(uv_loop_t *loop, const AgentConfig *config, PluginRegistry *plugins);
/* Names the agent's parts, either of which may be NULL. Call it before the loop turns. */
void api_attach(Api *api, Server *server, Client *client);
/* An ExchangeHandler, whose context is the Api. */
void api_handle(void *api, Exchange *exchange);
/* Ends the requests that wait and refuses new ones. Call it before the server and client stop. */
void api_stop(Api *api);
/* Once the server and client have stopped. The loop must turn once more. Both accept NULL. */
void api_free(Api *api);
