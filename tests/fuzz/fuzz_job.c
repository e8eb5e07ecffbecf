/* A job file is read or refused with a cause, and one that is read survives the API's JSON unchanged. */
#include "lang/jobspec/jobspec.h"
#include "model/job/job_diff.h"
#include "model/record/record_json.h"
#include "target.h"

static void check_round_trip(Job *job)
{
    job_canonicalize(job);
    AUTO_FREE char *json = record_to_json(job, false);
    AUTO_JOBSPEC Jobspec again = {0};
    AUTO_ERROR Error *error =
        jobspec_read(&(JobspecInput){.file = {"again", json, strlen(json)}, .api_json = true}, &again);
    if (error) {
        assert(strstr(error->message, "limit") || strstr(error->message, "not a number between"));
        return;
    }
    job_canonicalize(again.job);
    AUTO_RECORD Diff *whole = job_diff(NULL, job, true);
    AUTO_RECORD Diff *change = job_diff(job, again.job, true);
    assert(whole->kind == DIFF_ADDED && change->kind == DIFF_NONE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    JobspecInput input = {
        .file = {"job", (const char *)data, size}, .limits = &job_default_limits, .validation_warnings = true};
    AUTO_JOBSPEC Jobspec jobspec = {0};
    AUTO_ERROR Error *error = jobspec_read(&input, &jobspec);
    assert(error ? *error->message && utf8_is_valid(error->message, strlen(error->message)) : jobspec.job != NULL);
    if (!error)
        check_round_trip(jobspec.job);
    return 0;
}
