/* Chooses whom to evict. */
#include "scheduler/preempt.h"

#include "scheduler/guarantee.h"
#include "scheduler/ranking.h"

/* The search stops at this many nodes that would do, so that its cost does not grow with the cluster. */
enum {
    NODES_COMPARED = 32
};
/* Beside a node's 1: it is read, looked up and sorted. */
enum {
    CANDIDATE_EFFORT = 4
};

bool may_evict_for(PlanContext *plan_context, PlacementClass *placement_class)
{
    return class_preempts(placement_class, plan_context->state) || class_is_guaranteed(plan_context, placement_class);
}

bool is_outranked(const State *state, const Alloc *alloc, const PlacementClass *placement_class)
{
    return alloc->job->priority + PREEMPTION_GAP <= placement_class->job->priority &&
           class_preempts(placement_class, state);
}

/* What is lost with it. Evicting one member ends a whole gang, so the others of that gang then cost nothing more. */
static int64_t worth(const PlanContext *plan_context, const Alloc *alloc)
{
    bool in_gang = alloc_group(alloc)->gang;
    if (alloc->desired != DESIRED_RUN ||
        (in_gang && plan_context_has_preempted(plan_context, state_job_of(plan_context->state, alloc))))
        return 0;
    return 2 * alloc->job->priority + in_gang;
}

/* Among equals the youngest goes first, which loses least work. */
static int compare_victims(const void *a, const void *b, void *plan_context)
{
    const Alloc *left = *(Alloc *const *)a, *right = *(Alloc *const *)b;
    int order = COMPARE(worth(plan_context, left), worth(plan_context, right));
    order = order ?: COMPARE(right->create_index, left->create_index);
    return order ?: id_compare(left->id, right->id);
}

void victims_sort(const PlanContext *plan_context, Allocs *victims)
{
    if (victims->count)
        qsort_r(victims->items, victims->count, vec_item_size(victims), compare_victims, (void *)plan_context);
}

static bool belongs_to(const Alloc *alloc, const JobEntry *job)
{
    return job && text_equal(alloc->job->id, job->id) && text_equal(alloc->job->namespace_name, job->namespace_name);
}

typedef struct {
    PlanContext *plan_context;
    PlacementClass *placement_class;
    const NodeEntry *node;
    bool is_guaranteed;
} Search;

static bool may_evict(const Search *search, const Alloc *alloc)
{
    PlanContext *plan_context = search->plan_context;
    const Job *job = search->placement_class->job;
    bool outranked = is_outranked(plan_context->state, alloc, search->placement_class);
    if (alloc->desired != DESIRED_RUN || !plan_context->state->guarantees)
        return alloc->desired != DESIRED_RUN || outranked;
    if (accounts_are_joint(accounts_get(&plan_context->live, job->namespace_name),
                           accounts_get(&plan_context->live, alloc->job->namespace_name)))
        return outranked;
    bool has_claim = search->is_guaranteed ? outranked || job_is_batch(alloc->job)
                                           : outranked && !alloc_holds_guarantee(plan_context, alloc);
    return has_claim && alloc_is_borrowed(plan_context, alloc);
}

static bool keeps_guarantees(const Search *search, const Allocs *victims)
{
    PlanContext *plan_context = search->plan_context;
    if (!plan_context->state->guarantees)
        return true;
    VEC_EACH (alloc, victims)
        count_as_evicted(search->plan_context, alloc, 1);
    bool keeps = true, is_guaranteed = class_is_guaranteed(plan_context, search->placement_class);
    VEC_EACH (alloc, victims)
        keeps = keeps && eviction_keeps_guarantee(plan_context, alloc, search->placement_class->job, is_guaranteed);
    VEC_EACH (alloc, victims)
        count_as_evicted(search->plan_context, alloc, -1);
    return keeps;
}

/* Takes candidates in their order until the class fits. Empty if it never does. */
static Allocs choose_victims(const Search *search, Alloc *const *candidates, size_t count)
{
    const NodeEntry *node = search->node;
    int64_t *effort = &search->plan_context->effort;
    AUTO_USAGE Usage usage = usage_copy(draft_usage(&search->plan_context->draft, node));
    AUTO_VEC Allocs taken = {0};
    bool fits = class_fits(search->placement_class, node, &usage, effort);
    for (size_t at = 0; at < count && !fits; at++) {
        if (!may_evict(search, candidates[at]))
            continue;
        vec_push(&taken, candidates[at]);
        usage_release(&usage, candidates[at]);
        count_as_evicted(search->plan_context, candidates[at], 1);
        fits = class_fits(search->placement_class, node, &usage, effort);
    }
    VEC_EACH (alloc, &taken)
        count_as_evicted(search->plan_context, alloc, -1);
    *effort += usage_effort(&usage) * (1 + 3 * (int64_t)taken.count);

    /* Spares each that turns out not to be in the way, the most valued first. */
    Allocs victims = {0};
    while (fits && taken.count) {
        Alloc *alloc = vec_pop(&taken);
        usage_claim(&usage, alloc);
        if (!class_fits(search->placement_class, node, &usage, effort)) {
            usage_release(&usage, alloc);
            vec_insert(&victims, 0, alloc);
        }
    }
    if (!keeps_guarantees(search, &victims))
        vec_free(&victims);
    return victims;
}

