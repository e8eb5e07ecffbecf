/* The parameter `since`, which is a length of time before now, or a time. */
#pragma once

#include "api/request/route.h"

/* Both times are by the wall clock. Leaves `since_ns` alone if the request has none. */
MUST_USE Error *request_since(const Request *request, int64_t now_ns, int64_t *since_ns);
