/* Turns a job from a request into one that may be logged. */
#include "api/request/access.h"
#include "api/routes/jobs.h"
#include "lang/template/template.h"
#include "model/job/job_validate.h"
#include "plugin/host/schema.h"

enum {
    LONGEST_JOB_ID = 2048
};

static Error *settle_place(const Request *request, Job *job)
{
    /* As for Nomad's clients, the query's namespace wins over the job's own. */
    const char *asked = exchange_query(request->exchange, "namespace");
    if (!text_is_empty(asked) && !text_equal(asked, "*"))
        text_set(&job->namespace_name, asked);
    if (text_is_empty(job->region) || text_equal(job->region, "global"))
        text_set(&job->region, request->config->region);
    if (!text_equal(job->region, request->config->region))
        return error_new(ERROR_INVALID, "region: this cluster is \"%s\", and the job is for \"%s\"",
                         request->config->region, job->region);
    if (*request->argument && !text_equal(request->argument, text_or(job->id, job->name)))
        return error_new(ERROR_INVALID, "the path names job \"%s\", and the body \"%s\"", request->argument,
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

/* Nodes may run different versions of a driver, so a task is refused only if all that have it would refuse it. A driver
 * that no node has shown yet is taken on trust. */
static Error *check_task_config(const State *state, const Task *task)
{
    AUTO_ERROR Error *refusal = NULL;
    const Value *refusing = NULL;
    VEC_EACH (entry, &state->node_slots) {
        const NodeDriver *driver = entry && entry->node ? records_find(&entry->node->drivers, task->driver) : NULL;
        if (!driver || (refusing && value_equal(driver->task_schema, refusing)))
            continue;
        error_free(refusal);
        refusal = value_kind(driver->task_schema) == VALUE_MAP ? schema_check(driver->task_schema, task->config) : NULL;
        if (!refusal)
            return NULL;
        refusing = driver->task_schema;
    }
    return TAKE(refusal);
}

/* With an unknown function, Nomad's users expect a submission to go through, and the task to fail. */
static Error *check_templates(Request *request, const Job *job)
{
    CLEANUP(job_problems_free) JobProblems problems = {0};
    if (text_equal(request->route->path, "/v1/validate/job"))
        template_find_problems(job, &problems);
    else
        template_find_problems_at_submit(job, &problems);
    AUTO_BUF Buf refusal = {0};
    VEC_EACH (problem, &problems) {
        AUTO_FREE char *text = job_problem_text(&problem);
        if (!problem.is_warning)
            buf_printf(&refusal, "%s%s", refusal.size ? "\n" : "", text);
        else
            vec_push(&request->warnings, xasprintf("THIS TASK WILL FAIL: %s", text));
    }
    return refusal.size ? error_new(ERROR_INVALID, "%s", buf_text(&refusal)) : NULL;
}

Error *request_accept_job(Request *request, Job *job, const Strings *unknown)
{
    const ServerConfig *config = &request->config->server;
    if (!job)
        return error_new(ERROR_INVALID, "the request has no \"Job\"");
    TRY(settle_place(request, job));
    if (record_is_unset(job, priority))
        record_give(job, priority, config->job_default_priority);
    job_canonicalize(job);
    TRY(request_may_submit(request, job));
    TRY(check_id_fits_path("ID", job->id));
    VEC_EACH (key, unknown)
        vec_push(&request->warnings, xasprintf("%s is not a known key, and has no effect", key));
    TRY(job_validate(job, &(JobLimits){config->job_max_priority, config->job_max_count}, &request->warnings));
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            TRY_WRAP(check_task_config(request->state, task), "group \"%s\", task \"%s\", config for %s", group->name,
                     task->name, task->driver);
    TRY(check_templates(request, job));
    warn_of_memory_max(request, job);
    reset_server_fields(request->state, job);
    TRY(cluster_check_version(state_cluster(request->state), record_version_need(job)));
    TRY(state_check_job(request->state, job));
    return namespace_check_job(state_namespace(request->state, job->namespace_name), job);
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
