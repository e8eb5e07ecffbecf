/* Takes an allocation from the most crowded place, asks the ranking where it would go, and counts that as a move if
 * the spread gains. So each move is one that the scheduler will really make, and none is made for nothing. */
#include "scheduler/rebalance.h"

#include "scheduler/ranking.h"
#include "state/command.h"
#include "state/movable.h"

#define LEAST_GAIN 1e-6

/* A node with allocations of the group that have not been moved. */
typedef struct {
    const NodeEntry *node;
    Allocs allocs;
    const Tally **tallies; /* for each axis */
} Origin;

struct Rebalancer {
    EvalPass *pass;
    Allocs *by_group;
    size_t sorted; /* of the job's allocations */
    size_t group;  /* the one in hand, which `origins` are of */
    VEC(Origin) origins;
    Rebalancing result;
};

Rebalancer *rebalancer_new(EvalPass *pass)
{
    Rebalancer *rebalancer = NEW(Rebalancer);
    rebalancer->pass = pass;
    rebalancer->by_group = xcalloc(pass->job->groups.count, sizeof(Allocs));
    return rebalancer;
}

static void forget_origins(Rebalancer *rebalancer)
{
    VEC_EACH (origin, &rebalancer->origins) {
        free(origin.allocs.items);
        free(origin.tallies);
    }
    vec_free(&rebalancer->origins);
}

void rebalancer_free(Rebalancer *rebalancer)
{
    forget_origins(rebalancer);
    for (size_t at = 0; at < rebalancer->pass->job->groups.count; at++)
        vec_free(&rebalancer->by_group[at]);
    free(rebalancer->by_group);
    vec_free(&rebalancer->result.moves);
    string_map_free(&rebalancer->result.skipped);
    free(rebalancer);
}

static void sort_alloc(Rebalancer *rebalancer)
{
    const EvalPass *pass = rebalancer->pass;
    Alloc *alloc = pass->entry->allocs.items[rebalancer->sorted++];
    if (alloc_is_live(alloc) && alloc->job_revision == pass->job->revision && !alloc->canary &&
        alloc->status != CLIENT_UNKNOWN && !id_is_set(alloc_history(alloc)->next))
        vec_push(&rebalancer->by_group[alloc->group], alloc);
    pass->plan_context->effort += 4;
}

static Origin origin_at(SpreadCounts *spread_counts, const NodeEntry *node)
{
    size_t axes = spread_counts->placement_class->axes.count;
    Origin origin = {node, .tallies = xcalloc(axes, sizeof(Tally *))};
    for (size_t axis = 0; axis < axes; axis++)
        origin.tallies[axis] = spread_counts_tally(spread_counts, axis, node);
    return origin;
}

static void find_origins(Rebalancer *rebalancer, GroupPass *group)
{
    PlanContext *plan_context = rebalancer->pass->plan_context;
    SpreadCounts *spread_counts = pass_spread_counts(rebalancer->pass, group);
    AUTO_FREE size_t *places = xcalloc(plan_context->state->node_slots.count, sizeof(size_t)); /* by slot, from 1 */
    VEC_EACH (alloc, &rebalancer->by_group[rebalancer->group]) {
        const NodeEntry *node = state_node_entry(plan_context->state, alloc->node_id);
        if (!node->node)
            continue;
        if (!places[node->slot]) {
            vec_push(&rebalancer->origins, origin_at(spread_counts, node));
            places[node->slot] = rebalancer->origins.count;
            plan_context->effort += 4 * (int64_t)group->placement_class->axes.count;
        }
        vec_push(&rebalancer->origins.items[places[node->slot] - 1].allocs, alloc);
        plan_context->effort += 2;
    }
}

/* How much the group wants one more allocation there: by its spread blocks, or with none, by keeping them apart. */
static double appeal(const SpreadCounts *spread_counts, const Origin *place)
{
    double score = 0;
    bool has_spread = false;
    VEC_EACH (axis, &spread_counts->placement_class->axes) {
        score += axis.spread ? tally_score(&axis, place->tallies[axis_at]) : 0;
        has_spread = has_spread || axis.spread;
    }
    return has_spread ? score : -(double)spread_counts_of_group(spread_counts, place->node);
}

