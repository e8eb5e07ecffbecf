/* Finds a node for one placement request, and writes the placement. */
#include <math.h>

#include "model/cluster/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/preempt.h"
#include "scheduler/quota_preempt.h"
#include "scheduler/ranking.h"
#include "scheduler/volume_sites.h"

/* So many ports, cores and device units cost as much to log and to apply as an allocation does. */
enum {
    PICKS_PER_ROW = 8
};
/* The groups of a job share the scoring of as many nodes as so many time slices have effort for, but each gets at least
 * this part of a slice. */
enum {
    RANKING_SLICES = 2,
    LEAST_RANKING_PART = 1000
};

typedef struct {
    EvalPass *pass;
    PlanContext *plan_context;
    GroupPass *group;
    PlacementClass *placement_class;
    const PlacementRequest *request;
    const NodeEntry *home; /* the previous allocation's node */
    bool brings_room;      /* the previous allocation still holds room there, which can be handed over */
    bool is_tied;          /* to some nodes, by its volumes: what it finds says nothing of the others of its group */

    const NodeEntry *node;
    Allocs victims, quota_victims; /* one may be in both */
} Placing;

static bool settle_on(Placing *placing, const NodeEntry *node)
{
    placing->node = node;
    return node;
}

/* Tries one node, where the previous allocation's room counts as free. */
static bool try_node(Placing *placing, const NodeEntry *node, bool may_preempt)
{
    PlanContext *plan_context = placing->plan_context;
    bool takes_over = placing->brings_room && node == placing->home;
    if (!class_suits(placing->placement_class, node))
        return false;
    /* Room that it takes over was never free, so it is no part of what is kept for other work. */
    if (!takes_over && node_is_denied(plan_context, placing->placement_class, node))
        return false;
    if (spread_counts_objection(pass_spread_counts(placing->pass, placing->group), node))
        return false;
    if (takes_over)
        usage_release(draft_edit(&plan_context->draft, node), placing->request->previous);
    const Usage *usage = draft_usage(&plan_context->draft, node);
    bool has_volumes =
        !placing->is_tied ||
        !pass_volume_objection(placing->pass, placing->group, placing->request->number, node, usage).fault;
    bool fits = has_volumes && class_fits(placing->placement_class, node, usage, &plan_context->effort);
    if (has_volumes && !fits && may_preempt)
        placing->victims = preempt_on(plan_context, placing->placement_class, node, placing->pass->entry);
    if (takes_over)
        usage_claim(draft_edit(&plan_context->draft, node), placing->request->previous);
    return (fits || placing->victims.count) && settle_on(placing, node);
}

/* Once one allocation of a group has found no room, the next will not either. One that replaces a live allocation still
 * may: that one no longer counts against its distinct_ constraints. */
static bool search_is_hopeless(const Placing *placing)
{
    return placing->group->out_of_room && !placing->request->replaces_live;
}

/* How many more nodes are scored for an allocation. That is all of them, unless a job has so many groups that the cost,
 * groups times nodes, would keep other work waiting. */
static size_t candidates_wanted(const EvalPass *pass)
{
    size_t slice = (size_t)scheduler_slice_effort(pass->plan_context->scheduler);
    return MAX(RANKING_SLICES * slice / pass->groups.count, slice / LEAST_RANKING_PART);
}

/* A node where it failed before is a last resort. */
static bool try_ranked(Placing *placing)
{
    if (search_is_hopeless(placing))
        return false;
    Ranking *ranking = ranking_for(placing->plan_context, placing->placement_class);
    ranking_widen(ranking, candidates_wanted(placing->pass));
    SpreadCounts *spread_counts = pass_spread_counts(placing->pass, placing->group);
    if (placing->request->reschedules) {
        AUTO_VEC Ids failed_on = {0};
        vec_push(&failed_on, placing->request->previous->node_id);
        VEC_EACH (event, &alloc_history(placing->request->previous)->reschedules)
            vec_push(&failed_on, event->node_id);
        if (settle_on(placing, ranking_pick_except(ranking, spread_counts, &failed_on)))
            return true;
    }
    return settle_on(placing, ranking_pick(ranking, spread_counts));
}

