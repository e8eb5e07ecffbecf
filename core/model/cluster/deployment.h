/* A deployment: the rolling out of one version of a job. It records how far that has come, and what operators said of
 * it. What to do next is derived from the allocations, as always. */
#pragma once

#include "model/job/job.h"

typedef struct {
    Record record;
    char *name;
    bool auto_revert, auto_promote, promoted;
    int64_t desired_total, desired_canaries;
    int64_t placed, healthy, unhealthy; /* ever, and not now */
    Ids canaries;
    int64_t progress_deadline_ns;
    int64_t progress_by_ns, clock_offset_ns; /* in steady time; 0 until something is placed, and without a deadline */
} DeploymentGroup;

typedef enum {
    DEPLOYMENT_RUNNING,
    DEPLOYMENT_PAUSED,
    DEPLOYMENT_SUCCESSFUL,
    DEPLOYMENT_FAILED,
    DEPLOYMENT_CANCELLED,
} DeploymentStatus;
extern const char *const deployment_status_names[];

typedef struct {
    Record record;
    Id id;
    char *namespace_name, *job_id;
    int64_t job_version, job_revision, job_create_index;
    VEC(DeploymentGroup *) groups; /* those that have an update block in force */
    uint8_t status;                /* DeploymentStatus */
    char *description;
    int64_t decided_index; /* when its status or a promotion last changed */
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} Deployment;
typedef VEC(Deployment *) Deployments;

extern const Type deployment_type;

/* False for NULL. */
static inline bool deployment_is_active(const Deployment *deployment)
{
    return deployment && deployment->status <= DEPLOYMENT_PAUSED;
}

/* False for NULL. */
static inline bool deployment_awaits_promotion(const DeploymentGroup *group)
{
    return group && group->desired_canaries && !group->promoted;
}

static inline bool group_is_deployed(const Group *group)
{
    return group->update && group->update->max_parallel > 0 && group->count > 0;
}

/* A running one with no groups, and without times and indexes. */
Deployment *deployment_new(Id id, const Job *job);
DeploymentGroup *deployment_add_group(Deployment *deployment, const Group *group);
/* For a deployment that is not shared yet: the group, ready to be changed. NULL if it has none of that name.
 * `near` is about where to look for it. */
DeploymentGroup *deployment_edit_group(Deployment *deployment, const char *name, size_t near);
/* What to say of one that runs. */
const char *deployment_running_text(const Deployment *deployment);
