/* The quota interface: see orch/quota.h. The scheduler calls the OrchQuota of a plugin's offer directly, on the loop.
 */
#pragma once

#include "orch/quota.h"
#include "plugin/host/interface.h"

extern const Interface quota_interface;
