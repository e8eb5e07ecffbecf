/* The commands that users give about jobs. They record the wish; the scheduler does the work. */
#include <inttypes.h>

#include "state/apply.h"
#include "state/batch.h"
#include "state/movable.h"

enum {
    SCALING_EVENTS_KEPT = 20
};

static const char stopped[] = "Deployment was cancelled: its job was stopped";

Error *state_check_job(const State *state, const Job *job)
{
    TRY(state_need_namespace(state, job->namespace_name));
    if (!state_pool(state, job->node_pool))
        return error_new(
            ERROR_INVALID,
            "node_pool: there is no pool \"%s\"; one appears when its first node joins, or with `orch node pool apply`",
            job->node_pool);
    const JobEntry *entry = state_job_entry(state, job->namespace_name, job->id);
    const Job *present = job_entry_job(entry);
    if (job != present)
        TRY(state_check_after(state, job->namespace_name, job->id, &job->after, present ? entry->row : NULL));
    if (!present)
        return NULL;
    if (present->kind != job->kind)
        return error_new(ERROR_INVALID, "type: job \"%s\" is a %s job and cannot become a %s job; purge it first",
                         job->id, job_kind_names[present->kind], job_kind_names[job->kind]);
    if (!present->periodic != !job->periodic || !present->parameterized != !job->parameterized)
        return error_new(ERROR_INVALID,
                         "job \"%s\" cannot gain or lose its periodic or parameterized block; purge it first", job->id);
    return NULL;
}

static Error *check_revision(const Job *present, int64_t revision)
{
    if (revision == (present ? present->revision : 0))
        return NULL;
    /* Nomad's command line looks for the opening words. */
    const char *opening = "Enforcing job modify index";
    if (!present)
        return error_new(ERROR_CONFLICT, "%s %" PRId64 ": there is no such job", opening, revision);
    return error_new(ERROR_CONFLICT, "%s %" PRId64 ": job \"%s\" is at index %" PRId64, opening, revision, present->id,
                     present->revision);
}

void add_job_version(State *state, const JobRow *row, Job *job, VersionOptions options, Outcome *outcome)
{
    options.index = state->index;
    options.time_ns = state->time_ns;
    if (row)
        deployment_cancel(state, state_job_entry(state, job->namespace_name, job->id),
                          job->stop ? stopped : "Deployment was cancelled: its job has a newer version");
    JobRow *next = job_row_next(row, job, &options);
    if (!options.only_scales)
        job_row_set_awaited(state, next, row ?: options.parent);
    state_put(state, TABLE_JOBS, next);
    record_replace(&outcome->job, record_ref(job));
}

/* Lets a sysbatch job that has finished run on the nodes that joined since. */
static void reopen(State *state, const JobEntry *entry)
{
    if (!entry->row || !entry->row->closed)
        return;
    JobRow *row = record_clone(entry->row);
    row->closed = false;
    state_put(state, TABLE_JOBS, row);
}

static void replace_failed(State *state, const JobEntry *entry)
{
    JobRow *row = record_clone(entry->row);
    row->forced_index = state->index;
    state_put(state, TABLE_JOBS, row);
}

/* Asking for a job again. A system job has no reschedule policy, so this is when its failed allocations are replaced.
 */
static void renew(State *state, const JobEntry *entry, bool force_reschedule)
{
    reopen(state, entry);
    if (force_reschedule || job_entry_job(entry)->kind == JOB_SYSTEM)
        replace_failed(state, entry);
}

Error *apply_register_job(State *state, RegisterJob *command, Outcome *outcome)
{
    Job *job = command->job;
    const JobEntry *entry = state_job_entry(state, job->namespace_name, job->id);
    const Job *present = job_entry_job(entry);
    TRY(state_check_job(state, job));
    TRY(namespace_check_job(state_namespace(state, job->namespace_name), job));
    namespace_fill_job(state_namespace(state, job->namespace_name), job);
    TRY(namespace_check_limits(state_namespace(state, job->namespace_name), job));
    if (command->enforce_revision)
        TRY(check_revision(present, command->revision));

    job_inherit_parent(job, present);
    text_set(&job->submitter, command->submitter);
    VEC_EACH (group, &job->groups) {
        const Group *old = present && command->preserve_counts ? records_find(&present->groups, group->name) : NULL;
        group->count = old ? old->count : group->count;
    }

    if (present && record_same_spec(present, job)) {
        outcome->job = record_ref(present);
        renew(state, entry, false);
    } else {
        add_job_version(state, entry ? entry->row : NULL, job,
                        (VersionOptions){.versions_kept = command->versions_kept, .submission = command->submission},
                        outcome);
    }
    if (!job_is_parent(job))
        request_eval(state, outcome->job, command->eval_id, TRIGGER_REGISTER, outcome);
    return NULL;
}

