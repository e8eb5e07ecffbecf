/* Help, made from the tables of commands. */
#include <stdio.h>

#include "cmd/orch/command_table.h"

enum {
    WIDTH = 100,
    FLAG_COLUMN = 28,
};

/* The cursor is at `indent` already. */
static void print_wrapped(const char *text, size_t indent)
{
    for (size_t column = indent; *text;) {
        size_t size = strcspn(text, " \n");
        if (column > indent && column + 1 + size > WIDTH)
            column = (size_t)printf("\n%*s", (int)indent, "") - 1;
        column += (size_t)printf("%s%.*s", column > indent ? " " : "", (int)size, text);
        text += size;
        if (*text == '\n') {
            printf("\n%*s", (int)indent, "");
            column = indent;
        }
        text += *text != '\0';
    }
    putchar('\n');
}

static void print_entry(const char *prefix, const char *name, const char *placeholder, const char *help)
{
    int used = printf("  %s%s%s%s", prefix, name, placeholder ? " " : "", text_or_empty(placeholder));
    if (used + 2 > FLAG_COLUMN)
        printf("\n%*s", FLAG_COLUMN, "");
    else
        printf("%*s", FLAG_COLUMN - used, "");
    print_wrapped(help, FLAG_COLUMN);
}

static void print_flags(const char *title, const Flag *flags)
{
    if (flags)
        printf("\n%s:\n", title);
    for (const Flag *flag = flags; flag && flag->name; flag++)
        print_entry("-", flag->name, flag->placeholder, flag->help);
}

static void print_group(const char *group, const char *summary)
{
    const char *space = *group ? " " : "";
    printf("Usage: orch %s%sCOMMAND [FLAG...] [ARGUMENT...]\n\n%s.\n\nCommands:\n", group, space, summary);
    Commands commands = commands_under(group);
    VEC_EACH (command, &commands)
        print_entry("", command->name + strlen(group) + strlen(space), NULL, command->summary);
    vec_free(&commands);
    printf("\nEach has help: orch %s%sCOMMAND -help\n", group, space);
}

void help_print(const Command *command)
{
    if (!command) {
        print_group("", "orch runs jobs on a cluster. To begin: \"orch agent -dev\", and then \"orch job init\"");
        fputs("Short forms:", stdout);
        for (const ShortForm *form = short_forms; form->word; form++)
            if (!strchr(form->word, '-'))
                printf(" %s", form->word);
        putchar('\n');
        return;
    }
    if (!command->run) {
        print_group(command->name, command->summary);
        return;
    }
    printf("Usage: orch %s%s%s%s\n\n%s.\n", command->name, command->flags || !command->offline ? " [FLAG...]" : "",
           command->usage ? " " : "", text_or_empty(command->usage), command->summary);
    if (command->details) {
        putchar('\n');
        print_wrapped(command->details, 0);
    }
    print_flags("Flags", command->flags);
    print_flags("Output", common_flags);
    if (!command->offline)
        print_flags("Reaching the agent (NOMAD_ may stand for ORCH_ in each variable)", connection_flags);
}
