/* Places all the members of a gang, or takes back those that it had placed. */
#include "scheduler/eval_pass.h"
#include "scheduler/guarantee.h"
#include "scheduler/quota_preempt.h"

static Gang *gang_of(const State *state, Alloc *const *members, size_t count)
{
    Buf hosts = {0};
    for (size_t at = 0; at < count; at++) {
        IdText room;
        const char *address =
            node_fact(state_node(state, members[at]->node_id), "attr.unique.network.ip-address", &room);
        buf_add_text(&hosts, at ? "," : "");
        buf_add_text(&hosts, text_or_empty(address));
    }
    Gang *gang = record_new(&gang_type);
    gang->size = (int64_t)count;
    gang->hosts = buf_take(&hosts);
    return gang;
}

static bool quota_may_allow(EvalPass *pass, GroupPass *group)
{
    PlacementClass *placement_class = pass_class(pass, group);
    OrchVerdict verdict;
    plan_context_admit(pass->plan_context, placement_class, placement_class->gang_size, &verdict);
    if (verdict.allowed == placement_class->gang_size || quota_may_yield(pass->plan_context, placement_class))
        return true;
    group->refusal = group->refusal ?: xmemdup(&verdict, sizeof verdict);
    return false;
}

/* Each member's victims were judged without those of later members. */
static bool keeps_guarantees(EvalPass *pass, size_t first_step)
{
    PlanContext *plan_context = pass->plan_context;
    bool is_guaranteed = !alloc_is_borrowed(plan_context, vec_last(&pass->part->placements));
    for (size_t at = first_step; plan_context->state->guarantees && at < pass->part->steps.count; at++) {
        const Step *step = pass->part->steps.items[at];
        if (step->action == STEP_EVICT && step->hands_over &&
            !eviction_keeps_guarantee(plan_context, state_alloc(plan_context->state, step->alloc_id), pass->job,
                                      is_guaranteed))
            return false;
    }
    return true;
}

bool pass_place_gang(EvalPass *pass, GroupPass *group, bool keeps)
{
    size_t size = group->requests.count;
    assert((int64_t)size == group->group->count);
    if (keeps && (pass_is_capped(pass, group) || !quota_may_allow(pass, group)))
        return false;
    PlanContext *plan_context = pass->plan_context;
    PlanPart *earlier = pass->part;
    size_t placements = earlier ? earlier->placements.count : 0, steps = earlier ? earlier->steps.count : 0, placed = 0;
    int64_t rows = plan_context->rows;
    while (placed < size && pass_place(pass, group, &group->requests.items[placed]))
        placed++;
    bool fits = placed == size && keeps_guarantees(pass, steps);
    if (fits && keeps) {
        Alloc **members = pass->part->placements.items + placements;
        members[0]->assignment = members[0]->assignment ?: record_new(&assignment_type);
        members[0]->assignment->gang = gang_of(plan_context->state, members, size);
        pass_note_start(pass);
        return true;
    }
    group->gang_fitted = (int64_t)(fits ? size : MIN(placed, size - 1));
    if (placed)
        pass_undo_placements(pass, group, placements, steps);
    plan_context->rows = rows;
    if (pass->part != earlier)
        record_unref(vec_pop(&plan_context->plan->parts));
    pass->part = earlier;
    return fits;
}
