/* The handlers that namespaces, node pools and quotas have in common. */
#pragma once

#include "api/request/route.h"

/* `kind` is the word for one row, for messages. */
MUST_USE Error *named_row_find(const Request *request, Table table, const char *kind, const void **row);
MUST_USE Error *named_row_get(Request *request, Table table, const char *kind);
/* Reads a row from the body. Its name may be in the path instead. */
MUST_USE Error *named_row_read(const Request *request, const Type *type, void *row);
