/* An agent: a server, a client or both, behind one HTTP API. */
#pragma once

#include "config/config.h"

/* Finishes the configuration, and runs until SIGINT or SIGTERM, or until the agent cannot go on. */
MUST_USE Error *agent_run(AgentConfig *config);
