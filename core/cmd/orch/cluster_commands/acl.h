/* What the commands of access control share. */
#pragma once

#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"

/* Adds {KEY: value} to the array for each value of the flag. */
void acl_add_links(const Cli *cli, const char *flag, const char *key, json_t *links);
/* The names in an array of such links, joined by commas. The caller frees it. */
char *acl_link_names(const json_t *links);
Error *acl_show_token(const Cli *cli, const json_t *token);
/* A flag's value, or the content of @FILE, or for - that of standard input. */
MUST_USE Error *acl_read_inline(const char *given, Buf *text);
