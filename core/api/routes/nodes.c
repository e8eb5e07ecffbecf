/* Routes for nodes. */
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/listing.h"
#include "api/request/views.h"
#include "server/enrolment.h"

typedef struct {
    Record record;
    uint8_t eligibility;
} EligibilityBody;

typedef struct {
    Record record;
    Drain *drain;
    bool mark_eligible;
    StringMap meta;
} DrainBody;

/* clang-format off */
static const Type drain_body_type = TYPE(DrainBody,
    FIELD(DrainBody, drain, RECORD, 0, "DrainSpec", .type = &drain_type),
    FIELD(DrainBody, mark_eligible, BOOL, 0, "MarkEligible"),
    FIELD(DrainBody, meta, STRING_MAP, 0, "Meta"),
    COMPUTED("NodeID", NULL));

static const Type eligibility_body_type = TYPE(EligibilityBody,
    FIELD(EligibilityBody, eligibility, ENUM, 0, "Eligibility", .flags = FIELD_OPTIONAL, .names = node_eligibility_names),
    COMPUTED("NodeID", NULL));
/* clang-format on */

static Id named_id(const Request *request)
{
    Id id;
    return id_parse(request->argument, &id) ? id : (Id){{0}};
}

static NodeEntry *find_entry(const Request *request)
{
    return state_node_entry(request->state, named_id(request));
}

static Error *no_node(const Request *request)
{
    return error_new(ERROR_NOT_FOUND, "node not found: there is no node %s", request->argument);
}

static Error *list_nodes(Request *request)
{
    bool resources = false, os = false, allocs = false;
    TRY(request_bool(request, "resources", &resources));
    TRY(request_bool(request, "os", &os));
    TRY(request_bool(request, "allocs", &allocs));
    return list_table(request,
                      &(ListOptions){TABLE_NODES, .counts_allocs = allocs,
                                     .extras = {resources ? &node_resources_type : NULL, os ? &node_os_type : NULL}});
}

/* The totals are those of all of the node's work, also of what the caller may not see. */
static void put_allocated(Request *request, const NodeEntry *entry)
{
    JsonWriter *json = &request->json;
    int64_t hidden = 0;
    if (!rights_are_total(request->rights))
        VEC_EACH (alloc, &entry->allocs)
            hidden += alloc_holds_room(alloc) && !rights_show_row(request->rights, TABLE_ALLOCS, alloc);
    json_put_object(json, "Allocated");
    json_put_int(json, "Allocations", entry->usage.allocs);
    json_put_int(json, "HiddenAllocations", hidden);
    json_put_int(json, "CPU", entry->usage.amounts.cpu_mhz);
    json_put_int(json, "MemoryMB", entry->usage.amounts.memory_mb);
    json_put_int(json, "DiskMB", entry->usage.amounts.disk_mb);
    json_put_object(json, "Devices");
    VEC_EACH (device, &entry->node->devices) {
        AUTO_STRINGS Strings ids = {0};
        AUTO_FREE char *model = xasprintf("%s/%s/%s", device->vendor, device->type, device->name);
        node_units_held(entry, device, &ids);
        json_put_array(json, model);
        VEC_EACH (id, &ids)
            json_write_string(json, id);
        json_end_array(json);
    }
    json_end_object(json);
    json_end_object(json);
}

