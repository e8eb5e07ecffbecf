/* The agent's side of an isolated plugin: passes its loading and each call to the helper process. */
#pragma once

#include "plugin/host/interface.h"
#include "plugin/host/registry.h"

/* The counterparts of plugin_open, of a descriptor's create, and of a method's invoker. */
MUST_USE Error *proxy_open(Plugin *plugin, const PluginOptions *options);
MUST_USE Error *proxy_create(Plugin *plugin, const PluginOptions *options, const Value *settings, const OrchHost *host);
MUST_USE Error *proxy_call(const Plugin *plugin, const Interface *interface, const PluginMethod *method, Call *call,
                           const void *arguments, void *results);
