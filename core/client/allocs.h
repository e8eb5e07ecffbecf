/* The allocations of a node as a whole: what the servers say of them, what is reported, and which waits for which. */
#pragma once

#include "client/runner.h"

/* Their context is the Client. */
extern const UplinkOwner allocs_uplink_owner;
extern const StoreOwner allocs_store_owner;
/* Advances some of the allocations that are awake, and asks for another turn if there are more. */
void allocs_advance(void *client);

AllocRunner *allocs_find(const Client *client, Id id);
/* The task that has, or had, this run; or NULL. */
TaskRunner *allocs_find_run(const Client *client, const char *run_id);
/* The caller frees the array. */
typedef VEC(AllocRunner *) AllocRunners;
AllocRunners allocs_list(const Client *client);

/* An allocation that is on its way out, and that this one replaces, preempts or shares a port with; or NULL. */
const AllocRunner *allocs_find_obstacle(const Client *client, const Alloc *alloc);
/* The allocation whose sticky disk this one takes over, or NULL. */
AllocRunner *allocs_disk_donor(const Client *client, const Alloc *alloc);

void allocs_on_settled(Client *client, AllocRunner *runner);
void allocs_unpark(Client *client);
/* Stops it, and removes it from the node. */
void allocs_abandon(AllocRunner *runner);
