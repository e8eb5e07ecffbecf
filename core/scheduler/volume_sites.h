/* The volumes that tie one allocation to some of the nodes that suit its class: per_alloc and sticky ones. */
#pragma once

#include "model/fit/volumes.h"
#include "scheduler/eval_pass.h"

typedef VEC(const NodeEntry *) VolumeSiteList;

/* Whether where an allocation of the group can go depends on its number. */
bool group_binds_volumes(const GroupPass *group);
/* The only nodes that could have the volumes of the allocation with this number, or NULL if it is tied to none. The
 * list lasts until the next call. */
const VolumeSiteList *pass_volume_sites(EvalPass *pass, GroupPass *group, int64_t number);
void volume_sites_free(VolumeSites *sites);

typedef struct {
    VolumeFault fault; /* the rest is set unless this is VOLUME_SUITS */
    const VolumeRequest *request;
    const VolumeClaim *claim; /* for VOLUME_NOT_CLAIMED */
} VolumeObjection;

/* What keeps that allocation off the node, beyond its class's needs and demand. */
VolumeObjection pass_volume_objection(EvalPass *pass, GroupPass *group, int64_t number, const NodeEntry *node,
                                      const Usage *usage);
/* The same for the first of the group's requests that has not been placed, with the plan's use of the node. */
VolumeObjection pass_waiting_volume_objection(EvalPass *pass, GroupPass *group, const NodeEntry *node, int64_t *number);

/* Gives a new allocation the dynamic volumes of its node. Returns how many. */
size_t alloc_assign_volumes(Alloc *alloc, const State *state, const Node *node);
