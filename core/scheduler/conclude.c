/* Keeps a job's evaluations true to its pass: each request's is completed, and one stays blocked for as long as
 * any of the job's work waits, and one delayed while a reschedule is to come. */
#include "model/cluster/reschedule.h"
#include "scheduler/eval_pass.h"
#include "scheduler/ranking.h"
#include "scheduler/volume_sites.h"
#include "state/batch.h"
#include "state/command.h"

enum {
    FAILURES_PER_ROW = 4
};

static void count_node(PlacementFailure *failure, EvalPass *pass, GroupPass *group, const NodeEntry *node)
{
    const PlacementClass *placement_class = group->placement_class;
    const Need *unmet = node_filter_first_unmet(placement_class->filter, node);
    pass->plan_context->effort += node_filter_effort(placement_class->filter, node);
    failure->nodes_evaluated++;
    failure->nodes_in_pool += !unmet || unmet->kind != NEED_POOL;
    if (!unmet || unmet->kind > NEED_POOL)
        int_map_add(&failure->nodes_available, node->node->datacenter, 1);
    bool has_its_own = job_is_per_node(pass->job) && spread_counts_of_group(pass_spread_counts(pass, group), node);
    const char *filter = unmet         ? unmet->label
                         : has_its_own ? NULL
                                       : spread_counts_objection(pass_spread_counts(pass, group), node);
    int64_t number;
    VolumeObjection objection =
        filter ? (VolumeObjection){0} : pass_waiting_volume_objection(pass, group, node, &number);
    if (objection.fault)
        filter = objection.request->per_alloc ? "its own per_alloc host volume" : "its sticky host volume";
    if (filter) {
        failure->nodes_filtered++;
        int_map_add(&failure->constraint_filtered, filter, 1);
        return;
    }
    const Usage *usage = draft_usage(&pass->plan_context->draft, node);
    unsigned shortage = demand_shortage(&placement_class->demand, node->node, usage);
    pass->plan_context->effort += demand_effort(&placement_class->demand, node->node, usage);
    if ((shortage || node_is_withheld(pass->plan_context, placement_class, node)) &&
        (!has_its_own || group->brings_room)) {
        failure->nodes_exhausted++;
        int_map_add(&failure->dimension_exhausted, shortage ? shortage_name(shortage) : "held for other work", 1);
    }
}

static PlacementFailure *survey_nodes(EvalPass *pass, GroupPass *group)
{
    PlanContext *plan_context = pass->plan_context;
    PlacementClass *placement_class = pass_class(pass, group);
    bool shareable =
        !job_is_per_node(pass->job) && !placement_class->needs.distincts.count && !group_binds_volumes(group);
    RankingNotes *notes = shareable ? ranking_notes(ranking_for(plan_context, placement_class)) : NULL;
    if (notes && notes->failure)
        return record_clone(notes->failure);
    PlacementFailure *failure = record_new(&placement_failure_type);
    plan_context->effort += 8 * (int64_t)plan_context->state->node_slots.count;
    VEC_EACH (node, &plan_context->state->node_slots)
        if (node && node->takes_work)
            count_node(failure, pass, group, node);
    if (notes)
        notes->failure = record_clone(failure);
    return failure;
}

PlacementFailure *pass_failure(EvalPass *pass, GroupPass *group)
{
    if (group->failure)
        return record_ref(group->failure);
    PlacementFailure *failure = group->failure =
        verdict_is_cap(group->refusal) ? record_new(&placement_failure_type) : survey_nodes(pass, group);
    failure->group = xstrdup(group->group->name);
    failure->further_failures = group->waiting - 1;
    if (group->refusal) {
        strings_add(&failure->quota_exhausted, group->refusal->reason);
    } else if (group->gang_fitted) {
        AUTO_FREE char *cause = xasprintf("room for only %lld of a gang of %lld", (long long)group->gang_fitted,
                                          (long long)group->group->count);
        int_map_add(&failure->dimension_exhausted, cause,
                    MAX(failure->nodes_evaluated - failure->nodes_filtered - failure->nodes_exhausted, 1));
    }
    return record_ref(failure);
}

bool pass_is_first_to_wait(const EvalPass *pass, const GroupPass *group)
{
    if (!group->waiting || group->job == pass->job)
        return group->waiting;
    for (const GroupPass *earlier = pass->groups.items; earlier < group; earlier++)
        if (earlier->position == group->position && earlier->waiting)
            return false;
    return true;
}

