/* What the handlers of access control share. */
#pragma once

#include "api/request/route.h"
#include "state/acl.h"

/* An error unless ACLs are on. */
MUST_USE Error *acl_check_enabled(const Request *request);
MUST_USE Error *acl_list(Request *request, Table table);
/* An error unless the row, which may be NULL, is there and the request may see it. `kind` is for the message. */
MUST_USE Error *acl_check_found(const Request *request, Table table, const char *kind, const void *row);
bool acl_waits(Request *request, Table table);
/* The whole answer to a read of one row, which may be NULL. */
MUST_USE Error *acl_reply_row(Request *request, Table table, const char *kind, const void *row);
/* An AfterCommit that answers with the row. */
Error *acl_reply_stored(Request *request, Outcome *outcome);
/* Gives a new token its accessor, digest and time. */
void acl_token_begin(AclToken *token, const char *secret);
