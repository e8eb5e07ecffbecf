/* Routes that change jobs. */
#include <inttypes.h>

#include "api/request/access.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/internal.h"
#include "api/routes/jobs.h"
#include "base/os/clock.h"
#include "model/cluster/container_rules.h"
#include "model/job/job_validate.h"
#include "server/periodic.h"

enum {
    LARGEST_PAYLOAD = 16 << 10,
    MOST_NAMED_KEYS = 20,
};

typedef struct {
    Record record;
    Job *job;
    Submission *submission;
    bool enforce_index, preserve_counts, preserve_resources;
    int64_t index, eval_priority;
} RegisterBody;

typedef struct {
    Record record;
    int64_t version, prior_version;
} RevertBody;

typedef struct {
    Record record;
    int64_t count, index;
    StringMap target;
    char *message;
    bool error;
    Value *meta;
} ScaleBody;

typedef struct {
    Record record;
    bool force_reschedule;
} EvalOptions;

typedef struct {
    Record record;
    EvalOptions *options;
} EvaluateBody;

typedef struct {
    Record record;
    Buf payload;
    StringMap meta;
    char *id_prefix;
    int64_t priority;
    Strings after;
} DispatchBody;

/* clang-format off */
static const Type register_body_type = TYPE(RegisterBody,
    FIELD(RegisterBody, job, RECORD, 0, "Job", .type = &job_type),
    FIELD(RegisterBody, submission, RECORD, 0, "Submission", .type = &submission_type),
    FIELD(RegisterBody, enforce_index, BOOL, 0, "EnforceIndex"),
    FIELD(RegisterBody, index, INT, 0, "JobModifyIndex"),
    FIELD(RegisterBody, preserve_counts, BOOL, 0, "PreserveCounts"),
    FIELD(RegisterBody, preserve_resources, BOOL, 0, "PreserveResources"),
    FIELD(RegisterBody, eval_priority, INT, 0, "EvalPriority"),
    COMPUTED("PolicyOverride", NULL));

static const Type revert_body_type = TYPE(RevertBody,
    FIELD(RevertBody, version, INT, 0, "JobVersion"),
    FIELD(RevertBody, prior_version, INT, 0, "EnforcePriorVersion", .flags = FIELD_OPTIONAL),
    COMPUTED("JobID", NULL));

static const Type scale_body_type = TYPE(ScaleBody,
    FIELD(ScaleBody, count, INT, 0, "Count", .flags = FIELD_OPTIONAL),
    FIELD(ScaleBody, index, INT, 0, "JobModifyIndex"),
    FIELD(ScaleBody, target, STRING_MAP, 0, "Target"),
    FIELD(ScaleBody, message, STRING, 0, "Message"),
    FIELD(ScaleBody, error, BOOL, 0, "Error"),
    FIELD(ScaleBody, meta, VALUE, 0, "Meta"),
    COMPUTED("PolicyOverride", NULL));

static const Type eval_options_type = TYPE(EvalOptions,
    FIELD(EvalOptions, force_reschedule, BOOL, 0, "ForceReschedule"));

static const Type evaluate_body_type = TYPE(EvaluateBody,
    FIELD(EvaluateBody, options, RECORD, 0, "EvalOptions", .type = &eval_options_type),
    COMPUTED("JobID", NULL));

static const Type dispatch_body_type = TYPE(DispatchBody,
    FIELD(DispatchBody, payload, BYTES, 0, "Payload"),
    FIELD(DispatchBody, meta, STRING_MAP, 0, "Meta"),
    FIELD(DispatchBody, id_prefix, STRING, 0, "IdPrefixTemplate"),
    FIELD(DispatchBody, priority, INT, 0, "Priority"),
    FIELD(DispatchBody, after, STRINGS, 0, "After"),
    COMPUTED("JobID", NULL));
/* clang-format on */

static Error *check_open_for_jobs(const Request *request)
{
    if (state_cluster(request->state)->scheduler->reject_jobs)
        return error_new(ERROR_DENIED, "an operator has closed the cluster to new work with `operator scheduler "
                                       "set-config -reject-job-registration`");
    return NULL;
}

