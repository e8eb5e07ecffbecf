/* Finds a node for one vacancy, and writes the placement. */
#include "model/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/preempt.h"
#include "scheduler/ranking.h"

typedef struct {
    Look *look;
    Round *round;
    GroupLook *group;
    Shape *shape;
    const Vacancy *vacancy;
    const NodeEntry *home; /* the previous allocation's node */
    bool brings_room;      /* the previous allocation still holds room there, which can be handed over */

    const NodeEntry *node;
    Allocs victims;
} Placing;

static bool settle_on(Placing *placing, const NodeEntry *node)
{
    placing->node = node;
    return node;
}

/* Tries one node, where the previous allocation's room counts as free. */
static bool try_node(Placing *placing, const NodeEntry *node, bool may_preempt)
{
    Round *round = placing->round;
    bool takes_over = placing->brings_room && node == placing->home;
    if (!shape_suits(placing->shape, node))
        return false;
    /* Room that it takes over was never free, so it is no part of what is kept for other work. */
    if (!takes_over && round_bars(round, placing->shape, node))
        return false;
    if (census_objection(look_census(placing->look, placing->group), node))
        return false;
    if (takes_over)
        usage_release(draft_edit(&round->draft, node), placing->vacancy->previous);
    bool fits = shape_fits(placing->shape, node, draft_usage(&round->draft, node));
    if (!fits && may_preempt)
        placing->victims = preempt_on(round, placing->shape, node, placing->look->entry);
    if (takes_over)
        usage_claim(draft_edit(&round->draft, node), placing->vacancy->previous);
    return (fits || placing->victims.count) && settle_on(placing, node);
}

/* Once one allocation of a group has found no room, the next will not either. One that replaces a live allocation still
 * may: that one no longer counts against its distinct_ constraints. */
static bool search_is_hopeless(const Placing *placing)
{
    return placing->group->out_of_room && !placing->vacancy->replaces_live;
}

/* A node where it failed before is a last resort. */
static bool try_ranked(Placing *placing)
{
    if (search_is_hopeless(placing))
        return false;
    Ranking *ranking = ranking_for(placing->round, placing->shape);
    Census *census = look_census(placing->look, placing->group);
    if (placing->vacancy->reschedules) {
        AUTO_VEC Ids failed_on = {0};
        vec_push(&failed_on, placing->vacancy->previous->node_id);
        VEC_EACH (event, &alloc_history(placing->vacancy->previous)->reschedules)
            vec_push(&failed_on, event->node_id);
        if (settle_on(placing, ranking_pick_except(ranking, census, &failed_on)))
            return true;
    }
    return settle_on(placing, ranking_pick(ranking, census));
}

static bool prefers_home(const Placing *placing)
{
    if (!placing->home)
        return false;
    if (placing->group->group->disk->sticky)
        return true;
    /* An update stays where its image and its ports are, unless the job has wishes about where it runs. */
    bool has_wishes = placing->shape->needs.affinities.count || placing->look->job->spreads.count ||
                      placing->group->group->spreads.count;
    return placing->vacancy->replaces_live && !has_wishes;
}

static bool choose_node(Placing *placing)
{
    bool preempts = shape_preempts(placing->shape, placing->round->state);
    if (placing->vacancy->node)
        return try_node(placing, placing->vacancy->node, preempts);
    if (prefers_home(placing) && try_node(placing, placing->home, false))
        return true;
    if (try_ranked(placing))
        return true;
    /* The ranking counts the previous allocation's room as taken. */
    if (placing->brings_room && try_node(placing, placing->home, preempts))
        return true;
    if (!preempts || search_is_hopeless(placing))
        return false;
    Census *census = look_census(placing->look, placing->group);
    return settle_on(placing,
                     preempt_anywhere(placing->round, placing->shape, census, placing->look->entry, &placing->victims));
}

static void succeed(Placing *placing, Alloc *alloc, Usage *usage)
{
    const Vacancy *vacancy = placing->vacancy;
    const Alloc *previous = vacancy->previous;
    StopReason reason = vacancy->reschedules ? STOP_RESCHEDULED : STOP_OUTDATED;
    StepAction action = vacancy->replaces_live ? STEP_STOP : vacancy->stands_in ? STEP_STAND_BY : STEP_SUCCEED;
    Step *step = look_add_step(placing->look, previous, action, reason);
    step->successor = alloc->id;
    step->hands_over = placing->brings_room && placing->node == placing->home;
    if (step->hands_over)
        usage_release(usage, previous);

    alloc->history->previous = previous->id;
    if (vacancy->reschedules) {
        alloc_record_reschedule(previous, placing->round->now_ns, state_clock_offset_ns(placing->round->state),
                                alloc->history);
    } else if (previous->job_revision >= placing->look->row->work_revision) {
        VEC_EACH (event, &alloc_history(previous)->reschedules)
            vec_push(&alloc->history->reschedules, record_ref(event));
    }
}

static void evict(Placing *placing, const Alloc *victim, Alloc *alloc, Usage *usage)
{
    Round *round = placing->round;
    assert(alloc_holds_room(victim) && id_equal(victim->node_id, placing->node->id));
    Step *step = look_add_step(placing->look, victim, STEP_EVICT, STOP_PREEMPTED);
    step->successor = alloc->id;
    step->hands_over = true;
    usage_release(usage, victim);
    vec_push(&alloc->history->preempted, victim->id);
    JobEntry *loser = state_job_of(round->state, victim);
    hash_put(&round->preempted, &loser, sizeof(void *), loser);
    placing->group->preempted += alloc_is_live(victim);
}

