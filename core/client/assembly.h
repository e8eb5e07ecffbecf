/* What client.c does for the files beside it. */
#pragma once

#include "client/client.h"

/* Describes the node anew, and registers it if it has changed. */
void client_refresh_node(Client *client);
/* Takes it apart and puts it together again in place, as a new agent would. Not from the callback of a part. */
void client_restart(Client *client);
