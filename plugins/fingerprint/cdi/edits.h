/* Applies a spec's containerEdits to a task. */
#pragma once

#include "orch/device.h"
#include "spec.h"

/* Why the unit cannot be used as its spec says, or NULL. */
char *edits_problem(const json_t *unit);
/* Warns of what the unit's spec asks for that no task is given. */
void edits_warn(const json_t *unit, OrchFacts *facts);
void edits_apply(const OrchHost *host, const json_t *edits, OrchGrant *grant);