Allocs preempt_on(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node,
                  const JobEntry *spared)
{
    if (amounts_shortage(placement_class->demand.amounts, (Amounts){0}, node->capacity))
        return (Allocs){0};
    Search search = {plan_context, placement_class, node, class_is_guaranteed(plan_context, placement_class)};
    AUTO_VEC Allocs candidates = {0};
    bool has_guarantees = plan_context->state->guarantees;
    plan_context->effort += CANDIDATE_EFFORT * (int64_t)node->allocs.count * (has_guarantees ? 3 : 1);
    VEC_EACH (alloc, &node->allocs)
        if (alloc_holds_room(alloc) && may_evict(&search, alloc) && !plan_context_has_touched(plan_context, alloc) &&
            !belongs_to(alloc, spared))
            vec_push(&candidates, alloc);
    victims_sort(plan_context, &candidates);
    Allocs victims = candidates.count ? choose_victims(&search, candidates.items, candidates.count) : (Allocs){0};
    if (!victims.count && !search.is_guaranteed && has_guarantees) {
        AUTO_VEC Allocs others = {0};
        VEC_EACH (alloc, &candidates)
            vec_push(&others, alloc);
        if (spare_guarantee_holders(plan_context, &others))
            victims = choose_victims(&search, others.items, others.count);
    }
    /* Those that came first may have used up what their quota had borrowed, and not been in the way at all. */
    for (size_t at = 1; has_guarantees && !victims.count && at < candidates.count; at++)
        victims = choose_victims(&search, &candidates.items[at], 1);
    return victims;
}

static bool harms_less(const PlanContext *plan_context, const Allocs *a, const Allocs *b)
{
    const Alloc *left = vec_last(a), *right = vec_last(b);
    int order = COMPARE(worth(plan_context, left), worth(plan_context, right));
    order = order ?: COMPARE(a->count, b->count);
    return order ? order < 0 : job_is_batch(left->job) && left->create_index > right->create_index;
}

/* A placement changes one node, so the next search need look anew at that one only. */
static const Allocs *victims_on(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node,
                                const JobEntry *spared)
{
    if (!plan_context->known_victims)
        plan_context->known_victims = xcalloc(plan_context->state->node_slots.count, sizeof(KnownVictims));
    KnownVictims *known = &plan_context->known_victims[node->slot];
    bool may_be_guaranteed_now = known->victims.count && known->live_changes != plan_context->live_changes;
    if (known->placement_class != placement_class || known->spared != spared || may_be_guaranteed_now) {
        free(known->victims.items);
        *known = (KnownVictims){placement_class, spared, plan_context->live_changes,
                                preempt_on(plan_context, placement_class, node, spared)};
    }
    return &known->victims;
}

const NodeEntry *preempt_anywhere(PlanContext *plan_context, PlacementClass *placement_class,
                                  SpreadCounts *spread_counts, const JobEntry *spared, Allocs *victims)
{
    RankingNotes *notes = ranking_notes(ranking_for(plan_context, placement_class));
    const NodeEntry *best = NULL;
    const Allocs *fewest = &(Allocs){0};
    size_t slots = notes->nothing_to_preempt ? 0 : plan_context->state->node_slots.count, compared = 0;
    for (size_t step = 0; step < slots && compared < NODES_COMPARED; step++) {
        const NodeEntry *node = plan_context->state->node_slots.items[notes->preempt_from++ % slots];
        plan_context->effort++;
        if (!class_suits(placement_class, node) || node_is_withheld(plan_context, placement_class, node) ||
            spread_counts_objection(spread_counts, node))
            continue;
        const Allocs *found = victims_on(plan_context, placement_class, node, spared);
        compared += found->count > 0;
        if (found->count && (!best || harms_less(plan_context, found, fewest))) {
            best = node;
            fewest = found;
        }
    }
    VEC_EACH (victim, fewest)
        vec_push(victims, victim);
    /* The answer holds for other jobs only if nothing of this one's own came into it. */
    notes->nothing_to_preempt = notes->nothing_to_preempt ||
                                (!best && (!spared || !spared->unended) && !placement_class->needs.distincts.count);
    return best;
}

const NodeEntry *preempt_reserved(PlanContext *plan_context, PlacementClass *placement_class,
                                  SpreadCounts *spread_counts, const JobEntry *spared, Allocs *victims)
{
    if (!class_overrides_reservation(plan_context, placement_class))
        return NULL;
    const NodeEntry *best = NULL;
    const Allocs *fewest = &(Allocs){0};
    size_t compared = 0;
    VEC_EACH (id, &plan_context->scheduler->reservation.node_ids) {
        const NodeEntry *node = state_node_entry(plan_context->state, id);
        plan_context->effort += CANDIDATE_EFFORT;
        if (!class_suits(placement_class, node) || node_is_avoided(plan_context, node) ||
            spread_counts_objection(spread_counts, node))
            continue;
        if (class_fits(placement_class, node, draft_usage(&plan_context->draft, node), &plan_context->effort))
            return node;
        const Allocs *found =
            compared < NODES_COMPARED ? victims_on(plan_context, placement_class, node, spared) : NULL;
        if (!found || !found->count)
            continue;
        compared++;
        if (!best || harms_less(plan_context, found, fewest)) {
            best = node;
            fewest = found;
        }
    }
    VEC_EACH (victim, fewest)
        vec_push(victims, victim);
    return best;
}
