/* Every command, and how a command line finds and fills one. */
#pragma once

#include "cli/command.h"

/* Each ends with a zeroed row. */
extern const Command agent_commands[], alloc_commands[], alloc_exec_commands[], alloc_file_commands[],
    config_commands[], debug_commands[], eval_commands[], job_file_commands[], job_change_commands[],
    job_run_commands[], job_show_commands[], job_why_commands[], namespace_commands[], node_commands[],
    node_fingerprint_commands[], node_pool_commands[], operator_commands[], plugin_commands[], plugin_author_commands[],
    quota_commands[], server_commands[], service_commands[], snapshot_commands[], status_commands[],
    variable_commands[];

/* The flags of every command that is not offline. */
extern const Flag connection_flags[];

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
