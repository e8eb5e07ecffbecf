/* The allocations of a node as a whole: finding them, and which waits for which. */
#pragma once

#include "client/context/runners.h"

AllocRunner *allocs_find(const Client *client, Id id);
/* The task that has, or had, this run; or NULL. */
TaskRunner *allocs_find_run(const Client *client, const char *run_id);
/* The caller frees the array. */
typedef VEC(AllocRunner *) AllocRunners;
AllocRunners allocs_list(const Client *client);

/* An allocation that is on its way out, and that this one replaces, preempts or shares a port with; or NULL. */
const AllocRunner *allocs_find_blocker(const Client *client, const Alloc *alloc);
/* The allocation whose sticky disk this one takes over, or NULL. */
AllocRunner *allocs_disk_predecessor(const Client *client, const Alloc *alloc);

/* Wakes all that are parked. */
void allocs_unpark(Client *client);
