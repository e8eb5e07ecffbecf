/* The nodes by name, in any letter case, as DNS and Consul's catalog know them. Two nodes may have one name. */
#pragma once

#include "base/data/tree.h"
#include "model/cluster/node.h"

/* Of State.nodes_by_name. */
extern const TreeOrder node_name_order;

/* The node that a name stands for, or NULL: one that is not down before one that is, and then the newest. */
Node *node_called(const Tree *nodes_by_name, const char *name);
