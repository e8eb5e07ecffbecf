/* Keeps a job from a leader of an older release, which would drop the keys that it does not know and run the rest. */
#include <inttypes.h>

#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "client/client.h"

typedef struct {
    Record record;
    Job *job;
} JobBody;

static const Type job_body_type = TYPE(JobBody, FIELD(JobBody, job, RECORD, 0, "Job", .type = &job_type));

static bool carries_job(const Route *route)
{
    static const char *const paths[] = {"/v1/jobs", "/v1/job/*", "/v1/job/*/plan", "/v1/validate/job"};
    for (size_t at = 0; at < COUNT_OF(paths); at++)
        if (text_equal(route->path, paths[at]))
            return text_equal(route->method, "PUT");
    return false;
}

/* The version that the leader is sure to know, or 0 if this agent has not heard yet. */
static int64_t leader_version(const Request *request)
{
    if (!request->server)
        return client_leader_version(request->client);
    const Cluster *cluster = state_cluster(request->state);
    return cluster ? cluster->version : 0;
}

typedef struct {
    BodyCheck check;
    VersionNeed need;
} NeedCheck;

static void find_need(BodyCheck *check, void *record, const Strings *unknown)
{
    (void)unknown;
    AUTO_RECORD Job *job = TAKE(((JobBody *)record)->job);
    CONTAINER_OF(check, NeedCheck, check)->need =
        job ? record_version_need(job) : (VersionNeed){.version = FIRST_CLUSTER_VERSION};
}

static void need_check_free(BodyCheck *check)
{
    free(CONTAINER_OF(check, NeedCheck, check));
}

/* Leaves the need unset while a worker reads a large body. */
static Error *read_need(Request *request)
{
    AUTO_RECORD JobBody *body = NULL;
    NeedCheck *made = xmemdup(&(NeedCheck){.check = {find_need, need_check_free}}, sizeof *made);
    AUTO_BODY_CHECK BodyCheck *check = &made->check;
    TRY(request_poll_large_record(request, &job_body_type, &check, &body));
    if (body)
        request->need = CONTAINER_OF(check, NeedCheck, check)->need;
    return NULL;
}

Error *request_check_leader_version(Request *request, bool *must_wait)
{
    int64_t known = leader_version(request);
    if (known >= CLUSTER_VERSION || !carries_job(request->route))
        return NULL;
    if (!request->need.version)
        TRY(read_need(request));
    VersionNeed need = request->need;
    if (need.version && need.version <= MAX(known, FIRST_CLUSTER_VERSION))
        return NULL;
    *must_wait = !known || !need.version;
    if (*must_wait)
        return NULL;
    if (!request->server)
        return error_new(ERROR_CONFLICT,
                         "%s needs cluster version %" PRId64 ", and the leader at %s knows only %" PRId64
                         "; first upgrade every server",
                         version_need_name(need), need.version, client_servers(request->client)->items[0], known);
    /* The servers' names are only for a caller who may submit jobs. */
    Authorizer *authorizer = authorizer_applies(request) ? request->api->authorizer : NULL;
    TRY(authorizer ? authorizer_record(authorizer, request, authorizer_admit(authorizer, request)) : NULL);
    return cluster_check_version(state_cluster(request->state), need);
}