void add_stopped_version(State *state, const JobEntry *entry, int64_t versions_kept, Outcome *outcome)
{
    AUTO_RECORD Job *job = record_clone(job_entry_job(entry));
    job->stop = true;
    add_job_version(
        state, entry->row, job,
        (VersionOptions){.versions_kept = versions_kept, .submission = entry->row->versions.items[0]->submission},
        outcome);
}

Error *stop_job_check(const StopJob *command, const Job *job)
{
    return command->revision ? check_revision(job, command->revision) : NULL;
}

Error *apply_stop_job(State *state, StopJob *command, Outcome *outcome)
{
    const JobEntry *entry = state_job_entry(state, command->namespace_name, command->job_id);
    TRY(stop_job_check(command, job_entry_job(entry)));
    /* It is as the request wants it, which makes the request safe to repeat. */
    if (!job_entry_job(entry))
        return state_need_namespace(state, command->namespace_name);
    /* Its row is all that says that they are cancelled. */
    if (command->purge && job_entry_has_cancelled_children(state, entry))
        return error_new(ERROR_CONFLICT, "the children of job \"%s\" are still being stopped; try again in a moment",
                         entry->id);
    const Job *job = job_entry_job(entry);
    if (!job_is_parent(job)) {
        Eval *eval = eval_new(command->eval_id, job, TRIGGER_DEREGISTER);
        eval->job_revision = state->index;
        eval->no_shutdown_delay = command->no_shutdown_delay;
        outcome->eval_id = eval->id;
        put_eval(state, eval);
    }
    if (command->purge) {
        deployment_cancel(state, entry, stopped);
        remove_job(state, entry->row);
    } else if (!job->stop) {
        add_stopped_version(state, entry, command->versions_kept, outcome);
    }
    return NULL;
}

Error *apply_stop_children(State *state, StopChildren *command, Outcome *outcome)
{
    (void)outcome;
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->parent_id, &entry));
    if (!job_is_parent(job_entry_job(entry)))
        return error_new(ERROR_INVALID, "job \"%s\" is neither periodic nor parameterized, so it has no children",
                         entry->id);
    JobRow *row = record_clone(entry->row);
    *(command->pending_only ? &row->cancel_pending_index : &row->cancel_index) = state->index;
    state_put(state, TABLE_JOBS, row);
    return NULL;
}

Error *apply_rebalance_job(State *state, RebalanceJob *command, Outcome *outcome)
{
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->job_id, &entry));
    if (command->alloc_ids.count)
        TRY(job_entry_check_movable(entry));
    if (command->alloc_ids.count > MOST_MOVES)
        return error_new(ERROR_INVALID, "at most %d allocations can be moved at a time", MOST_MOVES);
    VEC_EACH (id, &command->alloc_ids) {
        const Alloc *alloc = state_alloc(state, id);
        if (!alloc || state_job_of(state, alloc) != entry)
            return error_new(ERROR_NOT_FOUND, "job \"%s\" has no allocation %s", entry->id, ID_TEXT(id));
        if (group_why_unmovable(alloc_group(alloc)))
            return error_new(ERROR_INVALID, "allocation %s cannot be moved: %s", ID_TEXT(id),
                             group_why_unmovable(alloc_group(alloc)));
    }
    JobRow *row = record_clone(entry->row);
    row->rebalanced.count = 0;
    VEC_EACH (id, &command->alloc_ids)
        vec_push(&row->rebalanced, id);
    vec_sort(&row->rebalanced, compare_id_items);
    state_put(state, TABLE_JOBS, row);
    request_eval(state, job_entry_job(entry), command->eval_id, TRIGGER_ALLOC_STOP, outcome);
    return NULL;
}

static Job *with_count(const Job *job, const Group *group, int64_t count)
{
    Job *scaled = record_clone(job);
    for (size_t at = 0; at < scaled->groups.count; at++) {
        if (scaled->groups.items[at] == group) {
            record_replace(&scaled->groups.items[at], record_clone(group));
            scaled->groups.items[at]->count = count;
        }
    }
    return scaled;
}

