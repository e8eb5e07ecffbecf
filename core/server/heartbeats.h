/* Decides which nodes have gone silent. It lives in the leader's memory, reads no clock and does no I/O. */
#pragma once

#include "lang/config/config.h"
#include "state/command.h"

/* How often heartbeats_tick should be called. */
#define HEARTBEAT_TICK (500 * MILLISECOND)

typedef struct Heartbeats Heartbeats;

/* Gives every node that is not down the longer time that follows a change of leader. Borrows its arguments. */
Heartbeats *heartbeats_new(const State *state, const ServerConfig *config);
void heartbeats_free(Heartbeats *heartbeats);

/* The time within which each node should be heard again. It grows with the fleet. */
int64_t heartbeats_interval_ns(const Heartbeats *heartbeats);
/* Returns false if the node had been given up on, or was not known. */
bool heartbeats_hear(Heartbeats *heartbeats, Id node_id);
/* Whether it has been silent for the interval and the grace, even if a change of leader has given it longer. */
bool heartbeats_is_overdue(const Heartbeats *heartbeats, Id node_id);
/* Lets time pass, and returns the command that marks some silent nodes down, or NULL. A tick that comes late counts
 * for no more than two, because a leader that was paused could hear nobody. One during which the leader was
 * `behind` with its requests counts for a tenth, because the heartbeats may be among them. */
UpdateNodes *heartbeats_tick(Heartbeats *heartbeats, int64_t elapsed_ns, bool behind);
