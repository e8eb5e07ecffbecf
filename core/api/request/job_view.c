/* A job's status, summary and short form. */
#include "api/request/views.h"

JobView job_view(const JobEntry *entry, const Job *job)
{
    JobView view = {*job, entry};
    view.job.outcome = job_entry_job(entry) == job ? entry->outcome : JOB_UNDECIDED;
    view.job.status = entry && entry->row ? entry->status : JOB_DEAD;
    if (job_entry_job(entry) == job)
        view.job.modify_index = entry->index;
    const JobVersion *version = entry && entry->row ? job_row_revision(entry->row, job->revision) : NULL;
    view.job.stable = version && version->stable;
    view.job.tag = version ? version->tag : NULL;
    return view;
}

void job_write_summary(JsonWriter *json, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    json_begin_object(json);
    json_put_string(json, "JobID", job->id);
    json_put_string(json, "Namespace", job->namespace_name);
    json_put_object(json, "Summary");
    for (size_t at = 0; at < job->groups.count; at++) {
        const int64_t *counts = entry->tallies[at].by_status;
        json_put_object(json, job->groups.items[at]->name);
        json_put_int(json, "Queued", job_entry_queued(entry, at));
        json_put_int(json, "Starting", counts[CLIENT_PENDING]);
        json_put_int(json, "Running", counts[CLIENT_RUNNING]);
        json_put_int(json, "Complete", counts[CLIENT_COMPLETE]);
        json_put_int(json, "Failed", counts[CLIENT_FAILED]);
        json_put_int(json, "Lost", counts[CLIENT_LOST]);
        json_put_int(json, "Unknown", counts[CLIENT_UNKNOWN]);
        json_end_object(json);
    }
    json_end_object(json);
    json_put_object(json, "Children");
    json_put_int(json, "Pending", entry->children[JOB_PENDING]);
    json_put_int(json, "Running", entry->children[JOB_RUNNING]);
    json_put_int(json, "Dead", entry->children[JOB_DEAD] + entry->row->collected_children);
    json_end_object(json);
    json_put_int(json, "FailedChildren", entry->failed_children);
    json_put_int(json, "CreateIndex", job->create_index);
    json_put_int(json, "ModifyIndex", entry->index);
    json_end_object(json);
}

static void write_summary(JsonWriter *json, const void *view)
{
    job_write_summary(json, ((const JobView *)view)->entry);
}

static void write_is_periodic(JsonWriter *json, const void *job)
{
    json_write_bool(json, ((const Job *)job)->periodic);
}

static void write_is_parameterized(JsonWriter *json, const void *view)
{
    const Job *job = view;
    json_write_bool(json, job->parameterized && !job->dispatched);
}

/* clang-format off */
const Type job_stub_type = TYPE(Job,
    FIELD(Job, id, STRING, 0, "ID"),
    FIELD(Job, parent_id, STRING, 0, "ParentID"),
    FIELD(Job, name, STRING, 0, "Name"),
    FIELD(Job, namespace_name, STRING, 0, "Namespace"),
    FIELD(Job, datacenters, STRINGS, 0, "Datacenters"),
    FIELD(Job, node_pool, STRING, 0, "NodePool"),
    FIELD(Job, kind, ENUM, 0, "Type", .names = job_kind_names),
    FIELD(Job, priority, INT, 0, "Priority"),
    COMPUTED("Periodic", write_is_periodic),
    COMPUTED("ParameterizedJob", write_is_parameterized),
    FIELD(Job, stop, BOOL, 0, "Stop"),
    FIELD(Job, status, ENUM, 0, "Status", .names = job_status_names),
    FIELD(Job, outcome, ENUM, 0, "Outcome", .flags = FIELD_OMIT_EMPTY, .names = job_outcome_names),
    COMPUTED("JobSummary", write_summary),
    FIELD(Job, create_index, INT, 0, "CreateIndex"),
    FIELD(Job, modify_index, INT, 0, "ModifyIndex"),
    FIELD(Job, revision, INT, 0, "JobModifyIndex"),
    FIELD(Job, submit_time_ns, INT, 0, "SubmitTime"));

const Type job_meta_type = TYPE(Job,
    FIELD(Job, meta, STRING_MAP, 0, "Meta"));
/* clang-format on */
