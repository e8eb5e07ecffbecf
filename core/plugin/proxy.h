/* Stands in for an isolated plugin: fills its tables with functions that pass each call to the helper process, so that
 * nothing else in the agent knows the difference. */
#pragma once

#include "plugin/registry.h"

/* The counterparts of plugin_open and of a descriptor's create. `self` becomes the Isolation. */
MUST_USE Error *proxy_open(Plugin *plugin, const PluginOptions *options);
MUST_USE Error *proxy_create(Plugin *plugin, const PluginOptions *options, const Value *settings, const OrchHost *host);
