/* A view of the state that later commands do not change, so that a dry run of the scheduler can take many turns. */
#pragma once

#include "state/state.h"

/* It shares the rows, and copies the entries of nodes and namespaces. It has no services, no tokens by digest, and no
 * job's entry until that is added. Apply nothing to it, and free it with state_free. */
State *state_pin(const State *state);
/* Call it before the state changes. Returns the view's own entry, or NULL for NULL. Its parent and the jobs that it
 * awaits get entries too, without their allocations, evaluations and tallies. */
const JobEntry *state_pin_job(State *view, const State *state, const JobEntry *entry);
