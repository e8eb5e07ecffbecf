/* The policies that an outside autoscaler reads: one for each group that has a `scaling` block. They are derived from
 * the jobs, and never stored. */
#pragma once

#include "state/state.h"

/* State.scaling_policies has them by id. */
typedef struct {
    Record record;
    Id id; /* the same for as long as the job exists */
    Job *job;
    Group *group;
    int64_t modify_index; /* no earlier than its last change */
} ScalingPolicy;
extern const Type scaling_policy_type;

/* NULL if there is none. */
const ScalingPolicy *state_scaling_policy(const State *state, Id id);

/* An autoscaler must not scale a job that is stopped. */
static inline bool scaling_policy_is_enabled(const ScalingPolicy *policy)
{
    return policy->group->scaling->enabled && !policy->job->stop;
}