/* Adds an evaluation to the part with this status, and with what waits now. Takes over the reference. */
static Eval *write_eval(EvalPass *pass, Eval *eval, EvalStatus status)
{
    eval->status = (uint8_t)status;
    records_free(&eval->failures);
    int_map_free(&eval->queued);
    text_set(&eval->quota_reached, NULL);
    eval->deployment = pass->deployment && status == EVAL_COMPLETE ? pass->deployment->id : (Id){{0}};
    for (size_t at = 0; at < pass->groups.count && status != EVAL_PENDING && status != EVAL_DELAYED; at++) {
        GroupPass *group = &pass->groups.items[at];
        int_map_add(&eval->queued, group->group->name, group->waiting);
        if (pass_is_first_to_wait(pass, group))
            vec_push(&eval->failures, pass_failure(pass, group));
        const Quota *quota = group->refusal && !verdict_is_cap(group->refusal)
                                 ? accounts_get(&pass->plan_context->accounts, eval->namespace_name)->quota
                                 : NULL;
        if (quota)
            text_set(&eval->quota_reached, quota->name);
    }
    vec_push(&pass_part(pass)->evals, eval);
    pass->plan_context->rows += 1 + (int64_t)eval->failures.count / FAILURES_PER_ROW;
    return eval;
}

const Eval *pass_request(const EvalPass *pass)
{
    const Eval *newest = NULL;
    for (size_t at = 0; pass->entry->pending_evals && at < pass->entry->evals.count; at++) {
        const Eval *eval = pass->entry->evals.items[at];
        if (eval->status == EVAL_PENDING && (!newest || eval->create_index > newest->create_index))
            newest = eval;
    }
    return newest;
}

/* The evaluation that the pass's allocations name: the newest request's, else the blocked one, else its own. */
static void choose_eval(EvalPass *pass)
{
    const Eval *newest = pass_request(pass) ?: job_entry_blocked_eval(pass->entry);
    if (newest) {
        pass->eval_id = newest->id;
    } else if (pass->part && (pass->part->steps.count || pass->part->placements.count || !pass->finished)) {
        pass->eval_id = id_from(&pass->plan_context->scheduler->random);
        pass->own_eval =
            eval_new(pass->eval_id, pass->job ? pass->job : pass->updates.items[0].alloc->job, pass->trigger);
        if (!pass->finished)
            write_eval(pass, record_clone(pass->own_eval), EVAL_PENDING);
    }
}

static bool is_up_to_date(const EvalPass *pass, const Eval *blocked)
{
    CLEANUP(int_map_free) IntMap queued = {0};
    VEC_EACH (group, &pass->groups)
        int_map_add(&queued, group.group->name, group.waiting);
    VEC_EACH (group, &queued)
        if (int_map_get(&blocked->queued, group.key) != group.value)
            return false;
    return blocked->job_revision == pass->job->revision && !pass->entry->pending_evals;
}

/* Returns the id of the evaluation that is blocked after this pass, if one is. */
static Id update_blocked(EvalPass *pass, bool waits)
{
    const Eval *blocked = job_entry_blocked_eval(pass->entry);
    if (!waits) {
        if (blocked)
            write_eval(pass, record_clone(blocked), pass->groups.count ? EVAL_COMPLETE : EVAL_CANCELED);
        return (Id){{0}};
    }
    if (blocked && is_up_to_date(pass, blocked))
        return blocked->id;
    Eval *eval = blocked ? record_clone(blocked)
                         : eval_new(id_from(&pass->plan_context->scheduler->random), pass->job, TRIGGER_QUEUED);
    eval->previous = blocked ? blocked->previous : pass->eval_id;
    eval->job_revision = pass->job->revision;
    eval->priority = pass->job->priority;
    return write_eval(pass, eval, EVAL_BLOCKED)->id;
}

/* It is only a notice: the reschedule is derived from the failed allocation. */
static void update_delayed(EvalPass *pass)
{
    const Eval *delayed = pass->entry->delayed_eval;
    int64_t retry_ns = NEVER;
    VEC_EACH (group, &pass->groups)
        retry_ns = MIN(retry_ns, group.next_retry_ns);
    if (retry_ns == (delayed ? delayed->wait_until_ns : NEVER))
        return;
    if (delayed)
        write_eval(pass, record_clone(delayed),
                   delayed->wait_until_ns <= pass->plan_context->now_ns ? EVAL_COMPLETE : EVAL_CANCELED);
    if (retry_ns != NEVER) {
        Eval *eval = eval_new(id_from(&pass->plan_context->scheduler->random), pass->job, TRIGGER_RESCHEDULE);
        write_eval(pass, eval, EVAL_DELAYED)->wait_until_ns = retry_ns;
    }
}

