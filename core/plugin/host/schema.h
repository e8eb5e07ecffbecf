/* Schemas of plugin settings and task configuration, held as value trees so that a node can publish them.
 *
 * A schema maps each key to a map of "type" (such as "string" or "list of strings") and, where they apply, "required",
 * "default", "help" and, for blocks, "fields". */
#pragma once

#include "base/data/value.h"
#include "orch/schema.h"

MUST_USE Error *schema_import(OrchSchema fields, Value **schema);

/* Checks what a user wrote, and gives it in the one form that orch/schema.h promises. `input` may be NULL.
 * An error names the key, and for an unknown one the nearest valid key. */
MUST_USE Error *schema_apply(const Value *schema, const Value *input, Value **output);
/* The same check of a task's configuration whose ${...} references are not filled in yet. */
MUST_USE Error *schema_check(const Value *schema, const Value *input);
