/* The oci driver is on by default, so it must not be a way around the limits that an operator has put on docker. */
#pragma once

#include "plugin/host/registry.h"

/* Changes the choice for the plugin "oci", or adds one. Returns the settings that it now borrows, or NULL. */
Value *container_limits_apply(PluginOptions *options);
