/* Dynamic host volumes and sticky claims in the state: their commands, and look-ups.
 *
 * A volume that is ready is also among its node's `host_volumes`, which is all that the scheduler filters by. So one
 * that comes or goes is a change of the node: it wakes waiting work, and makes stale the plans that did not see it. */
#pragma once

#include "state/state.h"

/* Of `volume`, VOLUME_DELETE and VOLUME_FORGET read only the id. The outcome's row is the volume as it is, or last was.
 */
typedef struct {
    Record record;
    Volume *volume;
    uint8_t action; /* VolumeAction */
    bool is_update; /* refuse unless it exists */
} EditVolume;

typedef struct {
    Record record;
    Id id;
} DeleteClaim;

extern const Type edit_volume_type, delete_claim_type;
extern const TreeOrder volume_node_order, claim_owner_order, claim_volume_order;

/* Each gives NULL for what is not there. */
const Volume *state_volume(const State *state, Id id);
const Volume *state_volume_on(const State *state, Id node_id, const char *name);
const VolumeClaim *state_claim(const State *state, Id id);

/* The node's volumes in `index`, which is State.volumes_by_node or State.volume_operations. Free only the array. */
Volumes volumes_of_node(const Tree *index, Id node_id);
/* The allocations that have been given the volume, and have not ended. Likewise. */
Allocs volume_users(const State *state, const Volume *volume);
/* What the volumes of a quota's namespaces would take with `more_bytes`, rounded up. */
int64_t state_quota_volume_mb(const State *state, const char *quota, int64_t more_bytes);

/* A probe for State.claims_by_owner. With NULL for the group or the volume, it sorts before all that have one. */
static inline VolumeClaim claim_probe(const Job *job, const char *group, const char *volume_name, int64_t number)
{
    return (VolumeClaim){RECORD_OF(volume_claim_type), .namespace_name = job->namespace_name, .job_id = job->id,
                         .group = (char *)group,       .volume_name = (char *)volume_name,    .number = number};
}

/* Whether the block's allocations get claims. Those of a job for every node stay on their nodes anyway. */
static inline bool volume_request_sticks(const VolumeRequest *request, const Job *job)
{
    return request->sticky && !request->per_alloc && !job_is_per_node(job);
}
