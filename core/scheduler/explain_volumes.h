/* Words for why a node's volume will not do. */
#pragma once

#include "scheduler/obstacles.h"
#include "scheduler/volume_sites.h"

/* The obstacle for an objection to the allocation with this number. Without `detailed`, as for
 * obstacles_on. */
Obstacle volume_obstacle(const EvalPass *pass, const NodeEntry *node, VolumeObjection objection, int64_t number,
                         bool detailed);