static Origin *most_crowded(Rebalancer *rebalancer, const SpreadCounts *spread_counts)
{
    Origin *worst = NULL;
    double least = 0;
    for (size_t at = 0; at < rebalancer->origins.count; at++) {
        Origin *origin = &rebalancer->origins.items[at];
        if (!origin->allocs.count)
            continue;
        double score = appeal(spread_counts, origin);
        if (!worst || score < least || (score == least && origin->allocs.count > worst->allocs.count)) {
            worst = origin;
            least = score;
        }
    }
    rebalancer->pass->plan_context->effort +=
        (int64_t)(rebalancer->origins.count * (2 + spread_counts->placement_class->axes.count) / 2);
    return worst;
}

static bool gains(SpreadCounts *spread_counts, const Origin *from, const NodeEntry *node)
{
    Origin to = origin_at(spread_counts, node);
    double gain = appeal(spread_counts, &to) - appeal(spread_counts, from);
    free(to.tallies);
    return gain > LEAST_GAIN;
}

/* Returns whether the group has another. */
static bool find_move(Rebalancer *rebalancer, GroupPass *group)
{
    EvalPass *pass = rebalancer->pass;
    Draft *draft = &pass->plan_context->draft;
    Origin *from = most_crowded(rebalancer, pass_spread_counts(pass, group));
    if (!from)
        return false;
    pass_count(pass, group, from->node, -1);
    SpreadCounts *spread_counts = pass_spread_counts(pass, group);
    Ranking *ranking = ranking_for(pass->plan_context, group->placement_class);
    ranking_widen(ranking, SIZE_MAX);
    const NodeEntry *to = ranking_pick(ranking, spread_counts);
    bool helps = to && gains(spread_counts, from, to);
    rebalancer->result.has_more = helps && rebalancer->result.moves.count == MOST_MOVES;
    if (!helps || rebalancer->result.has_more) {
        pass_count(pass, group, from->node, 1);
        return false;
    }
    const Alloc *alloc = vec_pop(&from->allocs);
    vec_push(&rebalancer->result.moves, (Move){alloc, from->node, to});
    pass_count(pass, group, to, 1);
    pass_claim_room(pass, group, to, draft_edit(draft, to));
    usage_release(draft_edit(draft, from->node), alloc);
    ranking_refresh(ranking, to);
    ranking_refresh(ranking, from->node);
    return true;
}

/* Does one piece of the group's work, and returns whether there is more. */
static bool work_on_group(Rebalancer *rebalancer, GroupPass *group, int64_t last_effort)
{
    PlanContext *plan_context = rebalancer->pass->plan_context;
    if (rebalancer->origins.count)
        return find_move(rebalancer, group);
    const char *why_not = group->requests.count || group->withheld ? "some of its allocations are yet to be placed"
                                                                   : group_why_unmovable(group->group);
    plan_context->effort += 10;
    if (why_not)
        string_map_set(&rebalancer->result.skipped, group->group->name, why_not);
    if (why_not || !rebalancer->by_group[rebalancer->group].count)
        return false;
    if (!node_filter_refresh_some(pass_class(rebalancer->pass, group)->filter, plan_context->state,
                                  &plan_context->effort, last_effort))
        return true;
    find_origins(rebalancer, group);
    return rebalancer->origins.count;
}

const Rebalancing *rebalance_some(Rebalancer *rebalancer)
{
    EvalPass *pass = rebalancer->pass;
    if (!pass->reconciled) {
        pass_reconcile(pass);
        return NULL;
    }
    int64_t last_effort = plan_context_slice_end(pass->plan_context);
    while (rebalancer->group < pass->job->groups.count && !rebalancer->result.has_more) {
        if (pass->plan_context->effort >= last_effort)
            return NULL;
        if (rebalancer->sorted < pass->entry->allocs.count) {
            sort_alloc(rebalancer);
        } else if (!work_on_group(rebalancer, &pass->groups.items[rebalancer->group], last_effort)) {
            forget_origins(rebalancer);
            rebalancer->group++;
        }
    }
    return &rebalancer->result;
}
