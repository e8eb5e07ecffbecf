/* The rows of a saved state, as the API would show them. */
#pragma once

#include "base/data/error.h"
#include "base/data/json_writer.h"

/* Writes an object with a list for each table. The filter may be NULL. A table that lacks one of its fields is left
 * out. */
MUST_USE Error *saved_state_write(JsonWriter *json, const Buf *snapshot, const char *filter);
