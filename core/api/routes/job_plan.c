/* Routes that ask the scheduler what it would do, and change nothing. */
#include "api/request/access.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/long_reply.h"
#include "api/request/views.h"
#include "api/routes/dry_run.h"
#include "api/routes/jobs.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"
#include "broker/queue_view.h"
#include "model/job/cron.h"
#include "model/job/job_diff.h"
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "server/server.h"

enum {
    GROUP_DIFFS_PER_SLICE = 100
};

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

typedef struct {
    const char *key, *in_diff;
    int64_t count;
} Update;

/* A group in the running version, the planned one or both. */
typedef struct {
    const char *name;
    const Group *old, *new;
    IntMap updates;
} GroupChange;

/* A plan that is being made and sent, a slice at a time, from the state as it was when it was asked for. */
typedef struct {
    LongReply reply;
    Buf head; /* the start of the answer, and its writer, until the reply takes them over */
    JsonWriter head_json;
    size_t stage, next; /* how far it has got, and how far within that stage */

    DryRun dry;
    Job *job;
    JobRow *row;
    EvalPass *pass;
    bool wants_diff;
    Diff *diff;                 /* of all but the groups */
    VEC(GroupChange *) changes; /* by name */
    Hash changes_by_name;
    Allocs preempted;
    Eval *failed; /* only for its failures */
} Planning;

/* Does some of its work, and returns whether that was all. */
typedef bool Stage(Planning *run, JsonWriter *json);

/* Fills in the diff's counts too, if there is one. */
static void put_updates(Planning *run, JsonWriter *json, const char *name, const GroupPass *group)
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
    GroupChange *change = hash_get_text(&run->changes_by_name, name);
    json_put_object(json, name);
    for (size_t at = 0; at < COUNT_OF(updates); at++) {
        json_put_int(json, updates[at].key, updates[at].count);
        if (change && updates[at].in_diff && updates[at].count)
            int_map_add(&change->updates, updates[at].in_diff, updates[at].count);
    }
    json_end_object(json);
}

/* The turn that takes the request has read and checked the job, which is enough for one. */
static bool yield_turn(Planning *run, JsonWriter *json)
{
    (void)run;
    (void)json;
    return true;
}

static GroupChange *change_named(Planning *run, const char *name)
{
    GroupChange *change = hash_get_text(&run->changes_by_name, name);
    if (!change) {
        change = xmemdup(&(GroupChange){.name = name}, sizeof *change);
        hash_put_text(&run->changes_by_name, name, change);
        vec_push(&run->changes, change);
    }
    return change;
}

static int compare_changes(const void *a, const void *b)
{
    return text_compare((*(GroupChange *const *)a)->name, (*(GroupChange *const *)b)->name);
}

static bool compare_versions(Planning *run, JsonWriter *json)
{
    (void)json;
    if (!run->wants_diff)
        return true;
    const Job *present = job_entry_job(run->dry.entry);
    run->diff = job_diff_without_groups(present, run->job);
    for (size_t at = 0; present && at < present->groups.count; at++)
        change_named(run, present->groups.items[at]->name)->old = present->groups.items[at];
    VEC_EACH (group, &run->job->groups)
        change_named(run, group->name)->new = group;
    vec_sort(&run->changes, compare_changes);
    return true;
}

/* A periodic or parameterized job runs nothing itself, so the plan of a change to it is that of one launch. */
static JobRow *row_of_launch(const Job *parent, const VersionOptions *options)
{
    AUTO_RECORD Job *child = record_clone(parent);
    record_replace(&child->periodic, NULL);
    record_replace(&child->parameterized, NULL);
    return job_row_next(NULL, child, options);
}

static bool begin_pass(Planning *run, JsonWriter *json)
{
    (void)json;
    const Job *present = job_entry_job(run->dry.entry);
    JobRow *row = run->dry.entry ? run->dry.entry->row : NULL;
    VersionOptions options = {.index = run->dry.view->index + 1, .time_ns = clock_unix_ns()};
    run->row = present && record_same_spec(present, run->job) ? record_ref(row)
               : job_is_parent(run->job)                      ? row_of_launch(run->job, &options)
                                                              : job_row_next(row, run->job, &options);
    run->pass = pass_new(&run->dry.plan_context, run->dry.entry, run->row, NULL);
    return true;
}

