/* Moves a group off the nodes that are being drained: services a few at a time, batch work only at the deadline, and
 * system jobs once all else has gone. */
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

void drain_group(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    if (!slots->on_draining_node)
        return;
    JobKind kind = pass->job->kind;
    int64_t allowance = kind == JOB_SERVICE ? group->group->migrate->max_parallel - count_down(slots) : 0;
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        const Drain *drain =
            slot->filler && alloc_is_live(slot->filler) && !slot->frozen ? slot->node->node->drain : NULL;
        if (!drain || (kind == JOB_SYSTEM && (drain->ignore_system || slot->node->unended_other)))
            continue;
        int64_t force_ns = drain->force_at_ns ? drain->force_at_ns : NEVER;
        bool in_turn = kind == JOB_SYSTEM || (kind == JOB_SERVICE && service_may_move(slot->filler, &allowance));
        if (!in_turn && force_ns > pass->plan_context->now_ns) {
            pass_again_at(pass, force_ns);
            pass->paced = pass->paced || kind == JOB_SERVICE;
            continue;
        }
        add_update(pass, NULL,
                   (AllocUpdate){slot->filler, STEP_STOP, .reason = in_turn ? STOP_DRAINED : STOP_DRAIN_DEADLINE});
        *slot = (Slot){.previous = slot->filler};
        group->migrated++;
        pass->trigger = TRIGGER_DRAIN;
    }
}
