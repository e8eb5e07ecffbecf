/* What is put in a task's folder before its first start: the dispatch payload, its token and the artifacts. For a
 * task that has had them, it is only what its secrets folder may have lost in a reboot. */
#pragma once

#include "client/context/runners.h"

typedef struct Provisions Provisions;

/* On the loop. NULL if there is nothing to put there. */
Provisions *provisions_new(const TaskRunner *runner);
/* Blocks; any thread. Safe to repeat. A failed download is an ERROR_UNAVAILABLE. */
MUST_USE Error *provisions_install(const Provisions *provisions, Call *call);
/* On the loop. Accepts NULL. */
void provisions_free(Provisions *provisions);
