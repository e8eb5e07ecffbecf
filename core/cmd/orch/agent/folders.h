/* The folders that an agent has to itself. */
#pragma once

#include "lang/config/config.h"

/* A zeroed one holds nothing. */
typedef struct {
    char *temporary;
    VEC(int) locks;
} Folders;

/* Gives a -dev agent with no data folder a temporary one. Before config_finish. */
MUST_USE Error *folders_provide(Folders *folders, AgentConfig *config);
/* Makes each folder that holds state, and locks it against a second agent. */
MUST_USE Error *folders_lock(Folders *folders, const AgentConfig *config);
/* Unlocks them, and removes a temporary one. */
void folders_release(Folders *folders);
