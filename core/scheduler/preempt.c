/* Chooses whom to evict. */
#include "scheduler/preempt.h"

#include "scheduler/ranking.h"

/* The search stops at this many nodes that would do, so that its cost does not grow with the cluster. */
enum {
    NODES_COMPARED = 32
};
/* Beside a node's 1: it is read, looked up and sorted. */
enum {
    CANDIDATE_EFFORT = 4
};

static int64_t worth(const Alloc *alloc)
{
    return alloc->desired == DESIRED_RUN ? alloc->job->priority : 0;
}

/* Among equals the youngest goes first, which loses least work. */
static int compare_victims(const void *a, const void *b)
{
    const Alloc *left = *(Alloc *const *)a, *right = *(Alloc *const *)b;
    if (worth(left) != worth(right))
        return COMPARE(worth(left), worth(right));
    return left->create_index != right->create_index ? COMPARE(right->create_index, left->create_index)
                                                     : id_compare(left->id, right->id);
}

static bool belongs_to(const Alloc *alloc, const JobEntry *job)
{
    return job && text_equal(alloc->job->id, job->id) && text_equal(alloc->job->namespace_name, job->namespace_name);
}

Allocs preempt_on(PlanContext *plan_context, const PlacementClass *placement_class, const NodeEntry *node,
                  const JobEntry *spared)
{
    AUTO_VEC Allocs candidates = {0};
    plan_context->effort += CANDIDATE_EFFORT * (int64_t)node->allocs.count;
    VEC_EACH (alloc, &node->allocs) {
        bool weaker =
            alloc->desired != DESIRED_RUN || alloc->job->priority + PREEMPTION_GAP <= placement_class->job->priority;
        if (weaker && alloc_holds_room(alloc) && !plan_context_has_touched(plan_context, alloc) &&
            !belongs_to(alloc, spared))
            vec_push(&candidates, alloc);
    }
    Allocs victims = {0};
    if (!candidates.count)
        return victims;
    vec_sort(&candidates, compare_victims);

    AUTO_USAGE Usage usage = usage_copy(draft_usage(&plan_context->draft, node));
    size_t taken = 0;
    while (!class_fits(placement_class, node, &usage, &plan_context->effort)) {
        if (taken == candidates.count)
            return victims;
        usage_release(&usage, candidates.items[taken++]);
    }
    plan_context->effort += usage_effort(&usage) * (1 + 3 * (int64_t)taken);
    /* Spares each that turns out not to be in the way, the most valued first. */
    while (taken-- > 0) {
        usage_claim(&usage, candidates.items[taken]);
        if (!class_fits(placement_class, node, &usage, &plan_context->effort)) {
            usage_release(&usage, candidates.items[taken]);
            vec_insert(&victims, 0, candidates.items[taken]);
        }
    }
    return victims;
}

static bool harms_less(const Allocs *a, const Allocs *b)
{
    int64_t a_highest = worth(vec_last(a)), b_highest = worth(vec_last(b));
    return a_highest != b_highest ? a_highest < b_highest : a->count < b->count;
}

/* A placement changes one node, so the next search need look anew at that one only. */
static const Allocs *victims_on(PlanContext *plan_context, const PlacementClass *placement_class, const NodeEntry *node,
                                const JobEntry *spared)
{
    if (!plan_context->known_victims)
        plan_context->known_victims = xcalloc(plan_context->state->node_slots.count, sizeof(KnownVictims));
    KnownVictims *known = &plan_context->known_victims[node->slot];
    if (known->placement_class != placement_class || known->spared != spared) {
        free(known->victims.items);
        *known = (KnownVictims){placement_class, spared, preempt_on(plan_context, placement_class, node, spared)};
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
        if (found->count && (!best || harms_less(found, fewest))) {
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
