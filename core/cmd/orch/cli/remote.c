/* Requests to the agent's API. */
#include "cmd/orch/cli/remote.h"

#include <stdio.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/net.h"
#include "cmd/orch/cli/print.h"
#include "model/record/record_json.h"
#include "net/http/exchange.h"
#include "net/http/url.h"

#define FOLLOWER_TIMEOUT (30 * SECOND)
#define RETRY_PAUSE (200 * MILLISECOND)

/* A request and its answer. */
typedef struct {
    Buf url;
    char *peer;
    HttpRequest request;
    HttpResponse response;
} Call;

static void call_free(Call *call)
{
    buf_free(&call->url);
    free(call->peer);
    string_map_free(&call->request.headers);
    http_response_free(&call->response);
}

static void add_parameter(Buf *url, const char *name, const char *value)
{
    if (text_is_empty(value))
        return;
    buf_printf(url, "%c%s=", strchr(url->data, '?') ? '&' : '?', name);
    url_add_encoded(url, value);
}

static void add_target(Buf *url, const char *format, va_list arguments)
{
    AUTO_BUF Buf target = {0};
    for (; *format; format++) {
        if (*format != '%') {
            buf_add_char(&target, *format);
            continue;
        }
        format++;
        assert(*format == 's');
        url_add_encoded(&target, va_arg(arguments, const char *));
    }
    size_t path_size = strcspn(buf_text(&target), "?");
    buf_add(url, target.data, path_size);
    AUTO_STRINGS Strings parameters = strings_split(path_size < target.size ? target.data + path_size + 1 : "", '&');
    VEC_EACH (parameter, &parameters)
        if (!text_ends_with(parameter, "="))
            buf_printf(url, "%c%s", strchr(url->data, '?') ? '&' : '?', parameter);
}

static const char *base_url(const Cli *cli)
{
    return text_after(cli->address, "unix://") ? "http://localhost" : cli->address;
}

/* The name that the certificate must have goes in the URL, and the address is then only where to connect. */
static void add_agent(const Cli *cli, Call *call)
{
    const char *name = cli_setting(cli, "tls-server-name", "TLS_SERVER_NAME"),
               *host = text_after(cli->address, "https://");
    call->request.socket_path = text_after(cli->address, "unix://");
    if (text_is_empty(name) || !host) {
        buf_add_text(&call->url, base_url(cli));
        return;
    }
    const char *path = strchrnul(host, '/');
    AUTO_FREE char *authority = xmemdup(host, (size_t)(path - host));
    call->request.peer = call->peer = address_with_port(authority, 443);
    string_map_set(&call->request.headers, "Host", authority);
    buf_printf(&call->url, "https://%s%s", name, path);
}

static void add_user(StringMap *headers)
{
    const char *user = text_or(getenv("SUDO_USER"), text_or(getenv("LOGNAME"), getenv("USER")));
    AUTO_BUF Buf name = {0};
    if (text_is_empty(user))
        buf_printf(&name, getuid() ? "uid %u" : "root", getuid());
    else
        text_add_printable(&name, user);
    string_map_set(headers, USER_HEADER, buf_text(&name));
}

static Call call_prepare(const Cli *cli, const char *method, const char *format, va_list arguments)
{
    const char *skip = text_or(cli_setting(cli, "tls-skip-verify", "SKIP_VERIFY"), "false");
    Call call = {.request = {.method = method,
                             .to_agent = true,
                             .timeout_ms = cli->timeout_ms,
                             .ca_file = cli_setting(cli, "ca-cert", "CACERT"),
                             .ca_folder = cli_setting(cli, "ca-path", "CAPATH"),
                             .certificate_file = cli_setting(cli, "client-cert", "CLIENT_CERT"),
                             .key_file = cli_setting(cli, "client-key", "CLIENT_KEY"),
                             .skip_verification = !strcasecmp(skip, "true") || text_equal(skip, "1")}};
    add_agent(cli, &call);
    add_target(&call.url, format, arguments);
    if (!strstr(format, "namespace="))
        add_parameter(&call.url, "namespace", cli->namespace_name);
    add_parameter(&call.url, "region", cli->region);
    const char *token = cli_setting(cli, "token", "TOKEN");
    if (token) {
        AUTO_FREE char *trimmed = text_trimmed(token);
        AUTO_BUF Buf one_line = {0};
        text_add_printable(&one_line, trimmed);
        string_map_set(&call.request.headers, "X-Nomad-Token", buf_text(&one_line));
    }
    /* For a proxy in front of the agent. */
    const char *login = cli->is_pinned ? NULL : cli_environment("HTTP_AUTH");
    if (login) {
        AUTO_FREE char *pair = xasprintf("%s%s", login, strchr(login, ':') ? "" : ":");
        AUTO_BUF Buf header = {0};
        buf_add_text(&header, "Basic ");
        base64_encode(&header, pair, strlen(pair));
        string_map_set(&call.request.headers, "Authorization", buf_text(&header));
    }
    if (text_equal(method, "PUT"))
        add_user(&call.request.headers);
    return call;
}

