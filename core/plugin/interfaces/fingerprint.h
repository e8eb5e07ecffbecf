/* The fingerprint interface: see orch/fingerprint.h. Its one method is called by plugin_probe. */
#pragma once

#include "plugin/host/interface.h"

extern const Interface fingerprint_interface;
