/* Keeps a job's evaluations true to its look: each request's is completed, and one stays blocked for as long as
 * any of the job's work waits, and one delayed while a reschedule is to come. */
#include "model/reschedule.h"
#include "scheduler/look.h"
#include "scheduler/ranking.h"

static void count_node(PlacementFailure *failure, Look *look, GroupLook *group, const NodeEntry *node)
{
    const Shape *shape = group->shape;
    const Need *unmet = shape_suits(shape, node) ? NULL : needs_first_unmet(&shape->needs, node->node, false);
    failure->nodes_evaluated++;
    failure->nodes_in_pool += !unmet || unmet->kind != NEED_POOL;
    if (!unmet || unmet->kind > NEED_POOL)
        int_map_add(&failure->nodes_available, node->node->datacenter, 1);
    bool has_its_own = job_is_per_node(look->job) && census_of_group(look_census(look, group), node);
    const char *filter = unmet ? unmet->label : has_its_own ? NULL : census_objection(look_census(look, group), node);
    if (filter) {
        failure->nodes_filtered++;
        int_map_add(&failure->constraint_filtered, filter, 1);
        return;
    }
    unsigned shortage = demand_shortage(&shape->demand, node->node, draft_usage(&look->round->draft, node));
    if ((shortage || round_bars(look->round, shape, node)) && (!has_its_own || group->brings_room)) {
        failure->nodes_exhausted++;
        int_map_add(&failure->dimension_exhausted, shortage ? shortage_name(shortage) : "held for other work", 1);
    }
}

static PlacementFailure *survey_nodes(Look *look, GroupLook *group)
{
    Round *round = look->round;
    Shape *shape = look_shape(look, group);
    bool shareable = !job_is_per_node(look->job) && !shape->needs.distincts.count;
    RankingNotes *notes = shareable ? ranking_notes(ranking_for(round, shape)) : NULL;
    if (notes && notes->failure)
        return record_clone(notes->failure);
    PlacementFailure *failure = record_new(&placement_failure_type);
    round->effort += 8 * (int64_t)round->state->node_slots.count;
    VEC_EACH (node, &round->state->node_slots)
        if (node && node->takes_work)
            count_node(failure, look, group, node);
    if (notes)
        notes->failure = record_clone(failure);
    return failure;
}

PlacementFailure *look_failure(Look *look, GroupLook *group)
{
    PlacementFailure *failure = survey_nodes(look, group);
    failure->group = xstrdup(group->group->name);
    failure->further_failures = group->waiting - 1;
    if (group->refusal)
        strings_add(&failure->quota_exhausted, group->refusal->reason);
    return failure;
}

/* Adds an evaluation to the part with this status, and with what waits now. Takes over the reference. */
static Eval *write_eval(Look *look, Eval *eval, EvalStatus status)
{
    eval->status = (uint8_t)status;
    records_free(&eval->failures);
    int_map_free(&eval->queued);
    text_set(&eval->quota_reached, NULL);
    eval->deployment = look->deployment && status == EVAL_COMPLETE ? look->deployment->id : (Id){{0}};
    for (size_t at = 0; at < look->groups.count && status != EVAL_PENDING && status != EVAL_DELAYED; at++) {
        GroupLook *group = &look->groups.items[at];
        int_map_add(&eval->queued, group->group->name, group->waiting);
        if (group->waiting && !records_find(&eval->failures, group->group->name))
            vec_push(&eval->failures, look_failure(look, group));
        const Quota *quota = group->refusal ? accounts_get(&look->round->accounts, eval->namespace_name)->quota : NULL;
        if (quota)
            text_set(&eval->quota_reached, quota->name);
    }
    vec_push(&look_part(look)->evals, eval);
    look->round->rows++;
    return eval;
}

const Eval *look_request(const Look *look)
{
    const Eval *newest = NULL;
    for (size_t at = 0; look->entry->pending_evals && at < look->entry->evals.count; at++) {
        const Eval *eval = look->entry->evals.items[at];
        if (eval->status == EVAL_PENDING && (!newest || eval->create_index > newest->create_index))
            newest = eval;
    }
    return newest;
}

/* The evaluation that the look's allocations name: the newest request's, else the blocked one, else its own. */
static void choose_eval(Look *look)
{
    const Eval *newest = look_request(look) ?: job_entry_blocked_eval(look->entry);
    if (newest) {
        look->eval_id = newest->id;
    } else if (look->part && (look->part->steps.count || look->part->placements.count || !look->finished)) {
        look->eval_id = id_from(&look->round->scheduler->random);
        look->own_eval =
            eval_new(look->eval_id, look->job ? look->job : look->chores.items[0].alloc->job, look->trigger);
        if (!look->finished)
            write_eval(look, record_clone(look->own_eval), EVAL_PENDING);
    }
}

