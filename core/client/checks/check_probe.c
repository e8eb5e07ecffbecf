/* One probe of a check. */
#include "client/checks/check_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "client/checks/grpc_health.h"
#include "client/environment/task_spec.h"
#include "net/http/client.h"
#include "plugin/interfaces/driver.h"

enum {
    OUTPUT_BYTES = 4096,
    READ_BYTES = 64 << 10,
    TOO_MANY_REQUESTS = 429,
    EXIT_WARNING = 1,
};

struct CheckProbe {
    Work work;
    Client *client;
    const Check *check;
    CheckProbeDone *done;
    void *context;
    CheckProbeResult result;
    Buf output; /* the worker's, but for a script the loop's */
    char *address;

    /* For a script. */
    const Plugin *driver;
    TaskSpec *spec;
    int pipe[2];
    uv_poll_t *reader;
    Alarm *timeout;
    bool timed_out;
};

static CheckProbe *check_probe_of(Work *work)
{
    return CONTAINER_OF(work, CheckProbe, work);
}

static CheckProbe *check_probe_new(Client *client, const Check *check, CheckProbeDone *done, void *context)
{
    CheckProbe *probe = NEW(CheckProbe);
    *probe =
        (CheckProbe){.client = client, .check = record_ref(check), .done = done, .context = context, .pipe = {-1, -1}};
    return probe;
}

static void check_probe_free(CheckProbe **variable)
{
    CheckProbe *probe = *variable;
    if (!probe)
        return;
    handle_free(probe->reader);
    alarm_free(probe->timeout);
    close_pointee(&probe->pipe[0]);
    close_pointee(&probe->pipe[1]);
    task_spec_free(probe->spec);
    record_unref(probe->check);
    buf_free(&probe->output);
    free(probe->address);
    free(probe);
}

static void read_output(CheckProbe *probe)
{
    char bytes[READ_BYTES];
    ssize_t size = read(probe->pipe[0], bytes, sizeof bytes);
    if (size > 0)
        buf_add(&probe->output, bytes, MIN((size_t)size, OUTPUT_BYTES - probe->output.size));
}

static void on_done(Work *work, Error *result)
{
    CLEANUP(check_probe_free) CheckProbe *probe = check_probe_of(work);
    AUTO_ERROR Error *error = result;
    if (!probe->done || probe->client->halted)
        return;
    if (probe->reader)
        read_output(probe);
    bool is_late = error && (probe->timed_out || error->code == ERROR_TIMEOUT);
    AUTO_FREE char *output = is_late ? xasprintf("No answer within %s", duration_format(probe->check->timeout_ns).text)
                                     : text_trimmed(error ? error->message : buf_text(&probe->output));
    probe->result.output = output;
    if (error)
        probe->result.status = CHECK_CRITICAL;
    probe->done(probe->context, &probe->result);
}

static char *url_of(const CheckProbe *probe)
{
    const Check *check = probe->check;
    bool is_grpc = text_equal(check->type, "grpc");
    bool is_secure =
        is_grpc ? check->grpc_use_tls : text_equal(check->type, "http") && text_equal(check->protocol, "https");
    const char *path = is_grpc ? GRPC_HEALTH_PATH : text_or_empty(check->path);
    Buf url = {0};
    if (is_secure && !text_is_empty(check->tls_server_name))
        buf_printf(&url, "https://%s%s", check->tls_server_name, strrchr(probe->address, ':'));
    else
        buf_printf(&url, "%s://%s", is_secure ? "https" : "http", probe->address);
    if (!text_after(path, "/"))
        buf_add_char(&url, '/');
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buf_printf(&url, *at <= ' ' || *at > '~' ? "%%%02X" : "%c", *at);
    return buf_take(&url);
}

static void add_headers(StringMap *headers, const Value *given)
{
    if (value_kind(given) != VALUE_MAP)
        return;
    VEC_EACH (member, &given->map) {
        AUTO_STRINGS Strings values = {0};
        if (value_kind(member.value) == VALUE_STRING)
            strings_add(&values, member.value->string);
        if (value_kind(member.value) == VALUE_LIST)
            VEC_EACH (item, &member.value->list)
                if (value_kind(item) == VALUE_STRING)
                    strings_add(&values, item->string);
        AUTO_FREE char *joined = strings_join(&values, ", ");
        string_map_set(headers, member.key, joined);
    }
}

