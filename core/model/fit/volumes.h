/* Whether a node's volume suits a group's `volume` block, and is free for it. */
#pragma once

#include "model/cluster/alloc.h"

typedef enum {
    VOLUME_SUITS,
    VOLUME_ABSENT, /* or it is another namespace's */
    VOLUME_READ_ONLY,
    VOLUME_LACKS_MODE,
    VOLUME_IN_USE,
    VOLUME_NOT_CLAIMED,     /* the allocation sticks to another */
    VOLUME_KEPT_FOR_SIBLING /* another instance of the group sticks to it, and is its only writer */
} VolumeFault;

/* One of the first four. `volume` may be NULL. */
VolumeFault volume_fault(const HostVolume *volume, const VolumeRequest *request, const char *namespace_name);
/* The same for the node's volume of the block's name. With per_alloc, it is enough that some number has one. */
VolumeFault node_volume_fault(const Node *node, const VolumeRequest *request, const char *namespace_name);

/* What an allocation that writes to the volume adds to Usage.writers. */
int64_t volume_writer_key(Id id, VolumeUse use);
bool volume_is_free(Id id, VolumeUse use, const Ints *writers);
/* The first of the group's blocks that finds its volume taken on the node, or NULL. It passes over per_alloc ones. */
const VolumeRequest *group_busy_volume(const Group *group, const Node *node, const Ints *writers);
/* Whether the two may not run at the same time. */
bool allocs_contend_for_volume(const Alloc *a, const Alloc *b);
