/* Runs an allocation. A runner holds no plan of its own: whenever something happens, it reads the stored progress and
 * does what that calls for. A new agent therefore carries on just as the old one would have. */
#pragma once

#include "client/context/runners.h"

/* Takes both references. `progress` is NULL for an allocation that is new to the node. */
AllocRunner *alloc_runner_new(Client *client, Alloc *alloc, AllocProgress *progress);
/* Only when it has no work in flight. */
void alloc_runner_free(AllocRunner *runner);
/* Does what there is to do. It may free the runner. */
void alloc_runner_advance(AllocRunner *runner);
/* Begins to stop it, unless that has begun. */
void alloc_runner_stop(AllocRunner *runner);
