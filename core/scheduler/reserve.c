/* Finds the nodes to reserve for work that has waited long, and when they will be free. */
#include "model/cluster/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/volume_sites.h"

/* Room for one allocation that a node has, or will have. */
typedef struct {
    const NodeEntry *node;
    int64_t free_ns;   /* or NEVER, if work with no time limit is in the way */
    size_t in_the_way; /* allocations */
} Opening;
typedef VEC(Opening) Openings;

typedef struct {
    const Alloc *alloc;
    int64_t end_ns;
} Ending;

static bool quota_will_allow(EvalPass *pass, GroupPass *group)
{
    PlacementClass *placement_class = pass_class(pass, group);
    CLEANUP(accounts_free)
    Accounts accounts = {.state = pass->plan_context->state,
                         .policies = pass->plan_context->scheduler->policies,
                         .basis = USE_LASTING,
                         .now_ns = pass->plan_context->now_ns};
    const Alloc *lender = admit_lender(pass, &group->requests.items[0]);
    if (lender && !job_is_batch(lender->job))
        admit_count(pass, &accounts, lender, -1);
    OrchVerdict verdict;
    account_admit(&accounts, accounts_get(&accounts, pass->job->namespace_name), placement_class,
                  placement_class->gang_size, &verdict);
    return verdict.allowed == placement_class->gang_size;
}

static int64_t latest_end(const PlanContext *plan_context, const Alloc *alloc)
{
    int64_t placed_ns = state_steady_time_of(plan_context->state, alloc->create_time_ns, alloc->create_index);
    int64_t stay_ns = group_longest_stay(alloc_group(alloc));
    if (alloc->desired != DESIRED_RUN)
        return plan_context->now_ns;
    return stay_ns == NEVER ? NEVER : saturating_add(placed_ns, stay_ns);
}

static int compare_endings(const void *a, const void *b)
{
    const Ending *left = a, *right = b;
    return COMPARE(left->end_ns, right->end_ns) ?: id_compare(left->alloc->id, right->alloc->id);
}

void pass_claim_room(EvalPass *pass, GroupPass *group, const NodeEntry *node, Usage *usage)
{
    CLEANUP(demand_free) Demand demand = demand_of(group->group, group->placement_class->demand.ports_by_address);
    AUTO_RECORD Assignment *picks = demand_assign(&demand, node->node, usage, &pass->plan_context->scheduler->random);
    usage_claim(usage, &(Alloc){RECORD_OF(alloc_type), .job = (Job *)group->job, .group = group->position,
                                .assignment = picks});
    pass->plan_context->effort += 4 + usage_effort(usage);
}

/* Lets the node's batch work end, soonest first, and notes each time that one more allocation fits. */
static void add_openings(EvalPass *pass, GroupPass *group, const NodeEntry *node, const Alloc *previous,
                         Openings *openings)
{
    PlanContext *plan_context = pass->plan_context;
    const PlacementClass *placement_class = group->placement_class;
    AUTO_VEC VEC(Ending) endings = {0};
    for (size_t at = 0; node->batch_allocs && at < node->allocs.count; at++) {
        const Alloc *alloc = node->allocs.items[at];
        if (alloc_holds_room(alloc) && (job_is_batch(alloc->job) || alloc == previous))
            vec_push(&endings,
                     (Ending){alloc, alloc == previous ? plan_context->now_ns : latest_end(plan_context, alloc)});
    }
    vec_sort(&endings, compare_endings);
    AUTO_USAGE Usage usage = usage_copy(&node->usage);
    plan_context->effort += (node->batch_allocs ? (int64_t)node->allocs.count : 1) * (4 + usage_effort(&usage));
    int64_t wanted = placement_class->group_hosts || placement_class->job_hosts ? 1 : placement_class->gang_size;
    for (size_t ended = 0; wanted > 0;) {
        if (class_fits(placement_class, node, &usage, &plan_context->effort)) {
            vec_push(openings, (Opening){node, ended ? endings.items[ended - 1].end_ns : plan_context->now_ns, ended});
            if (--wanted)
                pass_claim_room(pass, group, node, &usage);
        } else if (ended < endings.count) {
            usage_release(&usage, endings.items[ended++].alloc);
        } else {
            return;
        }
    }
}

