/* Routes for the work that waits. */
#include "api/request/internal.h"
#include "api/request/long_reply.h"
#include "broker/queue_view.h"
#include "server/server.h"

/* A page is chosen in one turn of the loop. */
enum {
    MOST_PER_PAGE = 100000
};

typedef struct {
    Job *job;       /* a reference */
    QueueItem item; /* its entry is not to be read */
} Row;

typedef struct {
    LongReply reply;
    const Request *request;      /* while the rows are chosen */
    const char *job_id, *reason; /* NULL for any */
    int64_t skipped, to_skip, page_size, clock_offset_ns;
    bool has_more;
    VEC(Row) rows;
    size_t written;
} Listing;

static bool may_list(const Request *request, const char *namespace_name)
{
    return (text_equal(request->namespace_name, "*") || text_equal(request->namespace_name, namespace_name)) &&
           rights_permit(request->rights, request->route->permission, namespace_name, NULL);
}

static bool add_row(void *context, const QueueItem *item)
{
    Listing *listing = context;
    Job *job = job_entry_job(item->job);
    bool is_named =
        !listing->job_id || text_equal(listing->job_id, job->id) || text_equal(listing->job_id, job->parent_id);
    bool has_reason = !listing->reason || text_equal(listing->reason, wait_reason_names[item->reason]);
    if (!is_named || !has_reason || !may_list(listing->request, job->namespace_name) ||
        listing->skipped++ < listing->to_skip)
        return true;
    listing->has_more = (int64_t)listing->rows.count == listing->page_size;
    if (!listing->has_more)
        vec_push(&listing->rows, (Row){record_ref(job), *item});
    return !listing->has_more;
}

static Error *begin_array(LongReply *reply, bool *done)
{
    json_begin_array(&reply->json);
    *done = true;
    return NULL;
}

static void write_shape(JsonWriter *json, const Job *job, const Group *group)
{
    AUTO_QUOTA_USE QuotaUse each = quota_use_of_group(group, 0, false);
    json_put_string(json, "Namespace", job->namespace_name);
    json_put_string(json, "NodePool", job->node_pool);
    json_put_int(json, "Priority", job->priority);
    json_put_int(json, "CPU", each.cpu_mhz);
    json_put_int(json, "Cores", each.cores);
    json_put_int(json, "MemoryMB", each.memory_mb);
    json_put_int(json, "DiskMB", group->disk->size_mb);
    json_put_object(json, "Devices");
    VEC_EACH (device, &each.devices)
        json_put_int(json, device.key, device.value);
    json_end_object(json);
    json_put_int(json, "GangSize", group->gang ? group->count : 0);
}

static bool write_rows(LongReply *reply)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    JsonWriter *json = &reply->json;
    for (; listing->written < listing->rows.count; listing->written++) {
        if (reply->body.size >= BYTES_PER_SLICE)
            return false;
        const Row *row = &listing->rows.items[listing->written];
        const Group *group = row->job->groups.items[row->item.group];
        json_begin_object(json);
        json_put_int(json, "Position", row->item.position);
        json_put_string(json, "JobID", row->job->id);
        json_put_string(json, "ParentID", row->job->parent_id);
        json_put_string(json, "TaskGroup", group->name);
        json_put_string(json, "Type", job_kind_names[row->job->kind]);
        json_put_int(json, "Allocations", row->item.allocs);
        json_put_int(json, "WaitingSince", row->item.since_ns + listing->clock_offset_ns);
        json_put_string(json, "Reason", wait_reason_names[row->item.reason]);
        write_shape(json, row->job, group);
        json_end_object(json);
    }
    json_end_array(json);
    return true;
}

static void listing_free(LongReply *reply)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    VEC_EACH (row, &listing->rows)
        record_unref(row.job);
    vec_free(&listing->rows);
    free(listing);
}

static void try_again(void *request)
{
    request_resume(request);
}

/* Leaves `broker` NULL if the handler is to run again. */
static Error *await_broker(Request *request, Broker **broker)
{
    Broker *leaders = server_broker(request->server);
    if (!leaders)
        return error_new(ERROR_UNAVAILABLE, "only the leader knows the queue; leave out ?stale");
    if (broker_judge_queues(leaders, server_now(request->server).steady_ns))
        *broker = leaders;
    else
        request_suspend(request, try_again, MILLISECOND);
    return NULL;
}

