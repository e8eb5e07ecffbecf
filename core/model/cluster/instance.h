/* Tells apart agents that have copies of one data folder, and so the same node id and secret. An instance names the
 * folder that an agent has locked. It is an Id of two halves, each a digest. Agents of 0.1.0 have none. */
#pragma once

#include "base/data/bytes.h"
#include "base/data/string_map.h"
#include "model/cluster/node.h"

/* Of the agent that holds the node. */
#define INSTANCE_ATTRIBUTE "unique.orch.instance"

enum {
    INSTANCE_HALF_BYTES = sizeof(Id) / 2
};

/* `location` is the machine and the folder's place on it, which a reboot leaves alone. `lock` is the folder as the
 * running kernel knows it: two agents with the same cannot be alive together, since each holds its lock. */
static inline Id instance_make(int64_t location, int64_t lock)
{
    Id instance;
    bytes_store(instance.bytes, (uint64_t)location, INSTANCE_HALF_BYTES);
    bytes_store(instance.bytes + INSTANCE_HALF_BYTES, (uint64_t)lock, INSTANCE_HALF_BYTES);
    return instance;
}

static inline bool instances_share_lock(Id a, Id b)
{
    return memcmp(a.bytes + INSTANCE_HALF_BYTES, b.bytes + INSTANCE_HALF_BYTES, INSTANCE_HALF_BYTES) == 0;
}

/* False if either is not known. */
static inline bool instances_differ_in_location(Id a, Id b)
{
    return id_is_set(a) && id_is_set(b) && memcmp(a.bytes, b.bytes, INSTANCE_HALF_BYTES) != 0;
}

static inline Id node_instance(const Node *node)
{
    Id instance;
    return id_parse(text_or_empty(string_map_get(&node->attributes, INSTANCE_ATTRIBUTE)), &instance) ? instance
                                                                                                     : (Id){0};
}
