/* Which work may be moved to other nodes just to spread it better. */
#pragma once

#include "state/state.h"

static inline MUST_USE Error *job_entry_check_movable(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (job->kind != JOB_SERVICE)
        return error_new(ERROR_INVALID, "job \"%s\" is a %s job, and only a service can be rebalanced", job->id,
                         job_kind_names[job->kind]);
    if (job->stop)
        return error_new(ERROR_CONFLICT, "job \"%s\" is stopped", job->id);
    if (deployment_is_active(entry->deployment))
        return error_new(ERROR_CONFLICT, "job \"%s\" is being deployed; rebalance it once that has ended", job->id);
    return NULL;
}

/* NULL if its allocations may be moved. */
static inline const char *group_why_unmovable(const Group *group)
{
    if (group->disk->sticky && !group->disk->migrate)
        return "its ephemeral_disk is sticky and does not migrate, so its data would be left behind";
    VEC_EACH (volume, &group->volumes)
        if (volume->sticky || volume->per_alloc || volume_request_use(volume) == VOLUME_USE_SOLE_WRITE)
            return "its allocations have volumes of their own, whose data would be left behind";
    return group->migrate && group->migrate->max_parallel ? NULL : "its migrate block has a max_parallel of 0";
}
