/* Turns a job from a request into one that may be logged. */
#include "api/request/access.h"
#include "api/routes/jobs.h"
#include "lang/template/template.h"
#include "model/cluster/container_rules.h"
#include "model/job/job_validate.h"
#include "model/record/record_size.h"
#include "plugin/host/schema.h"
#include "server/holders.h"

enum {
    LONGEST_JOB_ID = 2048
};

/* The checks that need no state, which a worker makes of a large job. It holds copies of what they need. */
typedef struct {
    BodyCheck check;
    char *asked_namespace, *region, *id_in_path;
    int64_t default_priority;
    JobLimits limits;
    bool only_validates;

    bool lacks_priority, lacks_pool; /* its namespace has a say in those */
    Error *misplaced, *invalid, *bad_template;
    Strings warnings, template_warnings;
    VariableReads reads;
} JobCheck;

static Error *settle_place(const JobCheck *check, Job *job)
{
    /* As for Nomad's clients, the query's namespace wins over the job's own. */
    if (!text_is_empty(check->asked_namespace) && !text_equal(check->asked_namespace, "*"))
        text_set(&job->namespace_name, check->asked_namespace);
    if (text_is_empty(job->region) || text_equal(job->region, "global"))
        text_set(&job->region, check->region);
    if (!text_equal(job->region, check->region))
        return error_new(ERROR_INVALID, "region: this cluster is \"%s\", and the job is for \"%s\"", check->region,
                         job->region);
    if (*check->id_in_path && !text_equal(check->id_in_path, text_or(job->id, job->name)))
        return error_new(ERROR_INVALID, "the path names job \"%s\", and the body \"%s\"", check->id_in_path,
                         text_or_empty(job->id));
    return NULL;
}

/* Such a job could run, but a browser or a proxy would drop its id from a path, or the path would be too long. */
Error *check_id_fits_path(const char *key, const char *id)
{
    if (text_equal(id, ".") || text_equal(id, ".."))
        return error_new(ERROR_INVALID, "%s: \"%s\" cannot be part of a URL; choose another id", key, id);
    if (strlen(text_or_empty(id)) > LONGEST_JOB_ID)
        return error_new(ERROR_INVALID, "%s: a job's id may have at most %d bytes", key, LONGEST_JOB_ID);
    return NULL;
}

/* A body that came from `job inspect` has what only a server sets. Plans and admission plugins must not believe it. */
static void reset_server_fields(const State *state, Job *job)
{
    job_inherit_parent(job, job_entry_job(state_job_entry(state, job->namespace_name, job->id)));
    job->version = job->submit_time_ns = job->create_index = job->modify_index = job->revision = 0;
    job->status = JOB_UNSUBMITTED;
    job->stable = false;
    record_replace(&job->tag, NULL);
}

static void warn_of_memory_max(Request *request, const Job *job)
{
    if (state_cluster(request->state)->scheduler->memory_oversubscription)
        return;
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            if (task->resources->memory_max_mb)
                vec_push(&request->warnings, xasprintf("group \"%s\", task \"%s\": memory_max has no effect until "
                                                       "`operator scheduler set-config -memory-oversubscription=true`",
                                                       group->name, task->name));
}

/* The different schemas that nodes have for one driver, as far as the nodes have been read. */
typedef struct {
    VEC(const Value *) schemas;
    size_t next_slot;
} Schemas;

typedef struct {
    const State *state;
    Hash by_driver;
    Hash drivers; /* the names of all, once one was looked for in vain */
} SchemaSearch;

static void schema_search_free(SchemaSearch *search)
{
    HASH_EACH (slot, &search->by_driver) {
        vec_free(&((Schemas *)slot->value)->schemas);
        free(slot->value);
    }
    hash_free(&search->by_driver);
    hash_free(&search->drivers);
}

static bool has_schema(const Schemas *known, const Value *schema)
{
    VEC_EACH (each, &known->schemas)
        if (each == schema || (each && schema && value_equal(each, schema)))
            return true;
    return false;
}

/* Adds the next schema that is unlike the others. Returns false if there is none. */
static bool find_another_schema(SchemaSearch *search, const char *name, Schemas *known)
{
    if (search->drivers.count && !hash_get_text(&search->drivers, name))
        return false;
    while (known->next_slot < search->state->node_slots.count) {
        const NodeEntry *entry = search->state->node_slots.items[known->next_slot++];
        const NodeDriver *driver = entry && entry->node ? records_find(&entry->node->drivers, name) : NULL;
        if (driver && !has_schema(known, driver->task_schema)) {
            vec_push(&known->schemas, driver->task_schema);
            return true;
        }
    }
    if (known->schemas.count || search->drivers.count)
        return false;
    VEC_EACH (entry, &search->state->node_slots)
        for (size_t at = 0; entry && entry->node && at < entry->node->drivers.count; at++)
            hash_put_text(&search->drivers, entry->node->drivers.items[at]->name, search);
    hash_put_text(&search->drivers, "", search);
    return false;
}