/* Declares `call`, in a function whose last named parameter is `format`. */
#define PREPARE_CALL(method)                                                                                           \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    CLEANUP(call_free) Call call = call_prepare(cli, method, format, arguments);                                       \
    va_end(arguments)

static Error *explain_silence(const Cli *cli, Error *error)
{
    if (error && error->code == ERROR_FAILED && text_after(cli->address, "https://") &&
        (strcasestr(error->message, "certificate") || strcasestr(error->message, "TLS"))) {
        AUTO_ERROR Error *cause = error;
        return error_new(ERROR_FAILED,
                         "TLS with %s failed: %s\nCheck -ca-cert, -client-cert, -client-key and -tls-server-name. The "
                         "agent's log may say more.",
                         cli->address, cause->message);
    }
    if (!error || error->code != ERROR_UNAVAILABLE)
        return error;
    AUTO_ERROR Error *cause = error;
    return error_new(ERROR_UNAVAILABLE,
                     "no agent answers at %s: %s\nStart one with \"orch agent -dev\", or name another with -address or "
                     "ORCH_ADDR.",
                     cli->address, cause->message);
}

static Error *call_send(const Cli *cli, HttpClient *http, Call *call)
{
    call->request.url = call->url.data;
    TRY(explain_silence(cli, http_send(http, &call->request, &call->response)));
    const char *warning = text_after(string_map_get(&call->response.headers, "warning"), "299 - \"");
    AUTO_FREE char *unquoted = warning ? xmemdup(warning, strcspn(warning, "\"")) : NULL;
    print_warning(unquoted);
    int status = call->response.status;
    if (status / 100 == 2)
        return NULL;
    ErrorCode code = status == 404 ? ERROR_NOT_FOUND : status == 409 ? ERROR_CONFLICT : ERROR_FAILED;
    AUTO_FREE char *words = text_trimmed(call->response.body.data);
    if (status == 403 && strstr(words, "without a token"))
        return error_new(code, "%s\nGive one with -token or ORCH_TOKEN.", words);
    return *words ? error_new(code, "%s", words) : error_new(code, "the agent answered with status %d", status);
}

static HttpClient *http_of(Cli *cli)
{
    if (!cli->http)
        cli->http = http_client_new();
    return cli->http;
}

/* The agent answers, but has lost the leader, or has none. */
static bool awaits_leader(const Cli *cli, const Call *call)
{
    return cli->is_following && text_equal(call->request.method, "GET") &&
           (call->response.status == 502 || call->response.status == 503);
}

static Error *call_patiently(Cli *cli, Call *call)
{
    Error *error = call_send(cli, http_of(cli), call);
    int64_t give_up_ns = clock_monotonic_ns() + FOLLOWER_TIMEOUT;
    while (error && awaits_leader(cli, call) && clock_monotonic_ns() < give_up_ns) {
        error_free(error);
        http_response_free(&call->response);
        call->response = (HttpResponse){0};
        nanosleep(&(struct timespec){.tv_nsec = RETRY_PAUSE}, NULL);
        error = call_send(cli, http_of(cli), call);
    }
    return error;
}

static Error *call_json(Cli *cli, Call *call, json_t **answer)
{
    TRY(call_patiently(cli, call));
    if (!answer)
        return NULL;
    json_decref(TAKE(*answer));
    const Buf *body = &call->response.body;
    json_error_t problem;
    if (body->size && !(*answer = json_loadb(body->data, body->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem)))
        return error_new(ERROR_FAILED, "the answer from %s is not JSON (%s); is that an agent's HTTP address?",
                         cli->address, problem.text);
    return NULL;
}

Error *remote_get(Cli *cli, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("GET");
    return call_json(cli, &call, answer);
}

json_t *body_checked(json_t *packed)
{
    return packed ? packed : json_false();
}

Error *body_override(const Cli *cli, const char *flag, json_t *object, const char *key)
{
    const char *value = cli_text(cli, flag);
    if (value && json_object_set_new(object, key, json_string(value)))
        return cli_misuse(cli, "-%s is not valid UTF-8", flag);
    return NULL;
}

static Error *call_with_body(Cli *cli, Call *call, json_t *body, json_t **answer)
{
    AUTO_JSON json_t *owned = body;
    if (json_is_false(owned))
        return error_new(ERROR_INVALID, "a name or a value is not valid UTF-8");
    AUTO_FREE char *text = owned ? json_dumps(owned, JSON_COMPACT) : NULL;
    call->request.body = text_or_empty(text);
    call->request.body_size = strlen(call->request.body);
    string_map_set(&call->request.headers, "Content-Type", "application/json");
    return call_json(cli, call, answer);
}

