/* Percent-encoding. */
#pragma once

#include "base/data/buf.h"
#include "base/data/error.h"

/* Adds the text with all but letters, digits and "-._~" encoded, so that it fits a path's segment or a query. */
void url_add_encoded(Buf *out, const char *text);
/* In a query, "+" is a space. An encoded NUL is an error. The caller frees the result. */
MUST_USE Error *url_decode(const char *text, size_t size, bool in_query, char **decoded);
