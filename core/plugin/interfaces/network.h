/* The network interface: see orch/network.h. client/environment/network.h attaches and detaches through it. */
#pragma once

#include "orch/network.h"
#include "plugin/host/interface.h"

extern const Interface network_interface;

/* plugin_call for each method. `attached` comes zeroed, and gets texts that end and addresses that are valid. */
MUST_USE Error *network_attach(const Plugin *plugin, Call *call, const OrchAttachment *attachment,
                               OrchAttached *attached);
MUST_USE Error *network_detach(const Plugin *plugin, Call *call, const OrchAttachment *attachment);
