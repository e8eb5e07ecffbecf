/* The artifact interface: see orch/artifact.h. client/steps/artifacts.c calls it for each of a task's artifacts. */
#pragma once

#include "orch/artifact.h"
#include "plugin/host/interface.h"
#include "plugin/host/registry.h"

extern const Interface artifact_interface;

/* On the loop: the plugin that is to fetch the source. If there is none, the error says what there is. */
MUST_USE Error *artifact_find_plugin(const PluginRegistry *registry, const char *source, Plugin **found);
/* plugin_call for `fetch`. */
MUST_USE Error *artifact_fetch(const Plugin *plugin, Call *call, const OrchFetch *request);
