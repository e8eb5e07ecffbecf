/* What the handlers for jobs share. */
#pragma once

#include "api/request/route.h"

/* The entry of the job that the path names, or an error. */
MUST_USE Error *request_job(const Request *request, JobEntry **entry);
/* As request_waits, for anything about that job. */
bool request_waits_for_job(Request *request);

/* Makes a job from a request's body ready to be registered, and checks it. `unknown` has the body's unknown keys. */
MUST_USE Error *request_accept_job(Request *request, Job *job, const Strings *unknown);
/* The answer to a command that may have made an evaluation. */
Error *reply_with_eval(Request *request, Outcome *outcome);
/* `key` is where the id came from, for the message. */
MUST_USE Error *check_id_fits_path(const char *key, const char *id);
