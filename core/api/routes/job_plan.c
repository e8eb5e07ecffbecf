/* Routes that ask the scheduler what it would do, and change nothing. */
#include "api/request/access.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/views.h"
#include "api/routes/jobs.h"
#include "base/os/clock.h"
#include "model/job/cron.h"
#include "model/job/job_diff.h"
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "server/server.h"

typedef struct {
    Record record;
    Job *job;
    bool diff;
} PlanBody;

/* clang-format off */
static const Type plan_body_type = TYPE(PlanBody,
    FIELD(PlanBody, job, RECORD, 0, "Job", .type = &job_type),
    FIELD(PlanBody, diff, BOOL, 0, "Diff"),
    COMPUTED("PolicyOverride", NULL));
/* clang-format on */

/* One of its own, so that the leader's is not disturbed. */
static bool may_read_jobs(const void *rights, const char *namespace_name)
{
    return rights_permit(rights, "read-job", namespace_name, NULL);
}

static Scheduler dry_run_scheduler(const Request *request)
{
    const Broker *broker = server_broker(request->server);
    Scheduler scheduler = {request->state, server_policies(request->server), .random = random_seeded(),
                           .discloses = may_read_jobs, .asker = request->rights};
    if (broker)
        scheduler.reservation = broker_reservation(broker);
    /* A reservation spares the work of its own class, which this scheduler has yet to meet. */
    if (scheduler.reservation.placement_class) {
        PlacementClass *own =
            classes_get(&scheduler.classes, request->state, scheduler.reservation.placement_class->job,
                        scheduler.reservation.placement_class->group);
        own->users++;
        scheduler.reservation.placement_class = own;
    }
    return scheduler;
}

typedef struct {
    const char *key, *in_diff;
    int64_t count;
} Update;

/* Fills in the diff's counts too, if there is one. */
static void put_updates(JsonWriter *json, Diff *diff, const char *name, const GroupPass *group)
{
    int64_t placed = group->placed + group->waiting - group->waiting_to_replace -
                     (group->replaces_with_canaries ? 0 : group->canaries);
    const Update updates[] = {
        {"Ignore", "ignore", group->kept + group->withheld},
        {"Place", "create", MAX(placed - group->migrated, 0)},
        {"Migrate", "migrate", group->migrated},
        {"Stop", "destroy", group->stopped},
        {"InPlaceUpdate", "in-place update", group->updated},
        {"DestructiveUpdate", "create/destroy update", group->replaced + group->waiting_to_replace},
        {"Canary", "canary", group->canaries},
        {"Preemptions", NULL, group->preempted},
    };
    Diff *part = diff ? records_find(&diff->parts, name) : NULL;
    json_put_object(json, name);
    for (size_t at = 0; at < COUNT_OF(updates); at++) {
        json_put_int(json, updates[at].key, updates[at].count);
        if (part && updates[at].in_diff && updates[at].count)
            int_map_add(&part->updates, updates[at].in_diff, updates[at].count);
    }
    json_end_object(json);
}