static bool uses_memory_max(const Group *group)
{
    VEC_EACH (task, &group->tasks)
        if (task->resources->memory_max_mb)
            return true;
    return false;
}

static Alloc *write_placement(Placing *placing)
{
    Look *look = placing->look;
    Round *round = placing->round;
    GroupLook *group = placing->group;
    const NodeEntry *node = placing->node;
    assert(node->takes_work);
    assert(!placing->vacancy->node || placing->vacancy->node == node);
    Usage *usage = draft_edit(&round->draft, node);

    Alloc *alloc = records_add_new(&look_part(look)->placements, &alloc_type);
    alloc->id = id_from(&round->scheduler->random);
    alloc->node_id = node->id;
    alloc->job = record_ref(group->job);
    alloc->group = group->position;
    if (group->job != look->job) {
        alloc->job_revision = group->job->revision;
        for (alloc->group = 0; alloc_group(alloc) != group->group;)
            alloc->group++;
    }
    alloc->deployed = group->deployed;
    alloc->canary = placing->vacancy->canary;
    alloc->number = placing->vacancy->number;
    if (placing->vacancy->previous || placing->victims.count)
        alloc->history = record_new(&alloc_history_type);
    if (placing->vacancy->previous)
        succeed(placing, alloc, usage);
    VEC_EACH (victim, &placing->victims)
        evict(placing, victim, alloc, usage);

    /* The shape's own group may be another job's, with other names for its tasks. */
    if (placing->shape->demand.picks) {
        CLEANUP(demand_free) Demand demand = demand_of(group->group, placing->shape->demand.ports_by_address);
        alloc->assignment = demand_assign(&demand, node->node, usage, &round->scheduler->random);
    }
    if (state_cluster(round->state)->scheduler->memory_oversubscription && uses_memory_max(group->group)) {
        alloc->assignment = alloc->assignment ? alloc->assignment : record_new(&assignment_type);
        alloc->assignment->oversubscribed = true;
    }
    usage_claim(usage, alloc);
    round->rows++;
    ++*(placing->vacancy->replaces_live ? &group->replaced : &group->placed);
    group->canaries += alloc->canary;
    group->allowance--;
    look_count(look, group, node, 1);
    if (placing->shape->ranking)
        ranking_refresh(placing->shape->ranking, node);
    return alloc;
}

/* Counts an allocation that is to be replaced as gone (-1), or as there again (1). */
static void count_previous(Placing *placing, int32_t change)
{
    if (placing->vacancy->replaces_live)
        look_count(placing->look, placing->group, placing->home, change);
}

/* Whether this one would fare as an earlier one of its group did, which had to wait. */
static bool would_wait_too(const Look *look, const GroupLook *group, const Vacancy *vacancy, const Alloc *lender)
{
    /* It brings quota or room of its own. */
    if (lender || vacancy->replaces_live)
        return false;
    if (vacancy->previous && alloc_holds_room(vacancy->previous))
        return false;
    /* What the job stops or replaces meanwhile can change the answer. */
    if (look->has_outdated)
        return false;
    /* One that is bound to a node learns nothing from the room on another. */
    return group->refusal || (group->out_of_room && !vacancy->node);
}

bool look_place(Look *look, GroupLook *group, const Vacancy *vacancy)
{
    const Alloc *previous = vacancy->previous, *lender = admit_lender(look, vacancy);
    assert(previous || !(vacancy->replaces_live || vacancy->reschedules || vacancy->stands_in));
    assert(!vacancy->replaces_live || alloc_is_live(previous));
    assert(!vacancy->reschedules || alloc_has_ended(previous));
    if (would_wait_too(look, group, vacancy, lender))
        return false;
    Round *round = look->round;
    Placing placing = {look,    round,
                       group,   look_shape(look, group),
                       vacancy, .home = previous ? state_node_entry(round->state, previous->node_id) : NULL};
    placing.brings_room = previous && alloc_holds_room(previous) && placing.home->takes_work;
    round->effort++;

    count_previous(&placing, -1);
    /* For a job on every node, a distinct_property constraint picks the nodes: the others are not waiting. */
    if (vacancy->node && census_objection(look_census(look, group), vacancy->node)) {
        if (vacancy->replaces_live) {
            look_add_step(look, previous, STEP_STOP, STOP_NODE_UNSUITED);
            group->stopped++;
        }
        return true;
    }
    OrchVerdict verdict;
    Admission admission = admit(look, group, lender, &verdict);
    bool allowed = admission != ADMIT_REFUSED;
    if (!allowed && !group->refusal)
        group->refusal = xmemdup(&verdict, sizeof verdict);
    if (allowed && choose_node(&placing)) {
        admit_charge(look, write_placement(&placing), lender, admission);
        vec_free(&placing.victims);
        return true;
    }
    count_previous(&placing, 1);
    group->out_of_room = group->out_of_room || (allowed && !vacancy->replaces_live);
    group->brings_room = group->brings_room || placing.brings_room || vacancy->replaces_live || lender;
    group->waiting_to_replace += vacancy->replaces_live;
    return false;
}
