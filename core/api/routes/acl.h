/* What the handlers for policies, roles and tokens share. */
#pragma once

#include "api/request/route.h"
#include "state/acl.h"

/* An error unless ACLs are on. */
MUST_USE Error *acl_check_enabled(const Request *request);
MUST_USE Error *acl_list(Request *request, Table table);
/* An error unless the row, which may be NULL, is there and the request may see it. `kind` is for the message. */
MUST_USE Error *acl_check_found(const Request *request, Table table, const char *kind, const void *row);
bool acl_waits(Request *request, Table table);
