/* Routes that ask the scheduler what it would do, and change nothing. */
#include "api/request/access.h"
#include "api/request/admission.h"
#include "api/request/body.h"
#include "api/request/long_reply.h"
#include "api/request/views.h"
#include "api/routes/jobs.h"
#include "base/os/clock.h"
#include "model/job/cron.h"
#include "model/job/job_diff.h"
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "server/server.h"
#include "state/pinned.h"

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

/* One of its own, so that the leader's is not disturbed. */
static bool may_read_jobs(const void *rights, const char *namespace_name)
{
    return rights_permit(rights, "read-job", namespace_name, NULL);
}

static Scheduler dry_run_scheduler(Server *server, const State *state, const Rights *rights)
{
    const Broker *broker = server_broker(server);
    Scheduler scheduler = {state, server_policies(server), .random = random_seeded(), .discloses = may_read_jobs,
                           .asker = rights};
    if (broker)
        scheduler.reservation = broker_reservation(broker);
    /* A reservation spares the work of its own class, which this scheduler has yet to meet. */
    if (scheduler.reservation.placement_class) {
        PlacementClass *own = classes_get(&scheduler.classes, state, scheduler.reservation.placement_class->job,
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

    State *view;
    const Rights *rights;
    Job *job;
    const JobEntry *entry; /* the view's, or NULL */
    Scheduler scheduler;
    PlanContext plan_context;
    JobRow *row;
    EvalPass *pass;
    bool wants_diff;
    Diff *diff;                 /* of all but the groups */
    VEC(GroupChange *) changes; /* by name */
    Hash changes_by_name;
    Allocs preempted;
    Eval *failed; /* only for its failures */
} DryRun;

/* Does some of its work, and returns whether that was all. */
typedef bool Stage(DryRun *run, JsonWriter *json);

/* Fills in the diff's counts too, if there is one. */
static void put_updates(DryRun *run, JsonWriter *json, const char *name, const GroupPass *group)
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
static bool yield_turn(DryRun *run, JsonWriter *json)
{
    (void)run;
    (void)json;
    return true;
}

static GroupChange *change_named(DryRun *run, const char *name)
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

static bool compare_versions(DryRun *run, JsonWriter *json)
{
    (void)json;
    if (!run->wants_diff)
        return true;
    const Job *present = job_entry_job(run->entry);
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

static bool reconcile(DryRun *run, JsonWriter *json)
{
    (void)json;
    const Job *present = job_entry_job(run->entry);
    JobRow *row = run->entry ? run->entry->row : NULL;
    VersionOptions options = {.index = run->view->index + 1, .time_ns = clock_unix_ns()};
    run->row = present && record_same_spec(present, run->job) ? record_ref(row)
               : job_is_parent(run->job)                      ? row_of_launch(run->job, &options)
                                                              : job_row_next(row, run->job, &options);
    run->pass = pass_begin(&run->plan_context, run->entry, run->row);
    return true;
}

static bool place(DryRun *run, JsonWriter *json)
{
    (void)json;
    pass_run_slice(run->pass, ROWS_PER_SLICE);
    for (size_t at = 0; run->pass->part && at < run->pass->part->steps.count; at++) {
        const Step *step = run->pass->part->steps.items[at];
        Alloc *alloc = step->action == STEP_EVICT ? state_alloc(run->view, step->alloc_id) : NULL;
        if (alloc && alloc_is_live(alloc) && rights_show_row(run->rights, TABLE_ALLOCS, alloc))
            vec_push(&run->preempted, alloc);
    }
    return run->pass->finished;
}

static bool put_failures(DryRun *run, JsonWriter *json)
{
    int64_t last_effort = run->plan_context.effort + SLICE_EFFORT;
    for (; run->next < run->pass->groups.count; run->next++) {
        GroupPass *group = &run->pass->groups.items[run->next];
        if (run->plan_context.effort >= last_effort)
            return false;
        if (pass_is_first_to_wait(run->pass, group))
            vec_push(&run->failed->failures, pass_failure(run->pass, group));
    }
    json_write_key(json, "FailedTGAllocs");
    field_write_json(json, run->failed, record_field_at(run->failed, &run->failed->failures));
    return true;
}

static bool begin_annotations(DryRun *run, JsonWriter *json)
{
    const EvalPass *pass = run->pass;
    json_put_object(json, "Annotations");
    json_put_object(json, "DesiredTGUpdates");
    VEC_EACH (group, &pass->groups)
        if (group.job == pass->job)
            put_updates(run, json, group.group->name, &group);
    IntMap removed = {0};
    VEC_EACH (update, &pass->updates)
        if (!pass->groups.count || job_find_group(pass->job, update.alloc) < 0)
            int_map_add(&removed, alloc_group(update.alloc)->name, 1);
    VEC_EACH (group, &removed)
        put_updates(run, json, group.key, &(GroupPass){.stopped = group.value});
    int_map_free(&removed);
    json_end_object(json);
    json_put_array(json, "PreemptedAllocs");
    return true;
}

static bool end_annotations(DryRun *run, JsonWriter *json)
{
    for (; run->next < run->preempted.count; run->next++) {
        if (json->out->size >= BYTES_PER_SLICE)
            return false;
        AllocView view = alloc_view(run->view, run->preempted.items[run->next]);
        record_write_json_as(json, &alloc_stub_type, &view);
    }
    json_end_array(json);
    json_end_object(json);
    return true;
}

static bool put_diff(DryRun *run, JsonWriter *json)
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
        if (groups == GROUP_DIFFS_PER_SLICE || (groups && json->out->size >= BYTES_PER_SLICE))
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

static bool end_answer(DryRun *run, JsonWriter *json)
{
    (void)run;
    json_end_object(json);
    if (json->pretty)
        buf_add_char(json->out, '\n');
    return true;
}

static Error *take_over_head(LongReply *reply, bool *done)
{
    DryRun *run = CONTAINER_OF(reply, DryRun, reply);
    reply->body = run->head;
    run->head = (Buf){0};
    reply->json = run->head_json;
    reply->json.out = &reply->body;
    *done = true;
    return NULL;
}

static bool run_stage(LongReply *reply)
{
    static Stage *const stages[] = {yield_turn,        compare_versions, reconcile, place,     put_failures,
                                    begin_annotations, end_annotations,  put_diff,  end_answer};
    DryRun *run = CONTAINER_OF(reply, DryRun, reply);
    if (stages[run->stage](run, &reply->json)) {
        run->stage++;
        run->next = 0;
    }
    return run->stage == COUNT_OF(stages);
}

static void dry_run_free(LongReply *reply)
{
    DryRun *run = CONTAINER_OF(reply, DryRun, reply);
    plan_context_end(&run->plan_context);
    scheduler_free(&run->scheduler);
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
    record_unref(run->rights);
    state_free(run->view);
    buf_free(&run->head);
    free(run);
}

static void dry_run_start(Request *request, const PlanBody *body)
{
    static const LongReplySteps steps = {take_over_head, run_stage, dry_run_free};
    DryRun *run = NEW(DryRun);
    run->head = request->body;
    request->body = (Buf){0};
    run->head_json = request->json;
    run->rights = record_ref(request->rights);
    run->job = record_ref(body->job);
    run->wants_diff = body->diff;
    run->failed = record_new(&eval_type);
    run->view = state_pin(request->state);
    run->entry = state_pin_job(run->view, state_job_entry(request->state, body->job->namespace_name, body->job->id));
    run->scheduler = dry_run_scheduler(request->server, run->view, run->rights);
    run->scheduler.reservation.job = state_pin_job(run->view, run->scheduler.reservation.job);
    plan_context_begin(&run->plan_context, &run->scheduler, server_now(request->server).steady_ns);
    run->plan_context.dry_run = true;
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

    const Job *present = job_entry_job(state_job_entry(request->state, job->namespace_name, job->id));
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_int(json, "JobModifyIndex", present ? present->revision : 0);
    json_put_string(json, "NextPeriodicLaunch", time_format(launch_ns).text);
    json_put_int(json, "Index", request->state->index);
    request_put_warnings(request);
    request_set_index(request, request->state->index);
    dry_run_start(request, body);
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

/* An explanation that is made a few groups at a time, each from the state as it then is. */
typedef struct {
    LongReply reply;
    Server *server;
    const State *state;
    const Rights *rights;
    char *namespace_name, *job_id, *node_name;
    int64_t revision; /* of the job that the explanation is for */
    Explanation *explanation;
} Why;

static Error *explain_slice(LongReply *reply, bool *done)
{
    Why *why = CONTAINER_OF(reply, Why, reply);
    JobEntry *entry;
    const NodeEntry *node = NULL;
    TRY(state_need_job(why->state, why->namespace_name, why->job_id, &entry));
    if (!text_is_empty(why->node_name))
        TRY(find_node(why->state, why->node_name, &node));
    if (!why->explanation || why->revision != job_entry_job(entry)->revision)
        record_replace(&why->explanation, explanation_new());
    why->revision = job_entry_job(entry)->revision;
    CLEANUP(scheduler_free) Scheduler scheduler = dry_run_scheduler(why->server, why->state, why->rights);
    *done = explain_some(why->explanation, &scheduler, entry, node, server_now(why->server).steady_ns);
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
    record_unref(why->explanation);
    record_unref(why->rights);
    free(why->namespace_name);
    free(why->job_id);
    free(why->node_name);
    free(why);
}

static Error *explain(Request *request)
{
    static const LongReplySteps steps = {explain_slice, put_explanation, why_free};
    Why *why = NEW(Why);
    *why = (Why){.server = request->server,
                 .state = request->state,
                 .rights = record_ref(request->rights),
                 .namespace_name = xstrdup(request->namespace_name),
                 .job_id = xstrdup(request->argument),
                 .node_name = xstrdup(exchange_query(request->exchange, "node"))};
    request_set_index(request, request->state->index);
    long_reply_start(&why->reply, &steps, request);
    return NULL;
}

const Route job_plan_routes[] = {
    {"GET", "/v1/job/*/why", ON_SERVER, "read-job", ABOUT_NAMESPACE, explain},
    {"PUT", "/v1/job/*/plan", ON_SERVER, "submit-job|plan-job", ABOUT_JOB_IN_BODY, plan_job},
    {0},
};
