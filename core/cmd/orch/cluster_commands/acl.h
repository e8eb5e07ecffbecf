/* What the commands for policies, roles and tokens share. */
#pragma once

#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"

/* Adds {KEY: value} to the array for each value of the flag. */
void acl_add_links(const Cli *cli, const char *flag, const char *key, json_t *links);
/* The names in an array of such links, joined by commas. The caller frees it. */
char *acl_link_names(const json_t *links);