typedef struct {
    const NodeEntry *node;
    const PlacementRequest *request;
} Choice;

static int compare_choices(const void *a, const void *b)
{
    const NodeEntry *left = ((const Choice *)a)->node, *right = ((const Choice *)b)->node;
    return COMPARE(left->batch_allocs, right->batch_allocs) ?: COMPARE(left->slot, right->slot);
}

static int compare_openings(const void *a, const void *b)
{
    const Opening *left = a, *right = b;
    int order = COMPARE(left->free_ns, right->free_ns) ?: COMPARE(left->in_the_way, right->in_the_way);
    return order ?: COMPARE(left->node->slot, right->node->slot);
}

/* In a large cluster it reads only the nodes with the least batch work, which are likely to be free soonest. */
static Openings find_openings(EvalPass *pass, GroupPass *group)
{
    PlanContext *plan_context = pass->plan_context;
    const PlacementClass *placement_class = group->placement_class;
    bool is_per_node = job_is_per_node(pass->job);
    size_t count = is_per_node ? group->requests.count : plan_context->state->node_slots.count;
    AUTO_VEC VEC(Choice) choices = {0};
    for (size_t at = 0; at < count; at++) {
        const PlacementRequest *request = &group->requests.items[is_per_node ? at : 0];
        const NodeEntry *node = is_per_node ? request->node : plan_context->state->node_slots.items[at];
        if (!class_suits(placement_class, node) ||
            !class_fits(placement_class, node, &(Usage){0}, &plan_context->effort) ||
            pass_waiting_volume_objection(pass, group, node, &(int64_t){0}).fault)
            continue;
        bool own = request->replaces_live && id_equal(request->previous->node_id, node->id);
        if (own || !spread_counts_objection(pass_spread_counts(pass, group), node))
            vec_push(&choices, (Choice){node, request});
    }
    vec_sort(&choices, compare_choices);
    plan_context->effort += 4 * (int64_t)count;

    Openings openings = {0};
    int64_t last_effort = plan_context->effort + SLICE_EFFORT;
    for (size_t at = 0; at < choices.count &&
                        (plan_context->effort < last_effort || (int64_t)openings.count < placement_class->gang_size);
         at++)
        add_openings(pass, group, choices.items[at].node, choices.items[at].request->previous, &openings);
    vec_sort(&openings, compare_openings);
    return openings;
}

Reservation pass_find_reservation(EvalPass *pass, size_t position)
{
    GroupPass *group = position < pass->groups.count ? &pass->groups.items[position] : NULL;
    if (!group || !group->requests.count || !quota_will_allow(pass, group))
        return (Reservation){0};
    pass->plan_context->effort += node_filter_refresh(group->placement_class->filter, pass->plan_context->state);
    AUTO_VEC Openings openings = find_openings(pass, group);

    Reservation reservation = {group->placement_class, .job = pass->entry};
    int64_t wanted = group->placement_class->gang_size;
    for (const Opening *each = openings.items; wanted && each && each < openings.items + openings.count; each++) {
        if (reservation.node_ids.count && spread_counts_objection(pass_spread_counts(pass, group), each->node))
            continue;
        pass_count(pass, group, each->node, 1);
        vec_push(&reservation.node_ids, each->node->id);
        reservation.start_ns = each->free_ns == NEVER ? 0 : each->free_ns;
        wanted--;
    }
    vec_sort(&reservation.node_ids, compare_id_items);
    if (wanted)
        vec_free(&reservation.node_ids);
    return wanted ? (Reservation){0} : reservation;
}
