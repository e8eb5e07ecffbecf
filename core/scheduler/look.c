/* Takes a job's turns, and gathers what they decide into the parts of the plan. */
#include "scheduler/look.h"

#include "model/reschedule.h"
#include "scheduler/admit.h"

Look *look_begin(Round *round, const JobEntry *entry, const JobRow *row)
{
    Look *look = NEW(Look);
    vec_push(&round->looks, look);
    *look = (Look){.round = round,
                   .entry = entry,
                   .row = row,
                   .job = job_row_job(row),
                   .trigger = TRIGGER_NODE_UPDATE,
                   .next_look_ns = NEVER};
    if (look->job && !look->job->stop && !job_is_parent(look->job)) {
        look->deployment = job_entry_deployment(entry, look->job->revision);
        /* They never move, even when those of older versions are added. */
        vec_reserve(&look->groups, look->job->groups.count * (job_is_batch(look->job) ? 1 : row->versions.count));
        for (size_t at = 0; at < look->job->groups.count; at++)
            vec_push(&look->groups, (GroupLook){look->job, look->job->groups.items[at], (int32_t)at,
                                                .next_retry_ns = NEVER, .allowance = INT64_MAX});
    }
    look_reconcile(look);
    VEC_EACH (group, &look->groups)
        look->vacancies_left += group.vacancies.count;
    return look;
}

void look_free(Look *look)
{
    for (size_t at = 0; at < look->groups.count; at++) {
        GroupLook *group = &look->groups.items[at];
        census_free(&group->census);
        vec_free(&group->vacancies);
        free(group->refusal);
    }
    vec_free(&look->groups);
    vec_free(&look->chores);
    vec_free(&look->presences);
    record_unref(look->own_eval);
    record_unref(look->new_deployment);
    free(look);
}

Shape *look_shape(Look *look, GroupLook *group)
{
    if (!group->shape)
        group->shape = shapes_get(&look->round->scheduler->shapes, look->round->state, group->job, group->group);
    return group->shape;
}

Census *look_census(Look *look, GroupLook *group)
{
    if (!group->census.shape)
        group->census = census_begin(look_shape(look, group), group->position, group->group->count, look->round->state);
    census_follow(&group->census, &look->presences);
    return &group->census;
}

void look_count(Look *look, const GroupLook *group, const NodeEntry *node, int32_t change)
{
    vec_push(&look->presences, (Presence){node, group->position, change});
}

PlanPart *look_part(Look *look)
{
    if (!look->part) {
        look->part = records_add_new(&look->round->plan->parts, &plan_part_type);
        look->part->namespace_name = xstrdup(look->job ? look->job->namespace_name : look->entry->namespace_name);
        look->part->job_id = xstrdup(look->job ? look->job->id : look->entry->id);
        look->part->job_revision = look->job ? look->job->revision : 0;
    }
    return look->part;
}

Step *look_add_step(Look *look, const Alloc *alloc, StepAction action, StopReason reason)
{
    Step *step = records_add_new(&look_part(look)->steps, &step_type);
    step->alloc_id = alloc->id;
    step->desired_index = alloc->desired_index;
    step->ended = alloc_has_ended(alloc);
    step->action = (uint8_t)action;
    step->reason = (uint8_t)reason;
    round_touch(look->round, alloc);
    look->round->rows++;
    return step;
}

static Step *end_alloc(Look *look, const Alloc *alloc, StepAction action, StopReason reason)
{
    if (action == STEP_LOSE)
        admit_count_loss(look, alloc);
    return look_add_step(look, alloc, action, reason);
}

static void do_chore(Look *look, Chore chore)
{
    if (chore.displaced && chore.displacing == STEP_STOP)
        end_alloc(look, chore.displaced, STEP_STOP, chore.reason)->successor = chore.alloc->id;
    else if (chore.displaced)
        look_add_step(look, chore.displaced, chore.displacing, chore.reason)->successor = chore.alloc->id;
    if (chore.action == STEP_STOP || chore.action == STEP_LOSE)
        end_alloc(look, chore.alloc, chore.action, chore.reason);
    else
        look_add_step(look, chore.alloc, chore.action, STOP_UNWANTED)->deployed =
            chore.action == STEP_UPDATE && look->groups.items[job_find_group(look->job, chore.alloc)].deployed;
}

