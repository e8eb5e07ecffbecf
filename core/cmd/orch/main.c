/* Finds the command that the words name, runs it, and reports its error. */
#include <errno.h>
#include <stdio.h>

#include "cmd/orch/cli/print.h"
#include "cmd/orch/command_table.h"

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

static bool wants_colour(char **words)
{
    for (; *words && !text_equal(*words, "--"); words++) {
        const char *value = text_after(*words + (text_after(*words, "--") != NULL), "-no-color");
        if (value && (!*value || (*value == '=' && value[1] && strchr("tT1", value[1]))))
            return false;
    }
    return text_is_empty(getenv("NO_COLOR")) && !cli_environment("CLI_NO_COLOR") && !text_equal(getenv("TERM"), "dumb");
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
            return unknown_command(group, *words);
    }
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
    print_allow_colour(wants_colour(words));
    AUTO_ERROR Error *error = run(&cli, words + (count > 0));
    if ((fflush(stdout) || ferror(stdout)) && !error)
        error = error_system(errno, "cannot write to standard output");
    if (!error)
        return cli.status;
    print_problem("Error", error->message);
    return cli.command && cli.command->error_status ? cli.command->error_status : 1;
}