/* Nodes may run different versions of a driver, so a task is refused only if all that have it would refuse it. A driver
 * that no node has shown yet is taken on trust. */
static Error *check_task_config(SchemaSearch *search, const Task *task)
{
    Schemas *known = hash_get_text(&search->by_driver, task->driver);
    if (!known)
        hash_put_text(&search->by_driver, task->driver, known = NEW(Schemas));
    AUTO_ERROR Error *refusal = NULL;
    for (size_t at = 0; at < known->schemas.count || find_another_schema(search, task->driver, known); at++) {
        const Value *schema = known->schemas.items[at];
        error_free(refusal);
        refusal = value_kind(schema) == VALUE_MAP ? schema_check(schema, task->config) : NULL;
        if (!refusal)
            return NULL;
    }
    return TAKE(refusal);
}

/* With an unknown function, Nomad's users expect a submission to go through, and the task to fail. */
static Error *check_templates(JobCheck *check, const Job *job)
{
    CLEANUP(job_problems_free) JobProblems problems = {0};
    if (check->only_validates)
        template_find_problems(job, &problems);
    else
        template_find_problems_at_submit(job, &problems);
    AUTO_BUF Buf refusal = {0};
    VEC_EACH (problem, &problems) {
        AUTO_FREE char *text = job_problem_text(&problem);
        if (!problem.is_warning)
            buf_printf(&refusal, "%s%s", refusal.size ? "\n" : "", text);
        else
            vec_push(&check->template_warnings, xasprintf("THIS TASK WILL FAIL: %s", text));
    }
    return refusal.size ? error_new(ERROR_INVALID, "%s", buf_text(&refusal)) : NULL;
}

/* Every server unpacks a job in one turn of its loop. */
static Error *check_size(const Job *job)
{
    static const RecordSize limit = {.records = 60000, .entries = 200000, .bytes = 8 * MEBIBYTE};
    RecordSize size = {0};
    record_measure(job, limit, &size);
    if (!record_size_exceeds(size, limit))
        return NULL;
    return error_new(ERROR_INVALID, "the job has more than the limit of %s; split it",
                     size.records > limit.records   ? "60,000 blocks, with those that it gets by default"
                     : size.entries > limit.entries ? "200,000 entries in its lists and maps"
                                                    : "8 MiB of text");
}

static Error *prepare(JobCheck *check, Job *job, const Strings *unknown)
{
    check->lacks_priority = record_is_unset(job, priority) || job->priority == 0;
    check->lacks_pool = text_is_empty(job->node_pool);
    if (check->lacks_priority)
        record_give(job, priority, check->default_priority);
    TRY(check_size(job));
    job_canonicalize(job);
    TRY(check_size(job));
    TRY(check_id_fits_path("ID", job->id));
    VEC_EACH (key, unknown)
        vec_push(&check->warnings, xasprintf("%s is not a known key, and has no effect", key));
    return job_validate(job, &check->limits, &check->warnings);
}

/* Freeing a huge job takes long too, so only what names one that is refused goes back to the loop. */
static void keep_only_name(Job **job)
{
    Job *name = record_new(&job_type);
    name->id = xstrdup(text_or((*job)->id, (*job)->name));
    name->namespace_name = xstrdup(text_or((*job)->namespace_name, DEFAULT_NAMESPACE));
    record_replace(job, name);
}

static void check_job(BodyCheck *body_check, void *body, const Strings *unknown)
{
    JobCheck *check = CONTAINER_OF(body_check, JobCheck, check);
    Job **job = field_in(body, record_type(body)->fields);
    check->misplaced = *job ? settle_place(check, *job) : error_new(ERROR_INVALID, "the request has no \"Job\"");
    check->invalid = check->misplaced ? NULL : prepare(check, *job, unknown);
    if (!check->misplaced && !check->invalid) {
        check->bad_template = check_templates(check, *job);
        job_find_variable_reads(*job, &check->reads);
    } else if (*job) {
        keep_only_name(job);
    }
}

static void job_check_free(BodyCheck *body_check)
{
    JobCheck *check = CONTAINER_OF(body_check, JobCheck, check);
    free(check->asked_namespace);
    free(check->region);
    free(check->id_in_path);
    error_free(check->misplaced);
    error_free(check->invalid);
    error_free(check->bad_template);
    strings_free(&check->warnings);
    strings_free(&check->template_warnings);
    variable_reads_free(&check->reads);
    free(check);
}

