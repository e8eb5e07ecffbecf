/* Routes that read the policies of an outside autoscaler. */
#include "state/scaling.h"

#include "api/request/long_reply.h"
#include "api/routes/jobs.h"
#include "base/loop/deferred_free.h"

static void put_stub(JsonWriter *json, const ScalingPolicy *policy)
{
    json_put_string(json, "ID", ID_TEXT(policy->id));
    json_put_string(json, "Namespace", policy->job->namespace_name);
    json_put_string(json, "Type", policy->group->scaling->type);
    json_put_bool(json, "Enabled", scaling_policy_is_enabled(policy));
    json_put_object(json, "Target");
    json_put_string(json, "Namespace", policy->job->namespace_name);
    json_put_string(json, "Job", policy->job->id);
    json_put_string(json, "Group", policy->group->name);
    json_end_object(json);
    json_put_int(json, "CreateIndex", policy->job->create_index);
    json_put_int(json, "ModifyIndex", policy->modify_index);
}

typedef struct {
    LongReply reply;
    const Rights *rights;
    const char *namespace_name, *job_id, *type, *prefix; /* from the query, which lasts as long as the exchange */
    Tree policies;
    TreeCursor cursor;
    const ScalingPolicy *next;
} PolicyList;

static bool is_wanted(const PolicyList *list, const ScalingPolicy *policy)
{
    const Job *job = policy->job;
    return (text_equal(list->namespace_name, "*") || text_equal(list->namespace_name, job->namespace_name)) &&
           (text_is_empty(list->job_id) || text_equal(list->job_id, job->id)) &&
           text_after(policy->group->scaling->type, list->type) && text_after(ID_TEXT(policy->id), list->prefix) &&
           rights_permit(list->rights, LIST_SCALING_POLICIES, job->namespace_name, NULL);
}

static Error *begin_list(LongReply *reply, bool *done)
{
    json_begin_array(&reply->json);
    *done = true;
    return NULL;
}

static bool write_some(LongReply *reply)
{
    PolicyList *list = CONTAINER_OF(reply, PolicyList, reply);
    for (int effort = 0; list->next; list->next = tree_next(&list->cursor)) {
        if (++effort > ROWS_PER_SLICE || reply->body.size >= BYTES_PER_SLICE)
            return false;
        if (!is_wanted(list, list->next))
            continue;
        json_begin_object(&reply->json);
        put_stub(&reply->json, list->next);
        json_end_object(&reply->json);
    }
    json_end_array(&reply->json);
    return true;
}

static void list_free(LongReply *reply)
{
    AUTO_FREE PolicyList *list = CONTAINER_OF(reply, PolicyList, reply);
    record_unref(list->rights);
    tree_free_later(reply->loop, &list->policies);
}

static Error *list_policies(Request *request)
{
    static const LongReplySteps steps = {begin_list, write_some, list_free};
    if (request_waits(request, request->state->scaling_index, TABLE_BIT(TABLE_JOBS)))
        return NULL;
    PolicyList *list = NEW(PolicyList);
    *list = (PolicyList){.rights = record_ref(request->rights),
                         .namespace_name = request->namespace_name,
                         .job_id = exchange_query(request->exchange, "job"),
                         .type = text_or_empty(exchange_query(request->exchange, "type")),
                         .prefix = text_or_empty(exchange_query(request->exchange, "prefix")),
                         .policies = tree_pin(&request->state->scaling_policies)};
    list->next = tree_seek(&list->policies, NULL, &list->cursor);
    long_reply_start(&list->reply, &steps, request);
    return NULL;
}

static Error *get_policy(Request *request)
{
    Id id;
    const ScalingPolicy *policy = id_parse(request->argument, &id) ? state_scaling_policy(request->state, id) : NULL;
    TRY(rights_demand(request->rights, request->route->permission, policy ? policy->job->namespace_name : NULL, NULL));
    if (policy ? request_waits_for(request, policy->modify_index,
                                   watched_name(WATCHED_JOB, policy->job->namespace_name, policy->job->id))
               : request_waits(request, request->state->scaling_index, TABLE_BIT(TABLE_JOBS)))
        return NULL;
    if (!policy)
        return error_new(ERROR_NOT_FOUND, "policy not found: there is no scaling policy %s", request->argument);
    JsonWriter *json = &request->json;
    json_begin_object(json);
    put_stub(json, policy);
    json_put_int(json, "Min", policy->group->scaling->min);
    json_put_int(json, "Max", policy->group->scaling->max);
    json_write_key(json, "Policy");
    value_write_json(json, policy->group->scaling->policy);
    json_end_object(json);
    return request_reply_json(request);
}

const Route scaling_routes[] = {
    {"GET", "/v1/scaling/policies", ON_SERVER, "list-scaling-policies|read-job", ABOUT_NAMESPACE, list_policies},
    {"GET", "/v1/scaling/policy/*", ON_SERVER, "read-scaling-policy|read-job", ABOUT_CLUSTER, get_policy},
    {0},
};
