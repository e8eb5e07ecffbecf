/* Routes for deployments, and for marking a version of a job as stable. */
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/listing.h"
#include "api/routes/jobs.h"

/* Each route takes only some of these. */
typedef struct {
    Record record;
    bool all, pause;
    Strings groups;
    Ids healthy, unhealthy;
} SteerBody;

typedef struct {
    Record record;
    int64_t version;
    bool stable;
} StableBody;

/* clang-format off */
static const Type fail_body_type = TYPE(SteerBody,
    COMPUTED("DeploymentID", NULL));

static const Type pause_body_type = TYPE(SteerBody,
    FIELD(SteerBody, pause, BOOL, 0, "Pause"),
    COMPUTED("DeploymentID", NULL));

static const Type promote_body_type = TYPE(SteerBody,
    FIELD(SteerBody, all, BOOL, 0, "All"),
    FIELD(SteerBody, groups, STRINGS, 0, "Groups"),
    COMPUTED("PromotedAt", NULL),
    COMPUTED("DeploymentID", NULL));

static const Type health_body_type = TYPE(SteerBody,
    FIELD(SteerBody, healthy, IDS, 0, "HealthyAllocationIDs"),
    FIELD(SteerBody, unhealthy, IDS, 0, "UnhealthyAllocationIDs"),
    COMPUTED("DeploymentID", NULL));

static const Type stable_body_type = TYPE(StableBody,
    FIELD(StableBody, version, INT, 0, "JobVersion"),
    FIELD(StableBody, stable, BOOL, 0, "Stable"),
    COMPUTED("JobID", NULL));
/* clang-format on */

static const Deployment *find_deployment(const Request *request)
{
    Id id;
    return id_parse(request->argument, &id) ? state_deployment(request->state, id) : NULL;
}

static Error *no_deployment(const Request *request)
{
    return error_new(ERROR_NOT_FOUND, "deployment not found: there is no deployment %s", request->argument);
}

static Error *list_deployments(Request *request)
{
    return list_table(request, &(ListOptions){.table = TABLE_DEPLOYMENTS});
}

static Error *get_deployment(Request *request)
{
    const Deployment *deployment = find_deployment(request);
    if (deployment ? request_waits_for(request, deployment->modify_index, watched_id(deployment->id))
                   : request_waits_for_entry(request, NULL, TABLE_DEPLOYMENTS))
        return NULL;
    return deployment ? request_reply_record(request, deployment) : no_deployment(request);
}

static Error *list_allocs(Request *request)
{
    const Deployment *deployment = find_deployment(request);
    const JobEntry *entry =
        deployment ? state_job_entry(request->state, deployment->namespace_name, deployment->job_id) : NULL;
    if (request_waits_for_entry(request, entry, TABLE_DEPLOYMENTS))
        return NULL;
    AUTO_VEC Allocs allocs = {0};
    for (size_t at = 0; entry && at < entry->allocs.count; at++)
        if (entry->allocs.items[at]->deployed && entry->allocs.items[at]->job_revision == deployment->job_revision)
            vec_push(&allocs, entry->allocs.items[at]);
    return listing_start(request, &(ListOptions){TABLE_ALLOCS, .rows = &allocs, .every_namespace = true});
}

static bool is_of_present_job(const Deployment *deployment, const JobEntry *entry)
{
    return !entry->row || deployment->job_create_index == job_entry_job(entry)->create_index;
}

static Error *get_latest(Request *request)
{
    if (request_waits_for_job(request))
        return NULL;
    const JobEntry *entry = state_job_entry(request->state, request->namespace_name, request->argument);
    const Deployment *latest = entry ? entry->deployment : NULL;
    return request_reply_record(request, latest && is_of_present_job(latest, entry) ? latest : NULL);
}

static Error *list_of_job(Request *request)
{
    bool all = false;
    TRY(request_bool(request, "all", &all));
    if (request_waits_for_job(request))
        return NULL;
    const JobEntry *entry = state_job_entry(request->state, request->namespace_name, request->argument);
    AUTO_VEC Deployments deployments = {0};
    for (size_t at = 0; entry && at < entry->deployments.count; at++)
        if (all || is_of_present_job(entry->deployments.items[at], entry))
            vec_push(&deployments, entry->deployments.items[at]);
    return listing_start(request, &(ListOptions){TABLE_DEPLOYMENTS, .rows = &deployments, .newest_first = true});
}

