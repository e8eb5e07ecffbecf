/* Acts on the servers' verdict about a data folder that has been copied or moved: the agent keeps its node, or joins
 * as a new one. Either way it saves that, and the client starts again. */
#pragma once

#include "client/context/context.h"

void rejoin_as_same_node(Client *client);
void rejoin_as_new_node(Client *client, const char *reason);
/* After the workers have stopped. Accepts NULL. */
void rejoin_free(Rejoin *rejoin);
