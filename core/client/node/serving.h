/* Which drivers run the tasks of others on this node: see ORCH_SERVES in orch/driver.h. */
#pragma once

#include "client/node/hosting.h"
#include "model/cluster/node.h"

/* By the latest probes: maps the name of each driver that is served to the name of the plugin that serves it. */
StringMap serving_find(const Hosting *hosting, const PluginRegistry *registry, bool dev);
/* Once the plugins' facts are in the node: shows each served driver as a copy of the one that serves it. */
void serving_describe(const StringMap *served, Node *node);