static void warn_of_eval_priority(Request *request, int64_t priority)
{
    if (priority)
        strings_add(&request->warnings, "an evaluation's priority has no effect: work is ordered by its job's");
}

static void keep_resources(Job *job, const Job *present)
{
    AUTO_RECORD_INDEX RecordIndex old_groups = {.list = present ? &present->groups : NULL};
    VEC_EACH (group, &job->groups) {
        const Group *old_group = record_index_find(&old_groups, group->name);
        AUTO_RECORD_INDEX RecordIndex old_tasks = {.list = old_group ? &old_group->tasks : NULL};
        VEC_EACH (task, &group->tasks) {
            const Task *old_task = record_index_find(&old_tasks, task->name);
            if (old_task)
                record_replace(&task->resources, record_ref(old_task->resources));
        }
    }
}

/* For a job that keeps its counts, so that the admission plugins see those that it will have. */
static Job *with_present_counts(const Job *job, const Job *present)
{
    Job *copy = record_clone(job);
    AUTO_RECORD_INDEX RecordIndex old_groups = {.list = &present->groups};
    VEC_EACH_POINTER (group, &copy->groups) {
        const Group *old_group = record_index_find(&old_groups, (*group)->name);
        record_replace(group, record_clone(*group));
        (*group)->count = old_group ? old_group->count : (*group)->count;
    }
    return copy;
}

static Submission *submission_to_keep(Request *request, Submission *submission)
{
    int64_t limit = request->config->server.job_max_source_bytes;
    if (!submission || text_is_empty(submission->source) || limit == 0)
        return NULL;
    size_t size = strlen(submission->source) + strlen(text_or_empty(submission->variables));
    VEC_EACH (flag, &submission->variable_flags)
        size += strlen(flag.key) + strlen(flag.value);
    if ((int64_t)size <= limit)
        return submission;
    vec_push(
        &request->warnings,
        xasprintf("the job's source is not kept: it has %zu bytes, and job_max_source_size is %" PRId64, size, limit));
    return NULL;
}

static Error *register_job(Request *request)
{
    AUTO_RECORD RegisterBody *body = NULL;
    AUTO_BODY_CHECK BodyCheck *check = NULL;
    TRY(check_open_for_jobs(request));
    TRY(request_job_body(request, &register_body_type, &check, &body));
    if (!body)
        return NULL;
    Job *job = body->job;
    TRY(request_accept_job(request, job, check));
    warn_of_eval_priority(request, body->eval_priority);
    const Job *present = job_entry_job(state_job_entry(request->state, job->namespace_name, job->id));
    if (body->preserve_resources)
        keep_resources(job, present);
    AUTO_RECORD Job *result = body->preserve_counts && present ? with_present_counts(job, present) : record_ref(job);
    TRY(request_review(request, result, ORCH_ACTION_REGISTER));
    if (request_awaits_review(request))
        return NULL;
    AUTO_FREE char *submitter = request_submitter(request);
    RegisterJob command = {
        RECORD_OF(register_job_type),
        .job = job,
        .submitter = submitter,
        .submission = submission_to_keep(request, body->submission),
        .enforce_revision = body->enforce_index,
        .revision = body->index,
        .preserve_counts = body->preserve_counts,
        .versions_kept = request->config->server.job_tracked_versions,
        .eval_id = id_new(),
    };
    return request_submit(request, &command, reply_with_eval);
}

static Error *stop_children(Request *request)
{
    StopChildren command = {RECORD_OF(stop_children_type), (char *)request->namespace_name,
                            .parent_id = request->argument};
    TRY(request_check_one_namespace(request));
    TRY(request_bool(request, "pending", &command.pending_only));
    return request_submit(request, &command, NULL);
}

static Error *stop_job(Request *request)
{
    StopJob command = {
        RECORD_OF(stop_job_type),    .namespace_name = (char *)request->namespace_name,
        .job_id = request->argument, .versions_kept = request->config->server.job_tracked_versions,
        .eval_id = id_new(),
    };
    int64_t eval_priority = 0;
    TRY(request_check_one_namespace(request));
    TRY(request_bool(request, "purge", &command.purge));
    if (command.purge)
        TRY(rights_demand(request->rights, "submit-job|purge-job", request->namespace_name, NULL));
    TRY(request_bool(request, "no_shutdown_delay", &command.no_shutdown_delay));
    TRY(request_int(request, "eval_priority", &eval_priority));
    TRY(request_int(request, "check_index", &command.revision));
    TRY(stop_job_check(&command,
                       job_entry_job(state_job_entry(request->state, command.namespace_name, command.job_id))));
    warn_of_eval_priority(request, eval_priority);
    return request_submit(request, &command, reply_with_eval);
}

