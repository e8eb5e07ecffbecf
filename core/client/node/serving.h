/* Which drivers run the tasks of others on this node: see ORCH_SERVES in orch/driver.h. */
#pragma once

#include "client/node/hosting.h"
#include "model/cluster/node.h"

/* By the latest probes: maps the name of each driver that is served to the name of the plugin that serves it. A
 * plugin that has just been reloaded keeps what it had in `before` until its first probe. */
StringMap serving_find(const Hosting *hosting, const PluginRegistry *registry, bool dev, const StringMap *before);
/* Once the plugins' facts are in the node: shows each served driver as a copy of the one that serves it. */
void serving_describe(const StringMap *served, Node *node);
