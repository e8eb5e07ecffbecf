/* The node's CNI networks, each as a configuration list: the one of the mode "bridge", and those of the modes
 * "cni/NAME", which are the operator's files in cni_config_dir. */
#pragma once

#include "orch/host.h"
#include "orch/util/json.h"

#define BRIDGE_MODE "bridge"
#define NAMED_MODE_PREFIX "cni/"
/* The chain of iptables in which the firewall plugin leaves room for rules of ours. */
#define ADMIN_CHAIN "ORCH-ADMIN"

/* A client setting, or "". */
const char *setting(const OrchHost *host, const char *name);
/* The path of a CNI plugin in cni_path, or NULL. The caller frees it. */
char *find_program(const OrchHost *host, const char *type);

/* A new object with the networks by mode. It has the bridge if its plugins are installed. `state_dir` is where the
 * bridge keeps its leases, and `problems`, unless NULL, gets a string for each file that cannot be used. */
json_t *networks_find(const OrchHost *host, const char *state_dir, json_t *problems);