static bool place(Planning *run, JsonWriter *json)
{
    (void)json;
    pass_run_slice(run->pass, ROWS_PER_SLICE);
    for (size_t at = 0; run->pass->part && at < run->pass->part->steps.count; at++) {
        const Step *step = run->pass->part->steps.items[at];
        Alloc *alloc = step->action == STEP_EVICT ? state_alloc(run->dry.view, step->alloc_id) : NULL;
        if (alloc && alloc_is_live(alloc) && rights_show_row(run->dry.rights, TABLE_ALLOCS, alloc))
            vec_push(&run->preempted, alloc);
    }
    return run->pass->finished;
}

static bool put_failures(Planning *run, JsonWriter *json)
{
    int64_t last_effort = plan_context_slice_end(&run->dry.plan_context);
    for (; run->next < run->pass->groups.count; run->next++) {
        GroupPass *group = &run->pass->groups.items[run->next];
        if (run->dry.plan_context.effort >= last_effort)
            return false;
        if (pass_is_first_to_wait(run->pass, group))
            vec_push(&run->failed->failures, pass_failure(run->pass, group));
    }
    dry_run_end_turn(&run->dry);
    json_write_key(json, "FailedTGAllocs");
    field_write_json(json, run->failed, record_field_at(run->failed, &run->failed->failures));
    return true;
}

static bool begin_annotations(Planning *run, JsonWriter *json)
{
    const EvalPass *pass = run->pass;
    json_put_object(json, "Annotations");
    json_put_object(json, "DesiredTGUpdates");
    VEC_EACH (group, &pass->groups)
        if (group.job == pass->job)
            put_updates(run, json, group.group->name, &group);
    IntMap removed = {0};
    AUTO_RECORD_INDEX RecordIndex groups = {.list = pass->groups.count ? &pass->job->groups : NULL};
    VEC_EACH (update, &pass->updates)
        if (group_index_position(&groups, update.alloc) < 0)
            int_map_add(&removed, alloc_group(update.alloc)->name, 1);
    VEC_EACH (group, &removed)
        put_updates(run, json, group.key, &(GroupPass){.stopped = group.value});
    int_map_free(&removed);
    json_end_object(json);
    json_put_array(json, "PreemptedAllocs");
    return true;
}

static bool end_annotations(Planning *run, JsonWriter *json)
{
    for (; run->next < run->preempted.count; run->next++) {
        if (json->out->size >= BYTES_PER_SLICE)
            return false;
        AllocView view = alloc_view(run->dry.view, run->preempted.items[run->next]);
        record_write_json_as(json, &alloc_stub_type, &view);
    }
    json_end_array(json);
    json_end_object(json);
    return true;
}

static bool put_diff(Planning *run, JsonWriter *json)
{
    if (!run->diff) {
        json_write_key(json, "Diff");
        json_write_null(json);
        return true;
    }
    if (!run->next) {
        json_put_object(json, "Diff");
        json_put_array(json, "TaskGroups");
    }
    /* One that has not changed writes little, and is as much work to compare. */
    for (int groups = 0; run->next < run->changes.count; groups++) {
        if (groups == GROUP_DIFFS_PER_SLICE || (groups && (json->out->size >= BYTES_PER_SLICE || loop_turn_is_slow())))
            return false;
        GroupChange *change = run->changes.items[run->next++];
        AUTO_RECORD Diff *diff = job_diff_group(run->diff, change->old, change->new, &change->updates);
        record_write_json(json, diff);
    }
    json_end_array(json);
    job_diff_write_rest(json, run->diff);
    json_end_object(json);
    return true;
}

static bool end_answer(Planning *run, JsonWriter *json)
{
    (void)run;
    json_end_object(json);
    if (json->pretty)
        buf_add_char(json->out, '\n');
    return true;
}

static Error *take_over_head(LongReply *reply, bool *done)
{
    Planning *run = CONTAINER_OF(reply, Planning, reply);
    reply->body = run->head;
    run->head = (Buf){0};
    reply->json = run->head_json;
    reply->json.out = &reply->body;
    *done = true;
    return NULL;
}

static bool run_stage(LongReply *reply)
{
    static Stage *const stages[] = {yield_turn,        compare_versions, begin_pass, place,     put_failures,
                                    begin_annotations, end_annotations,  put_diff,   end_answer};
    Planning *run = CONTAINER_OF(reply, Planning, reply);
    if (stages[run->stage](run, &reply->json)) {
        run->stage++;
        run->next = 0;
    }
    return run->stage == COUNT_OF(stages);
}