static Error *get_node(Request *request)
{
    const NodeEntry *entry = find_entry(request);
    if (request_waits_for(request, entry ? entry->node_index : request->state->table_index[TABLE_NODES],
                          watched_id(named_id(request))))
        return NULL;
    if (!entry || !entry->node)
        return no_node(request);
    NodeView view = node_view(request->state, entry->node);
    json_begin_object(&request->json);
    record_write_members(&request->json, &node_view_type, &view);
    put_allocated(request, entry);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *list_allocs(Request *request)
{
    const NodeEntry *entry = find_entry(request);
    if (request_waits_for(request, entry ? entry->allocs_index : request->state->table_index[TABLE_ALLOCS],
                          watched_id(named_id(request))))
        return NULL;
    return listing_start(request, &(ListOptions){TABLE_ALLOCS, .rows = entry ? &entry->allocs : &(Allocs){0},
                                                 .every_namespace = true, .full = true});
}

static Error *reply_updated(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    json_begin_object(&request->json);
    /* Only a request for evaluations makes any: other changes of a node wake the scheduler by themselves. */
    const EvaluateNode *evaluated = outcome->row;
    json_put_array(&request->json, "EvalIDs");
    for (size_t at = 0; evaluated && at < evaluated->jobs.count; at++)
        if (state_eval(request->state, evaluated->jobs.items[at]->eval_id))
            json_write_string(&request->json, ID_TEXT(evaluated->jobs.items[at]->eval_id));
    json_end_array(&request->json);
    json_put_int(&request->json, "EvalCreateIndex", id_is_set(outcome->eval_id) ? outcome->index : 0);
    json_put_int(&request->json, "NodeModifyIndex", outcome->index);
    json_put_int(&request->json, "Index", outcome->index);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *update_node(Request *request, NodesAction action)
{
    NodeEntry *entry = find_entry(request);
    if (!entry || !entry->node)
        return no_node(request);
    return request_submit(request, &(UpdateNodes){RECORD_OF(update_nodes_type), {&entry->id, 1, 1}, (uint8_t)action},
                          reply_updated);
}

static Error *set_eligibility(Request *request)
{
    AUTO_RECORD EligibilityBody *body = NULL;
    TRY(request_record(request, &eligibility_body_type, &body));
    if (record_is_unset(body, eligibility))
        return error_new(ERROR_INVALID, "Eligibility: give \"eligible\" or \"ineligible\"");
    return update_node(request, body->eligibility == NODE_ELIGIBLE ? NODES_ELIGIBLE : NODES_INELIGIBLE);
}

static Error *drain_node(Request *request)
{
    AUTO_RECORD DrainBody *body = NULL;
    TRY(request_record(request, &drain_body_type, &body));
    const NodeEntry *entry = find_entry(request);
    if (!entry || !entry->node)
        return no_node(request);
    DrainNode command = {RECORD_OF(drain_node_type), entry->id, body->drain, body->mark_eligible, .meta = body->meta};
    TRY(request_int(request, "check_index", &command.modify_index));
    TRY(drain_node_check(&command, entry->node));
    return request_submit(request, &command, reply_updated);
}

static Error *evaluate_node(Request *request)
{
    const NodeEntry *entry = find_entry(request);
    if (!entry || !entry->node)
        return no_node(request);
    AUTO_RECORD EvaluateNode *command = record_new(&evaluate_node_type);
    AUTO_HASH Hash seen = {0};
    VEC_EACH (alloc, &entry->allocs) {
        JobEntry *job = state_job_of(request->state, alloc);
        if (!job->row || !job->busy || hash_put(&seen, &job, sizeof(void *), job))
            continue;
        if (command->jobs.count == COMMAND_ROWS)
            return error_new(ERROR_CONFLICT, "node %s has work of more than %d jobs; evaluate those that need it",
                             entry->node->name, COMMAND_ROWS);
        EvaluateJob *wanted = records_add_new(&command->jobs, &evaluate_job_type);
        wanted->namespace_name = xstrdup(job->namespace_name);
        wanted->job_id = xstrdup(job->id);
        wanted->eval_id = id_new();
    }
    return request_submit(request, command, reply_updated);
}

static Error *purge_node(Request *request)
{
    return update_node(request, NODES_PURGED);
}

static Error *remove_node(Request *request)
{
    NodeEntry *entry = find_entry(request);
    if (!entry || !entry->node)
        return no_node(request);
    UpdateNodes command = {RECORD_OF(update_nodes_type), {&entry->id, 1, 1}, .action = NODES_PURGED};
    if (!id_parse(text_or_empty(string_map_get(&entry->node->attributes, HOLDER_ATTRIBUTE)), &command.shut_out))
        return error_new(
            ERROR_INVALID,
            "node %s cannot be shut out: it is a server, or its certificate is not from `orch cluster join`",
            entry->node->name);
    return request_submit(request, &command, reply_updated);
}

const Route node_routes[] = {
    {"GET", "/v1/nodes", ON_SERVER, "node:read", ABOUT_CLUSTER, list_nodes},
    {"GET", "/v1/node/*", ON_SERVER, "node:read", ABOUT_CLUSTER, get_node},
    {"GET", "/v1/node/*/allocations", ON_SERVER, "node:read", ABOUT_CLUSTER, list_allocs},
    {"PUT", "/v1/node/*/eligibility", ON_SERVER, "node:write", ABOUT_CLUSTER, set_eligibility},
    {"PUT", "/v1/node/*/drain", ON_SERVER, "node:write", ABOUT_CLUSTER, drain_node},
    {"PUT", "/v1/node/*/evaluate", ON_SERVER, "node:write", ABOUT_CLUSTER, evaluate_node},
    {"PUT", "/v1/node/*/purge", ON_SERVER, "node:write", ABOUT_CLUSTER, purge_node},
    {"PUT", "/v1/node/*/remove", ON_SERVER, "node:write", ABOUT_CLUSTER, remove_node},
    {0},
};