Error *request_job_body(Request *request, const Type *type, BodyCheck **check, void *body)
{
    assert(type->fields->type == &job_type);
    const ServerConfig *config = &request->config->server;
    JobCheck *made = NEW(JobCheck);
    *made = (JobCheck){.check = {check_job, job_check_free},
                       .asked_namespace = xstrdup(exchange_query(request->exchange, "namespace")),
                       .region = xstrdup(request->config->region),
                       .id_in_path = xstrdup(request->argument),
                       .default_priority = config->job_default_priority,
                       .limits = {config->job_max_priority, config->job_max_count},
                       .only_validates = text_equal(request->route->path, "/v1/validate/job")};
    *check = &made->check;
    return request_large_record(request, type, check, body);
}

static void add_warnings(Request *request, const Strings *warnings)
{
    VEC_EACH (warning, warnings)
        vec_push(&request->warnings, xstrdup(warning));
}

static void find_forbidden_reads(const Request *request, const JobCheck *check, Job *job, Strings *warnings)
{
    VEC_EACH (read, &check->reads) {
        AUTO_RECORD Alloc *alloc = record_new(&alloc_type);
        alloc->job = record_ref(job);
        alloc->group = (int64_t)read.group;
        AUTO_RECORD Rights *rights = record_new(&rights_type);
        holder_of_task(request->state, request->config, alloc, read.task, rights);
        if (!rights_allow(rights, REALM_VARIABLES, text_or(read.namespace_name, job->namespace_name), read.path,
                          "read"))
            vec_push(warnings, variable_read_warning(job, &read));
    }
}

void request_put_job_findings(Request *request, Job *job, const BodyCheck *body_check)
{
    /* Of one that is not valid, only the name is left. */
    if (!job->groups.count)
        return;
    AUTO_STRINGS Strings warnings = {0};
    find_forbidden_reads(request, CONTAINER_OF(body_check, const JobCheck, check), job, &warnings);
    json_put_array(&request->json, "VariableWarnings");
    VEC_EACH (warning, &warnings)
        json_write_string(&request->json, warning);
    json_end_array(&request->json);

    CLEANUP(schema_search_free) SchemaSearch search = {.state = request->state};
    json_put_array(&request->json, "DriversOnNodes");
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks) {
            if (hash_get_text(&search.by_driver, task->driver))
                continue;
            Schemas *known = NEW(Schemas);
            hash_put_text(&search.by_driver, task->driver, known);
            if (find_another_schema(&search, task->driver, known))
                json_write_string(&request->json, task->driver);
        }
    json_end_array(&request->json);
}

static void take_namespace_defaults(const JobCheck *check, const Namespace *row, Job *job)
{
    if (check->lacks_pool)
        text_set(&job->node_pool, namespace_default_pool(row));
    if (check->lacks_priority && row && row->max_priority)
        job->priority = MIN(job->priority, row->max_priority);
    namespace_fill_job(row, job);
}

Error *request_accept_job(Request *request, Job *job, BodyCheck *body_check)
{
    JobCheck *check = CONTAINER_OF(body_check, JobCheck, check);
    TRY(TAKE(check->misplaced));
    TRY(request_may_submit(request, job));
    add_warnings(request, &check->warnings);
    TRY(TAKE(check->invalid));
    CLEANUP(schema_search_free) SchemaSearch search = {.state = request->state};
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            TRY_WRAP(check_task_config(&search, task), "group \"%s\", task \"%s\", config for %s", group->name,
                     task->name, task->driver);
    add_warnings(request, &check->template_warnings);
    TRY(TAKE(check->bad_template));
    warn_of_memory_max(request, job);
    reset_server_fields(request->state, job);
    find_forbidden_reads(request, check, job, &request->warnings);
    const Namespace *row = state_namespace(request->state, job->namespace_name);
    take_namespace_defaults(check, row, job);
    TRY(namespace_check_limits(row, job));
    TRY(cluster_check_version(state_cluster(request->state), record_version_need(job)));
    TRY(state_check_job(request->state, job));
    TRY(namespace_check_job(row, job));
    return container_rules_check(row, job);
}

Error *reply_with_eval(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_string(json, "EvalID", ID_TEXT(outcome->eval_id));
    json_put_int(json, "EvalCreateIndex", id_is_set(outcome->eval_id) ? outcome->index : 0);
    json_put_int(json, "JobModifyIndex", outcome->job ? outcome->job->revision : outcome->index);
    if (outcome->job && outcome->job->dispatched) {
        json_put_string(json, "DispatchedJobID", outcome->job->id);
        json_put_int(json, "JobCreateIndex", outcome->job->create_index);
    }
    json_put_int(json, "Index", outcome->index);
    request_put_warnings(request);
    json_end_object(json);
    return request_reply_json(request);
}