/* A node that had no room may since have been ruled out by a placement elsewhere. */
static void forget_ruled_out(Look *look)
{
    for (GroupLook *group = look->groups.items; group < look->groups.items + look->groups.count; group++)
        VEC_EACH (vacancy, &group->vacancies)
            group->waiting -=
                vacancy.waits && !vacancy.replaces_live && census_objection(look_census(look, group), vacancy.node);
}

void look_take_turn(Look *look, int64_t rows)
{
    assert(!look->finished && rows > 0);
    Round *round = look->round;
    int64_t last_row = saturating_add(round->rows, rows);
    look->part = NULL;
    if (look->new_deployment) {
        look_part(look)->deployment = TAKE(look->new_deployment);
        round->rows++;
    }
    while (look->chores_done < look->chores.count && round->rows < last_row)
        do_chore(look, look->chores.items[look->chores_done++]);
    for (size_t at = 0; at < look->groups.count; at++) {
        GroupLook *group = &look->groups.items[at];
        while (group->tried < group->vacancies.count && round->rows < last_row) {
            assert(look->vacancies_left > 0);
            look->vacancies_left--;
            Vacancy *vacancy = &group->vacancies.items[group->tried++];
            if (vacancy->replaces_live && group->allowance <= 0) {
                group->withheld++;
                continue;
            }
            vacancy->waits = !look_place(look, group, vacancy);
            group->waiting += vacancy->waits;
        }
    }
    look->finished = look->chores_done == look->chores.count && !look->vacancies_left;
    if (look->finished && look->groups.count && job_is_per_node(look->job))
        forget_ruled_out(look);
    look_conclude(look);
}

static bool fits_without_batch_work(const Shape *shape, const NodeEntry *node, const Alloc *previous)
{
    AUTO_USAGE Usage lasting = {0};
    VEC_EACH (alloc, &node->allocs)
        if (alloc_holds_room(alloc) && !job_is_batch(alloc->job) && alloc != previous)
            usage_claim(&lasting, alloc);
    return shape_fits(shape, node, &lasting);
}

static bool quota_will_allow(Look *look, GroupLook *group, const Vacancy *vacancy)
{
    CLEANUP(accounts_free)
    Accounts accounts = {
        .state = look->round->state, .policies = look->round->scheduler->policies, .lasting_only = true};
    Account *account = accounts_get(&accounts, look->job->namespace_name);
    const Alloc *lender = admit_lender(look, vacancy);
    if (lender && !job_is_batch(lender->job))
        admit_count(look, &accounts, lender, -1);
    OrchVerdict verdict;
    account_admit(&accounts, account, look_shape(look, group), 1, &verdict);
    return verdict.allowed > 0;
}

const NodeEntry *look_find_hold(Look *look, size_t position)
{
    GroupLook *group = position < look->groups.count ? &look->groups.items[position] : NULL;
    if (!group || !group->vacancies.count || !quota_will_allow(look, group, &group->vacancies.items[0]))
        return NULL;
    const State *state = look->round->state;
    Shape *shape = look_shape(look, group);
    shape_refresh(shape, state);
    bool pinned = job_is_per_node(look->job);
    size_t choices = pinned ? group->vacancies.count : state->node_slots.count;
    look->round->effort += (int64_t)choices;

    const NodeEntry *best = NULL;
    for (size_t at = 0; at < choices; at++) {
        const Vacancy *vacancy = &group->vacancies.items[pinned ? at : 0];
        const NodeEntry *node = pinned ? vacancy->node : state->node_slots.items[at];
        if (!shape_suits(shape, node))
            continue;
        /* The node with the least batch work is likely to be free soonest. */
        if (best && node->batch_allocs >= best->batch_allocs)
            continue;
        if (!shape_fits(shape, node, &(Usage){0}))
            continue;
        bool own = vacancy->replaces_live && id_equal(vacancy->previous->node_id, node->id);
        if (!own && census_objection(look_census(look, group), node))
            continue;
        look->round->effort += node->batch_allocs ? (int64_t)node->allocs.count : 0;
        if (node->batch_allocs ? fits_without_batch_work(shape, node, vacancy->previous)
                               : shape_fits(shape, node, &node->usage))
            best = node;
    }
    return best;
}
