/* An allocation's own network namespace, and the resolver settings that its job asks for. */
#pragma once

#include "base/loop/call.h"
#include "client/environment/environment.h"
#include "lang/config/config.h"

/* In state_dir: a file for each namespace, named by its allocation's id. */
#define NAMESPACES_FOLDER "netns"

/* Adds the modes that this node can offer besides "host" and "none". Blocks briefly. */
void network_find_modes(const ClientConfig *config, Strings *modes);

/* The group's network block, or NULL. */
const Network *group_network(const Group *group);
/* The file of its namespace, or NULL if it uses the host's network. The caller frees both. */
char *network_namespace_path(const ClientConfig *config, const Alloc *alloc);
/* Likewise, NULL if it has no `dns` block. */
char *network_resolv_conf_path(const ClientConfig *config, const Alloc *alloc);

/* All is borrowed, and only read, so the calls below may run on any thread. They block, and are safe to repeat. */
typedef struct {
    const AgentConfig *config;
    const char *shim_path;
    const Node *node; /* may be NULL for network_down */
    const Alloc *alloc;
} NetworkPlace;

/* `was_ready` says that an earlier call succeeded, so a namespace that is still there is kept and `address` is not set.
 */
MUST_USE Error *network_up(const NetworkPlace *place, Call *call, bool was_ready, char **address);
MUST_USE Error *network_down(const NetworkPlace *place, Call *call);
/* For an allocation of which nothing else is known: takes it out of every network that the node has. */
MUST_USE Error *network_down_by_id(const ClientConfig *config, const char *shim_path, Id alloc_id, Call *call);