static bool is_up_to_date(const Look *look, const Eval *blocked)
{
    CLEANUP(int_map_free) IntMap queued = {0};
    VEC_EACH (group, &look->groups)
        int_map_add(&queued, group.group->name, group.waiting);
    VEC_EACH (group, &queued)
        if (int_map_get(&blocked->queued, group.key) != group.value)
            return false;
    return blocked->job_revision == look->job->revision && !look->entry->pending_evals;
}

/* Returns the id of the evaluation that is blocked after this look, if one is. */
static Id update_blocked(Look *look, bool waits)
{
    const Eval *blocked = job_entry_blocked_eval(look->entry);
    if (!waits) {
        if (blocked)
            write_eval(look, record_clone(blocked), look->groups.count ? EVAL_COMPLETE : EVAL_CANCELED);
        return (Id){{0}};
    }
    if (blocked && is_up_to_date(look, blocked))
        return blocked->id;
    Eval *eval =
        blocked ? record_clone(blocked) : eval_new(id_from(&look->round->scheduler->random), look->job, TRIGGER_QUEUED);
    eval->previous = blocked ? blocked->previous : look->eval_id;
    eval->job_revision = look->job->revision;
    eval->priority = look->job->priority;
    return write_eval(look, eval, EVAL_BLOCKED)->id;
}

/* It is only a notice: the reschedule is derived from the failed allocation. */
static void update_delayed(Look *look)
{
    const Eval *delayed = look->entry->delayed_eval;
    int64_t retry_ns = NEVER;
    VEC_EACH (group, &look->groups)
        retry_ns = MIN(retry_ns, group.next_retry_ns);
    if (retry_ns == (delayed ? delayed->wait_until_ns : NEVER))
        return;
    if (delayed)
        write_eval(look, record_clone(delayed),
                   delayed->wait_until_ns <= look->round->now_ns ? EVAL_COMPLETE : EVAL_CANCELED);
    if (retry_ns != NEVER) {
        Eval *eval = eval_new(id_from(&look->round->scheduler->random), look->job, TRIGGER_RESCHEDULE);
        write_eval(look, eval, EVAL_DELAYED)->wait_until_ns = retry_ns;
    }
}

static bool has_run_everywhere(const Look *look)
{
    bool is_open = look->groups.count && look->job->kind == JOB_SYSBATCH && !look->row->closed;
    if (!is_open)
        return false;
    if (look->entry->live || look->chores.count)
        return false;
    VEC_EACH (group, &look->groups)
        if (group.waiting || group.placed)
            return false;
    return true;
}

/* A verdict is about the state that the look began with, so it waits for a look that changes no allocation. */
static void give_verdict(Look *look)
{
    Round *round = look->round;
    bool acted = look->chores.count, fails = look->verdict >= ROLLOUT_TOO_SLOW;
    bool withholds = look->paced || look->watches_nodes;
    VEC_EACH (group, &look->groups) {
        acted = acted || group.placed || group.replaced;
        withholds = withholds || group.withheld;
    }
    /* A failure may make a version of its job, which the log's index names, so a plan has room for one. */
    bool is_second_failure = fails && round->fails_deployment;
    bool postponed = look->verdict && (acted || is_second_failure);
    /* What it did may also have changed how much is withheld and how much waits. */
    if (postponed || (acted && withholds))
        look->next_look_ns = round->now_ns;
    if (!look->verdict || postponed)
        return;
    look_part(look)->verdict = (uint8_t)look->verdict;
    round->fails_deployment = round->fails_deployment || fails;
    round->rows++;
}

void look_conclude(Look *look)
{
    bool waits = false;
    for (size_t at = 0; at < look->groups.count; at++) {
        GroupLook *group = &look->groups.items[at];
        if (!group->waiting)
            continue;
        waits = true;
        bool counts_its_own = look_shape(look, group)->needs.distincts.count && look->presences.count;
        group->waits_alone = counts_its_own || look->has_outdated || group->brings_room || job_is_per_node(look->job);
    }
    if (!look->entry || look->row != look->entry->row)
        return;

    if (!id_is_set(look->eval_id))
        choose_eval(look);
    if (look->finished) {
        Id blocked = update_blocked(look, waits);
        update_delayed(look);
        give_verdict(look);
        for (size_t at = 0; look->entry->pending_evals && at < look->entry->evals.count; at++)
            if (look->entry->evals.items[at]->status == EVAL_PENDING)
                write_eval(look, record_clone(look->entry->evals.items[at]), EVAL_COMPLETE)->blocked = blocked;
        if (look->own_eval)
            write_eval(look, TAKE(look->own_eval), EVAL_COMPLETE)->blocked = blocked;
        if (has_run_everywhere(look))
            look_part(look)->closes = true;
    }
    if (look->part)
        look->part->eval_id = look->eval_id;
}
