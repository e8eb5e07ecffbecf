/* JSON, for engines and runtimes that take it. jansson builds, writes and parses it, and these join that to the SDK:
 *
 *     json_auto_t *spec = json_pack("{s{so so*}}", "process", "env", orch_json_strings(task->env), "args",
 *                                   orch_json_from_value(orch_get(task->config, "args")));
 *     json_dump_file(spec, path, 0);
 *
 * A plugin that includes this links with jansson, 2.14 or later. orch_add_plugin sees to that if it is installed. */
#pragma once

#include <jansson.h>

#include "orch/util/base.h"
#include "orch/value.h"

ORCH_BEGIN_C

/* A new reference, or NULL for NULL. */
json_t *orch_json_from_value(const OrchValue *value);
/* A new array, of a list that ends with NULL. */
json_t *orch_json_strings(const char *const *strings);
/* The value at a path of keys such as "State.Running", or NULL. It belongs to `json`, which may be NULL. */
json_t *orch_json_at(const json_t *json, const char *path);
/* The string there, or "". */
const char *orch_json_text(const json_t *json, const char *path);

ORCH_END_C
