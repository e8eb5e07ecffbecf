/* Routes for allocations and evaluations. */
#include "api/request/job_reply.h"
#include "api/request/listing.h"
#include "api/request/views.h"
#include "api/routes/jobs.h"

static Id named_id(const Request *request)
{
    Id id;
    return id_parse(request->argument, &id) ? id : (Id){{0}};
}

static Error *list_allocs(Request *request)
{
    bool resources = false;
    TRY(request_bool(request, "resources", &resources));
    return list_table(request, &(ListOptions){TABLE_ALLOCS, .extras = {resources ? &alloc_resources_type : NULL}});
}

static Error *no_alloc(const Request *request)
{
    return error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation %s", request->argument);
}

typedef struct {
    JobReply reply;
    const Alloc *alloc;
    AllocView view; /* with a reference to its node */
} AllocReply;

static void write_alloc(const JobReply *reply, JsonWriter *json)
{
    record_write_json(json, &CONTAINER_OF(reply, const AllocReply, reply)->view);
}

static void alloc_reply_free(JobReply *reply)
{
    AllocReply *made = CONTAINER_OF(reply, AllocReply, reply);
    record_unref(made->view.node);
    record_unref(made->alloc);
    free(made);
}

static Error *get_alloc(Request *request)
{
    const Alloc *alloc = state_alloc(request->state, named_id(request));
    if (request_waits_for(request, alloc ? alloc->modify_index : request->state->table_index[TABLE_ALLOCS],
                          watched_id(named_id(request))))
        return NULL;
    if (!alloc)
        return no_alloc(request);
    AllocReply *made = NEW(AllocReply);
    *made = (AllocReply){
        {.write = write_alloc, .free = alloc_reply_free}, record_ref(alloc), alloc_view(request->state, alloc)};
    record_ref(made->view.node);
    return request_reply_jobs(request, &made->reply, alloc->job);
}

static Error *stop_alloc(Request *request)
{
    StopAlloc command = {RECORD_OF(stop_alloc_type), named_id(request), .eval_id = id_new()};
    TRY(request_bool(request, "no_shutdown_delay", &command.no_shutdown_delay));
    return state_alloc(request->state, command.alloc_id) ? request_submit(request, &command, reply_with_eval)
                                                         : no_alloc(request);
}

static bool has_status(const void *eval, const char *status)
{
    return text_equal(eval_status_names[((const Eval *)eval)->status], status);
}

static bool is_of_job(const void *eval, const char *job_id)
{
    return text_equal(((const Eval *)eval)->job_id, job_id);
}

/* The key is "STATUS JOB", and a job's id has no space. */
static bool has_status_and_job(const void *eval, const char *key)
{
    const char *job_id = text_after(text_after(key, eval_status_names[((const Eval *)eval)->status]), " ");
    return job_id && is_of_job(eval, job_id);
}

static Error *list_evals(Request *request)
{
    const char *job_id = exchange_query(request->exchange, "job"),
               *status = exchange_query(request->exchange, "status");
    AUTO_FREE char *both = xasprintf("%s %s", text_or_empty(status), text_or_empty(job_id));
    ListOptions options = {TABLE_EVALS, .key = text_is_empty(status) ? job_id : text_is_empty(job_id) ? status : both};
    if (!text_is_empty(options.key))
        options.wanted = options.key == both ? has_status_and_job : options.key == status ? has_status : is_of_job;
    return list_table(request, &options);
}

static Error *count_evals(Request *request)
{
    return list_table(request, &(ListOptions){TABLE_EVALS, .only_counts = true});
}

static Error *no_eval(const Request *request)
{
    return error_new(ERROR_NOT_FOUND, "eval not found: there is no evaluation %s", request->argument);
}

static Error *get_eval(Request *request)
{
    bool related = false;
    TRY(request_bool(request, "related", &related));
    const Eval *eval = state_eval(request->state, named_id(request));
    if (request_waits_for(request, eval ? eval->modify_index : request->state->table_index[TABLE_EVALS],
                          watched_id(named_id(request))))
        return NULL;
    if (!eval)
        return no_eval(request);
    JsonWriter *json = &request->json;
    json_begin_object(json);
    record_write_members(json, &eval_type, eval);
    if (related) {
        const Eval *others[] = {state_eval(request->state, eval->previous), state_eval(request->state, eval->blocked)};
        json_put_array(json, "RelatedEvals");
        for (size_t at = 0; at < COUNT_OF(others); at++)
            if (others[at])
                record_write_json(json, others[at]);
        json_end_array(json);
    }
    json_end_object(json);
    return request_reply_json(request);
}

static Error *list_eval_allocs(Request *request)
{
    const Eval *eval = state_eval(request->state, named_id(request));
    const JobEntry *entry = eval ? state_job_entry(request->state, eval->namespace_name, eval->job_id) : NULL;
    if (request_waits_for_entry(request, entry, TABLE_EVALS))
        return NULL;
    AUTO_VEC Allocs allocs = {0};
    for (size_t at = 0; entry && at < entry->allocs.count; at++)
        if (id_equal(entry->allocs.items[at]->eval_id, eval->id))
            vec_push(&allocs, entry->allocs.items[at]);
    return listing_start(request, &(ListOptions){TABLE_ALLOCS, .rows = &allocs, .every_namespace = true});
}

const Route alloc_routes[] = {
    {"GET", "/v1/allocations", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_allocs},
    {"GET", "/v1/allocation/*", ON_SERVER, "read-job", ABOUT_ALLOC, get_alloc},
    {"PUT", "/v1/allocation/*/stop", ON_SERVER, "alloc-lifecycle", ABOUT_ALLOC, stop_alloc},
    {"GET", "/v1/evaluations", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_evals},
    {"GET", "/v1/evaluations/count", ON_SERVER, "read-job", ABOUT_NAMESPACE, count_evals},
    {"GET", "/v1/evaluation/*", ON_SERVER, "read-job", ABOUT_EVAL, get_eval},
    {"GET", "/v1/evaluation/*/allocations", ON_SERVER, "read-job", ABOUT_EVAL, list_eval_allocs},
    {0},
};
