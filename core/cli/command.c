/* Reads a command's flags and arguments. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "cli/print.h"
#include "cli/table.h"

enum {
    MAX_INPUT_BYTES = 32 << 20
};

const Flag connection_flags[] = {
    TEXT("address", "URL", "The agent to ask. ORCH_ADDR, else http://127.0.0.1:4646."),
    TEXT("namespace", "NAME", "The namespace, or * for all. ORCH_NAMESPACE, else default."),
    TEXT("region", "NAME", "The region. ORCH_REGION."),
    TEXT("token", "SECRET", "The token to send. ORCH_TOKEN."),
    TEXT("ca-cert", "FILE", "The authority that https trusts. ORCH_CACERT."),
    TEXT("ca-path", "FOLDER", "A folder of such authorities. ORCH_CAPATH."),
    TEXT("client-cert", "FILE", "The certificate to show. ORCH_CLIENT_CERT."),
    TEXT("client-key", "FILE", "Its key. ORCH_CLIENT_KEY."),
    TEXT("tls-server-name", "NAME", "The name that the agent's certificate must have. ORCH_TLS_SERVER_NAME."),
    SWITCH("tls-skip-verify", "Trust any certificate. ORCH_SKIP_VERIFY."),
    {0},
};

const Flag common_flags[] = {
    SWITCH("no-color", "Print no colours, even on a terminal. NO_COLOR does the same."),
    {0},
};

const char *cli_argument(const Cli *cli, size_t nth)
{
    return nth < cli->arguments.count ? cli->arguments.items[nth] : NULL;
}

const char *cli_text(const Cli *cli, const char *flag)
{
    const char *last = NULL;
    VEC_EACH (given, &cli->flags)
        if (text_equal(given.key, flag))
            last = given.value;
    return last;
}

bool cli_switch(const Cli *cli, const char *flag)
{
    return text_equal(cli_text(cli, flag), "true");
}

int64_t cli_number(const Cli *cli, const char *flag, int64_t otherwise)
{
    const char *text = cli_text(cli, flag);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

Strings cli_texts(const Cli *cli, const char *flag)
{
    Strings values = {0};
    VEC_EACH (given, &cli->flags)
        if (text_equal(given.key, flag))
            strings_add(&values, given.value);
    return values;
}

const char *cli_environment(const char *name)
{
    AUTO_FREE char *ours = xasprintf("ORCH_%s", name);
    AUTO_FREE char *theirs = xasprintf("NOMAD_%s", name);
    return text_or(getenv(ours), text_or(getenv(theirs), NULL));
}

const char *cli_setting(const Cli *cli, const char *flag, const char *variable)
{
    return text_or(cli_text(cli, flag), cli_environment(variable));
}

Error *cli_misuse(const Cli *cli, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *what = xvasprintf(format, arguments);
    va_end(arguments);
    return error_new(ERROR_INVALID, "%s\nSee \"orch %s -help\".", what, cli->command->name);
}

Error *cli_confirm(const Cli *cli, const char *format, ...)
{
    if (cli_switch(cli, "yes"))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *question = xvasprintf(format, arguments);
    va_end(arguments);
    AUTO_FREE char *prompt = xasprintf("%s [y/N]", question);
    print_problem("Confirm", prompt);
    char answer[8];
    if (fgets(answer, sizeof answer, stdin) && (!strcasecmp(answer, "y\n") || !strcasecmp(answer, "yes\n")))
        return NULL;
    return error_new(ERROR_CANCELED, "nothing was done: give the whole id, or -yes");
}

Error *cli_add_pair(const Cli *cli, const char *pair, StringMap *map)
{
    const char *equals = strchr(pair, '=');
    if (!equals || equals == pair)
        return cli_misuse(cli, "\"%s\" is not KEY=VALUE", pair);
    AUTO_FREE char *key = xmemdup(pair, (size_t)(equals - pair));
    string_map_set(map, key, equals + 1);
    return NULL;
}

Error *cli_add_pairs(const Cli *cli, const char *flag, StringMap *map)
{
    VEC_EACH (given, &cli->flags)
        if (text_equal(given.key, flag))
            TRY(cli_add_pair(cli, given.value, map));
    return NULL;
}

Error *cli_read_input(const char *path, Buf *out)
{
    return text_equal(path, "-") ? fd_read_all(STDIN_FILENO, "standard input", MAX_INPUT_BYTES, out)
                                 : file_read(path, MAX_INPUT_BYTES, out);
}

Error *cli_write_example(const char *path, const char *text, mode_t mode)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == EEXIST)
        return error_new(ERROR_CONFLICT, "%s already exists; give another name", path);
    return fd < 0 ? error_system(errno, "cannot create %s", path) : fd_write_all(fd, path, text, strlen(text));
}

Error *cli_example_form(const Cli *cli, const char **form)
{
    *form = text_or(cli_text(cli, "out"), "hcl");
    if (!text_equal(*form, "hcl") && !text_equal(*form, "json"))
        return cli_misuse(cli, "-out is hcl or json, not \"%s\"", *form);
    return NULL;
}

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

/* Leaves `words` at the last word that it used. */
static Error *read_flag(Cli *cli, const char *body, char ***words)
{
    size_t name_size = strcspn(body, "=");
    AUTO_FREE char *name = xmemdup(body, name_size);
    const char *value = body[name_size] ? body + name_size + 1 : NULL;
    const Flag *flag = NULL;
    TRY(find_flag(cli, name, &flag));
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
        vec_push(&cli->flags, (StringPair){xstrdup("json"), xstrdup("true")});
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
    free(cli->namespace_name);
    free(cli->region);
    http_client_free(cli->http);
}
