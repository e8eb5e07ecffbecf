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

static Error *read_need(Request *request)
{
    AUTO_RECORD JobBody *body = NULL;
    AUTO_STRINGS Strings unknown = {0};
    size_t size;
    const char *text = exchange_body(request->exchange, &size);
    TRY(body_decode(text, size, &job_body_type, &unknown, &body));
    request->need = body->job ? record_version_need(body->job) : (VersionNeed){.version = FIRST_CLUSTER_VERSION};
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
    if (need.version <= MAX(known, FIRST_CLUSTER_VERSION))
        return NULL;
    *must_wait = !known;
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
