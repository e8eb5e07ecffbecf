/* Routes that find which allocations of a service should move, and that move them. */
#include "api/request/body.h"
#include "api/request/long_reply.h"
#include "api/routes/dry_run.h"
#include "api/routes/jobs.h"
#include "scheduler/rebalance.h"
#include "state/movable.h"

typedef struct {
    LongReply reply;
    DryRun dry;
    Rebalancer *rebalancer;
    const Rebalancing *result; /* once it is whole */
} Search;

static Error *search_slice(LongReply *reply, bool *done)
{
    Search *search = CONTAINER_OF(reply, Search, reply);
    search->result = rebalance_some(search->rebalancer);
    *done = search->result;
    if (*done)
        dry_run_end_turn(&search->dry);
    return NULL;
}

static bool put_moves(LongReply *reply)
{
    const Rebalancing *result = CONTAINER_OF(reply, Search, reply)->result;
    JsonWriter *json = &reply->json;
    json_begin_object(json);
    json_put_array(json, "Moves");
    VEC_EACH (move, &result->moves) {
        json_begin_object(json);
        json_put_string(json, "AllocID", ID_TEXT(move.alloc->id));
        json_put_string(json, "TaskGroup", alloc_group(move.alloc)->name);
        json_put_string(json, "FromNodeID", ID_TEXT(move.from->id));
        json_put_string(json, "FromNodeName", move.from->node->name);
        json_put_string(json, "ToNodeID", ID_TEXT(move.to->id));
        json_put_string(json, "ToNodeName", move.to->node->name);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_bool(json, "HasMore", result->has_more);
    json_put_object(json, "Skipped");
    VEC_EACH (group, &result->skipped)
        json_put_string(json, group.key, group.value);
    json_end_object(json);
    json_end_object(json);
    if (json->pretty)
        buf_add_char(&reply->body, '\n');
    return true;
}

static void search_free(LongReply *reply)
{
    Search *search = CONTAINER_OF(reply, Search, reply);
    rebalancer_free(search->rebalancer);
    dry_run_free(&search->dry);
    free(search);
}

static Error *find_moves(Request *request)
{
    static const LongReplySteps steps = {search_slice, put_moves, search_free};
    bool waits;
    TRY(dry_run_await_turn(request, &waits));
    if (waits)
        return NULL;
    JobEntry *entry;
    TRY(state_need_job(request->state, request->namespace_name, request->argument, &entry));
    TRY(job_entry_check_movable(entry));
    Search *search = NEW(Search);
    DryRun *dry = &search->dry;
    dry_run_begin(dry, request, entry->namespace_name, entry->id);
    search->rebalancer = rebalancer_new(pass_new(&dry->plan_context, dry->entry, dry->entry->row, NULL));
    request_set_index(request, request->state->index);
    long_reply_start(&search->reply, &steps, request);
    return NULL;
}

static Error *list_pending(Request *request)
{
    JobEntry *entry;
    if (request_waits_for_job(request))
        return NULL;
    TRY(request_job(request, &entry));
    json_begin_array(&request->json);
    VEC_EACH (id, &entry->row->rebalanced) {
        const Alloc *alloc = state_alloc(request->state, id);
        if (alloc && alloc_is_live(alloc))
            json_write_string(&request->json, ID_TEXT(id));
    }
    json_end_array(&request->json);
    return request_reply_json(request);
}

typedef struct {
    Record record;
    Ids alloc_ids;
} RebalanceBody;

static const Type rebalance_body_type = TYPE(RebalanceBody, FIELD(RebalanceBody, alloc_ids, IDS, 0, "AllocIDs"));

static Error *move_allocs(Request *request)
{
    AUTO_RECORD RebalanceBody *body = NULL;
    TRY(request_check_one_namespace(request));
    TRY(request_record(request, &rebalance_body_type, &body));
    RebalanceJob command = {RECORD_OF(rebalance_job_type), (char *)request->namespace_name, request->argument,
                            body->alloc_ids, id_new()};
    return request_submit(request, &command, reply_with_eval);
}

const Route job_rebalance_routes[] = {
    {"GET", "/v1/job/*/rebalance", ON_SERVER, "read-job", ABOUT_NAMESPACE, find_moves},
    {"GET", "/v1/job/*/rebalance/pending", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_pending},
    {"PUT", "/v1/job/*/rebalance", ON_SERVER, "submit-job|alloc-lifecycle", ABOUT_NAMESPACE, move_allocs},
    {0},
};