Error *apply_scale_job(State *state, ScaleJob *command, Outcome *outcome)
{
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->job_id, &entry));
    const Job *job = job_entry_job(entry);
    TRY(check_revision(job, command->revision));
    /* A dead job does not keep its namespace or its pool from being deleted. */
    TRY(state_check_job(state, job));
    const Group *group = records_find(&job->groups, command->group);
    if (!group)
        return error_new(ERROR_INVALID, "job \"%s\" has no group \"%s\"", job->id, text_or_empty(command->group));

    if (group->gang && command->changes_count && command->event->count != group->count)
        return error_new(ERROR_INVALID,
                         "group \"%s\" is a gang, which cannot be scaled; submit the job with another count",
                         group->name);

    ScalingEvent *event = command->event;
    event->time_ns = state->time_ns;
    event->create_index = state->index;
    event->previous_count = group->count;
    event->count = command->changes_count ? event->count : group->count;
    if (!command->changes_count || job_is_parent(job))
        event->eval_id = (Id){{0}};
    JobRow *row = record_clone(entry->row);
    GroupLedger *ledger = job_row_edit_ledger(row, group->name);
    vec_insert(&ledger->scalings, 0, record_ref(event));
    if (ledger->scalings.count > SCALING_EVENTS_KEPT)
        record_unref(vec_pop(&ledger->scalings));

    if (event->count == group->count) {
        outcome->job = record_ref(job);
        state_put(state, TABLE_JOBS, row);
    } else {
        AUTO_RECORD Job *scaled = with_count(job, group, event->count);
        add_job_version(state, row, scaled,
                        (VersionOptions){.versions_kept = command->versions_kept,
                                         .submission = row->versions.items[0]->submission,
                                         .only_scales = true},
                        outcome);
        record_unref(row);
    }
    if (id_is_set(event->eval_id))
        request_eval(state, outcome->job, event->eval_id, TRIGGER_SCALING, outcome);
    return NULL;
}

Error *apply_evaluate_job(State *state, EvaluateJob *command, Outcome *outcome)
{
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->job_id, &entry));
    if (job_is_parent(job_entry_job(entry)))
        return error_new(ERROR_INVALID, "job \"%s\" is periodic or parameterized, so only its children are evaluated",
                         entry->id);
    TRY(state_check_job(state, job_entry_job(entry)));
    renew(state, entry, command->force_reschedule);
    outcome->job = record_ref(job_entry_job(entry));
    request_eval(state, outcome->job, command->eval_id, TRIGGER_REGISTER, outcome);
    return NULL;
}

Error *apply_evaluate_node(State *state, EvaluateNode *command, Outcome *outcome)
{
    VEC_EACH (each, &command->jobs) {
        const Job *job = job_entry_job(state_job_entry(state, each->namespace_name, each->job_id));
        if (!job || job_is_parent(job))
            continue;
        request_eval(state, job, each->eval_id, TRIGGER_NODE_UPDATE, outcome);
    }
    outcome->row = record_ref(command);
    return NULL;
}

static Error *find_version_to_tag(const JobEntry *entry, const TagVersion *command, const JobVersion **version)
{
    const char *name = text_or_empty(command->tag->name);
    const JobVersion *holder = job_row_tagged(entry->row, name);
    *version = command->remove ? holder : job_row_version(entry->row, command->version);
    if (command->remove)
        return holder ? NULL : error_new(ERROR_NOT_FOUND, "job \"%s\" has no tag \"%s\"", entry->id, name);
    if (!*version)
        return error_new(ERROR_NOT_FOUND, "job \"%s\" has no version %" PRId64, entry->id, command->version);
    if (holder && holder != *version)
        return error_new(ERROR_CONFLICT,
                         "version %" PRId64 " of job \"%s\" has the tag \"%s\" already; unset that first",
                         holder->job->version, entry->id, name);
    if (!(*version)->tag && job_row_count_tags(entry->row) >= MOST_TAGS)
        return error_new(ERROR_CONFLICT, "job \"%s\" has the limit of %d tags; unset one first", entry->id, MOST_TAGS);
    return NULL;
}

Error *apply_tag_version(State *state, TagVersion *command, Outcome *outcome)
{
    JobEntry *entry;
    const JobVersion *version;
    TRY(state_need_job(state, command->namespace_name, command->job_id, &entry));
    TRY(find_version_to_tag(entry, command, &version));
    command->tag->time_ns = state->time_ns;
    JobVersion *edited = record_clone(version);
    record_replace(&edited->tag, command->remove ? NULL : record_ref(command->tag));
    JobRow *row = record_clone(entry->row);
    size_t at = 0;
    while (row->versions.items[at] != version)
        at++;
    record_replace(&row->versions.items[at], edited);
    outcome->row = record_ref(command->tag);
    state_put(state, TABLE_JOBS, row);
    return NULL;
}