static void put_annotations(JsonWriter *json, const EvalPass *pass, Diff *diff, const Rights *rights)
{
    json_put_object(json, "Annotations");
    json_put_object(json, "DesiredTGUpdates");
    VEC_EACH (group, &pass->groups)
        if (group.job == pass->job)
            put_updates(json, diff, group.group->name, &group);
    IntMap removed = {0};
    VEC_EACH (update, &pass->updates)
        if (!pass->groups.count || job_find_group(pass->job, update.alloc) < 0)
            int_map_add(&removed, alloc_group(update.alloc)->name, 1);
    VEC_EACH (group, &removed)
        put_updates(json, diff, group.key, &(GroupPass){.stopped = group.value});
    int_map_free(&removed);
    json_end_object(json);

    json_put_array(json, "PreemptedAllocs");
    VEC_EACH (part, &pass->plan_context->plan->parts) {
        VEC_EACH (step, &part->steps) {
            const Alloc *alloc = state_alloc(pass->plan_context->state, step->alloc_id);
            AllocView view = alloc_view(pass->plan_context->state, alloc);
            if (step->action == STEP_EVICT && alloc_is_live(alloc) && rights_show_row(rights, TABLE_ALLOCS, alloc))
                record_write_json_as(json, &alloc_stub_type, &view);
        }
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_failures(JsonWriter *json, EvalPass *pass)
{
    AUTO_RECORD Eval *eval = record_new(&eval_type);
    for (size_t at = 0; at < pass->groups.count; at++)
        if (pass->groups.items[at].waiting && !records_find(&eval->failures, pass->groups.items[at].group->name))
            vec_push(&eval->failures, pass_failure(pass, &pass->groups.items[at]));
    json_write_key(json, "FailedTGAllocs");
    field_write_json(json, eval, record_field_at(eval, &eval->failures));
}

static Error *next_launch(const Job *job, int64_t *time_ns)
{
    if (!job->periodic || !job->periodic->enabled || job->stop)
        return NULL;
    Cron *cron;
    TRY(cron_new(job->periodic, &cron));
    *time_ns = cron_next(cron, clock_unix_ns());
    cron_free(cron);
    return NULL;
}

/* A periodic or parameterized job runs nothing itself, so the plan of a change to it is that of one launch. */
static JobRow *row_of_launch(const Job *parent, const VersionOptions *options)
{
    AUTO_RECORD Job *child = record_clone(parent);
    record_replace(&child->periodic, NULL);
    record_replace(&child->parameterized, NULL);
    return job_row_next(NULL, child, options);
}

static Error *plan_job(Request *request)
{
    AUTO_RECORD PlanBody *body = NULL;
    AUTO_STRINGS Strings unknown = {0};
    int64_t launch_ns = 0;
    TRY(request_large_record(request, &plan_body_type, &unknown, &body));
    if (!body)
        return NULL;
    Job *job = body->job;
    TRY(request_accept_job(request, job, &unknown));
    TRY(next_launch(job, &launch_ns));
    TRY(request_review(request, job, ORCH_ACTION_PLAN));
    if (request_awaits_review(request))
        return NULL;

    const JobEntry *entry = state_job_entry(request->state, job->namespace_name, job->id);
    const Job *present = job_entry_job(entry);
    AUTO_RECORD Diff *diff = body->diff ? job_diff(present, job, true) : NULL;
    VersionOptions options = {.index = request->state->index + 1, .time_ns = clock_unix_ns()};
    AUTO_RECORD JobRow *row = present && record_same_spec(present, job) ? record_ref(entry->row)
                              : job_is_parent(job)                      ? row_of_launch(job, &options)
                                                   : job_row_next(entry ? entry->row : NULL, job, &options);
    CLEANUP(scheduler_free) Scheduler scheduler = dry_run_scheduler(request);
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, server_now(request->server).steady_ns);
    EvalPass *pass = pass_begin(&plan_context, entry, row);
    while (!pass->finished)
        pass_run_slice(pass, INT64_MAX);

    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_int(json, "JobModifyIndex", present ? present->revision : 0);
    put_annotations(json, pass, diff, request->rights);
    put_failures(json, pass);
    if (diff)
        job_diff_annotate(diff);
    json_write_key(json, "Diff");
    record_write_json(json, diff);
    json_put_string(json, "NextPeriodicLaunch", time_format(launch_ns).text);
    json_put_int(json, "Index", request->state->index);
    request_put_warnings(request);
    json_end_object(json);
    request_set_index(request, request->state->index);
    return request_reply_json(request);
}

/* By its name, or by its id or a prefix of that. */
static Error *find_node(const State *state, const char *name, const NodeEntry **found)
{
    size_t matches = 0;
    VEC_EACH (entry, &state->node_slots) {
        if (entry && entry->node && (text_equal(entry->node->name, name) || text_after(ID_TEXT(entry->id), name))) {
            *found = entry;
            matches++;
        }
    }
    if (matches > 1)
        return error_new(ERROR_INVALID, "node: \"%s\" could mean %zu nodes; give more of its id", name, matches);
    return matches ? NULL : error_new(ERROR_NOT_FOUND, "node: no node's name or id is \"%s\"", name);
}

static Error *explain(Request *request)
{
    JobEntry *entry;
    const NodeEntry *node = NULL;
    const char *node_name = exchange_query(request->exchange, "node");
    TRY(request_job(request, &entry));
    if (!text_is_empty(node_name))
        TRY(find_node(request->state, node_name, &node));
    CLEANUP(scheduler_free) Scheduler scheduler = dry_run_scheduler(request);
    AUTO_RECORD Explanation *explanation = explain_job(&scheduler, entry, node, server_now(request->server).steady_ns);
    request_set_index(request, request->state->index);
    return request_reply_record(request, explanation);
}

const Route job_plan_routes[] = {
    {"GET", "/v1/job/*/why", ON_SERVER, "read-job", ABOUT_NAMESPACE, explain},
    {"PUT", "/v1/job/*/plan", ON_SERVER, "submit-job|plan-job", ABOUT_JOB_IN_BODY, plan_job},
    {0},
};
