/* Reads a command line into the flags and arguments of its command. */
#include "base/data/units.h"
#include "cmd/orch/cli/machine_settings.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/command_table.h"
#include "cmd/orch/nomad_gaps.h"

static Error *find_flag(const Cli *cli, const char *name, const Flag **found)
{
    const Flag *lists[] = {cli->command->flags, cli->command->offline ? NULL : connection_flags, common_flags};
    Suggestion suggestion = {.typed = name};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (*found = lists[list]; *found && (*found)->name; ++*found) {
            if (text_equal((*found)->name, name))
                return NULL;
            suggestion_offer(&suggestion, (*found)->name);
        }
    if (suggestion.best)
        return cli_misuse(cli, "\"%s\" has no flag -%s; did you mean -%s?", cli->command->name, name, suggestion.best);
    return cli_misuse(cli, "\"%s\" has no flag -%s", cli->command->name, name);
}

static const char *switch_value(const char *text)
{
    if (!strcasecmp(text, "true") || !strcasecmp(text, "t") || text_equal(text, "1"))
        return "true";
    return !strcasecmp(text, "false") || !strcasecmp(text, "f") || text_equal(text, "0") ? "false" : NULL;
}

static Error *pass_over_flag(const FlagGap *gap, const char *name, const char *value, char ***words)
{
    if (gap->kind == GAP_REFUSED)
        return error_new(ERROR_UNSUPPORTED, "orch does not have Nomad's flag -%s: %s", name, gap->reason);
    if (gap->flag_kind != FLAG_SWITCH && !value && !*++*words)
        return error_new(ERROR_INVALID, "-%s needs a value", name);
    AUTO_FREE char *warning = gap->kind == GAP_IGNORED ? xasprintf("-%s has no effect: %s", name, gap->reason) : NULL;
    print_warning(warning);
    return NULL;
}

/* Leaves `words` at the last word that it used. */
static Error *read_flag(Cli *cli, const char *body, char ***words)
{
    size_t name_size = strcspn(body, "=");
    AUTO_FREE char *name = xmemdup(body, name_size);
    const char *value = body[name_size] ? body + name_size + 1 : NULL;
    const Flag *flag = NULL;
    AUTO_ERROR Error *unknown = find_flag(cli, name, &flag);
    const FlagGap *gap = unknown ? gap_for_flag(cli->command->name, name) : NULL;
    if (unknown)
        return gap ? pass_over_flag(gap, name, value, words) : TAKE(unknown);
    if (flag->kind == FLAG_SWITCH) {
        const char *given = value ? value : "true";
        if (!(value = switch_value(given)))
            return cli_misuse(cli, "-%s is true or false, not \"%s\"", name, given);
    } else if (!value && !(value = *++*words)) {
        return cli_misuse(cli, "-%s needs a value: -%s %s", name, name, flag->placeholder);
    }
    AUTO_ERROR Error *no_number = flag->kind == FLAG_NUMBER ? int_parse(value, &(int64_t){0}) : NULL;
    if (no_number)
        return cli_misuse(cli, "-%s: %s", name, no_number->message);
    vec_push(&cli->flags, (StringPair){TAKE(name), xstrdup(value)});
    return NULL;
}

static Error *check_argument_count(const Cli *cli)
{
    const char *usage = cli->command->usage;
    AUTO_STRINGS Strings words = strings_split(usage, ' ');
    size_t required = 0, given = cli->arguments.count;
    VEC_EACH (word, &words)
        required += word[0] != '[';
    if (given >= required && (given <= words.count || strstr(text_or_empty(usage), "...")))
        return NULL;
    return cli_misuse(cli, "\"%s\" takes %s, and was given %zu argument%s", cli->command->name,
                      text_or(usage, "no arguments"), given, given == 1 ? "" : "s");
}

/* Goes by the placeholder, since some commands call it -template, and some have a -t that is something else. */
static Error *take_template(Cli *cli)
{
    for (const Flag *flag = cli->command->flags; flag && flag->name; flag++) {
        const char *text = text_equal(flag->placeholder, "TEMPLATE") ? cli_text(cli, flag->name) : NULL;
        if (!text)
            continue;
        TRY_WRAP(print_through_template(text), "-%s", flag->name);
        cli_set(cli, "json", "true");
    }
    return NULL;
}

Error *cli_parse(Cli *cli, char **words, bool *help)
{
    for (bool flags_ended = false; *words; words++) {
        const char *word = *words;
        bool is_flag = !flags_ended && word[0] == '-' && word[1] && !(word[1] >= '0' && word[1] <= '9');
        if (!is_flag) {
            strings_add(&cli->arguments, word);
            flags_ended |= cli->command->flags_first;
            continue;
        }
        const char *body = word + (word[1] == '-' ? 2 : 1);
        if ((*help = text_equal(body, "h") || text_equal(body, "help")))
            return NULL;
        if (*body)
            TRY(read_flag(cli, body, &words));
        else
            flags_ended = true;
    }
    cli->namespace_name = xstrdup(cli_setting(cli, "namespace", "NAMESPACE"));
    cli->region = xstrdup(cli_setting(cli, "region", "REGION"));
    /* Only if no agent is named, so that this machine's token goes to no other. */
    if (!cli->command->offline && text_is_empty(cli_setting(cli, "address", "ADDR")))
        machine_settings_read(&cli->settings);
    const char *address = cli_setting(cli, "address", "ADDR");
    cli->address = xasprintf("%s%s", address && !strstr(address, "://") ? "http://" : "",
                             text_or(address, "http://127.0.0.1:4646"));
    for (size_t size = strlen(cli->address); cli->address[size - 1] == '/';)
        cli->address[--size] = '\0';
    TRY(take_template(cli));
    return check_argument_count(cli);
}

void cli_free(Cli *cli)
{
    VEC_EACH (given, &cli->flags) {
        free(given.key);
        free(given.value);
    }
    vec_free(&cli->flags);
    strings_free(&cli->arguments);
    free(cli->address);
    string_map_free(&cli->settings);
    free(cli->namespace_name);
    free(cli->region);
    http_client_free(cli->http);
}
