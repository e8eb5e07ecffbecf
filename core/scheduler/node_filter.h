/* Remembers which nodes meet a group's needs, and how well they suit its affinities. Placement classes that differ only
 * in what they use of a node share one filter. */
#pragma once

#include "model/fit/needs.h"
#include "state/state.h"

typedef struct NodeFilter NodeFilter;

/* `filters` holds those in use, and starts zeroed. `needs` are the group's. Only a filter that `counts_cores` knows
 * their speed. Release each result. */
NodeFilter *node_filter_get(Hash *filters, const Needs *needs, const Group *group, bool counts_cores);
void node_filter_release(Hash *filters, NodeFilter *filter);

/* Brings the verdicts up to date, so that the questions below are quick for every node. Returns the effort. */
int64_t node_filter_refresh(NodeFilter *filter, const State *state);
/* Does the same until `effort`, which it adds to, reaches `last_effort`. Returns whether it has been through all nodes:
 * node_filter_refresh is then left with those that changed meanwhile. */
bool node_filter_refresh_some(NodeFilter *filter, const State *state, int64_t *effort, int64_t last_effort);

/* Whether the node takes work and meets the needs, room aside. */
bool node_filter_passes(const NodeFilter *filter, const NodeEntry *node);
/* For a node that takes work: the first need that it does not meet, or NULL. */
const Need *node_filter_first_unmet(const NodeFilter *filter, const NodeEntry *node);
/* What one of those two has just cost for this node. */
int64_t node_filter_effort(const NodeFilter *filter, const NodeEntry *node);
/* From -1 to 1, for a node that passes. */
double node_filter_affinity(const NodeFilter *filter, const NodeEntry *node);
/* The speed of the fastest core on a node that passes: the most that a reserved core can count as. */
int64_t node_filter_core_mhz(NodeFilter *filter, const State *state);
