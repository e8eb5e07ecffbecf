/* Creates, registers and deletes the node's dynamic volumes, as the servers ask. The node stores nothing of them: each
 * pull lists what is yet to be done, and a new agent does that again. */
#pragma once

#include "client/context/context.h"

VolumeOperations *volume_operations_new(Client *client);
/* Takes the list of a pull, which is whole. */
void volume_operations_take(VolumeOperations *operations, const Volumes *asked);
/* Before the uplink is freed. Accepts NULL. */
void volume_operations_free(VolumeOperations *operations);

/* Adds an attribute for each volume plugin. */
void volume_plugins_describe(const Client *client, Node *node);
