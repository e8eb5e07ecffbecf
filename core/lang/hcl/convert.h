/* Types, and the conversions between them that the language makes by itself. */
#pragma once

#include "lang/hcl/syntax.h"

/* A type is written as an example of itself: null for any type, and a list, set or map for those whose items are
 * like its first, or of any type if it has none. So a constant is its own type. */
typedef HclValue HclType;

extern const HclType hcl_bool_type, hcl_number_type, hcl_string_type;
extern const HclType hcl_string_list_type, hcl_list_type, hcl_set_type, hcl_string_map_type;

/* Reads an expression such as `list(object({ name = string }))`. */
const HclType *hcl_type(Hcl *hcl, const HclExpr *expression);

/* Null converts to every type. `what` starts the message, as in `"count" must be a number, not a list`. */
const HclValue *hcl_convert(Hcl *hcl, const HclValue *value, const HclType *type, HclSpan span, const char *what);
/* The same, refusing null. NULL passes through, so the value may come straight from an evaluation. */
const HclValue *hcl_require(Hcl *hcl, const HclValue *value, const HclType *type, HclSpan span, const char *what);
bool hcl_require_int(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *integer);
/* A size such as "10MB" or "2GiB", or a number of bytes. */
bool hcl_require_size(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *bytes);
/* A duration as text, or as a number of nanoseconds. */
bool hcl_require_duration(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *duration_ns);

/* Converts the values, in place, to one type. Reports nothing if there is no such type. */
bool hcl_unify(Hcl *hcl, const HclValue **values, size_t count);
