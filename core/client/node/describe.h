/* Makes the Node that a client registers, from its configuration and what its plugins found. Pure. */
#pragma once

#include "lang/config/config.h"
#include "model/cluster/node.h"
#include "plugin/host/facts.h"

/* The part that the configuration gives. */
Node *node_describe(const AgentConfig *config, Id id);
/* Adds a plugin's facts and its health, or that a driver failed to load. `checked_ns` is when its health last changed.
 */
void node_add_facts(Node *node, const AgentConfig *config, const Plugin *plugin, const Facts *facts,
                    int64_t checked_ns);
/* Once every plugin is in: lets the operator's overrides win, and adds a failed probe for a reservation that
 * exceeds the total. Returns that probe's error, borrowed, or NULL. */
const char *node_apply_overrides(Node *node, const ClientConfig *config);