Error *remote_put(Cli *cli, json_t *body, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("PUT");
    return call_with_body(cli, &call, body, answer);
}

Error *remote_delete_by_body(Cli *cli, json_t *body, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("DELETE");
    return call_with_body(cli, &call, body, answer);
}

Error *remote_get_health(Cli *cli, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("GET");
    AUTO_ERROR Error *error = call_json(cli, &call, answer);
    const Buf *body = &call.response.body;
    return call.response.status == 429 && (*answer = json_loadb(buf_text(body), body->size, 0, NULL)) ? NULL
                                                                                                      : TAKE(error);
}

Error *remote_put_bytes(Cli *cli, const Buf *body, const char *format, ...)
{
    PREPARE_CALL("PUT");
    call.request.body = body->data;
    call.request.body_size = body->size;
    string_map_set(&call.request.headers, "Content-Type", "application/octet-stream");
    return call_json(cli, &call, NULL);
}

Error *remote_delete(Cli *cli, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("DELETE");
    return call_json(cli, &call, answer);
}

Error *remote_await(Cli *cli, int64_t *index, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("GET");
    add_parameter(&call.url, "index", *index ? NUM(*index) : "");
    fflush(stdout);
    cli->is_following = true;
    TRY(call_json(cli, &call, answer));
    TRY_WRAP(int_parse(text_or_empty(string_map_get(&call.response.headers, "x-nomad-index")), index),
             "the agent's answer has no index to wait on");
    return NULL;
}

Error *remote_list(Cli *cli, json_t **answer, const char *format, ...)
{
    PREPARE_CALL("GET");
    add_parameter(&call.url, "filter", cli_text(cli, "filter"));
    add_parameter(&call.url, "per_page", cli_text(cli, "per-page"));
    add_parameter(&call.url, "next_token", cli_text(cli, "page-token"));
    TRY(call_json(cli, &call, answer));
    const char *next = string_map_get(&call.response.headers, "x-nomad-nexttoken");
    AUTO_FREE char *advice = text_is_empty(next) ? NULL : xasprintf("for the next page, add -page-token %s", next);
    print_problem("There is more", advice);
    return NULL;
}

Error *sink_to_buf(void *buf, const void *data, size_t size)
{
    buf_add(buf, data, size);
    return NULL;
}

Error *sink_to_output(void *unused, const void *data, size_t size)
{
    (void)unused;
    return fd_write_all(STDOUT_FILENO, "the output", data, size);
}

Error *remote_stream(const Cli *cli, Sink *sink, void *context, const char *format, ...)
{
    PREPARE_CALL("GET");
    call.request.sink = sink;
    call.request.sink_context = context;
    HttpClient *http = http_client_new();
    Error *error = call_send(cli, http, &call);
    http_client_free(http);
    return error;
}

static Call call_new(const Cli *cli, const char *method, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Call call = call_prepare(cli, method, format, arguments);
    va_end(arguments);
    return call;
}

Error *remote_verbatim(Cli *cli, const HttpRequest *asked, StringMap *answer_headers)
{
    CLEANUP(call_free) Call call = call_new(cli, asked->method, "");
    buf_resize(&call.url, strlen(base_url(cli)));
    buf_add_text(&call.url, asked->url);
    /* Of a repeated parameter the first counts, which is the caller's. */
    add_parameter(&call.url, "namespace", cli->namespace_name);
    add_parameter(&call.url, "region", cli->region);
    VEC_EACH (header, &asked->headers)
        string_map_set(&call.request.headers, header.key, header.value);
    call.request.body = asked->body;
    call.request.body_size = asked->body_size;
    call.request.sink = asked->sink;
    call.request.sink_context = asked->sink_context;
    Error *error = call_send(cli, http_of(cli), &call);
    *answer_headers = call.response.headers;
    call.response.headers = (StringMap){0};
    return error;
}

Error *remote_websocket(Cli *cli, Sink *sink, void *context, WebSocketClient **websocket, const char *format, ...)
{
    PREPARE_CALL("GET");
    call.request.url = call.url.data;
    call.request.sink = sink;
    call.request.sink_context = context;
    return explain_silence(cli, websocket_client_open(http_of(cli), &call.request, websocket));
}

json_t *json_of_map(const StringMap *map)
{
    AUTO_JSON json_t *object = json_object();
    VEC_EACH (pair, map)
        if (json_object_set_new(object, pair.key, json_string(pair.value)))
            return NULL;
    return TAKE(object);
}

json_t *json_of_record(const void *record)
{
    AUTO_FREE char *text = record_to_json(record, false);
    return json_loads(text, 0, NULL);
}
