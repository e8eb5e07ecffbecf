/* The routes that read and check a job without registering it. */
#include <pthread.h>
#include <stdatomic.h>

#include "api/jobs.h"
#include "base/mailbox.h"
#include "jobspec/jobspec.h"

typedef struct {
    Record record;
    char *source, *variables;
    StringMap flags;
    bool canonicalize;
} ParseRequest;

typedef struct {
    Record record;
    Job *job;
} ValidateRequest;

/* clang-format off */
static const Type parse_request_type = TYPE(ParseRequest,
    FIELD(ParseRequest, source, STRING, 0, "JobHCL"),
    FIELD(ParseRequest, variables, STRING, 0, "Variables"),
    FIELD(ParseRequest, flags, STRING_MAP, 0, "VariableFlags"),
    FIELD(ParseRequest, canonicalize, BOOL, 0, "Canonicalize"));

static const Type validate_request_type = TYPE(ValidateRequest,
    FIELD(ValidateRequest, job, RECORD, 0, "Job", .type = &job_type));
/* clang-format on */

/* Evaluating a file may take far longer than the loop can spare, so each has a thread. They take turns, which bounds
 * the memory of all by that of one. */
typedef struct {
    Letter done;
    Mailbox *mailbox;
    pthread_t thread;
    Exchange *exchange;
    ParseRequest *asked;
    Buf answer;
    Error *error;
} Parsing;

enum {
    MOST_WAITING = 128
};
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiting;

static JobspecFile text_file(const char *name, const char *text)
{
    return (JobspecFile){name, text_or_empty(text), strlen(text_or_empty(text))};
}

static Error *parse(const ParseRequest *asked, Buf *answer)
{
    JobspecFile variables = text_file("Variables", asked->variables);
    JobspecInput input = {.file = text_file("input.hcl", asked->source),
                          .variable_files = {&variables, variables.size > 0, 1},
                          .flags = asked->flags};
    AUTO_JOBSPEC Jobspec jobspec = {0};
    TRY(jobspec_read(&input, &jobspec));
    if (asked->canonicalize)
        job_canonicalize(jobspec.job);
    record_write_json(&(JsonWriter){.out = answer}, jobspec.job);
    return NULL;
}

static void *parse_on_thread(void *argument)
{
    Parsing *parsing = argument;
    pthread_mutex_lock(&turn);
    parsing->error = parse(parsing->asked, &parsing->answer);
    pthread_mutex_unlock(&turn);
    mailbox_post(parsing->mailbox, &parsing->done);
    return NULL;
}

static void answer_and_free(Parsing *parsing)
{
    if (parsing->error)
        exchange_fail_with(parsing->exchange, parsing->error);
    else
        exchange_reply_buf(parsing->exchange, 200, "application/json", &parsing->answer);
    waiting--;
    mailbox_close(parsing->mailbox);
    record_unref(parsing->asked);
    free(parsing);
}

static void parsed(Letter *done)
{
    Parsing *parsing = CONTAINER_OF(done, Parsing, done);
    pthread_join(parsing->thread, NULL);
    answer_and_free(parsing);
}

static Error *parse_job(Request *request)
{
    AUTO_RECORD ParseRequest *asked = NULL;
    TRY(request_record(request, &parse_request_type, NULL, &asked));
    if (text_is_empty(asked->source))
        return error_new(ERROR_INVALID, "JobHCL is missing: it holds the text of the job file");
    if (waiting >= MOST_WAITING)
        return error_new(ERROR_UNAVAILABLE, "the limit of %d job files are waiting to be parsed; try again",
                         MOST_WAITING);
    waiting++;
    Parsing *parsing = NEW(Parsing);
    *parsing = (Parsing){.done.deliver = parsed,
                         .mailbox = mailbox_open(request->loop),
                         .exchange = request_take(request),
                         .asked = TAKE(asked)};
    int problem = pthread_create(&parsing->thread, NULL, parse_on_thread, parsing);
    if (problem) {
        parsing->error = error_system(problem, "cannot start a thread");
        answer_and_free(parsing);
    }
    return NULL;
}

static Error *validate_job(Request *request)
{
    AUTO_STRINGS Strings unknown = {0};
    AUTO_RECORD ValidateRequest *asked = NULL;
    TRY(request_record(request, &validate_request_type, &unknown, &asked));
    if (!asked->job)
        return error_new(ERROR_INVALID, "the request has no Job");
    AUTO_ERROR Error *error = request_accept_job(request, asked->job, &unknown);
    if (error && error->code == ERROR_DENIED &&
        !rights_permit(request->rights, "read-job", asked->job->namespace_name, NULL))
        return TAKE(error);
    AUTO_STRINGS Strings errors = strings_split(error ? error->message : "", '\n');

    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_bool(json, "DriverConfigValidated", true);
    json_put_string(json, "Error", error ? error->message : "");
    request_put_warnings(request);
    json_put_array(json, "ValidationErrors");
    VEC_EACH (line, &errors)
        json_write_string(json, line);
    json_end_array(json);
    json_end_object(json);
    return request_reply_json(request);
}

const Route parse_routes[] = {
    {"PUT", "/v1/jobs/parse", ON_AGENT, "parse-job|submit-job", ABOUT_JOB_IN_BODY, parse_job},
    {"PUT", "/v1/validate/job", ON_SERVER, "read-job", ABOUT_JOB_IN_BODY, validate_job},
    {0},
};
