/* Moves a group off the nodes that are being drained: services a few at a time, batch work only at the deadline, and
 * system jobs once all else has gone. What is being rebalanced moves at the same pace. */
#include "scheduler/slots.h"

static int64_t count_down(const Slots *slots)
{
    int64_t down = 0;
    for (size_t at = 0; at < slots->count; at++)
        down += !alloc_is_up(slots->slots[at].filler) || slots->slots[at].node->node->status == NODE_DOWN;
    return down;
}

static bool service_may_move(const Alloc *alloc, int64_t *allowance)
{
    /* Nothing is lost with one that does not serve. */
    if (!alloc_is_up(alloc))
        return alloc->status != CLIENT_RUNNING || alloc->health == HEALTH_BAD;
    return (*allowance)-- > 0;
}

static void move(EvalPass *pass, GroupPass *group, Slot *slot, StopReason reason)
{
    add_update(pass, NULL, (AllocUpdate){slot->filler, STEP_STOP, .reason = reason});
    *slot = (Slot){.previous = slot->filler};
    group->migrated++;
    pass->trigger = reason == STOP_REBALANCED ? TRIGGER_ALLOC_STOP : TRIGGER_DRAIN;
}

static bool is_free_to_move(const Slot *slot)
{
    return slot->filler && alloc_is_live(slot->filler) && !slot->frozen;
}

/* It gets what a drain leaves of the allowance. Nothing is urgent, so one that does not serve waits its turn too. */
static void rebalance_group(EvalPass *pass, GroupPass *group, Slots *slots, int64_t allowance)
{
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        if (!is_free_to_move(slot) || !sorted_ids_have(&pass->row->rebalanced, slot->filler->id))
            continue;
        if (allowance-- > 0)
            move(pass, group, slot, STOP_REBALANCED);
        else
            pass->paced = true;
    }
}

void drain_group(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    if (!slots->has_leavers)
        return;
    JobKind kind = pass->job->kind;
    int64_t allowance = kind == JOB_SERVICE ? group->group->migrate->max_parallel - count_down(slots) : 0;
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        const Drain *drain = is_free_to_move(slot) ? slot->node->node->drain : NULL;
        if (!drain || (kind == JOB_SYSTEM && (drain->ignore_system || slot->node->unended_other)))
            continue;
        int64_t force_ns = drain->force_at_ns ? drain->force_at_ns : NEVER;
        bool in_turn = kind == JOB_SYSTEM || (kind == JOB_SERVICE && service_may_move(slot->filler, &allowance));
        if (!in_turn && force_ns > pass->plan_context->now_ns) {
            pass_again_at(pass, force_ns);
            pass->paced = pass->paced || kind == JOB_SERVICE;
            continue;
        }
        move(pass, group, slot, in_turn ? STOP_DRAINED : STOP_DRAIN_DEADLINE);
    }
    if (pass->row->rebalanced.count)
        rebalance_group(pass, group, slots, allowance);
}
