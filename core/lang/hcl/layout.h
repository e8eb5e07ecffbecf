/* The usual layout of HCL, for `orch fmt`. */
#pragma once

#include "base/data/buf.h"
#include "base/data/error.h"

/* Appends the file with only the spaces between its tokens changed: two to a level, and the equals signs and comments
 * of neighbouring lines in columns. A file that does not parse is an error. The result is UTF-8. */
MUST_USE Error *hcl_lay_out(const char *name, const char *bytes, size_t size, Buf *out);
