/* Completion for shells. Their scripts only pass the line to "completion words", which reads the table of commands. */
#include <stdio.h>
#include <unistd.h>

#include "cmd/orch/command_table.h"
#include "cmd/orch/job_commands/show.h"

enum {
    TIMEOUT_SECONDS = 3
};

static const char bash_script[] =
    "_orch() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words word\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line != *' ' ]] || words+=('')\n"
    "    COMPREPLY=()\n"
    "    while IFS=$'\\t' read -r word _; do\n"
    "        printf -v word %q \"$word\"\n"
    "        COMPREPLY+=(\"$word\")\n"
    "    done < <(\"${1/#\\~/$HOME}\" completion words -- \"${words[@]:1}\" 2>/dev/null)\n"
    "}\n"
    "complete -o default -F _orch orch\n";

static const char zsh_script[] =
    "#compdef orch\n"
    "_orch() {\n"
    "    local word about\n"
    "    local -a found\n"
    "    ${~words[1]} completion words -- \"${(@Q)words[2,CURRENT]}\" 2>/dev/null |\n"
    "        while IFS=$'\\t' read -r word about; do found+=(\"${word//:/\\\\:}${about:+:$about}\"); done\n"
    "    if (( $#found )); then _describe orch found; else _files; fi\n"
    "}\n"
    "if [[ $funcstack[1] == _orch ]]; then _orch \"$@\"; else compdef _orch orch; fi\n";

/* The placeholders of a command's usage that stand for something in the cluster. */
static const struct {
    const char *placeholder, *context;
} searches[] = {
    {"JOB", "jobs"},         {"ALLOCATION", "allocs"}, {"NODE", "nodes"},      {"DEPLOYMENT", "deployment"},
    {"EVALUATION", "evals"}, {"QUOTA", "quotas"},      {"POOL", "node_pools"},
};

static void offer(const char *typed, const char *word, const char *about)
{
    if (!text_after(word, typed))
        return;
    AUTO_BUF Buf printable = {0};
    text_add_printable(&printable, word);
    const char *stop = strstr(about, ". ");
    printf("%s\t%.*s\n", buf_text(&printable), (int)(stop ? (size_t)(stop - about) : strlen(about)), about);
}

static void offer_commands(const char *group, const char *typed)
{
    AUTO_VEC Commands commands = commands_under(group);
    VEC_EACH (command, &commands)
        offer(typed, command->name + strlen(group) + (*group != '\0'), command->summary);
    for (const ShortForm *form = short_forms; !*group && form->word; form++)
        if (!strchr(form->word, '-'))
            offer(typed, form->word, command_find(form->name)->summary);
}

static void offer_flags(const Flag *flags, const char *typed)
{
    for (const Flag *flag = flags; flag && flag->name; flag++) {
        AUTO_FREE char *word = xasprintf("%s%s", text_after(typed, "--") ? "--" : "-", flag->name);
        offer(typed, word, flag->help);
    }
}

/* What to search for the command's next argument, or NULL. */
static const char *context_of(const Cli *line)
{
    AUTO_STRINGS Strings usage = strings_split(line->command->usage, ' ');
    size_t given = line->arguments.count;
    if (!usage.count || (given >= usage.count && !strstr(vec_last(&usage), "...")))
        return NULL;
    if (!given && cli_switch(line, "job"))
        return "jobs";
    char *placeholder = usage.items[MIN(given, usage.count - 1)];
    placeholder += *placeholder == '[';
    placeholder[strcspn(placeholder, ".]")] = '\0';
    for (size_t at = 0; at < COUNT_OF(searches); at++)
        if (text_equal(placeholder, searches[at].placeholder))
            return searches[at].context;
    return NULL;
}

static Error *offer_ids(const Command *command, char **words, const char *typed)
{
    CLEANUP(cli_free) Cli line = {.command = command};
    bool help = false;
    /* The line is unfinished, so only its flags need be right, which they are if they gave an address. */
    AUTO_ERROR Error *unfinished = cli_parse(&line, words, &help);
    const char *context = line.address && !command->offline ? context_of(&line) : NULL;
    if (!context)
        return NULL;
    AUTO_JSON json_t *answer = NULL;
    alarm(TIMEOUT_SECONDS);
    TRY(remote_put(&line, BODY("{ss ss}", "Prefix", typed, "Context", context), &answer, "/v1/search"));
    alarm(0);
    JSON_EACH (id, get(get(answer, "Matches"), context))
        offer(typed, get_text(id, ""), "");
    /* Or the shell would fill in what only the first few have in common. */
    if (*typed && get_bool(get(answer, "Truncations"), context))
        offer(typed, typed, "and more");
    return NULL;
}

static Error *complete_words(Cli *cli)
{
    /* A NULL takes the place of the last word, as it ends a command line. */
    AUTO_FREE char *typed = TAKE(cli->arguments.items[cli->arguments.count - 1]);
    char **words = cli->arguments.items;
    const Command *command = NULL;
    for (; *words && !(command && command->run); words++) {
        AUTO_FREE char *name = xasprintf("%s%s%s", command ? command->name : "", command ? " " : "", *words);
        if (!text_equal(name, "help") && !(command = command_find(name)))
            return NULL;
    }
    if (!command || !command->run) {
        offer_commands(command ? command->name : "", typed);
        return NULL;
    }
    if (*typed != '-')
        return offer_ids(command, words, typed);
    offer_flags(command->flags, typed);
    offer_flags(command->offline ? NULL : connection_flags, typed);
    offer_flags(common_flags, typed);
    return NULL;
}

static Error *print_script(Cli *cli)
{
    print_lines(text_ends_with(cli->command->name, "zsh") ? zsh_script : bash_script);
    return NULL;
}

const Command completion_commands[] = {
    {.name = "completion", .summary = "Complete commands, flags and ids in a shell"},
    {"completion bash", NULL, "Print the script for bash", "In ~/.bashrc: source <(orch completion bash)",
     .run = print_script, .offline = true},
    {"completion zsh", NULL, "Print the script for zsh",
     "In ~/.zshrc, after compinit: source <(orch completion zsh)\nOr save it as _orch in a folder of $fpath.",
     .run = print_script, .offline = true},
    {"completion words", "WORD...", "List what the last word of a command line may become",
     "The scripts call this, with \"--\" before the words. Each line has a word, a tab and a description.",
     .run = complete_words, .offline = true, .flags_first = true},
    {0},
};
