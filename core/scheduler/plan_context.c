/* The bookkeeping of one plan context. */
#include "scheduler/plan_context.h"

#include "scheduler/eval_pass.h"
#include "scheduler/guarantee.h"
#include "scheduler/preempt.h"
#include "scheduler/ranking.h"

void scheduler_free(Scheduler *scheduler)
{
    classes_free(&scheduler->classes);
    vec_free(&scheduler->avoided);
    vec_free(&scheduler->reservation.node_ids);
}

void plan_context_begin(PlanContext *plan_context, Scheduler *scheduler, int64_t now_ns)
{
    *plan_context = (PlanContext){
        .scheduler = scheduler,
        .state = scheduler->state,
        .now_ns = now_ns,
        .plan = record_new(&plan_type),
        .accounts = {.state = scheduler->state, .policies = scheduler->policies, .now_ns = now_ns},
        .live = {.state = scheduler->state, .policies = scheduler->policies, .basis = USE_LIVE, .now_ns = now_ns},
    };
    plan_context->plan->read_index = scheduler->state->index;
    PlacementClass *reserved = scheduler->reservation.placement_class;
    if (reserved) {
        OrchVerdict verdict;
        plan_context_admit(plan_context, reserved, reserved->gang_size, &verdict);
        plan_context->reserved_account = verdict.allowed == reserved->gang_size
                                             ? NULL
                                             : accounts_get(&plan_context->accounts, reserved->job->namespace_name);
    }
}

void plan_context_end(PlanContext *plan_context)
{
    VEC_EACH (placement_class, &plan_context->ranked)
        ranking_free(TAKE(placement_class->ranking));
    VEC_EACH (pass, &plan_context->passes)
        pass_free(pass);
    vec_free(&plan_context->ranked);
    vec_free(&plan_context->passes);
    for (size_t slot = 0; plan_context->known_victims && slot < plan_context->state->node_slots.count; slot++)
        free(plan_context->known_victims[slot].victims.items);
    free(plan_context->known_victims);
    hash_free(&plan_context->touched);
    hash_free(&plan_context->preempted);
    accounts_free(&plan_context->accounts);
    accounts_free(&plan_context->live);
    HASH_EACH (slot, &plan_context->starting)
        free(slot->value);
    hash_free(&plan_context->starting);
    draft_free(&plan_context->draft);
    record_unref(plan_context->plan);
    classes_sweep(&plan_context->scheduler->classes);
}

static bool yields_to_reservation(const PlanContext *plan_context, const PlacementClass *placement_class)
{
    const PlacementClass *reserved = plan_context->scheduler->reservation.placement_class;
    return reserved && placement_class != reserved && placement_class->job->priority <= reserved->job->priority;
}

bool reservation_has_node(const Reservation *reservation, Id node_id)
{
    return sorted_ids_have(&reservation->node_ids, node_id);
}

bool node_is_avoided(const PlanContext *plan_context, const NodeEntry *node)
{
    VEC_EACH (id, &plan_context->scheduler->avoided)
        if (id_equal(id, node->id))
            return true;
    return false;
}

bool node_is_withheld(const PlanContext *plan_context, const PlacementClass *placement_class, const NodeEntry *node)
{
    if (node_is_avoided(plan_context, node))
        return true;
    if (!yields_to_reservation(plan_context, placement_class))
        return false;
    const Reservation *reservation = &plan_context->scheduler->reservation;
    bool backfills = saturating_add(plan_context->now_ns, placement_class->longest_stay_ns) <= reservation->start_ns;
    return !backfills && reservation_has_node(reservation, node->id);
}

bool node_is_denied(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node)
{
    return node_is_withheld(plan_context, placement_class, node) &&
           (node_is_avoided(plan_context, node) || !class_overrides_reservation(plan_context, placement_class));
}

void plan_context_admit(PlanContext *plan_context, PlacementClass *placement_class, int64_t wanted,
                        OrchVerdict *verdict)
{
    const Account *account = accounts_get(&plan_context->accounts, placement_class->job->namespace_name);
    account_admit(&plan_context->accounts, account, placement_class, wanted, verdict);
    if (verdict->allowed && plan_context->reserved_account &&
        accounts_are_joint(account, plan_context->reserved_account) &&
        yields_to_reservation(plan_context, placement_class)) {
        *verdict = (OrchVerdict){.size = sizeof *verdict, .resource = RESOURCE_HOLD};
        snprintf(verdict->reason, sizeof verdict->reason,
                 "what is left of the quota is held for job \"%s\", which has waited long",
                 plan_context->scheduler->reservation.job->id);
    }
}

bool plan_context_has_room(PlanContext *plan_context, PlacementClass *placement_class, const NodeEntry *node)
{
    bool fits = node->takes_work &&
                class_fits(placement_class, node, draft_usage(&plan_context->draft, node), &plan_context->effort);
    if ((!fits && !may_evict_for(plan_context, placement_class)) || !class_suits(placement_class, node) ||
        node_is_denied(plan_context, placement_class, node))
        return false;
    AUTO_VEC Allocs victims = fits ? (Allocs){0} : preempt_on(plan_context, placement_class, node, NULL);
    return fits || victims.count;
}

void plan_context_count_live(PlanContext *plan_context, const Alloc *alloc, int64_t sign)
{
    if (!plan_context->state->tables[TABLE_QUOTAS].count)
        return;
    Account *account = accounts_get(&plan_context->live, alloc->job->namespace_name);
    AUTO_QUOTA_USE QuotaUse use = account->quota ? quota_use_of_alloc(alloc) : (QuotaUse){0};
    account_add(account, alloc->job->node_pool, &use, sign);
    plan_context->live_changes += account->guaranteed != NULL;
}

void plan_context_forget_victims(PlanContext *plan_context, const NodeEntry *node)
{
    if (plan_context->known_victims)
        plan_context->known_victims[node->slot].placement_class = NULL;
}

void plan_context_touch(PlanContext *plan_context, const Alloc *alloc)
{
    if (plan_context->known_victims)
        plan_context_forget_victims(plan_context, state_node_entry(plan_context->state, alloc->node_id));
    hash_put(&plan_context->touched, &alloc->id, sizeof alloc->id, (void *)alloc);
}

bool plan_context_has_touched(const PlanContext *plan_context, const Alloc *alloc)
{
    return hash_get(&plan_context->touched, &alloc->id, sizeof alloc->id);
}

bool plan_context_has_preempted(const PlanContext *plan_context, const JobEntry *job)
{
    return hash_get(&plan_context->preempted, &job, sizeof(void *));
}
