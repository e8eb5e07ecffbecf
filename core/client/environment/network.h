/* The network namespace of an allocation or of one run, and the resolver settings that its job asks for. */
#pragma once

#include "client/context/context.h"
#include "client/environment/environment.h"
#include "orch/network.h"

/* In state_dir: a file for each namespace, named by the id of its allocation or run, and a link that names its plugin.
 */
#define NAMESPACES_FOLDER "netns"

/* The group's network block, or NULL. */
const Network *group_network(const Group *group);
/* The file of its namespace, or NULL if it uses the host's network. The caller frees both. */
char *network_namespace_path(const ClientConfig *config, const Alloc *alloc);
/* Likewise, NULL if it has no `dns` block and its network has given none. */
char *network_resolv_conf_path(const ClientConfig *config, const Stored *stored);
/* The same two for a run's own network. */
char *network_own_namespace_path(const ClientConfig *config, const TaskNetwork *own);
char *network_own_resolv_conf_path(const ClientConfig *config, const Alloc *alloc, const TaskNetwork *own);
bool network_gives_dns(const OrchAttached *attached);

const char *network_mode_of(const Alloc *alloc);
/* Whether it is too early to tell which plugin serves the mode, as just after a reload. */
bool network_awaits_probe(const Client *client, const char *mode);
bool network_is_offered(const Client *client, const char *mode);

/* What the calls below read, so that they may run on any thread. They block, and are safe to repeat. */
typedef struct {
    const AgentConfig *config;
    const Node *node; /* may be NULL for network_down */
    const Alloc *alloc;
    const TaskNetwork *own; /* a run's network, in place of the allocation's; or NULL */
    const Plugin *provider; /* the plugin that offers the mode, or NULL */
    Plugins plugins;        /* every network plugin, borrowed */
} NetworkPlace;

/* Both on the loop. `alloc` is NULL for network_down_by_id. */
NetworkPlace network_place_new(const Client *client, const Alloc *alloc, const TaskNetwork *own);
void network_place_free(NetworkPlace *place);

/* `was_ready` says that an earlier call succeeded, so a namespace that is still there is kept and `attached` stays
 * zeroed. */
MUST_USE Error *network_up(const NetworkPlace *place, Call *call, bool was_ready, OrchAttached *attached);
MUST_USE Error *network_down(const NetworkPlace *place, Call *call);
/* For an allocation or a run of which nothing else is known: takes it out of every network that the node has. */
MUST_USE Error *network_down_by_id(const NetworkPlace *place, Id id, Call *call);
