/* What several of the commands about the cluster print. */
#pragma once

#include "cmd/orch/job_commands/show.h"

/* As show_job. */
MUST_USE Error *show_node(Cli *cli, const char *prefix);
MUST_USE Error *show_namespace(Cli *cli, const char *name);
MUST_USE Error *show_quota(Cli *cli, const char *name);
MUST_USE Error *show_node_pool(Cli *cli, const char *name);
/* Prints a table of a list of nodes. */
void show_node_list(const Cli *cli, const json_t *nodes);
/* Prints nothing for a node that has none. */
void show_devices(const Cli *cli, const json_t *node, const json_t *allocs);
/* Where each of a node's figures came from, and what went wrong in finding any. */
void show_probes(const json_t *probes);
/* A quota's limits, and what is used of them. */
MUST_USE Error *show_quota_use(Cli *cli, const json_t *quota);
