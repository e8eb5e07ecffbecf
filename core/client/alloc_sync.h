/* Connects the allocations' runners to the uplink, the store and the loop. */
#pragma once

#include "client/context/runners.h"

/* Their context is the Client. */
extern const UplinkOwner allocs_uplink_owner;
extern const StoreOwner allocs_store_owner;
/* Advances some of the allocations that are awake, and asks for another time slice if there are more. */
void allocs_advance(void *client);

/* Stops it, and removes it from the node. */
void allocs_abandon(AllocRunner *runner);
