/* What is left to a local caller that an agent without ACLs does not trust. The agent that accepted the connection says
 * so in a header, which travels with the request. */
#pragma once

#include "api/request/route.h"

/* Whether the request has a restricted caller, who may get through with a task's own token. Servers judge that. */
bool request_needs_task_token(const Request *request);
/* The refusal of a request that no restricted caller may make, or NULL. It reads no state, so that the first agent can
 * refuse it, whatever the version of the next. */
MUST_USE Error *request_check_restriction(const Request *request);