static Error *revert_job(Request *request)
{
    JobEntry *entry;
    AUTO_RECORD RevertBody *body = NULL;
    TRY(check_open_for_jobs(request));
    TRY(request_record(request, &revert_body_type, &body));
    TRY(request_job(request, &entry));
    const Job *present = job_entry_job(entry);
    const JobVersion *version = job_row_version(entry->row, body->version);
    if (!version)
        return error_new(ERROR_INVALID, "job \"%s\" has no version %" PRId64 "; it keeps %" PRId64 " to %" PRId64,
                         entry->id, body->version, vec_last(&entry->row->versions)->job->version, present->version);
    TRY(request_may_submit(request, version->job));
    if (version->job == present)
        return error_new(ERROR_INVALID, "job \"%s\" is at version %" PRId64 " already", entry->id, present->version);
    if (!record_is_unset(body, prior_version) && body->prior_version != present->version)
        return error_new(ERROR_CONFLICT, "job \"%s\" is at version %" PRId64 ", not %" PRId64, entry->id,
                         present->version, body->prior_version);
    TRY(state_check_job(request->state, version->job));
    TRY(container_rules_check(state_namespace(request->state, entry->namespace_name), version->job));
    TRY(request_review(request, version->job, ORCH_ACTION_REVERT));
    if (request_awaits_review(request))
        return NULL;
    AUTO_FREE char *submitter = request_submitter(request);
    RegisterJob command = {
        RECORD_OF(register_job_type),
        .job = version->job,
        .submitter = submitter,
        .submission = version->submission,
        .enforce_revision = true,
        .revision = present->revision,
        .versions_kept = request->config->server.job_tracked_versions,
        .eval_id = id_new(),
    };
    return request_submit(request, &command, reply_with_eval);
}

static Error *check_count(const Request *request, const Job *job, const Group *group, int64_t count)
{
    const Scaling *policy = group->scaling;
    int64_t lowest = policy ? policy->min : 0, highest = job_is_per_node(job) ? 1
                                                         : policy             ? policy->max
                                                                              : JOB_MAX_GROUP_COUNT;
    if (count < lowest || count > highest)
        return error_new(ERROR_INVALID, "Count: group \"%s\" may have from %" PRId64 " to %" PRId64 ", not %" PRId64,
                         group->name, lowest, highest, count);
    int64_t total = count - group->count, limit = request->config->server.job_max_count;
    VEC_EACH (each, &job->groups)
        total += each->count;
    if (limit > 0 && total > limit && count > group->count)
        return error_new(ERROR_INVALID,
                         "Count: the job would have %" PRId64 " allocations, and job_max_count is %" PRId64, total,
                         limit);
    return NULL;
}

static Job *with_count(const Job *job, const Group *group, int64_t count)
{
    Job *scaled = record_clone(job);
    for (size_t at = 0; at < scaled->groups.count; at++) {
        if (scaled->groups.items[at] != group)
            continue;
        record_replace(&scaled->groups.items[at], record_clone(group));
        scaled->groups.items[at]->count = count;
    }
    return scaled;
}

