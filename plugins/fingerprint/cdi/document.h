/* Reads JSON or YAML into one kind of tree. */
#pragma once

#include "orch/call.h"
#include "orch/util/json.h"

/* YAML's scalars all become strings, but for null. Returns NULL if the call has failed. */
json_t *document_parse(OrchCall *call, const char *text, size_t size, bool is_json);
