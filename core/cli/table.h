/* Every command, and how a command line finds and fills one. */
#pragma once

#include "cli/command.h"

/* Each ends with a zeroed row. */
extern const Command acl_policy_commands[];
extern const Command acl_token_commands[];
extern const Command agent_commands[];
extern const Command alloc_commands[];
extern const Command alloc_exec_commands[];
extern const Command alloc_file_commands[];
extern const Command completion_commands[];
extern const Command config_commands[];
extern const Command debug_commands[];
extern const Command deployment_commands[];
extern const Command eval_commands[];
extern const Command job_change_commands[];
extern const Command job_file_commands[];
extern const Command job_restart_commands[];
extern const Command job_run_commands[];
extern const Command job_show_commands[];
extern const Command job_why_commands[];
extern const Command namespace_commands[];
extern const Command node_commands[];
extern const Command node_drain_commands[];
extern const Command node_fingerprint_commands[];
extern const Command node_pool_commands[];
extern const Command operator_api_commands[];
extern const Command operator_commands[];
extern const Command plugin_author_commands[];
extern const Command plugin_commands[];
extern const Command quota_commands[];
extern const Command server_commands[];
extern const Command service_commands[];
extern const Command snapshot_commands[];
extern const Command status_commands[];
extern const Command tls_commands[];
extern const Command variable_commands[];

/* The flags of every command, and of every one that is not offline. */
extern const Flag common_flags[], connection_flags[];

typedef struct {
    const char *word, *name;
} ShortForm;
/* Ends with a zeroed row. */
extern const ShortForm short_forms[];

typedef VEC(const Command *) Commands;

/* By its whole name or a short form; NULL if there is none. */
const Command *command_find(const char *name);
/* What comes directly under a group ("" for the top), by name. The caller frees the array. */
Commands commands_under(const char *group);
/* The whole name of the command that was probably meant, or NULL. */
const char *command_suggest(const char *group, const char *word);

/* Reads the words after the command's name. Sets `help` if that is all they ask for. */
MUST_USE Error *cli_parse(Cli *cli, char **words, bool *help);
void cli_free(Cli *cli);

/* With NULL, for orch as a whole. */
void help_print(const Command *command);
