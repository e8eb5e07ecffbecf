/* Runs a network's chain of CNI plugins, as the Container Network Interface specifies. */
#pragma once

#include "orch/network.h"
#include "orch/util/json.h"

/* The PATH of the programs that it runs, on which they find iptables. */
#define TOOL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* All is borrowed. */
typedef struct {
    const OrchHost *host;
    const OrchAttachment *attachment;
    const json_t *network;
    const char *state_dir; /* keeps the result of each ADD until its DEL */
} Chain;

bool chain_add(const Chain *chain, OrchCall *call, OrchAttached *attached);
/* Safe after a failed or interrupted add, and to repeat. */
bool chain_delete(const Chain *chain, OrchCall *call);
