/* The fingerprint interface: see orch/fingerprint.h. Its one method is called by plugin_probe. */
#pragma once

#include "plugin/interface.h"

extern const Interface fingerprint_interface;