static Error *list_queue(Request *request)
{
    static const LongReplySteps steps = {begin_array, write_rows, listing_free};
    const char *job_id = exchange_query(request->exchange, "job");
    Listing wanted = {.request = request,
                      .job_id = text_or(job_id, NULL),
                      .reason = text_or(exchange_query(request->exchange, "reason"), NULL)};
    Broker *broker = NULL;
    TRY(request_int(request, "per_page", &wanted.page_size));
    TRY(request_int(request, "next_token", &wanted.to_skip));
    if (wanted.page_size < 0 || wanted.to_skip < 0)
        return error_new(ERROR_INVALID, "neither per_page nor next_token may be negative");
    const char *const *reason = wait_reason_names;
    while (wanted.reason && *reason && !text_equal(*reason, wanted.reason))
        reason++;
    if (!*reason)
        return error_new(ERROR_INVALID, "reason: no work waits for \"%s\"; give one such as full or quota",
                         wanted.reason);
    TRY(await_broker(request, &broker));
    if (!broker)
        return NULL;
    Listing *listing = xmemdup(&wanted, sizeof wanted);
    listing->page_size = MIN(wanted.page_size ?: MOST_PER_PAGE, MOST_PER_PAGE);
    listing->clock_offset_ns = state_clock_offset_ns(request->state);
    broker_visit_queue(broker, server_now(request->server).steady_ns, add_row, listing);
    AUTO_FREE char *next = xasprintf("%lld", (long long)listing->skipped - 1);
    if (listing->has_more)
        exchange_set_header(request->exchange, "X-Nomad-NextToken", next);
    request_set_index(request, request->state->index);
    long_reply_start(&listing->reply, &steps, request);
    return NULL;
}

static void write_constraints(JsonWriter *json, const Constraints *constraints)
{
    VEC_EACH (constraint, constraints)
        record_write_json(json, constraint);
}

static void write_demand(JsonWriter *json, const State *state, const QueueDemand *demand)
{
    const Job *job = demand->placement_class->job;
    const Group *group = demand->placement_class->group;
    json_begin_object(json);
    write_shape(json, job, group);
    json_put_array(json, "Datacenters");
    VEC_EACH (name, &job->datacenters)
        json_write_string(json, name);
    json_end_array(json);
    json_put_array(json, "Constraints");
    write_constraints(json, &job->constraints);
    write_constraints(json, &group->constraints);
    VEC_EACH (task, &group->tasks)
        write_constraints(json, &task->constraints);
    json_end_array(json);
    json_put_int(json, "Jobs", demand->jobs);
    json_put_int(json, "Allocations", demand->allocs);
    json_put_int(json, "WaitingSince", demand->since_ns + state_clock_offset_ns(state));
    json_put_string(json, "Reason",
                    wait_reason_names[demand->reason == WAIT_FOR_QUOTA ? WAIT_FOR_ROOM : demand->reason]);
    json_end_object(json);
}

static Error *get_demand(Request *request)
{
    Broker *broker = NULL;
    TRY(await_broker(request, &broker));
    if (!broker)
        return NULL;
    AUTO_VEC QueueDemands demands = broker_demands(broker, server_now(request->server).steady_ns);
    const char *pool = exchange_query(request->exchange, "node_pool");
    JsonWriter *json = &request->json;
    json_begin_object(json);
    for (int never = 0; never <= 1; never++) {
        json_put_array(json, never ? "NeverFits" : "Waiting");
        VEC_EACH (demand, &demands) {
            const Job *job = demand.placement_class->job;
            if ((demand.reason == WAIT_FOR_EVER) == never && may_list(request, job->namespace_name) &&
                pool_counts_in(job->node_pool, text_is_empty(pool) ? NULL : pool))
                write_demand(json, request->state, &demand);
        }
        json_end_array(json);
    }
    json_end_object(json);
    return request_reply_json(request);
}

const Route queue_routes[] = {
    {"GET", "/v1/queue", ON_SERVER, "list-jobs", ABOUT_NAMESPACE, list_queue},
    {"GET", "/v1/queue/demand", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_demand},
    {0},
};