static void planning_free(LongReply *reply)
{
    Planning *run = CONTAINER_OF(reply, Planning, reply);
    dry_run_free(&run->dry);
    record_unref(run->failed);
    vec_free(&run->preempted);
    VEC_EACH (change, &run->changes) {
        int_map_free(&change->updates);
        free(change);
    }
    vec_free(&run->changes);
    hash_free(&run->changes_by_name);
    record_unref(run->diff);
    record_unref(run->row);
    record_unref(run->job);
    buf_free(&run->head);
    free(run);
}

static void planning_start(Request *request, const PlanBody *body)
{
    static const LongReplySteps steps = {take_over_head, run_stage, planning_free};
    Planning *run = NEW(Planning);
    run->head = request->body;
    request->body = (Buf){0};
    run->head_json = request->json;
    run->job = record_ref(body->job);
    run->wants_diff = body->diff;
    run->failed = record_new(&eval_type);
    dry_run_begin(&run->dry, request, body->job->namespace_name, body->job->id);
    long_reply_start(&run->reply, &steps, request);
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

static Error *plan_job(Request *request)
{
    AUTO_RECORD PlanBody *body = NULL;
    AUTO_BODY_CHECK BodyCheck *check = NULL;
    int64_t launch_ns = 0;
    bool waits;
    TRY(dry_run_await_turn(request, &waits));
    if (waits)
        return NULL;
    TRY(request_job_body(request, &plan_body_type, &check, &body));
    if (!body)
        return NULL;
    Job *job = body->job;
    TRY(request_accept_job(request, job, check));
    TRY(next_launch(job, &launch_ns));
    TRY(request_review(request, job, ORCH_ACTION_PLAN));
    if (request_awaits_review(request))
        return NULL;

    const Job *present = job_entry_job(state_job_entry(request->state, job->namespace_name, job->id));
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_int(json, "JobModifyIndex", present ? present->revision : 0);
    json_put_string(json, "NextPeriodicLaunch", time_format(launch_ns).text);
    json_put_int(json, "Index", request->state->index);
    request_put_warnings(request);
    request_set_index(request, request->state->index);
    planning_start(request, body);
    return NULL;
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

typedef struct {
    LongReply reply;
    DryRun dry;
    Explainer *explainer;
    const Explanation *explanation; /* once it is whole */
} Why;

static Error *explain_slice(LongReply *reply, bool *done)
{
    Why *why = CONTAINER_OF(reply, Why, reply);
    why->explanation = explain_some(why->explainer);
    *done = why->explanation;
    return NULL;
}

static bool put_explanation(LongReply *reply)
{
    record_write_json(&reply->json, CONTAINER_OF(reply, Why, reply)->explanation);
    if (reply->json.pretty)
        buf_add_char(&reply->body, '\n');
    return true;
}

static void why_free(LongReply *reply)
{
    Why *why = CONTAINER_OF(reply, Why, reply);
    explainer_free(why->explainer);
    dry_run_free(&why->dry);
    free(why);
}

static Error *explain(Request *request)
{
    static const LongReplySteps steps = {explain_slice, put_explanation, why_free};
    bool waits;
    TRY(dry_run_await_turn(request, &waits));
    if (waits)
        return NULL;
    JobEntry *entry;
    const NodeEntry *node = NULL;
    const char *node_name = exchange_query(request->exchange, "node");
    TRY(state_need_job(request->state, request->namespace_name, request->argument, &entry));
    if (!text_is_empty(node_name))
        TRY(find_node(request->state, node_name, &node));
    Why *why = NEW(Why);
    DryRun *dry = &why->dry;
    dry_run_begin(dry, request, entry->namespace_name, entry->id);
    why->explainer = explainer_new(pass_new(&dry->plan_context, dry->entry, dry->entry->row, NULL),
                                   node ? state_node_entry(dry->view, node->id) : NULL, request->state);
    Broker *broker = server_broker(request->server);
    if (broker)
        explainer_set_position(why->explainer, broker_position_of(broker, dry->plan_context.now_ns, entry));
    request_set_index(request, request->state->index);
    long_reply_start(&why->reply, &steps, request);
    return NULL;
}

const Route job_plan_routes[] = {
    {"GET", "/v1/job/*/why", ON_SERVER, "read-job", ABOUT_NAMESPACE, explain},
    {"PUT", "/v1/job/*/plan", ON_SERVER, "submit-job|plan-job", ABOUT_JOB_IN_BODY, plan_job},
    {0},
};