/* Takes the best of the nodes that have its volumes. The one where it has just failed is a last resort. */
static bool try_sites(Placing *placing, const VolumeSiteList *sites, bool preempts)
{
    const NodeEntry *best = NULL;
    double best_score = -INFINITY;
    VEC_EACH (node, sites) {
        placing->plan_context->effort++;
        if (!try_node(placing, node, false))
            continue;
        double score = sites->count == 1 || (placing->request->reschedules && node == placing->home)
                           ? -INFINITY
                           : ranking_score(ranking_for(placing->plan_context, placing->placement_class),
                                           pass_spread_counts(placing->pass, placing->group), node);
        if (!best || score > best_score) {
            best = node;
            best_score = score;
        }
    }
    for (size_t at = 0; !best && preempts && at < sites->count; at++)
        if (try_node(placing, sites->items[at], true))
            return true;
    return settle_on(placing, best);
}

static bool prefers_home(const Placing *placing)
{
    if (!placing->home || sorted_ids_have(&placing->pass->row->rebalanced, placing->request->previous->id))
        return false;
    if (placing->group->group->disk->sticky)
        return true;
    /* An update stays where its image and its ports are, unless the job has wishes about where it runs. */
    bool has_wishes = placing->placement_class->needs.affinities.count || placing->pass->job->spreads.count ||
                      placing->group->group->spreads.count;
    return placing->request->replaces_live && !has_wishes;
}

static bool choose_node(Placing *placing)
{
    bool preempts = may_evict_for(placing->plan_context, placing->placement_class);
    if (placing->request->node)
        return try_node(placing, placing->request->node, preempts);
    const VolumeSiteList *sites = pass_volume_sites(placing->pass, placing->group, placing->request->number);
    placing->is_tied = sites;
    if (prefers_home(placing) && try_node(placing, placing->home, false))
        return true;
    if (sites)
        return try_sites(placing, sites, preempts);
    if (try_ranked(placing))
        return true;
    /* The ranking counts the previous allocation's room as taken. */
    if (placing->brings_room && try_node(placing, placing->home, preempts))
        return true;
    if (!preempts || search_is_hopeless(placing))
        return false;
    SpreadCounts *spread_counts = pass_spread_counts(placing->pass, placing->group);
    const NodeEntry *node = preempt_anywhere(placing->plan_context, placing->placement_class, spread_counts,
                                             placing->pass->entry, &placing->victims);
    return settle_on(placing, node
                                  ?: preempt_reserved(placing->plan_context, placing->placement_class, spread_counts,
                                                      placing->pass->entry, &placing->victims));
}

static void succeed(Placing *placing, Alloc *alloc, Usage *usage)
{
    const PlacementRequest *request = placing->request;
    const Alloc *previous = request->previous;
    StopReason reason = request->reschedules          ? STOP_RESCHEDULED
                        : placing->group->group->gang ? STOP_GANG_RESTARTS
                                                      : STOP_OUTDATED;
    StepAction action = request->replaces_live ? STEP_STOP : request->stands_in ? STEP_STAND_BY : STEP_SUCCEED;
    Step *step = pass_add_step(placing->pass, previous, action, reason);
    step->successor = alloc->id;
    step->hands_over = placing->brings_room && placing->node == placing->home;
    if (step->hands_over)
        usage_release(usage, previous);

    alloc->history->previous = previous->id;
}

static void carry_on_attempts(const Placing *placing, Alloc *alloc)
{
    const PlacementRequest *request = placing->request;
    const Alloc *failed = request->failed_member ?: request->reschedules ? request->previous : NULL;
    if (failed) {
        alloc_record_reschedule(failed, placing->plan_context->now_ns,
                                state_clock_offset_ns(placing->plan_context->state), alloc->history);
    } else if (request->previous && request->previous->job_revision >= placing->pass->row->work_revision) {
        VEC_EACH (event, &alloc_history(request->previous)->reschedules)
            vec_push(&alloc->history->reschedules, record_ref(event));
    }
}

static Step *evict(Placing *placing, const Alloc *victim, Alloc *alloc)
{
    PlanContext *plan_context = placing->plan_context;
    bool reclaims =
        victim->desired == DESIRED_RUN && !is_outranked(plan_context->state, victim, placing->placement_class);
    Step *step = pass_add_step(placing->pass, victim, STEP_EVICT, reclaims ? STOP_RECLAIMED : STOP_PREEMPTED);
    step->successor = alloc->id;
    alloc->history->reclaimed |= reclaims;
    JobEntry *loser = state_job_of(plan_context->state, victim);
    hash_put(&plan_context->preempted, &loser, sizeof(void *), loser);
    placing->group->preempted += alloc_is_live(victim);
    return step;
}

