/* The ports that are taken on a node, and the picking of free ones.
 *
 * A static port is taken on one address, so two host networks may each give out the same number. A dynamic port is one
 * that is free on all of them. */
#pragma once

#include "model/cluster/alloc.h"

typedef struct {
    const Port *port;
    const char *task; /* NULL for the group's own */
} PortWish;
typedef VEC(PortWish) PortWishes;

/* Every port that a group asks for, the static ones first. */
PortWishes group_ports(const Group *group);
/* The address on which the node gives out the ports of a host network, or NULL. */
const NodeAddress *node_address_on(const Node *node, const char *network);

/* What stands for a port in an ascending list of those that are taken. */
int64_t port_key(const AssignedPort *port);
/* Whether a static port can be had. Unless `by_address`, a number that is taken is so on every address. */
bool port_is_free(const Port *port, const Node *node, const Ints *taken, bool by_address);
bool assigned_port_is_free(const AssignedPort *port, const Node *node, const Ints *taken, bool by_address);

typedef struct {
    bool lacks_static, lacks_dynamic;
} PortShortage;

/* With `out` NULL, only tests. */
PortShortage ports_pick(const PortWishes *wishes, const Node *node, const Ints *taken, bool by_address, Random *random,
                        Assignment *out);
/* About what such a test costs: see demand_effort. */
int64_t ports_effort(const PortWishes *wishes, const Node *node, const Ints *taken);
