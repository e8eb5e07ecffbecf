/* A deployment's field tables. */
#include "model/cluster/deployment.h"

#include "model/record/record_index.h"
#include "model/record/record_json.h"

const char *const deployment_status_names[] = {"running", "paused", "successful", "failed", "cancelled", NULL};

static void write_progress_by(JsonWriter *json, const void *record)
{
    const DeploymentGroup *group = record;
    json_write_steady_time(json, group->progress_by_ns, group->clock_offset_ns);
}

/* clang-format off */
static const Type deployment_group_type = TYPE(DeploymentGroup,
    FIELD(DeploymentGroup, name, STRING, 1, NULL),
    FIELD(DeploymentGroup, auto_revert, BOOL, 2, "AutoRevert"),
    FIELD(DeploymentGroup, auto_promote, BOOL, 3, "AutoPromote"),
    FIELD(DeploymentGroup, promoted, BOOL, 4, "Promoted"),
    FIELD(DeploymentGroup, desired_total, INT, 5, "DesiredTotal"),
    FIELD(DeploymentGroup, desired_canaries, INT, 6, "DesiredCanaries"),
    FIELD(DeploymentGroup, placed, INT, 7, "PlacedAllocs"),
    FIELD(DeploymentGroup, healthy, INT, 8, "HealthyAllocs"),
    FIELD(DeploymentGroup, unhealthy, INT, 9, "UnhealthyAllocs"),
    FIELD(DeploymentGroup, canaries, IDS, 10, "PlacedCanaries"),
    FIELD(DeploymentGroup, progress_deadline_ns, DURATION, 11, "ProgressDeadline"),
    FIELD(DeploymentGroup, progress_by_ns, TIME, 12, NULL),
    FIELD(DeploymentGroup, clock_offset_ns, INT, 13, NULL, .since = 2),
    COMPUTED("RequireProgressBy", write_progress_by));

const Type deployment_type = TYPE(Deployment,
    FIELD(Deployment, id, ID, 1, "ID", .flags = FIELD_REQUIRED),
    FIELD(Deployment, namespace_name, STRING, 2, "Namespace", .flags = FIELD_REQUIRED),
    FIELD(Deployment, job_id, STRING, 3, "JobID", .flags = FIELD_REQUIRED),
    FIELD(Deployment, job_version, INT, 4, "JobVersion"),
    FIELD(Deployment, job_revision, INT, 5, "JobModifyIndex"),
    FIELD(Deployment, job_revision, INT, 0, "JobSpecModifyIndex"),
    FIELD(Deployment, job_create_index, INT, 6, "JobCreateIndex"),
    FIELD(Deployment, groups, MAP, 7, "TaskGroups", .type = &deployment_group_type),
    FIELD(Deployment, status, ENUM, 8, "Status", .names = deployment_status_names),
    FIELD(Deployment, description, STRING, 9, "StatusDescription"),
    FIELD(Deployment, decided_index, INT, 10, NULL),
    FIELD(Deployment, create_time_ns, INT, 11, "CreateTime"),
    FIELD(Deployment, modify_time_ns, INT, 12, "ModifyTime"),
    FIELD(Deployment, create_index, INT, 13, "CreateIndex"),
    FIELD(Deployment, modify_index, INT, 14, "ModifyIndex"));
/* clang-format on */

Deployment *deployment_new(Id id, const Job *job)
{
    Deployment *deployment = record_new(&deployment_type);
    deployment->id = id;
    deployment->namespace_name = xstrdup(job->namespace_name);
    deployment->job_id = xstrdup(job->id);
    deployment->job_version = job->version;
    deployment->job_revision = job->revision;
    deployment->job_create_index = job->create_index;
    return deployment;
}

DeploymentGroup *deployment_add_group(Deployment *deployment, const Group *group)
{
    DeploymentGroup *added = records_add_new(&deployment->groups, &deployment_group_type);
    added->name = xstrdup(group->name);
    added->auto_revert = group->update->auto_revert;
    added->auto_promote = group->update->auto_promote;
    added->progress_deadline_ns = group->update->progress_deadline_ns;
    return added;
}

DeploymentGroup *deployment_edit_group(Deployment *deployment, const char *name, size_t near)
{
    int64_t at = records_position_near(&deployment->groups, name, near);
    if (at < 0)
        return NULL;
    DeploymentGroup **group = &deployment->groups.items[at];
    if ((*group)->record.references > 1)
        record_replace(group, record_clone(*group));
    return *group;
}

const char *deployment_running_text(const Deployment *deployment)
{
    bool waits = false, by_hand = false;
    VEC_EACH (group, &deployment->groups) {
        waits = waits || deployment_awaits_promotion(group);
        by_hand = by_hand || (deployment_awaits_promotion(group) && !group->auto_promote);
    }
    return by_hand ? "Deployment is running, and its canaries require manual promotion"
           : waits ? "Deployment is running, and its canaries are promoted once they are healthy"
                   : "Deployment is running";
}