static Error *scale_job(Request *request)
{
    JobEntry *entry;
    AUTO_RECORD ScaleBody *body = NULL;
    TRY(check_open_for_jobs(request));
    TRY(request_record(request, &scale_body_type, &body));
    TRY(request_job(request, &entry));
    const Job *job = job_entry_job(entry);
    const char *name = text_or_empty(string_map_get(&body->target, "Group"));
    const Group *group = records_find(&job->groups, name);
    if (!group)
        return error_new(ERROR_INVALID, "Target.Group: job \"%s\" has no group \"%s\"", job->id, name);
    bool changes_count = !record_is_unset(body, count);
    if (changes_count && body->error)
        return error_new(ERROR_INVALID, "Count: a request that reports an error cannot also scale");
    if (changes_count)
        TRY(check_count(request, job, group, body->count));
    if (changes_count && body->count > group->count) {
        TRY(namespace_check_limits(state_namespace(request->state, job->namespace_name), job));
        AUTO_RECORD Job *scaled = with_count(job, group, body->count);
        TRY(request_review(request, scaled, ORCH_ACTION_SCALE));
        if (request_awaits_review(request))
            return NULL;
    }
    ScalingEvent event = {RECORD_OF(scaling_event_type), .count = body->count, .message = body->message,
                          .error = body->error,          .meta = body->meta,   .eval_id = id_new()};
    ScaleJob command = {
        RECORD_OF(scale_job_type),
        .namespace_name = entry->namespace_name,
        .job_id = entry->id,
        .group = group->name,
        .changes_count = changes_count,
        .event = &event,
        .revision = body->index ? body->index : job->revision,
        .versions_kept = request->config->server.job_tracked_versions,
    };
    return request_submit(request, &command, reply_with_eval);
}

static Error *evaluate_job(Request *request)
{
    AUTO_RECORD EvaluateBody *body = NULL;
    TRY(request_record(request, &evaluate_body_type, &body));
    EvaluateJob command = {RECORD_OF(evaluate_job_type), (char *)request->namespace_name, request->argument,
                           body->options && body->options->force_reschedule, id_new()};
    return request_submit(request, &command, reply_with_eval);
}

static Error *check_dispatch(const Request *request, const Job *job, const DispatchBody *body)
{
    const Parameterized *rules = job->parameterized;
    if (!rules || job->dispatched)
        return error_new(ERROR_INVALID, "job \"%s\" is not parameterized, so it cannot be dispatched", job->id);
    if (job->stop)
        return error_new(ERROR_INVALID, "job \"%s\" is stopped", job->id);
    if (text_equal(rules->payload, body->payload.size ? "forbidden" : "required"))
        return error_new(ERROR_INVALID, "Payload: job \"%s\" %s", job->id,
                         body->payload.size ? "takes no payload" : "requires a payload");
    if (body->payload.size > LARGEST_PAYLOAD)
        return error_new(ERROR_INVALID, "Payload: it has %zu bytes, and the limit is %d", body->payload.size,
                         LARGEST_PAYLOAD);
    if (body->priority < 0 || body->priority > request->config->server.job_max_priority)
        return error_new(ERROR_INVALID, "Priority: %" PRId64 " is not from 1 to %" PRId64, body->priority,
                         request->config->server.job_max_priority);
    if (strpbrk(text_or_empty(body->id_prefix), " \t\r\n"))
        return error_new(ERROR_INVALID, "IdPrefixTemplate: a job's id cannot have white space");

    AUTO_STRINGS Strings problems = {0};
    AUTO_HASH Hash allowed = {0};
    VEC_EACH (key, &rules->meta_required) {
        hash_put_text(&allowed, key, key);
        if (!string_map_get(&body->meta, key))
            vec_push(&problems, xasprintf("the key \"%s\" is required", key));
    }
    VEC_EACH (key, &rules->meta_optional)
        hash_put_text(&allowed, key, key);
    VEC_EACH (pair, &body->meta)
        if (problems.count < MOST_NAMED_KEYS && !hash_get_text(&allowed, pair.key))
            vec_push(&problems, xasprintf("the key \"%s\" is in neither meta_required nor meta_optional", pair.key));
    AUTO_FREE char *all = strings_join(&problems, "; ");
    return problems.count ? error_new(ERROR_INVALID, "Meta: %s", all) : NULL;
}

static Job *with_dispatch(const Job *parent, const DispatchBody *body)
{
    Job *job = record_clone(parent);
    job->priority = body->priority ? body->priority : parent->priority;
    string_map_merge(&job->meta, &body->meta);
    buf_free(&job->payload);
    buf_add(&job->payload, body->payload.data, body->payload.size);
    return job;
}