static bool has_run_everywhere(const EvalPass *pass)
{
    bool is_open = pass->groups.count && pass->job->kind == JOB_SYSBATCH && !pass->row->closed;
    if (!is_open)
        return false;
    if (pass->entry->live || pass->updates.count)
        return false;
    VEC_EACH (group, &pass->groups)
        if (group.waiting || group.placed)
            return false;
    return true;
}

/* A verdict is about the state that the pass began with, so it waits for a pass that changes no allocation. */
static void give_verdict(EvalPass *pass)
{
    PlanContext *plan_context = pass->plan_context;
    bool acted = pass->updates.count, fails = pass->verdict >= ROLLOUT_TOO_SLOW;
    bool withholds = pass->paced || pass->watches_nodes;
    VEC_EACH (group, &pass->groups) {
        acted = acted || group.placed || group.replaced;
        withholds = withholds || group.withheld;
    }
    /* A failure may make a version of its job, which the log's index names, so a plan has room for one. */
    bool is_second_failure = fails && plan_context->fails_deployment;
    bool postponed = pass->verdict && (acted || is_second_failure);
    /* What it did may also have changed how much is withheld and how much waits. */
    if (postponed || (acted && withholds))
        pass->next_pass_ns = plan_context->now_ns;
    if (!pass->verdict || postponed)
        return;
    pass_part(pass)->verdict = (uint8_t)pass->verdict;
    plan_context->fails_deployment = plan_context->fails_deployment || fails;
    plan_context->rows++;
}

/* Works out the failures that the evaluations will hold. Returns false if the effort ran out first. */
static bool survey_failures(EvalPass *pass, int64_t last_effort)
{
    PlanContext *plan_context = pass->plan_context;
    const Eval *blocked = job_entry_blocked_eval(pass->entry);
    if (blocked && is_up_to_date(pass, blocked))
        return true;
    int64_t first_effort = plan_context->effort;
    VEC_EACH_POINTER (group, &pass->groups) {
        if (group->failure || !pass_is_first_to_wait(pass, group))
            continue;
        if (plan_context->effort >= last_effort && plan_context->effort > first_effort)
            return false;
        record_unref(pass_failure(pass, group));
    }
    return true;
}

/* If there are more than a plan has rows for, another pass completes the rest. */
static void complete_requests(EvalPass *pass, Id blocked)
{
    PlanContext *plan_context = pass->plan_context;
    int64_t last_row = plan_context->rows + COMMAND_ROWS;
    for (size_t at = 0; pass->entry->pending_evals && at < pass->entry->evals.count; at++) {
        const Eval *eval = pass->entry->evals.items[at];
        if (eval->status == EVAL_PENDING && plan_context->rows < last_row)
            write_eval(pass, record_clone(eval), EVAL_COMPLETE)->blocked = blocked;
        else if (eval->status == EVAL_PENDING)
            pass->next_pass_ns = plan_context->now_ns;
    }
}

static void note_satisfied(EvalPass *pass)
{
    for (size_t at = 0; pass->job && !pass->job->stop && at < pass->row->awaited.count; at++) {
        const char *id = pass->row->awaited.items[at];
        pass->plan_context->effort += 8;
        if (state_job_has_succeeded(pass->plan_context->state, pass->job->namespace_name, id))
            strings_add(&pass_part(pass)->satisfied, id);
    }
    pass->plan_context->rows += pass->part && pass->part->satisfied.count;
}

void pass_conclude(EvalPass *pass, int64_t last_effort)
{
    bool waits = false;
    for (size_t at = 0; at < pass->groups.count; at++) {
        GroupPass *group = &pass->groups.items[at];
        if (!group->waiting)
            continue;
        waits = true;
        bool counts_its_own =
            pass_class(pass, group)->needs.distincts.count && pass->presences.count > pass->undone_presences;
        group->waits_alone = counts_its_own || pass->has_outdated || group->brings_room || job_is_per_node(pass->job) ||
                             group_binds_volumes(group);
    }
    bool dry_run = pass->plan_context->dry_run;
    pass->finished = pass->tried_all && (dry_run || !waits || survey_failures(pass, last_effort));
    if (dry_run)
        return;

    if (!id_is_set(pass->eval_id))
        choose_eval(pass);
    if (pass->finished) {
        Id blocked = update_blocked(pass, waits);
        update_delayed(pass);
        note_satisfied(pass);
        give_verdict(pass);
        complete_requests(pass, blocked);
        if (pass->own_eval)
            write_eval(pass, TAKE(pass->own_eval), EVAL_COMPLETE)->blocked = blocked;
        if (has_run_everywhere(pass))
            pass_part(pass)->closes = true;
    }
    if (pass->part)
        pass->part->eval_id = pass->eval_id;
}
