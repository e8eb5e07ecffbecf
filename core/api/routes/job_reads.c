/* Routes that read jobs. */
#include <inttypes.h>

#include "api/request/job_reply.h"
#include "api/request/listing.h"
#include "api/request/views.h"
#include "api/routes/jobs.h"
#include "model/job/job_diff.h"

static JobEntry *find_entry(const Request *request)
{
    return state_job_entry(request->state, request->namespace_name, request->argument);
}

Error *request_job(const Request *request, JobEntry **entry)
{
    return state_need_job(request->state, request->namespace_name, request->argument, entry);
}

bool request_waits_for_job(Request *request)
{
    const JobEntry *entry = find_entry(request);
    return request_waits_for(request, entry ? entry->index : request->state->table_index[TABLE_JOBS],
                             watched_name(WATCHED_JOB, request->namespace_name, request->argument));
}

static Error *list_jobs(Request *request)
{
    bool meta = false;
    TRY(request_bool(request, "meta", &meta));
    return list_table(request, &(ListOptions){TABLE_JOBS, .extras = {meta ? &job_meta_type : NULL}});
}

/* Has `write` answer, once the job has changed if the request waits for that. */
static Error *read_job(Request *request, Error *(*write)(Request *request, const JobEntry *entry))
{
    JobEntry *entry;
    if (request_waits_for_job(request))
        return NULL;
    TRY(request_job(request, &entry));
    TRY(write(request, entry));
    return request_reply_json(request);
}

/* The present version alone, or all versions. */
typedef struct {
    JobReply reply;
    JobRow *row;
    VEC(JobView) views;
    bool diffs;
    const JobVersion *base; /* of the diffs; NULL for each version's predecessor */
} Versions;

static void versions_free(JobReply *reply)
{
    Versions *versions = CONTAINER_OF(reply, Versions, reply);
    record_unref(versions->row);
    vec_free(&versions->views);
    free(versions);
}

static Versions *newest_versions(const JobEntry *entry, size_t count, void (*write)(const JobReply *, JsonWriter *))
{
    Versions *versions = NEW(Versions);
    *versions = (Versions){.reply = {.write = write, .free = versions_free}, .row = record_ref(entry->row)};
    for (size_t at = 0; at < count; at++)
        vec_push(&versions->views, job_view(entry, entry->row->versions.items[at]->job));
    return versions;
}

static void write_newest(const JobReply *reply, JsonWriter *json)
{
    record_write_json(json, CONTAINER_OF(reply, const Versions, reply)->views.items);
}

static Error *write_summary(Request *request, const JobEntry *entry)
{
    job_write_summary(&request->json, entry);
    return NULL;
}

static Error *find_version(const JobEntry *entry, int64_t number, const JobVersion **version)
{
    *version = job_row_version(entry->row, number);
    return *version ? NULL : error_new(ERROR_NOT_FOUND, "job \"%s\" has no version %" PRId64, entry->id, number);
}

static void write_versions(const JobReply *reply, JsonWriter *json)
{
    const Versions *versions = CONTAINER_OF(reply, const Versions, reply);
    const JobRow *row = versions->row;
    const JobVersion *base = versions->base;
    json_begin_object(json);
    json_put_array(json, "Versions");
    VEC_EACH (view, &versions->views)
        record_write_json(json, &view);
    json_end_array(json);
    json_put_array(json, "Diffs");
    for (size_t at = 0; versions->diffs && at + !base < row->versions.count; at++) {
        AUTO_RECORD Diff *diff =
            job_diff((base ? base : row->versions.items[at + 1])->job, row->versions.items[at]->job, true);
        record_write_json(json, diff);
    }
    json_end_array(json);
    json_end_object(json);
}

static Error *write_submission(Request *request, const JobEntry *entry)
{
    int64_t number = job_entry_job(entry)->version;
    const JobVersion *version;
    TRY(request_int(request, "version", &number));
    TRY(find_version(entry, number, &version));
    if (!version->submission)
        return error_new(ERROR_NOT_FOUND, "version %" PRId64 " of job \"%s\" came without its source", number,
                         entry->id);
    JsonWriter *json = &request->json;
    json_begin_object(json);
    record_write_members(json, &submission_type, version->submission);
    json_put_string(json, "Namespace", entry->namespace_name);
    json_put_string(json, "JobID", entry->id);
    json_put_int(json, "Version", number);
    json_put_int(json, "JobModifyIndex", version->job->revision);
    json_end_object(json);
    return NULL;
}

