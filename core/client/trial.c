/* One try of a check. */
#include "client/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "client/grpc_health.h"
#include "client/operations.h"
#include "client/task_spec.h"
#include "http/client.h"
#include "plugin/interfaces/driver.h"

enum {
    OUTPUT_BYTES = 4096,
    READ_BYTES = 64 << 10,
    TOO_MANY_REQUESTS = 429,
    EXIT_WARNING = 1,
};

struct Trial {
    Work work;
    Client *client;
    const Check *check;
    TrialDone *done;
    void *context;
    TrialResult result;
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

static Trial *trial_of(Work *work)
{
    return CONTAINER_OF(work, Trial, work);
}

static Trial *trial_new(Client *client, const Check *check, TrialDone *done, void *context)
{
    Trial *trial = NEW(Trial);
    *trial = (Trial){.client = client, .check = record_ref(check), .done = done, .context = context, .pipe = {-1, -1}};
    return trial;
}

static void trial_free(Trial **variable)
{
    Trial *trial = *variable;
    if (!trial)
        return;
    handle_free(trial->reader);
    alarm_free(trial->timeout);
    close_pointee(&trial->pipe[0]);
    close_pointee(&trial->pipe[1]);
    task_spec_free(trial->spec);
    record_unref(trial->check);
    buf_free(&trial->output);
    free(trial->address);
    free(trial);
}

static void read_output(Trial *trial)
{
    char bytes[READ_BYTES];
    ssize_t size = read(trial->pipe[0], bytes, sizeof bytes);
    if (size > 0)
        buf_add(&trial->output, bytes, MIN((size_t)size, OUTPUT_BYTES - trial->output.size));
}

static void on_done(Work *work, Error *result)
{
    CLEANUP(trial_free) Trial *trial = trial_of(work);
    AUTO_ERROR Error *error = result;
    if (!trial->done || trial->client->halted)
        return;
    if (trial->reader)
        read_output(trial);
    bool is_late = error && (trial->timed_out || error->code == ERROR_TIMEOUT);
    AUTO_FREE char *output = is_late ? xasprintf("No answer within %s", duration_format(trial->check->timeout_ns).text)
                                     : text_trimmed(error ? error->message : buf_text(&trial->output));
    trial->result.output = output;
    if (error)
        trial->result.status = CHECK_CRITICAL;
    trial->done(trial->context, &trial->result);
}

static char *url_of(const Trial *trial)
{
    const Check *check = trial->check;
    bool is_grpc = text_equal(check->type, "grpc");
    bool is_secure =
        is_grpc ? check->grpc_use_tls : text_equal(check->type, "http") && text_equal(check->protocol, "https");
    const char *path = is_grpc ? GRPC_HEALTH_PATH : text_or_empty(check->path);
    Buf url = {0};
    if (is_secure && !text_is_empty(check->tls_server_name))
        buf_printf(&url, "https://%s%s", check->tls_server_name, strrchr(trial->address, ':'));
    else
        buf_printf(&url, "%s://%s", is_secure ? "https" : "http", trial->address);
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
    Trial *trial = trial_of(work);
    const Check *check = trial->check;
    AUTO_FREE char *url = url_of(trial);
    AUTO_STRING_MAP StringMap headers = {0};
    add_headers(&headers, check->header);
    const char *body = text_or(check->body, NULL);
    HttpRequest request = {.method = text_or(check->method, "GET"),
                           .url = url,
                           .headers = headers,
                           .body = body,
                           .body_size = strlen(text_or_empty(body)),
                           .timeout_ms = (int64_t)timer_ms(check->timeout_ns),
                           .peer = trial->address,
                           .body_limit = OUTPUT_BYTES,
                           .cancelled = &work->call.cancelled,
                           .skip_verification = check->tls_skip_verify};
    if (text_equal(check->type, "grpc")) {
        TRY_WRAP(grpc_health_ask(request, text_or_empty(check->grpc_service)), "%s", trial->address);
        buf_printf(&trial->output, "%s says SERVING", trial->address);
        return NULL;
    }
    if (!text_equal(check->type, "http")) {
        TRY_WRAP(http_reach(&request), "%s", trial->address);
        buf_printf(&trial->output, "Connected to %s", trial->address);
        return NULL;
    }
    AUTO_RESPONSE HttpResponse response = {0};
    TRY_WRAP(http_send_once(&request, &response), "%s", url);
    trial->result.http_status = response.status;
    trial->result.status = response.status < 400                  ? CHECK_PASSING
                           : response.status == TOO_MANY_REQUESTS ? CHECK_WARNING
                                                                  : CHECK_CRITICAL;
    buf_printf(&trial->output, "HTTP %d from %s\n", response.status, url);
    if (trial->result.status != CHECK_PASSING)
        buf_add_text(&trial->output, buf_text(&response.body));
    return NULL;
}

Trial *trial_address(Client *client, const Check *check, const char *address, TrialDone *done, void *context)
{
    static const WorkKind kind = {"check", WORK_SESSION, 0, run_request, on_done, NULL};
    Trial *trial = trial_new(client, check, done, context);
    trial->address = xstrdup(address);
    workers_submit(client->workers, &trial->work, &kind, NULL);
    return trial;
}

static Error *run_script(Work *work)
{
    Trial *trial = trial_of(work);
    AUTO_VEC VEC(const char *) argv = {0};
    vec_push(&argv, trial->check->command);
    VEC_EACH (argument, &trial->check->args)
        vec_push(&argv, argument);
    vec_push(&argv, NULL);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0)
        return error_system(errno, "cannot open /dev/null");
    OrchCommand command = {sizeof command, argv.items, false, nothing, trial->pipe[1], trial->pipe[1], nothing};
    int exit_code = 0;
    TRY(driver_exec(trial->driver, &work->call, &trial->spec->task, &command, &exit_code));
    trial->result.status = !exit_code ? CHECK_PASSING : exit_code == EXIT_WARNING ? CHECK_WARNING : CHECK_CRITICAL;
    return NULL;
}

static void on_readable(uv_poll_t *reader, int status, int events)
{
    (void)status, (void)events;
    read_output(reader->data);
}

static void on_timeout(void *context)
{
    Trial *trial = context;
    trial->timed_out = true;
    work_cancel(&trial->work);
}

Error *trial_script(TaskRunner *task, const Check *check, TrialDone *done, void *context, Trial **made)
{
    static const WorkKind kind = {"check", WORK_SESSION, 0, run_script, on_done, NULL};
    Client *client = task->owner->client;
    TRY(operation_require_running(task));
    CLEANUP(trial_free) Trial *trial = trial_new(client, check, done, context);
    trial->driver = task->driver->plugin;
    TRY(task_spec_new(task, &trial->spec));
    if (pipe2(trial->pipe, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_FREE uv_poll_t *reader = NEW(uv_poll_t);
    int problem = uv_poll_init(client->loop, reader, trial->pipe[0]);
    if (problem)
        return error_system(problem, "cannot watch a pipe");
    trial->reader = TAKE(reader);
    trial->reader->data = trial;
    uv_poll_start(trial->reader, UV_READABLE, on_readable);
    trial->timeout = alarm_new(client->loop, on_timeout, trial);
    alarm_set(trial->timeout, (int64_t)timer_ms(check->timeout_ns));
    workers_submit(task->driver->workers, &trial->work, &kind, NULL);
    *made = TAKE(trial);
    return NULL;
}

void trial_abandon(Trial *trial)
{
    if (!trial)
        return;
    trial->done = NULL;
    work_cancel(&trial->work);
}
