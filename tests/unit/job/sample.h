/* Makes a job of one task from pieces of a job file. */
#pragma once

#include "lang/jobspec/jobspec.h"
#include "support/loop.h"

/* Each piece is lines for the job, its group "g" and its task "t", with ; for a newline. The job is canonical. */
static inline Job *sample_job(const char *job, const char *group, const char *task)
{
    AUTO_FREE char *text = xasprintf("job j {;%s;group g {;%s;task t {;driver = \"d\";%s;};};}", job, group, task);
    for (char *end = text; (end = strchr(end, ';'));)
        *end = '\n';
    AUTO_JOBSPEC Jobspec jobspec = {0};
    assert_succeeds(jobspec_read(&(JobspecInput){.file = {"sample", text, strlen(text)}}, &jobspec));
    job_canonicalize(jobspec.job);
    return TAKE(jobspec.job);
}