static Job *child_of(const Job *parent, const LaunchChild *command)
{
    Job *child = record_clone(parent);
    text_set(&child->id, command->child_id);
    text_set(&child->name, command->child_id);
    text_set(&child->parent_id, parent->id);
    text_set(&child->idempotency_token, command->idempotency_token);
    if (command->submitter)
        text_set(&child->submitter, command->submitter);
    if (!command->dispatches) {
        record_replace(&child->periodic, NULL);
        return child;
    }
    child->dispatched = true;
    child->priority = command->priority ? command->priority : parent->priority;
    VEC_EACH (name, &command->after)
        strings_add(&child->after, name);
    string_map_merge(&child->meta, &command->meta);
    buf_free(&child->payload);
    buf_add(&child->payload, command->payload.data, command->payload.size);
    return child;
}

Error *apply_launch_child(State *state, LaunchChild *command, Outcome *outcome)
{
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->parent_id, &entry));
    const Job *parent = job_entry_job(entry);
    if (parent->revision != command->parent_revision)
        return error_new(ERROR_CONFLICT, "job \"%s\" changed while its child was being made; try again", parent->id);
    const JobEntry *earlier = hash_get_text(&entry->children_by_token, text_or_empty(command->idempotency_token));
    if (earlier) {
        outcome->job = record_ref(job_entry_job(earlier));
        return NULL;
    }

    TRY(state_check_after(state, command->namespace_name, command->child_id, &command->after, NULL));
    AUTO_RECORD Job *child = child_of(parent, command);
    namespace_fill_job(state_namespace(state, child->namespace_name), child);
    AUTO_ERROR Error *excess = namespace_check_limits(state_namespace(state, child->namespace_name), child);
    /* A launch by the clock is skipped instead, so that the next one falls due. */
    if (excess && !command->due_ns)
        return TAKE(excess);
    const Job *namesake = job_entry_job(state_job_entry(state, command->namespace_name, command->child_id));
    if (command->due_ns) {
        /* Judged here and not by the leader, so that two leaders cannot each launch one. */
        if (command->due_ns <= entry->row->last_launch_ns && command->future_launch_ns != entry->row->last_launch_ns)
            return error_new(ERROR_CONFLICT, "job \"%s\" was launched for that time already", parent->id);
        JobRow *row = record_clone(entry->row);
        row->last_launch_ns = MAX(command->due_ns, state->time_ns);
        state_put(state, TABLE_JOBS, row);
        if (excess || namesake || (parent->periodic->prohibit_overlap && entry->busy_children))
            return NULL;
    } else if (namesake && !command->dispatches && text_equal(namesake->parent_id, parent->id)) {
        /* A second has one launch, however often it is asked for. */
        outcome->job = record_ref(namesake);
        request_eval(state, namesake, command->eval_id, TRIGGER_PERIODIC, outcome);
        return NULL;
    } else if (namesake) {
        return error_new(ERROR_CONFLICT, "job \"%s\" exists already; try again in a second", command->child_id);
    }

    add_job_version(state, NULL, child, (VersionOptions){.parent = entry->row}, outcome);
    if (!job_is_parent(child))
        request_eval(state, child, command->eval_id, command->dispatches ? TRIGGER_REGISTER : TRIGGER_PERIODIC,
                     outcome);
    return NULL;
}

Error *apply_stop_alloc(State *state, StopAlloc *command, Outcome *outcome)
{
    const Alloc *alloc = state_alloc(state, command->alloc_id);
    if (!alloc)
        return error_new(ERROR_NOT_FOUND, "there is no allocation %s", ID_TEXT(command->alloc_id));
    const JobEntry *entry = state_job_of(state, alloc);
    request_eval(state, entry->row ? job_entry_job(entry) : alloc->job, command->eval_id, TRIGGER_ALLOC_STOP, outcome);
    if (alloc->desired != DESIRED_RUN && !alloc_has_ended(alloc) && command->no_shutdown_delay &&
        state_has(state, CHANGE_REPEATED_STOP)) {
        Alloc *hurried = alloc_edit(state, alloc);
        hurried->history->no_shutdown_delay = true;
        state_put(state, TABLE_ALLOCS, hurried);
        return NULL;
    }
    /* Stopping one that has finished must not make its work look undone. */
    if (alloc->desired != DESIRED_RUN || alloc->status == CLIENT_COMPLETE)
        return NULL;
    Alloc *edited = alloc_edit(state, alloc);
    alloc_set_desired(edited, DESIRED_STOP, STOP_BY_OPERATOR);
    edited->history->no_shutdown_delay = command->no_shutdown_delay;
    put_counted_alloc(state, alloc, edited);
    reopen(state, entry);
    return NULL;
}
