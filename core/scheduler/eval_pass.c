/* Takes a job's time slices, and gathers what they decide into the parts of the plan. */
#include "scheduler/eval_pass.h"

#include "model/cluster/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/volume_sites.h"
#include "state/batch.h"

enum {
    KEY_BYTES_PER_EFFORT = 4
};

EvalPass *pass_new(PlanContext *plan_context, const JobEntry *entry, const JobRow *row, const PassProgress *progress)
{
    EvalPass *pass = NEW(EvalPass);
    vec_push(&plan_context->passes, pass);
    *pass = (EvalPass){.plan_context = plan_context,
                       .entry = entry,
                       .row = row,
                       .job = job_row_job(row),
                       .progress = progress,
                       .trigger = TRIGGER_NODE_UPDATE,
                       .next_pass_ns = NEVER};
    if (entry && row == entry->row) {
        pass->awaited_job = job_entry_awaited(plan_context->state, entry);
        pass->reconciled = pass->cancelled = job_entry_is_cancelled(entry);
    }
    if (job_wants_allocs(pass->job) && !pass->cancelled) {
        pass->deployment = job_entry_deployment(entry, pass->job->revision);
        /* They never move, even when those of older versions are added. */
        vec_reserve(&pass->groups, pass->job->groups.count * (job_is_batch(pass->job) ? 1 : row->versions.count));
        for (size_t at = 0; at < pass->job->groups.count; at++)
            vec_push(&pass->groups, (GroupPass){pass->job, pass->job->groups.items[at], (int32_t)at,
                                                .next_retry_ns = NEVER, .allowance = INT64_MAX});
    }
    pass_resume_filtering(pass);
    return pass;
}

EvalPass *pass_begin(PlanContext *plan_context, const JobEntry *entry, const JobRow *row)
{
    EvalPass *pass = pass_new(plan_context, entry, row, NULL);
    while (!pass->reconciled && !pass_reconcile(pass))
        continue;
    return pass;
}

void pass_free(EvalPass *pass)
{
    for (size_t at = 0; at < pass->groups.count; at++) {
        GroupPass *group = &pass->groups.items[at];
        spread_counts_free(&group->spread_counts);
        volume_sites_free(group->volume_sites);
        vec_free(&group->requests);
        vec_free(&group->presences);
        vec_free(&group->quota_candidates);
        free(group->refusal);
        record_unref(group->failure);
    }
    reconciler_free(pass->reconciler);
    vec_free(&pass->groups);
    vec_free(&pass->updates);
    vec_free(&pass->presences);
    record_unref(pass->own_eval);
    record_unref(pass->new_deployment);
    free(pass);
}

PlacementClass *pass_class(EvalPass *pass, GroupPass *group)
{
    if (!group->placement_class) {
        PlacementClasses *classes = &pass->plan_context->scheduler->classes;
        group->placement_class =
            classes_get(classes, pass->plan_context->state, &pass->plan_context->scheduler->policies->inputs,
                        group->job, group->group);
        pass->plan_context->effort += (int64_t)classes->key.size / KEY_BYTES_PER_EFFORT;
    }
    return group->placement_class;
}

SpreadCounts *pass_spread_counts(EvalPass *pass, GroupPass *group)
{
    if (!group->spread_counts.placement_class)
        group->spread_counts = spread_counts_begin(pass_class(pass, group), group->position, group->group->count,
                                                   pass->plan_context->state);
    pass->plan_context->effort +=
        spread_counts_follow(&group->spread_counts, &pass->groups.items[group->position].presences, &pass->presences);
    return &group->spread_counts;
}

void pass_count(EvalPass *pass, const GroupPass *group, const NodeEntry *node, int32_t change)
{
    Presence presence = {node, group->position, change};
    vec_push(&pass->presences, presence);
    vec_push(&pass->groups.items[group->position].presences, presence);
}

PlanPart *pass_part(EvalPass *pass)
{
    if (!pass->part) {
        pass->part = records_add_new(&pass->plan_context->plan->parts, &plan_part_type);
        pass->part->namespace_name = xstrdup(pass->job ? pass->job->namespace_name : pass->entry->namespace_name);
        pass->part->job_id = xstrdup(pass->job ? pass->job->id : pass->entry->id);
        pass->part->job_revision = pass->job ? pass->job->revision : 0;
    }
    return pass->part;
}

Step *pass_add_step(EvalPass *pass, const Alloc *alloc, StepAction action, StopReason reason)
{
    Step *step = records_add_new(&pass_part(pass)->steps, &step_type);
    step->alloc_id = alloc->id;
    step->desired_index = alloc->desired_index;
    step->ended = alloc_has_ended(alloc);
    step->action = (uint8_t)action;
    step->reason = (uint8_t)reason;
    plan_context_touch(pass->plan_context, alloc);
    if (alloc_is_live(alloc) && (action == STEP_STOP || action == STEP_LOSE || action == STEP_EVICT))
        plan_context_count_live(pass->plan_context, alloc, -1);
    pass->plan_context->rows++;
    return step;
}