static void evict_victims(Placing *placing, Alloc *alloc, Usage *usage)
{
    AUTO_HASH Hash steps = {0};
    VEC_EACH (victim, &placing->victims) {
        assert(alloc_holds_room(victim) && id_equal(victim->node_id, placing->node->id));
        Step *step = evict(placing, victim, alloc);
        step->hands_over = true;
        usage_release(usage, victim);
        vec_push(&alloc->history->preempted, victim->id);
        if (placing->quota_victims.count)
            hash_put(&steps, &victim->id, sizeof(Id), step);
    }
    VEC_EACH (victim, &placing->quota_victims) {
        Step *step = hash_get(&steps, &victim->id, sizeof(Id));
        if (!step) {
            step = evict(placing, victim, alloc);
            vec_push(&alloc->history->preempted, victim->id);
        }
        step->yields_quota = alloc->history->awaits_quota = true;
        vec_push(&alloc->history->awaited, victim->id);
    }
}

static bool uses_memory_max(const Group *group)
{
    VEC_EACH (task, &group->tasks)
        if (task->resources->memory_max_mb)
            return true;
    return false;
}

static int64_t count_picks(const Assignment *assignment)
{
    size_t picks = assignment->ports.count;
    VEC_EACH (cores, &assignment->cores)
        picks += cores->ids.count;
    VEC_EACH (device, &assignment->devices)
        picks += device->units.count;
    return (int64_t)picks;
}

static Alloc *write_placement(Placing *placing)
{
    EvalPass *pass = placing->pass;
    PlanContext *plan_context = placing->plan_context;
    GroupPass *group = placing->group;
    const NodeEntry *node = placing->node;
    assert(node->takes_work);
    assert(!placing->request->node || placing->request->node == node);
    Usage *usage = draft_edit(&plan_context->draft, node);
    plan_context_forget_victims(plan_context, node);

    Alloc *alloc = records_add_new(&pass_part(pass)->placements, &alloc_type);
    alloc->id = id_from(&plan_context->scheduler->random);
    alloc->node_id = node->id;
    alloc->job = record_ref(group->job);
    alloc->group = group->position;
    if (group->job != pass->job) {
        alloc->job_revision = group->job->revision;
        for (alloc->group = 0; alloc_group(alloc) != group->group;)
            alloc->group++;
    }
    alloc->deployed = group->deployed;
    alloc->canary = placing->request->canary;
    alloc->number = placing->request->number;
    if (placing->request->previous || placing->request->failed_member || placing->victims.count ||
        placing->quota_victims.count)
        alloc->history = record_new(&alloc_history_type);
    if (placing->request->previous)
        succeed(placing, alloc, usage);
    carry_on_attempts(placing, alloc);
    evict_victims(placing, alloc, usage);

    /* The class's own group may be another job's, with other names for its tasks. */
    if (placing->placement_class->demand.picks) {
        CLEANUP(demand_free) Demand demand = demand_of(group->group, placing->placement_class->demand.ports_by_address);
        alloc->assignment = demand_assign(&demand, node->node, usage, &plan_context->scheduler->random);
        int64_t picks = count_picks(alloc->assignment);
        plan_context->effort += demand_effort(&demand, node->node, usage) + picks;
        plan_context->rows += picks / PICKS_PER_ROW;
    }
    /* Each is logged with the allocation, and may make a claim. */
    plan_context->rows += (int64_t)alloc_assign_volumes(alloc, plan_context->state, node->node);
    if (state_cluster(plan_context->state)->scheduler->memory_oversubscription && uses_memory_max(group->group)) {
        alloc->assignment = alloc->assignment ? alloc->assignment : record_new(&assignment_type);
        alloc->assignment->oversubscribed = true;
    }
    usage_claim(usage, alloc);
    plan_context->effort += usage_effort(usage) * (1 + (int64_t)placing->victims.count);
    plan_context->rows++;
    ++*(placing->request->replaces_live ? &group->replaced : &group->placed);
    group->canaries += alloc->canary;
    group->allowance--;
    pass_count(pass, group, node, 1);
    if (placing->placement_class->ranking)
        ranking_refresh(placing->placement_class->ranking, node);
    return alloc;
}

/* Counts an allocation that is to be replaced as gone (-1), or as there again (1). */
static void count_previous(Placing *placing, int32_t change)
{
    if (placing->request->replaces_live)
        pass_count(placing->pass, placing->group, placing->home, change);
}

/* Whether this one would fare as an earlier one of its group did, which had to wait. */
static bool would_wait_too(const EvalPass *pass, const GroupPass *group, const PlacementRequest *request,
                           const Alloc *lender)
{
    /* It brings quota or room of its own. */
    if (lender || request->replaces_live)
        return false;
    if (request->previous && alloc_holds_room(request->previous))
        return false;
    /* What the job stops or replaces meanwhile can change the answer. */
    if (pass->has_outdated)
        return false;
    /* One that is bound to a node learns nothing from the room on another. */
    return group->refusal || (group->out_of_room && !request->node && !group_binds_volumes(group));
}

