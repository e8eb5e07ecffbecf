/* A group's max_run_duration. It counts from when the allocation's first task begins to start, so downloads, restarts
 * and the time without an agent all count. */
#pragma once

#include "client/context/runners.h"

/* Fails and stops the allocation if it has run past its limit, and otherwise has it woken when it will have. */
void time_limit_enforce(AllocRunner *runner);
