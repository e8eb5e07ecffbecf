/* A node: it registers with the servers, and runs the allocations that they give it. Everything runs on the loop. */
#pragma once

#include <uv.h>

#include "lang/config/config.h"
#include "model/cluster/node.h"
#include "net/http/exchange.h"
#include "net/rpc/rpc.h"
#include "plugin/host/registry.h"

typedef struct Client Client;

/* Takes up the tasks that an earlier agent left, and then registers. The configuration and the plugins must outlive the
 * client. Requests that a server relays to this node go to `handler`. */
MUST_USE Error *client_start(uv_loop_t *loop, const AgentConfig *config, PluginRegistry *plugins,
                             ExchangeHandler *handler, void *context, Client **client);
/* Frees the client, and then calls `done`, never before returning. Tasks carry on, except under -dev, whose data folder
 * is about to go: there they are killed first. */
void client_stop(Client *client, void (*done)(void *context), void *context);

/* After plugin_registry_adopt. No task stops, and the node is described anew. It takes the plugins that it still needs
 * out of `displaced`. */
void client_reload_plugins(Client *client, Plugins *displaced);

/* An error unless the path of each static host volume exists. It blocks. */
MUST_USE Error *client_check_host_volumes(const ClientConfig *config);

Id client_node_id(const Client *client);
/* The node as it was last sent to the servers; borrowed. NULL until the first probes are in. */
const Node *client_node(const Client *client);
/* Whether the allocation's files are here. */
bool client_has_alloc(const Client *client, Id alloc_id);
/* Asks a server for a new certificate. NULL if none can be reached. Cancel it before the client stops. */
RpcCall *client_ask_for_certificate(Client *client, RpcDone *done, void *context);
/* The same for METHOD_DRAIN. `drain` may be NULL. */
RpcCall *client_ask_for_drain(Client *client, const Drain *drain, RpcDone *done, void *context);
/* Takes the exchange, and has a server's API answer it. */
void client_forward(Client *client, Exchange *exchange);
/* Whether its last call to a server succeeded. */
bool client_is_connected(const Client *client);
/* The highest cluster version that the leader knows, or 0 while none is connected. */
int64_t client_leader_version(const Client *client);
/* The servers that it knows, as HOST:PORT. */
const Strings *client_servers(const Client *client);
/* Puts these, as HOST:PORT, in place of the configured ones. */
void client_set_servers(Client *client, const Strings *servers);