static Error *reply_steered(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_string(json, "EvalID", ID_TEXT(outcome->eval_id));
    json_put_int(json, "EvalCreateIndex", outcome->index);
    json_put_int(json, "DeploymentModifyIndex", outcome->index);
    json_write_key(json, "RevertedJobVersion");
    if (outcome->row)
        json_write_int(json, ((const Job *)outcome->row)->version);
    else
        json_write_null(json);
    json_put_int(json, "Index", outcome->index);
    json_end_object(json);
    return request_reply_json(request);
}

static Error *steer(Request *request, const Type *body_type, Steering action)
{
    AUTO_RECORD SteerBody *body = NULL;
    TRY(request_record(request, body_type, &body));
    const Deployment *deployment = find_deployment(request);
    if (!deployment)
        return no_deployment(request);
    size_t judged = body->healthy.count + body->unhealthy.count;
    if (action == STEER_PROMOTE && !body->all && !body->groups.count)
        return error_new(ERROR_INVALID, "give \"All\": true, or the \"Groups\" to promote");
    if (action == STEER_JUDGE && (!judged || judged > COMMAND_ROWS))
        return error_new(ERROR_INVALID, "give from 1 to %d HealthyAllocationIDs and UnhealthyAllocationIDs",
                         COMMAND_ROWS);
    SteerDeployment command = {
        RECORD_OF(steer_deployment_type),
        .id = deployment->id,
        .action = (uint8_t)(action == STEER_PAUSE && !body->pause ? STEER_RESUME : action),
        .groups = body->all ? (Strings){0} : body->groups,
        .healthy = body->healthy,
        .unhealthy = body->unhealthy,
        .eval_id = id_new(),
    };
    return request_submit(request, &command, reply_steered);
}

static Error *fail(Request *request)
{
    return steer(request, &fail_body_type, STEER_FAIL);
}

static Error *pause_or_resume(Request *request)
{
    return steer(request, &pause_body_type, STEER_PAUSE);
}

static Error *promote(Request *request)
{
    return steer(request, &promote_body_type, STEER_PROMOTE);
}

static Error *judge(Request *request)
{
    return steer(request, &health_body_type, STEER_JUDGE);
}

static Error *mark_stable(Request *request)
{
    AUTO_RECORD StableBody *body = NULL;
    TRY(request_record(request, &stable_body_type, &body));
    /* An automatic revert goes to a stable version without asking anyone. */
    const JobEntry *entry = state_job_entry(request->state, request->namespace_name, request->argument);
    const Job *present = job_entry_job(entry);
    const JobVersion *version = present ? job_row_version(entry->row, body->version) : NULL;
    if (body->stable && version && version->job != present) {
        TRY(request_review(request, version->job, ORCH_ACTION_REVERT));
        if (request_awaits_review(request))
            return NULL;
    }
    MarkStable command = {RECORD_OF(mark_stable_type), (char *)request->namespace_name, request->argument,
                          body->version, body->stable};
    return request_submit(request, &command, reply_with_eval);
}

const Route deployment_routes[] = {
    {"GET", "/v1/deployments", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_deployments},
    {"GET", "/v1/deployment/*", ON_SERVER, "read-job", ABOUT_DEPLOYMENT, get_deployment},
    {"GET", "/v1/deployment/allocations/*", ON_SERVER, "read-job", ABOUT_DEPLOYMENT, list_allocs},
    {"PUT", "/v1/deployment/fail/*", ON_SERVER, "submit-job|fail-deployment", ABOUT_DEPLOYMENT, fail},
    {"PUT", "/v1/deployment/pause/*", ON_SERVER, "submit-job|pause-deployment", ABOUT_DEPLOYMENT, pause_or_resume},
    {"PUT", "/v1/deployment/promote/*", ON_SERVER, "submit-job|promote-deployment", ABOUT_DEPLOYMENT, promote},
    {"PUT", "/v1/deployment/allocation-health/*", ON_SERVER, "submit-job|set-alloc-health-deployment", ABOUT_DEPLOYMENT,
     judge},
    {"GET", "/v1/job/*/deployment", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_latest},
    {"GET", "/v1/job/*/deployments", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_of_job},
    {"PUT", "/v1/job/*/stable", ON_SERVER, "submit-job|stable-job", ABOUT_NAMESPACE, mark_stable},
    {0},
};
