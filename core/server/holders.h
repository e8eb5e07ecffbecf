/* Who holds a secret, and so which policies they have. */
#pragma once

#include "api/acl/rights.h"
#include "lang/config/config.h"
#include "state/acl.h"

/* Replaces what the rights hold. With no secret they are the anonymous policy's, and after an error they are none. */
MUST_USE Error *holder_find(const State *state, const AgentConfig *config, const char *secret, int64_t now_ns,
                            Rights *rights);
/* Fills empty rights with a task's. */
void holder_of_task(const State *state, const AgentConfig *config, const Alloc *alloc, const char *task,
                    Rights *rights);
