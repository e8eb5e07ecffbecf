/* Keeps an agent from listening beyond loopback where whoever reached it could run commands on every node. */
#pragma once

#include "lang/config/config.h"

/* An error for the listeners that would be exposed, unless the configuration or ORCH_INSECURE allows it. It blocks
 * while their names are looked up. */
MUST_USE Error *exposure_check(const AgentConfig *config);
/* Logs each that is. */
void exposure_warn(const AgentConfig *config);
