/* What the commands that read an agent's configuration share. */
#pragma once

#include "cmd/orch/cli/command.h"
#include "lang/config/config.h"

#define INSECURE_FLAG                                                                                                  \
    SWITCH("insecure", "Allow listening beyond loopback without TLS and ACLs, as ORCH_INSECURE=1 does.")

/* Finishes the configuration, and reports what would keep an agent or a plugin that it names from starting. */
MUST_USE Error *config_check_whole(Cli *cli, AgentConfig *config);
