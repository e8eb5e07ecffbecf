/* Routes about the cluster as a whole: its region, its scheduler and its garbage. */
#include "api/request/body.h"
#include "api/request/route.h"
#include "server/server.h"

static Error *get_scheduler(Request *request)
{
    if (request_waits(request, request->state->table_index[TABLE_CLUSTER], TABLE_BIT(TABLE_CLUSTER)))
        return NULL;
    json_begin_object(&request->json);
    json_write_key(&request->json, "SchedulerConfig");
    record_write_json(&request->json, state_cluster(request->state)->scheduler);
    json_put_int(&request->json, "Index", request->state->table_index[TABLE_CLUSTER]);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *reply_scheduler_set(Request *request, Outcome *outcome)
{
    if (outcome->refusal && outcome->refusal->code != ERROR_CONFLICT)
        return TAKE(outcome->refusal);
    json_begin_object(&request->json);
    json_put_bool(&request->json, "Updated", !outcome->refusal);
    json_put_int(&request->json, "Index", outcome->index);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *set_scheduler(Request *request)
{
    AUTO_RECORD SchedulerSettings *settings = NULL;
    TRY(request_record(request, &scheduler_settings_type, &settings));
    if (!settings->preemption)
        settings->preemption = record_new(&preemption_type);
    EditRow command = {RECORD_OF(edit_row_type), .scheduler = settings};
    TRY(request_int(request, "cas", &command.index));
    command.check_index = command.index > 0;
    return request_submit(request, &command, reply_scheduler_set);
}

static Error *collect_garbage(Request *request)
{
    server_collect_now(request->server, exchange_conclude, request_take(request));
    return NULL;
}

/* Summaries are derived from the allocations as they change, so there is never anything to fix. */
static Error *reconcile_summaries(Request *request)
{
    return request_reply_empty(request);
}

static Error *list_regions(Request *request)
{
    json_begin_array(&request->json);
    json_write_string(&request->json, request->config->region);
    json_end_array(&request->json);
    return request_reply_json(request);
}

const Route operator_routes[] = {
    {"GET", "/v1/operator/scheduler/configuration", ON_SERVER, "operator:read", ABOUT_CLUSTER, get_scheduler},
    {"PUT", "/v1/operator/scheduler/configuration", ON_SERVER, "operator:write", ABOUT_CLUSTER, set_scheduler},
    {"PUT", "/v1/system/gc", ON_SERVER, "management", ABOUT_CLUSTER, collect_garbage},
    {"PUT", "/v1/system/reconcile/summaries", ON_SERVER, "management", ABOUT_CLUSTER, reconcile_summaries},
    {"GET", "/v1/regions", ON_ANY_SERVER, "", ABOUT_CLUSTER, list_regions},
    {0},
};