static Step *end_alloc(EvalPass *pass, const Alloc *alloc, StepAction action, StopReason reason)
{
    if (action == STEP_LOSE)
        admit_count_loss(pass, alloc);
    return pass_add_step(pass, alloc, action, reason);
}

static void write_update(EvalPass *pass, AllocUpdate update)
{
    if (update.displaced && update.displacing == STEP_STOP)
        end_alloc(pass, update.displaced, STEP_STOP, update.reason)->successor = update.alloc->id;
    else if (update.displaced)
        pass_add_step(pass, update.displaced, update.displacing, update.reason)->successor = update.alloc->id;
    if (update.action == STEP_STOP || update.action == STEP_LOSE)
        end_alloc(pass, update.alloc, update.action, update.reason);
    else
        pass_add_step(pass, update.alloc, update.action, STOP_UNWANTED)->deployed =
            update.action == STEP_UPDATE && update.group->deployed;
}

/* A node that had no room may since have been ruled out by a placement elsewhere. */
static void forget_ruled_out(EvalPass *pass)
{
    VEC_EACH_POINTER (group, &pass->groups) {
        if (!group->waiting || !pass_class(pass, group)->needs.distincts.count)
            continue;
        VEC_EACH (request, &group->requests)
            group->waiting -= request.waits && !request.replaces_live &&
                              spread_counts_objection(pass_spread_counts(pass, group), request.node);
    }
}

/* Returns false if the effort ran out first. */
static bool try_next_request(EvalPass *pass, GroupPass *group, int64_t last_effort)
{
    PlanContext *plan_context = pass->plan_context;
    PlacementRequest *request = &group->requests.items[group->tried];
    int64_t effort_before = plan_context->effort, rows_before = plan_context->rows;
    if (request->replaces_live && group->allowance <= 0) {
        group->withheld++;
    } else if (group->unplaced < group->tried_earlier) {
        request->waits = true;
        group->unplaced++;
        group->waiting_to_replace += request->replaces_live;
    } else {
        if (effort_before >= last_effort)
            return false;
        PlacementClass *placement_class = pass_class(pass, group);
        bool filtered =
            node_filter_refresh_some(placement_class->filter, plan_context->state, &plan_context->effort, last_effort);
        request->waits = filtered && (pass_is_capped(pass, group) || !pass_place(pass, group, request));
        if (group->placed)
            pass_note_start(pass);
        bool is_futile = plan_context->rows == rows_before;
        pass->futile_effort += is_futile ? plan_context->effort - effort_before : 0;
        if (!filtered)
            return false;
        group->unplaced += is_futile;
    }
    assert(pass->requests_left > 0);
    pass->requests_left--;
    group->tried++;
    group->waiting += request->waits;
    return true;
}

/* Returns false if the effort ran out first. */
static bool try_gang(EvalPass *pass, GroupPass *group, int64_t last_effort)
{
    PlanContext *plan_context = pass->plan_context;
    int64_t effort_before = plan_context->effort;
    bool is_new = !group->tried_earlier;
    if (is_new && effort_before >= last_effort)
        return false;
    bool filtered = !is_new || node_filter_refresh_some(pass_class(pass, group)->filter, plan_context->state,
                                                        &plan_context->effort, last_effort);
    bool placed = is_new && filtered && pass_place_gang(pass, group, true);
    pass->futile_effort += placed ? 0 : plan_context->effort - effort_before;
    if (!filtered)
        return false;
    group->tried = group->requests.count;
    pass->requests_left -= group->tried;
    group->unplaced = placed ? 0 : group->tried;
    group->waiting += (int64_t)group->unplaced;
    for (size_t at = 0; at < group->requests.count; at++)
        group->requests.items[at].waits = !placed;
    return true;
}

static void try_requests(EvalPass *pass, int64_t last_row, int64_t last_effort)
{
    VEC_EACH_POINTER (group, &pass->groups)
        while (group->tried < group->requests.count)
            if (pass->plan_context->rows >= last_row ||
                !(group->group->gang ? try_gang : try_next_request)(pass, group, last_effort))
                return;
}

void pass_run_slice(EvalPass *pass, int64_t rows)
{
    assert(!pass->finished && rows > 0);
    PlanContext *plan_context = pass->plan_context;
    pass->part = NULL;
    if (pass->cancelled) {
        pass->finished = pass_part(pass)->stops = true;
        plan_context->rows++;
        return;
    }
    if (!pass->reconciled && (!pass_reconcile(pass) || plan_context->pinned))
        return;
    int64_t last_row = saturating_add(plan_context->rows, rows), last_effort = plan_context_slice_end(plan_context);
    pass->slices++;
    if (pass->new_deployment) {
        pass_part(pass)->deployment = TAKE(pass->new_deployment);
        plan_context->rows++;
    }
    while (pass->updates_done < pass->updates.count && plan_context->rows < last_row)
        write_update(pass, pass->updates.items[pass->updates_done++]);
    try_requests(pass, last_row, last_effort);
    if (!pass->tried_all && pass->updates_done == pass->updates.count && !pass->requests_left) {
        pass->tried_all = true;
        if (pass->groups.count && job_is_per_node(pass->job))
            forget_ruled_out(pass);
    }
    pass_conclude(pass, last_effort);
}
