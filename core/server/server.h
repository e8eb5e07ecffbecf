/* A server: the replicated state, and the duties of its leader. Everything runs on the loop. */
#pragma once

#include <uv.h>

#include "broker/broker.h"
#include "lang/config/config.h"
#include "net/http/exchange.h"
#include "plugin/host/registry.h"
#include "server/raft/consensus.h"
#include "server/steady_clock.h"
#include "state/command.h"

typedef struct Server Server;

/* All is borrowed until the server has stopped. */
typedef struct {
    const AgentConfig *config;
    PluginRegistry *plugins;
    ExchangeHandler *api; /* answers the requests that clients forward */
    void *api_context;
    /* The server cannot go on, and the agent should stop it. Owns the error. */
    void (*failed)(void *context, Error *error);
    void *context;
} ServerOptions;

/* After an error, run the loop to let go of what was opened. */
MUST_USE Error *server_start(uv_loop_t *loop, const ServerOptions *options, Server **server);
/* Lets other agents in. While a large log was loading, they would have waited here rather than try another server.
 * After an error, stop the server. */
MUST_USE Error *server_listen(Server *server);
/* Frees the server, and then calls `done`, from a later turn of the loop. */
void server_stop(Server *server, void (*done)(void *context), void *context);

State *server_state(const Server *server);
Consensus *server_consensus(const Server *server);
/* NULL unless the server leads. */
Broker *server_broker(const Server *server);
const Policies *server_policies(const Server *server);
ClockReading server_now(Server *server);
/* Whether it leads and is ready for requests. */
bool server_leads(const Server *server);

/* Borrows the outcome, whose `refusal` it may take. A command that could not be logged has a refusal too. */
typedef void Committed(void *context, Outcome *outcome);
/* Logs one of the records that a Command can hold, and calls `done` once it is applied. One that is too new for
 * the cluster's version is refused. */
void server_submit(Server *server, const void *action, Committed *done, void *context);

/* The same for a command of any size that is packed already, whose bytes it takes. `done` is called unless this
 * fails. */
MUST_USE Error *server_submit_large(Server *server, Buf *command, Committed *done, void *context);

/* After a reload has changed the quota plugins: takes up the new ones, and looks at all waiting work again. */
void server_reload_plugins(Server *server);

/* On the leader: collects all that is dead, however young, and later calls `done`, which owns the error. */
void server_collect_now(Server *server, void (*done)(void *context, Error *error), void *context);

/* Takes the exchange, and has the node's API answer it. */
void server_relay(Server *server, const Node *node, Exchange *exchange);

/* Whether it leads and its scheduler is not stuck, or else knows who leads. NULL if so, and otherwise the trouble. */
const char *server_trouble(Server *server);

/* The keys to the variables, encoded, for a backup; and the way back. */
void server_pack_keys(const Server *server, Buf *out);
MUST_USE Error *server_merge_keys(Server *server, const void *data, size_t size);

/* A variable's items are stored encrypted, with a key that is kept outside the log. */
MUST_USE Error *server_seal_variable(Server *server, Variable *variable, const StringMap *items);
MUST_USE Error *server_open_variable(Server *server, const Variable *variable, StringMap *items);

/* On the leader, for a variable that has a lock: starts its TTL again, unless that is over. */
MUST_USE Error *server_renew_lock(Server *server, const Variable *variable);

/* The root key that encrypts and signs now. NULL until one has been asked for. */
const RootKey *server_active_key(const Server *server);
/* Owns the error. Without one, `key` is borrowed. */
typedef void KeyReady(void *context, const RootKey *key, Error *error);
/* On the leader: gives the active key, which is made first if there is none. `done` may be called at once. */
void server_ensure_key(Server *server, KeyReady *done, void *context);
/* On the leader: adds a key that is active from that time on, or with 0 at once. */
void server_rotate_key(Server *server, int64_t publish_time_ns, KeyReady *done, void *context);
/* Whether the keyring lacks the active key, as after the restore of a redacted backup. */
bool server_lacks_active_key(const Server *server);
/* On the leader: has the variables gone through again, for any that are not under the active key. */
void server_reseal_variables(Server *server);
