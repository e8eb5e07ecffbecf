/* The runtime hands a container's output to the engine through named pipes, and an engine that was down when the
 * container ended never reads the last of it. A pipe keeps its bytes while anyone has it open, so the follower does. */
#pragma once

#include <stdatomic.h>

#include "drivers/docker/engine.h"

typedef struct {
    int pipes[2]; /* of stdout and stderr; -1 until found */
    int process_fd;
    atomic_bool lacked_room;
} Leftovers;

/* Finds a running container's pipes. That takes root, and an engine whose processes the follower can see. */
void leftovers_keep(Leftovers *leftovers, const json_t *container);
/* Once the container has ended, copies what the engine has left in them. False if that may not be all. */
bool leftovers_copy(const Leftovers *leftovers);