static Error *write_scale(Request *request, const JobEntry *entry)
{
    JsonWriter *json = &request->json;
    const Job *job = job_entry_job(entry);
    json_begin_object(json);
    json_put_string(json, "JobID", job->id);
    json_put_string(json, "Namespace", job->namespace_name);
    json_put_int(json, "JobCreateIndex", job->create_index);
    json_put_int(json, "JobModifyIndex", job->revision);
    json_put_bool(json, "JobStopped", job->stop);
    AUTO_RECORD_INDEX RecordIndex groups = {.list = &job->groups}, ledgers = {.list = &entry->row->ledgers};
    AUTO_FREE int64_t(*by_health)[HEALTH_BAD + 1] = xcalloc(job->groups.count, sizeof *by_health);
    VEC_EACH (alloc, &entry->allocs) {
        int64_t group = alloc_is_live(alloc) ? group_index_position(&groups, alloc) : -1;
        if (group >= 0)
            by_health[group][alloc->health]++;
    }
    json_put_object(json, "TaskGroups");
    for (size_t at = 0; at < job->groups.count; at++) {
        const Group *group = job->groups.items[at];
        const int64_t *counts = entry->tallies[at].by_status;
        json_put_object(json, group->name);
        json_put_int(json, "Desired", group->count);
        json_put_int(json, "Placed", counts[CLIENT_PENDING] + counts[CLIENT_RUNNING]);
        json_put_int(json, "Running", counts[CLIENT_RUNNING]);
        json_put_int(json, "Healthy", by_health[at][HEALTH_GOOD]);
        json_put_int(json, "Unhealthy", by_health[at][HEALTH_BAD]);
        json_put_array(json, "Events");
        VEC_EACH (event, &ledger_index_find(&ledgers, group->name)->scalings)
            record_write_json(json, event);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_object(json);
    json_end_object(json);
    return NULL;
}

static Error *write_actions(Request *request, const JobEntry *entry)
{
    JsonWriter *json = &request->json;
    json_begin_array(json);
    VEC_EACH (group, &job_entry_job(entry)->groups)
        VEC_EACH (task, &group->tasks)
            VEC_EACH (action, &task->actions) {
                json_begin_object(json);
                record_write_members(json, &action_type, action);
                json_put_string(json, "TaskGroupName", group->name);
                json_put_string(json, "TaskName", task->name);
                json_end_object(json);
            }
    json_end_array(json);
    return NULL;
}

static Error *get_actions(Request *request)
{
    return read_job(request, write_actions);
}

static Error *get_job(Request *request)
{
    JobEntry *entry;
    if (request_waits_for_job(request))
        return NULL;
    TRY(request_job(request, &entry));
    return request_reply_jobs(request, &newest_versions(entry, 1, write_newest)->reply, job_entry_job(entry));
}

static Error *get_summary(Request *request)
{
    return read_job(request, write_summary);
}

static Error *get_versions(Request *request)
{
    JobEntry *entry;
    if (request_waits_for_job(request))
        return NULL;
    TRY(request_job(request, &entry));
    bool diffs = false;
    int64_t base_number = -1;
    const JobVersion *base = NULL;
    TRY(request_bool(request, "diffs", &diffs));
    TRY(request_int(request, "diff_version", &base_number));
    const char *base_tag = exchange_query(request->exchange, "diff_tag");
    if (!text_is_empty(base_tag) && !(base = job_row_tagged(entry->row, base_tag)))
        return error_new(ERROR_NOT_FOUND, "diff_tag: job \"%s\" has no tag \"%s\"", entry->id, base_tag);
    if (!base && base_number >= 0)
        TRY(find_version(entry, base_number, &base));
    Versions *versions = newest_versions(entry, entry->row->versions.count, write_versions);
    versions->diffs = diffs;
    versions->base = base;
    return request_reply_jobs(request, &versions->reply, entry->row);
}

static Error *get_submission(Request *request)
{
    return read_job(request, write_submission);
}

static Error *get_scale(Request *request)
{
    return read_job(request, write_scale);
}

static Error *list_allocs(Request *request)
{
    bool all = false;
    TRY(request_bool(request, "all", &all));
    if (request_waits_for_job(request))
        return NULL;
    /* Without `all`, those of an earlier job of the same name are left out. */
    const JobEntry *entry = find_entry(request);
    const Job *job = job_entry_job(entry);
    AUTO_VEC Allocs allocs = {0};
    for (size_t at = 0; entry && at < entry->allocs.count; at++)
        if (all || !job || entry->allocs.items[at]->job_revision >= job->create_index)
            vec_push(&allocs, entry->allocs.items[at]);
    return listing_start(request, &(ListOptions){TABLE_ALLOCS, .rows = &allocs});
}

static Error *list_evals(Request *request)
{
    if (request_waits_for_job(request))
        return NULL;
    const JobEntry *entry = find_entry(request);
    return listing_start(request, &(ListOptions){TABLE_EVALS, .rows = entry ? &entry->evals : &(Evals){0}});
}

const Route job_routes[] = {
    {"GET", "/v1/jobs", ON_SERVER, "list-jobs", ABOUT_NAMESPACE, list_jobs},
    {"GET", "/v1/job/*", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_job},
    {"GET", "/v1/job/*/summary", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_summary},
    {"GET", "/v1/job/*/versions", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_versions},
    {"GET", "/v1/job/*/submission", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_submission},
    {"GET", "/v1/job/*/scale", ON_SERVER, "read-job|read-job-scaling", ABOUT_NAMESPACE, get_scale},
    {"GET", "/v1/job/*/actions", ON_SERVER, "read-job", ABOUT_NAMESPACE, get_actions},
    {"GET", "/v1/job/*/allocations", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_allocs},
    {"GET", "/v1/job/*/evaluations", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_evals},
    {0},
};