static Error *run_request(Work *work)
{
    CheckProbe *probe = check_probe_of(work);
    const Check *check = probe->check;
    AUTO_FREE char *url = url_of(probe);
    AUTO_STRING_MAP StringMap headers = {0};
    add_headers(&headers, check->header);
    const char *body = text_or(check->body, NULL);
    HttpRequest request = {.method = text_or(check->method, "GET"),
                           .url = url,
                           .headers = headers,
                           .body = body,
                           .body_size = strlen(text_or_empty(body)),
                           .timeout_ms = (int64_t)timer_ms(check->timeout_ns),
                           .peer = probe->address,
                           .body_limit = OUTPUT_BYTES,
                           .cancelled = &work->call.cancelled,
                           .skip_verification = check->tls_skip_verify};
    if (text_equal(check->type, "grpc")) {
        TRY_WRAP(grpc_health_ask(request, text_or_empty(check->grpc_service)), "%s", probe->address);
        buf_printf(&probe->output, "%s says SERVING", probe->address);
        return NULL;
    }
    if (!text_equal(check->type, "http")) {
        TRY_WRAP(http_reach(&request), "%s", probe->address);
        buf_printf(&probe->output, "Connected to %s", probe->address);
        return NULL;
    }
    AUTO_RESPONSE HttpResponse response = {0};
    TRY_WRAP(http_send_once(&request, &response), "%s", url);
    probe->result.http_status = response.status;
    probe->result.status = response.status < 400                  ? CHECK_PASSING
                           : response.status == TOO_MANY_REQUESTS ? CHECK_WARNING
                                                                  : CHECK_CRITICAL;
    buf_printf(&probe->output, "HTTP %d from %s\n", response.status, url);
    if (probe->result.status != CHECK_PASSING)
        buf_add_text(&probe->output, buf_text(&response.body));
    return NULL;
}

CheckProbe *check_probe_address(Client *client, const Check *check, const char *address, CheckProbeDone *done,
                                void *context)
{
    static const WorkKind kind = {"check", WORK_SESSION, 0, run_request, on_done, NULL};
    CheckProbe *probe = check_probe_new(client, check, done, context);
    probe->address = xstrdup(address);
    workers_submit(client->workers, &probe->work, &kind, NULL);
    return probe;
}

static Error *run_script(Work *work)
{
    CheckProbe *probe = check_probe_of(work);
    AUTO_VEC VEC(const char *) argv = {0};
    vec_push(&argv, probe->check->command);
    VEC_EACH (argument, &probe->check->args)
        vec_push(&argv, argument);
    vec_push(&argv, NULL);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return error_system(errno, "cannot open /dev/null");
    OrchCommand command = {sizeof command, argv.items, false, nothing, probe->pipe[1], probe->pipe[1], nothing};
    int exit_code = 0;
    TRY(driver_exec(probe->driver, &work->call, &probe->spec->task, &command, &exit_code));
    probe->result.status = !exit_code ? CHECK_PASSING : exit_code == EXIT_WARNING ? CHECK_WARNING : CHECK_CRITICAL;
    return NULL;
}

static void on_readable(uv_poll_t *reader, int status, int events)
{
    (void)status, (void)events;
    read_output(reader->data);
}

static void on_timeout(void *context)
{
    CheckProbe *probe = context;
    probe->timed_out = true;
    work_cancel(&probe->work);
}

Error *check_probe_script(TaskRunner *task, const Check *check, CheckProbeDone *done, void *context, CheckProbe **made)
{
    static const WorkKind kind = {"check", WORK_SESSION, 0, run_script, on_done, NULL};
    Client *client = task->owner->client;
    TRY(task_runner_require_running(task));
    CLEANUP(check_probe_free) CheckProbe *probe = check_probe_new(client, check, done, context);
    probe->driver = task->driver->plugin;
    TRY(task_spec_new(task, &probe->spec));
    if (pipe2(probe->pipe, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_FREE uv_poll_t *reader = NEW(uv_poll_t);
    int problem = uv_poll_init(client->loop, reader, probe->pipe[0]);
    if (problem)
        return error_system(problem, "cannot watch a pipe");
    probe->reader = TAKE(reader);
    probe->reader->data = probe;
    uv_poll_start(probe->reader, UV_READABLE, on_readable);
    probe->timeout = alarm_new(client->loop, on_timeout, probe);
    alarm_set(probe->timeout, (int64_t)timer_ms(check->timeout_ns));
    workers_submit(task->driver->workers, &probe->work, &kind, NULL);
    *made = TAKE(probe);
    return NULL;
}

void check_probe_abandon(CheckProbe *probe)
{
    if (!probe)
        return;
    probe->done = NULL;
    work_cancel(&probe->work);
}
