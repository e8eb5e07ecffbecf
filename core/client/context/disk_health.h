/* Watches whether the client's disks take writes. A node with a full or read-only disk would fail whatever it is given,
 * and so always look the emptiest. */
#pragma once

#include "client/context/context.h"

/* Blocks for the first check, so that the node is never registered without it. `changed` gets the client. */
DiskHealth *disk_health_new(Client *client, Callback *changed);
/* After the workers have stopped. Accepts NULL. */
void disk_health_free(DiskHealth *health);
/* Why the node should get no new work, or NULL. */
const char *disk_health_trouble(const DiskHealth *health);
/* A task could not be set up. If the disk may be the cause, it is tried at once. */
void disk_health_note_failure(DiskHealth *health, const Error *error);