bool pass_place(EvalPass *pass, GroupPass *group, const PlacementRequest *request)
{
    const Alloc *previous = request->previous, *lender = admit_lender(pass, request);
    assert(previous || !(request->replaces_live || request->reschedules || request->stands_in));
    assert(!request->replaces_live || alloc_is_live(previous));
    assert(!request->reschedules || alloc_has_ended(previous));
    if (would_wait_too(pass, group, request, lender))
        return false;
    PlanContext *plan_context = pass->plan_context;
    Placing placing = {pass,    plan_context,
                       group,   pass_class(pass, group),
                       request, .home = previous ? state_node_entry(plan_context->state, previous->node_id) : NULL};
    placing.brings_room = previous && alloc_holds_room(previous) && placing.home->takes_work;
    plan_context->effort++;

    count_previous(&placing, -1);
    /* For a job on every node, a distinct_property constraint picks the nodes: the others are not waiting. */
    if (request->node && spread_counts_objection(pass_spread_counts(pass, group), request->node)) {
        if (request->replaces_live) {
            pass_add_step(pass, previous, STEP_STOP, STOP_NODE_UNSUITED);
            group->stopped++;
        }
        return true;
    }
    OrchVerdict verdict;
    Admission admission = admit(pass, group, lender, &verdict);
    bool allowed = admission != ADMIT_REFUSED;
    /* A gang has asked that for all of its members. */
    bool evicts_for_quota = !allowed && !lender && !text_equal(verdict.resource, RESOURCE_HOLD) &&
                            (group->group->gang ? class_preempts(placing.placement_class, plan_context->state)
                                                : quota_may_yield(plan_context, placing.placement_class));
    bool has_node = (allowed || evicts_for_quota) && choose_node(&placing);
    if (has_node && evicts_for_quota)
        placing.quota_victims = quota_victims(pass, group, &placing.victims);
    bool is_placed = has_node && (allowed || placing.quota_victims.count);
    if (is_placed)
        admit_charge(pass, write_placement(&placing), lender, allowed ? admission : ADMIT_AT_ONCE);
    vec_free(&placing.victims);
    vec_free(&placing.quota_victims);
    if (is_placed)
        return true;
    if (!allowed && !group->refusal)
        group->refusal = xmemdup(&verdict, sizeof verdict);
    count_previous(&placing, 1);
    group->out_of_room = group->out_of_room || (allowed && !request->replaces_live && !placing.is_tied);
    group->brings_room = group->brings_room || placing.brings_room || request->replaces_live || lender;
    group->waiting_to_replace += request->replaces_live;
    return false;
}

void pass_undo_placements(EvalPass *pass, GroupPass *group, size_t placements, size_t steps)
{
    PlanContext *plan_context = pass->plan_context;
    const State *state = plan_context->state;
    PlanPart *part = pass->part;
    AUTO_VEC VEC(const NodeEntry *) nodes = {0};
    while (part->placements.count > placements) {
        AUTO_RECORD Alloc *alloc = vec_pop(&part->placements);
        const NodeEntry *node = state_node_entry(state, alloc->node_id);
        usage_release(draft_edit(&plan_context->draft, node), alloc);
        admit_count(pass, &plan_context->accounts, alloc, -1);
        plan_context_count_live(plan_context, alloc, -1);
        pass_count(pass, group, node, -1);
        pass->undone_presences += 2;
        group->placed--;
        group->allowance++;
        vec_push(&nodes, node);
    }
    while (part->steps.count > steps) {
        AUTO_RECORD Step *step = vec_pop(&part->steps);
        const Alloc *alloc = state_alloc(state, step->alloc_id);
        const NodeEntry *node = state_node_entry(state, alloc->node_id);
        if (step->hands_over)
            usage_claim(draft_edit(&plan_context->draft, node), alloc);
        if (alloc_is_live(alloc))
            plan_context_count_live(plan_context, alloc, 1);
        group->preempted -= alloc_is_live(alloc);
        hash_remove(&plan_context->touched, &alloc->id, sizeof(Id));
        plan_context_forget_victims(plan_context, node);
    }
    Ranking *ranking = ranking_for(plan_context, group->placement_class);
    ranking_notes(ranking)->nothing_to_preempt = false;
    VEC_EACH (node, &nodes) {
        plan_context_forget_victims(plan_context, node);
        ranking_refresh(ranking, node);
    }
}