static Error *dispatch_job(Request *request)
{
    JobEntry *entry;
    AUTO_RECORD DispatchBody *body = NULL;
    TRY(check_open_for_jobs(request));
    TRY(request_record(request, &dispatch_body_type, &body));
    TRY(request_job(request, &entry));
    const Job *job = job_entry_job(entry);
    TRY(check_dispatch(request, job, body));
    AUTO_RECORD Job *dispatched = with_dispatch(job, body);
    TRY(request_review(request, dispatched, ORCH_ACTION_DISPATCH));
    if (request_awaits_review(request))
        return NULL;
    /* Random suffixes would sometimes collide within a second. An odd step repeats none of the 2^32. */
    uint32_t suffix = request->api->dispatch_suffix += 0x9e3779b9;
    AUTO_FREE char *child_id =
        xasprintf("%s/dispatch-%s%s%" PRId64 "-%08" PRIx32, job->id, text_or_empty(body->id_prefix),
                  text_is_empty(body->id_prefix) ? "" : "-", clock_unix_ns() / SECOND, suffix);
    TRY(check_id_fits_path("IdPrefixTemplate", text_is_empty(body->id_prefix) ? NULL : child_id));
    if (body->after.count && job->kind != JOB_BATCH)
        return error_new(ERROR_INVALID, "After: only a batch job can wait for others, and \"%s\" is a %s job", job->id,
                         job_kind_names[job->kind]);
    if (body->after.count + job->after.count > JOB_MAX_AFTER)
        return error_new(ERROR_INVALID, "After: a job may wait for at most %d others", JOB_MAX_AFTER);
    AUTO_FREE char *submitter = request_submitter(request);
    LaunchChild command = {
        RECORD_OF(launch_child_type),
        .submitter = submitter,
        .namespace_name = entry->namespace_name,
        .parent_id = entry->id,
        .child_id = child_id,
        .parent_revision = job->revision,
        .dispatches = true,
        .payload = body->payload,
        .meta = body->meta,
        .idempotency_token = (char *)exchange_query(request->exchange, "idempotency_token"),
        .priority = body->priority,
        .after = body->after,
        .eval_id = id_new(),
    };
    return request_submit(request, &command, reply_with_eval);
}

static Error *force_launch(Request *request)
{
    JobEntry *entry;
    TRY(request_job(request, &entry));
    const Job *job = job_entry_job(entry);
    if (!job->periodic || (job->parameterized && !job->dispatched))
        return error_new(ERROR_INVALID, "job \"%s\" is not periodic, so it has no launch to force", job->id);
    if (job->stop)
        return error_new(ERROR_INVALID, "job \"%s\" is stopped", job->id);
    TRY(request_review(request, job, ORCH_ACTION_LAUNCH));
    if (request_awaits_review(request))
        return NULL;
    AUTO_RECORD LaunchChild *command = periodic_child(job, clock_unix_ns(), id_new());
    command->submitter = request_submitter(request);
    return request_submit(request, command, reply_with_eval);
}

const Route job_write_routes[] = {
    {"PUT", "/v1/jobs", ON_SERVER, "submit-job|register-job", ABOUT_JOB_IN_BODY, register_job},
    {"PUT", "/v1/job/*", ON_SERVER, "submit-job|register-job", ABOUT_JOB_IN_BODY, register_job},
    {"DELETE", "/v1/job/*", ON_SERVER, "submit-job|deregister-job|purge-job", ABOUT_NAMESPACE, stop_job},
    {"PUT", "/v1/job/*/children/stop", ON_SERVER, "submit-job|deregister-job", ABOUT_NAMESPACE, stop_children},
    {"PUT", "/v1/job/*/revert", ON_SERVER, "submit-job|revert-job", ABOUT_NAMESPACE, revert_job},
    {"PUT", "/v1/job/*/scale", ON_SERVER, "scale-job|submit-job", ABOUT_NAMESPACE, scale_job},
    {"PUT", "/v1/job/*/evaluate", ON_SERVER, "submit-job|evaluate-job", ABOUT_NAMESPACE, evaluate_job},
    {"PUT", "/v1/job/*/dispatch", ON_SERVER, "dispatch-job", ABOUT_NAMESPACE, dispatch_job},
    {"PUT", "/v1/job/*/periodic/force", ON_SERVER, "submit-job|dispatch-job|force-periodic-job", ABOUT_NAMESPACE,
     force_launch},
    {0},
};
