/* Keeps the scaling policies in step with the jobs. */
#include "state/scaling.h"

#include <endian.h>

#include "model/cluster/query.h"
#include "state/rows.h"

/* clang-format off */
const Type scaling_policy_type = TYPE(ScalingPolicy,
    FIELD(ScalingPolicy, id, ID, 0, NULL),
    FIELD(ScalingPolicy, job, RECORD, 0, NULL, .type = &job_type),
    FIELD(ScalingPolicy, group, RECORD, 0, NULL, .type = &group_type));
/* clang-format on */

/* A job's create_index is its own, so no name can be chosen to take over another job's policy. */
static Id policy_id(const Job *job, const Group *group)
{
    int64_t digest = digest_add_text(digest_add_text(digest_add_text(0, job->namespace_name), job->id), group->name);
    uint64_t of_job = random_mix((uint64_t)job->create_index);
    const uint64_t halves[] = {htobe64((uint64_t)digest ^ of_job), htobe64(of_job)};
    Id id;
    memcpy(id.bytes, halves, sizeof id.bytes);
    return id;
}

const ScalingPolicy *state_scaling_policy(const State *state, Id id)
{
    return tree_find(&state->scaling_policies, &(ScalingPolicy){RECORD_OF(scaling_policy_type), .id = id});
}

/* A child's count ends with its one run, so only its parent's is worth scaling. */
static bool has_policy(const Job *job, const Group *group)
{
    return group->scaling && text_is_empty(job->parent_id);
}

static void put_policy(State *state, const Job *job, const Group *group)
{
    ScalingPolicy *policy = record_new(&scaling_policy_type);
    policy->id = policy_id(job, group);
    policy->job = record_ref(job);
    policy->group = record_ref(group);
    const ScalingPolicy *present = state_scaling_policy(state, policy->id);
    bool is_same = present && present->job->stop == job->stop && record_equal(present->group->scaling, group->scaling);
    policy->modify_index = is_same ? present->modify_index : job->revision;
    if (!is_same)
        state->scaling_index = state->index;
    tree_put(&state->scaling_policies, policy);
}

void index_scaling_policies(State *state, const Change *change)
{
    const Job *before = job_row_job(change->before), *after = job_row_job(change->after);
    if (before == after)
        return;
    for (size_t at = 0; after && at < after->groups.count; at++)
        if (has_policy(after, after->groups.items[at]))
            put_policy(state, after, after->groups.items[at]);
    for (size_t at = 0; before && at < before->groups.count; at++) {
        const Group *group = before->groups.items[at];
        const ScalingPolicy *policy =
            has_policy(before, group) ? state_scaling_policy(state, policy_id(before, group)) : NULL;
        if (!policy || policy->job != before)
            continue;
        tree_remove(&state->scaling_policies, &(ScalingPolicy){RECORD_OF(scaling_policy_type), .id = policy->id});
        state->scaling_index = state->index;
    }
}
