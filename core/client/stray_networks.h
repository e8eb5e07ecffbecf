/* Networks of allocations that the client does not know. A mounted namespace survives the wiping of its folder, with an
 * address that would be given out again, and port mappings that would come before those of any later allocation. */
#pragma once

#include "client/context/context.h"

/* Once the store is open. Takes them down off the loop; `client->stray_networks` counts those that are left. */
void stray_networks_remove(Client *client);
