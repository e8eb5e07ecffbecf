/* What the handlers for jobs share. */
#pragma once

#include "api/request/body.h"

#define LIST_SCALING_POLICIES "list-scaling-policies|read-job"

/* The entry of the job that the path names, or an error. */
MUST_USE Error *request_job(const Request *request, JobEntry **entry);
/* As request_waits, for anything about that job. */
bool request_waits_for_job(Request *request);

/* As request_large_record, for a type whose first field is the job. It gives that its defaults, and makes the checks
 * that need no state. */
MUST_USE Error *request_job_body(Request *request, const Type *type, BodyCheck **check, void *body);
/* Reports what those checks found, and makes the others. The job is then ready to be registered. */
MUST_USE Error *request_accept_job(Request *request, Job *job, BodyCheck *check);
/* Adds to an answer what only the cluster can tell `job validate`: which of the job's drivers its nodes have, and which
 * variables the tasks may not read. */
void request_put_job_findings(Request *request, Job *job, const BodyCheck *check);
/* The answer to a command that may have made an evaluation. */
Error *reply_with_eval(Request *request, Outcome *outcome);
/* `key` is where the id came from, for the message. */
MUST_USE Error *check_id_fits_path(const char *key, const char *id);
