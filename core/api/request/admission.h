/* Asks the admission plugins about a job, off the loop. The request waits meanwhile, and then its handler runs again
 * from the start, so that it is authorized and checked against the state as it is by then. */
#pragma once

#include "api/request/route.h"
#include "orch/admission.h"

/* Fails if a plugin refuses the job, or cannot judge it. Adds their warnings to the request's. The job must not change
 * afterwards. Follow it with request_awaits_review. */
MUST_USE Error *request_review(Request *request, const Job *job, OrchAction action);
/* If this is true, return NULL: the handler is called again later. */
bool request_awaits_review(const Request *request);

/* When its request ends. Accepts NULL. */
void review_free(Review *review);
