/* Every command, and how a command line finds and fills one. */
#pragma once

#include "cmd/orch/cli/command.h"

typedef struct {
    const char *word, *name;
} ShortForm;
/* Ends with a zeroed row. Help and completion leave out those with a hyphen, such as Nomad's old names. */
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
