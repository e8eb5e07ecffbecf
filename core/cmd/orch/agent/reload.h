/* Reloads a running agent's certificates, plugins and static host volumes. The new ones are loaded off the loop, beside
 * the old, and take over only if all of them load. */
#pragma once

#include "client/client.h"
#include "cmd/orch/agent/agent.h"
#include "server/server.h"

/* All is borrowed. The server or the client may be NULL. */
typedef struct {
    AgentConfig *config; /* only its host volumes change */
    ConfigSource source;
    PluginRegistry *plugins;
    Server *server;
    Client *client;
} ReloadTarget;

typedef struct Reloader Reloader;

Reloader *reloader_new(uv_loop_t *loop, ReloadTarget target);
/* A request that comes during a reload is served after it. The outcome is logged. */
void reloader_ask(Reloader *reloader);
/* Before the server and the client stop. Accepts NULL. */
void reloader_stop(Reloader *reloader);
