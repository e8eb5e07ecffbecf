/* A node's devices, from what its plugins report. */
#pragma once

#include "model/cluster/node.h"
#include "plugin/host/facts.h"

/* For a FACT_RESOURCE that is a device. It replaces whatever the node had of that model. */
void node_add_counted_device(Node *node, const Fact *fact);
/* Adds each FACT_UNIT of one plugin, but for those whose ids the node has already, of which the probe gets a warning.
 */
void node_add_units(Node *node, const Facts *facts, Probe *probe);
