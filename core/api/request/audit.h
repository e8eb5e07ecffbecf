/* The audit log: a line of JSON when a change is asked for, and another when it has been answered. */
#pragma once

#include "api/request/route.h"

/* A zeroed one has not begun. */
typedef struct {
    Id id;
    StringMap auth, request;
} AuditEntry;

/* Does nothing if the log is off, if the entry has begun, or for a read that is allowed. An error means that the line
 * could not be written, and that the request must not go on. `refusal` may be NULL. */
MUST_USE Error *audit_begin(AuditEntry *entry, const Request *request, const char *namespace_name,
                            const Error *refusal);
/* Adds to what the second line says of the request. */
void audit_note(AuditEntry *entry, const char *key, const char *value);
/* Frees what the entry holds. The status is 0 if there was no answer. */
void audit_end(AuditEntry *entry, const AgentConfig *config, int status);
