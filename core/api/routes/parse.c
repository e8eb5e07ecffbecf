/* The routes that read and check a job without registering it. */
#include <stdatomic.h>

#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/routes/jobs.h"
#include "lang/jobspec/jobspec.h"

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

/* Evaluating a file may take far longer than the loop can spare, so a worker does it. One runs at a time, which bounds
 * the memory of all by that of one. */
typedef struct {
    Work work;
    Exchange *exchange;
    Buf body, answer;
    Strings unknown_keys;
} Parsing;

enum {
    MOST_WAITING = 128
};
static atomic_int waiting;

static JobspecFile text_file(const char *name, const char *text)
{
    return (JobspecFile){name, text_or_empty(text), strlen(text_or_empty(text))};
}

static Error *parse(Work *work)
{
    Parsing *parsing = CONTAINER_OF(work, Parsing, work);
    AUTO_RECORD ParseRequest *asked = NULL;
    TRY(body_decode(buf_text(&parsing->body), parsing->body.size, &parse_request_type, &parsing->unknown_keys, &asked));
    if (text_is_empty(asked->source))
        return error_new(ERROR_INVALID, "JobHCL is missing: it holds the text of the job file");
    JobspecFile variables = text_file("Variables", asked->variables);
    JobspecInput input = {.file = text_file("input.hcl", asked->source),
                          .variable_files = {&variables, variables.size > 0, 1},
                          .flags = asked->flags};
    AUTO_JOBSPEC Jobspec jobspec = {0};
    TRY(jobspec_read(&input, &jobspec));
    bool lacks_pool = text_is_empty(jobspec.job->node_pool);
    if (asked->canonicalize)
        job_canonicalize(jobspec.job);
    /* That default is its namespace's to give. */
    if (lacks_pool)
        text_set(&jobspec.job->node_pool, NULL);
    record_write_json(&(JsonWriter){.out = &parsing->answer}, jobspec.job);
    return NULL;
}

static void parsed(Work *work, Error *error)
{
    AUTO_FREE Parsing *parsing = CONTAINER_OF(work, Parsing, work);
    exchange_warn_of_keys(parsing->exchange, &parsing->unknown_keys);
    strings_free(&parsing->unknown_keys);
    if (error)
        exchange_fail_with(parsing->exchange, error);
    else
        exchange_reply_buf(parsing->exchange, 200, "application/json", &parsing->answer);
    waiting--;
    buf_free(&parsing->body);
}

static Error *parse_job(Request *request)
{
    static const WorkKind kind = {"parsing a job file", WORK_COMPUTE, 0, parse, parsed, NULL};
    if (waiting >= MOST_WAITING)
        return error_new(ERROR_UNAVAILABLE, "the limit of %d job files are waiting to be parsed; try again",
                         MOST_WAITING);
    waiting++;
    Parsing *parsing = NEW(Parsing);
    parsing->body = exchange_take_body(request->exchange);
    parsing->exchange = request_take(request);
    workers_submit(request->api->workers, &parsing->work, &kind, kind.name);
    return NULL;
}

/* What only the admission plugins said, for a caller that has made the other checks itself. */
static void put_admission(Request *request, const Error *error, size_t first_warning)
{
    if (error)
        json_put_string(&request->json, "AdmissionError", error->message);
    if (first_warning == request->warnings.count)
        return;
    Strings theirs = {request->warnings.items + first_warning, request->warnings.count - first_warning, 0};
    AUTO_FREE char *lines = strings_join(&theirs, "\n");
    json_put_string(&request->json, "AdmissionWarnings", lines);
}

static Error *validate_job(Request *request)
{
    AUTO_BODY_CHECK BodyCheck *check = NULL;
    AUTO_RECORD ValidateRequest *asked = NULL;
    TRY(request_job_body(request, &validate_request_type, &check, &asked));
    if (!asked)
        return NULL;
    if (!asked->job)
        return error_new(ERROR_INVALID, "the request has no Job");
    AUTO_ERROR Error *error = request_accept_job(request, asked->job, check);
    if (error && error->code == ERROR_DENIED &&
        !rights_permit(request->rights, "read-job", asked->job->namespace_name, NULL))
        return TAKE(error);
    size_t own_warnings = request->warnings.count;
    bool is_reviewed = !error;
    if (is_reviewed)
        error = request_review(request, asked->job, ORCH_ACTION_VALIDATE);
    if (request_awaits_review(request))
        return NULL;
    AUTO_STRINGS Strings errors = strings_split(error ? error->message : "", '\n');

    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_bool(json, "DriverConfigValidated", true);
    json_put_string(json, "Error", error ? error->message : "");
    request_put_warnings(request);
    if (is_reviewed)
        put_admission(request, error, own_warnings);
    request_put_job_findings(request, asked->job, check);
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
