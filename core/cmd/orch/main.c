/* Finds the command that the words name, runs it, and reports its error. */
#include <errno.h>
#include <stdio.h>

#include "cmd/orch/cli/print.h"
#include "cmd/orch/command_table.h"
#include "cmd/orch/nomad_gaps.h"

static bool is_help(const char *word)
{
    return text_equal(word, "help") || text_equal(word, "-h") || text_equal(word, "-help") ||
           text_equal(word, "--help");
}

static Error *unknown_command(const char *group, const char *word)
{
    const char *space = *group ? " " : "", *meant = command_suggest(group, word);
    if (word[0] == '-')
        return error_new(ERROR_INVALID, "the command must come before its flags, such as %s\nSee \"orch %s%s-help\".",
                         word, group, space);
    if (meant)
        return error_new(ERROR_INVALID, "there is no command \"%s%s%s\"; did you mean \"%s\"?", group, space, word,
                         meant);
    return error_new(ERROR_INVALID, "there is no command \"%s%s%s\"\nSee \"orch %s%s-help\".", group, space, word,
                     group, space);
}

static Error *check_gap(const char *group, const char *word)
{
    AUTO_FREE char *name = xasprintf("%s%s%s", group, *group ? " " : "", word);
    const char *reason = gap_for_command(name);
    return reason ? error_new(ERROR_UNSUPPORTED, "orch does not have Nomad's \"%s\": %s", name, reason) : NULL;
}

static bool has_switch(char **words, const char *name)
{
    for (; *words && !text_equal(*words, "--"); words++) {
        const char *value = text_after(*words + (text_after(*words, "--") != NULL), name);
        if (value && (!*value || (*value == '=' && value[1] && strchr("tT1", value[1]))))
            return true;
    }
    return false;
}

static Colouring choose_colouring(char **words)
{
    if (has_switch(words, "-no-color") || !text_is_empty(getenv("NO_COLOR")) || cli_environment("CLI_NO_COLOR"))
        return COLOUR_NEVER;
    if (has_switch(words, "-force-color") || cli_environment("CLI_FORCE_COLOR"))
        return COLOUR_ALWAYS;
    return text_equal(getenv("TERM"), "dumb") ? COLOUR_NEVER : COLOUR_ON_TERMINAL;
}

static Error *run(Cli *cli, char **words)
{
    bool help = false;
    for (; *words && !(cli->command && cli->command->run); words++) {
        if (is_help(*words)) {
            help = true;
            continue;
        }
        const char *group = cli->command ? cli->command->name : "";
        AUTO_FREE char *name = xasprintf("%s%s%s", group, *group ? " " : "", *words);
        if (!(cli->command = command_find(name)))
            return check_gap(group, *words) ?: unknown_command(group, *words);
    }
    if (cli->command && *words)
        TRY(check_gap(cli->command->name, *words));
    bool runnable = cli->command && cli->command->run;
    if (runnable && !help)
        TRY(cli_parse(cli, words, &help));
    if (runnable && !help)
        return cli->command->run(cli);
    help_print(cli->command);
    cli->status = !help;
    return NULL;
}

int main(int count, char **words)
{
    CLEANUP(cli_free) Cli cli = {0};
    /* Seen before the words are read, so that it holds for a complaint about them too. */
    print_set_colouring(choose_colouring(words));
    AUTO_ERROR Error *error = run(&cli, words + (count > 0));
    if ((fflush(stdout) || ferror(stdout)) && !error)
        error = error_system(errno, "cannot write to standard output");
    if (!error)
        return cli.status;
    print_problem("Error", error->message);
    return cli.command && cli.command->error_status ? cli.command->error_status : 1;
}
