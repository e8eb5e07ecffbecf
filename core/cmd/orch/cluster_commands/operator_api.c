/* The commands that print what the API says, as it says it: operator api and operator metrics. */
#include <stdio.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/job_commands/show.h"
#include "net/http/transport.h"
#include "net/http/url.h"

static bool is_one_word(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ')
            return false;
    return *text;
}

static Error *read_headers(const Cli *cli, StringMap *headers)
{
    AUTO_STRINGS Strings given = cli_texts(cli, "H");
    VEC_EACH (header, &given) {
        size_t size = strcspn(header, ":");
        AUTO_FREE char *name = xmemdup(header, size);
        if (!header[size] || !is_one_word(name) || strpbrk(header, "\r\n"))
            return cli_misuse(cli, "-H takes one line, \"NAME: VALUE\", not \"%s\"", header);
        AUTO_FREE char *value = text_trimmed(header + size + 1);
        string_map_set(headers, name, value);
    }
    return NULL;
}

static void add_quoted(Buf *line, const char *option, const char *text)
{
    buf_printf(line, " %s'", option);
    for (; *text; text++)
        buf_printf(line, *text == '\'' ? "'\\%c'" : "%c", *text);
    buf_add_char(line, '\'');
}

/* A secret that is in the environment stays there. */
static void print_curl_command(const Cli *cli, const HttpRequest *request)
{
    static const char *const files[][3] = {{"ca-cert", "CACERT", "--cacert "},
                                           {"ca-path", "CAPATH", "--capath "},
                                           {"client-cert", "CLIENT_CERT", "--cert "},
                                           {"client-key", "CLIENT_KEY", "--key "}};
    AUTO_BUF Buf line = {0}, url = {0};
    add_quoted(&line, "-X ", request->method);
    buf_add_text(&line, request->body_size ? " --data-binary @-" : "");
    for (size_t at = 0; at < COUNT_OF(files); at++)
        if (cli_setting(cli, files[at][0], files[at][1]))
            add_quoted(&line, files[at][2], cli_setting(cli, files[at][0], files[at][1]));
    VEC_EACH (header, &request->headers) {
        AUTO_FREE char *whole = xasprintf("%s: %s", header.key, header.value);
        add_quoted(&line, "-H ", whole);
    }
    if (cli_setting(cli, "token", "TOKEN"))
        buf_printf(&line, " -H \"X-Nomad-Token: $%s_TOKEN\"",
                   text_is_empty(getenv("ORCH_TOKEN")) && getenv("NOMAD_TOKEN") ? "NOMAD" : "ORCH");
    buf_printf(&url, "%s%s", cli->address, request->url);
    if (cli->namespace_name) {
        buf_printf(&url, "%cnamespace=", strchr(request->url, '?') ? '&' : '?');
        url_add_encoded(&url, cli->namespace_name);
    }
    add_quoted(&line, "", buf_text(&url));
    say("curl%s", buf_text(&line));
}

static Error *operator_api(Cli *cli)
{
    const char *path = cli_argument(cli, 0), *method = cli_text(cli, "X");
    if (*path != '/' || !is_one_word(path))
        return cli_misuse(cli, "\"%s\" is not a path such as /v1/jobs, with no spaces; -address names the agent", path);
    if (method && !is_one_word(method))
        return cli_misuse(cli, "-X takes a method, such as PUT");
    AUTO_STRING_MAP StringMap headers = {0};
    TRY(read_headers(cli, &headers));
    AUTO_BUF Buf body = {0};
    AUTO_BUF Buf target = {0};
    if (!isatty(STDIN_FILENO) && !text_equal(method, "GET"))
        TRY(fd_read_all(STDIN_FILENO, "standard input", EXCHANGE_MAX_BODY_BYTES, &body));
    buf_add_text(&target, path);
    if (cli_text(cli, "filter")) {
        buf_printf(&target, "%cfilter=", strchr(path, '?') ? '&' : '?');
        url_add_encoded(&target, cli_text(cli, "filter"));
    }
    HttpRequest request = {.method = text_or(method, body.size ? "POST" : "GET"),
                           .url = target.data,
                           .headers = headers,
                           .body = body.data,
                           .body_size = body.size,
                           .sink = sink_to_output};
    if (cli_switch(cli, "dryrun")) {
        print_curl_command(cli, &request);
        return NULL;
    }
    AUTO_STRING_MAP StringMap answered = {0};
    Error *error = remote_verbatim(cli, &request, &answered);
    VEC_EACH (header, &answered)
        if (cli_switch(cli, "verbose"))
            print_problem(header.key, header.value);
    return error;
}

static Error *operator_metrics(Cli *cli)
{
    const char *format = text_or(cli_text(cli, "format"), "json");
    if (!cli_switch(cli, "json"))
        return remote_stream(cli, sink_to_output, NULL, "/v1/metrics?format=%s&pretty=%s", format,
                             if_set(cli_switch(cli, "pretty")));
    if (!text_equal(format, "json"))
        return cli_misuse(cli, "give -json or -format, not both");
    AUTO_JSON json_t *metrics = NULL;
    TRY(remote_get(cli, &metrics, "/v1/metrics"));
    return print_json(metrics);
}

const Command operator_api_commands[] = {
    {"operator api", "PATH", "Send any request to the API, with the usual address, token and certificates",
     "The answer is printed as it arrives. Standard input is the body, unless it is a terminal or the method is GET. "
     "A status other than 2xx is an error.",
     FLAGS(TEXT("X", "METHOD", "The default is GET, or with a body POST."),
           TEXT("H", "HEADER", "Add \"NAME: VALUE\". It may be repeated."),
           TEXT("filter", "EXPRESSION", "Add this filter to the query."),
           SWITCH("dryrun", "Send nothing, and print a curl command that would."),
           SWITCH("verbose", "Print the answer's headers after it, on standard error.")),
     .run = operator_api},
    {"operator metrics", NULL, "Print the agent's metrics", NULL,
     FLAGS(TEXT("format", "FORMAT", "json, or prometheus."), SWITCH("pretty", "Indent the JSON."), JSON_FLAG),
     .run = operator_metrics},
    {0},
};
