/* Disconnect blocks: an allocation whose node is cut off may be running still, and may come back. */
#include "scheduler/slots.h"

bool disconnect_sort(EvalPass *pass, Slot *slot, const Alloc *alloc, const NodeEntry *node)
{
    const DisconnectStrategy *rules = alloc_group(alloc)->disconnect;
    bool down = node->node->status == NODE_DOWN;
    if (down) {
        if (!rules || (rules->replace && !rules->lost_after_ns))
            return false;
        /* The node's time is in whole seconds, rounded down. */
        int64_t lost_ns = rules->lost_after_ns
                              ? saturating_add(state_node_status_ns(pass->plan_context->state, node->node) + SECOND,
                                               rules->lost_after_ns)
                              : NEVER;
        const Drain *drain = node->node->drain;
        if (drain && drain->force_at_ns && !(drain->ignore_system && alloc->job->kind == JOB_SYSTEM))
            lost_ns = MIN(lost_ns, drain->force_at_ns);
        if (lost_ns <= pass->plan_context->now_ns)
            return false;
        pass_again_at(pass, lost_ns);
        if (alloc->status != CLIENT_UNKNOWN)
            add_update(pass, NULL, (AllocUpdate){alloc, .action = STEP_DISCONNECT});
    } else if (alloc->report && alloc->modify_index > alloc->desired_index) {
        /* Its report came in ahead of the node's heartbeat. */
        add_update(pass, NULL, (AllocUpdate){alloc, .action = STEP_RECONNECT});
    }

    if (id_is_set(alloc_history(alloc)->next))
        return true;
    if (down && rules->replace && !job_is_per_node(pass->job)) {
        slot->previous = alloc;
        slot->stands_in = true;
    } else if (!slot->filler) {
        slot->filler = alloc;
        slot->node = node;
        slot->frozen = true;
    }
    return true;
}

/* Since when all of its running tasks have run, or NEVER. */
static int64_t running_since_ns(const Alloc *alloc)
{
    int64_t since_ns = 0;
    if (alloc->status != CLIENT_RUNNING)
        return NEVER;
    AUTO_RECORD TaskStates *states = alloc_task_states(alloc);
    VEC_EACH (task, &states->tasks)
        if (task->phase == TASK_RUNNING)
            since_ns = MAX(since_ns, MAX(task->started_ns, task->last_restart_ns));
    return since_ns;
}

static bool original_wins(const Alloc *original, const Slot *slot)
{
    const Alloc *rival = slot->filler;
    if (slot->finished || (rival && rival->status == CLIENT_COMPLETE && job_is_batch(rival->job)))
        return false;
    if (!rival || alloc_has_ended(rival))
        return true;
    if (slot_is_cut_off(slot) || rival->job_revision > original->job_revision)
        return false;
    /* It was a replacement itself, and what it replaced came back first. */
    if (rival->create_index < original->create_index)
        return original->job_revision > rival->job_revision;
    const DisconnectStrategy *rules = alloc_group(original)->disconnect;
    if (text_equal(rules->reconcile, "longest_running"))
        return running_since_ns(original) <= running_since_ns(rival);
    if (text_equal(rules->reconcile, "best_score"))
        return original->status == CLIENT_RUNNING || rival->status != CLIENT_RUNNING;
    return text_equal(rules->reconcile, "keep_original");
}

void disconnect_settle_returns(Reconciler *reconciler, size_t position)
{
    GroupPass *group = &reconciler->pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    VEC_EACH (original, &slots->returned) {
        Slot *slot = &slots->slots[original->number];
        if (original_wins(original, slot))
            give_slot(reconciler, group, slot, (AllocUpdate){original, .action = STEP_REINSTATE},
                      STOP_ORIGINAL_RETURNED);
        else
            add_update(reconciler->pass, group, (AllocUpdate){original, STEP_STOP, .reason = STOP_REPLACEMENT_KEPT});
    }
}

static int64_t stand_in_time(const EvalPass *pass, const Alloc *unknown)
{
    const ReschedulePolicy *policy = alloc_group(unknown)->reschedule;
    if (!policy || !(policy->unlimited || policy->attempts > 0))
        return NEVER;
    const State *state = pass->plan_context->state;
    return saturating_add(state_node_status_ns(state, state_node(state, unknown->node_id)), policy->delay_ns);
}

int64_t disconnect_replacement_time(const EvalPass *pass, const Slot *slot)
{
    const Alloc *previous = slot->previous;
    if (slot->stands_in)
        return stand_in_time(pass, previous);
    const DisconnectStrategy *rules = previous ? alloc_group(previous)->disconnect : NULL;
    if (!rules || !rules->stop_on_client_after_ns || job_is_per_node(pass->job) ||
        (!slot->lost && previous->status != CLIENT_LOST))
        return 0;
    return saturating_add(slot->lost ? pass->plan_context->now_ns : previous->ended_ns, rules->stop_on_client_after_ns);
}
