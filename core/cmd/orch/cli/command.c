/* Reads a command's flags and arguments. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/data/units.h"
#include "base/os/file.h"
#include "cmd/orch/cli/command.h"

enum {
    MAX_INPUT_BYTES = 1 << 20 /* as for a request without a job */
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
    SWITCH("force-color", "Print colours, even into a pipe."),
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

void cli_set(Cli *cli, const char *flag, const char *value)
{
    vec_push(&cli->flags, (StringPair){xstrdup(flag), xstrdup(value)});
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
    const char *own = string_map_get(&cli->settings, variable);
    return cli->is_pinned ? own : text_or(text_or(cli_text(cli, flag), cli_environment(variable)), own);
}

Error *cli_misuse(const Cli *cli, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *what = xvasprintf(format, arguments);
    va_end(arguments);
    return error_new(ERROR_INVALID, "%s\nSee \"orch %s -help\".", what, cli->command->name);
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

Error *cli_read_large_input(const char *path, size_t limit, Buf *out)
{
    return text_equal(path, "-") ? fd_read_all(STDIN_FILENO, "standard input", limit, out)
                                 : file_read(path, limit, out);
}

Error *cli_read_input(const char *path, Buf *out)
{
    return cli_read_large_input(path, MAX_INPUT_BYTES, out);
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
