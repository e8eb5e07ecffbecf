/* Holds back batch work that waits for an earlier step, for another job or for its cap, and keeps a gang together. */
#include <inttypes.h>

#include "scheduler/slots.h"

static bool is_held(const EvalPass *pass, const GroupPass *group)
{
    return pass->awaited_job || group->awaited_step;
}

static int64_t count_unended(const EvalPass *pass, size_t position)
{
    const JobEntry *entry = pass->entry;
    if (!entry || entry->row != pass->row)
        return 0;
    const int64_t *counts = entry->tallies[position].by_status;
    return counts[CLIENT_PENDING] + counts[CLIENT_RUNNING] + counts[CLIENT_UNKNOWN];
}

static bool is_running(const Slot *slot)
{
    return slot->filler && alloc_is_live(slot->filler);
}

static void vacate(EvalPass *pass, GroupPass *group, Slot *slot, StopReason reason)
{
    add_update(pass, group, (AllocUpdate){slot->filler, STEP_STOP, .reason = reason});
    *slot = (Slot){.previous = slot->filler};
}

void batch_hold_group(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    int64_t awaited = pipeline_awaited(&reconciler->pipeline, position);
    group->awaited_step = awaited < 0 ? NULL : pass->job->groups.items[awaited];
    const Slots *slots = &reconciler->by_group[position];
    /* A new version does all its work again, and so in order. */
    for (Slot *slot = slots->slots; is_held(pass, group) && slot < slots->slots + slots->count; slot++)
        if (is_running(slot) && slot->filler->job_revision < pass->row->work_revision)
            vacate(pass, group, slot, STOP_OUTDATED);
}

/* Whether a gang cannot go on as it is, and if so why its members stop. */
static bool gang_is_broken(const Slots *slots, StopReason *reason)
{
    bool is_broken = false;
    *reason = STOP_GANG_RESTARTS;
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        const Alloc *member = slot->filler, *former = slot->previous;
        const Gang *gang = member ? alloc_assignment(member)->gang : NULL;
        bool has_failed =
            member ? member->status == CLIENT_FAILED : slot->lost || (former && alloc_history(former)->cut_short);
        if (has_failed)
            *reason = STOP_GANG_FAILED;
        is_broken |=
            member ? has_failed || slot->outdated || !gang || gang->size != (int64_t)slots->count : !slot->finished;
    }
    return is_broken;
}

void batch_stop_in_way(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    StopReason reason = STOP_OUTDATED;
    bool stops_all = group->group->gang && gang_is_broken(slots, &reason);
    if (!stops_all && !group->group->max_running && !is_held(pass, group))
        return;
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++)
        if (is_running(slot) && (stops_all || slot->outdated))
            vacate(pass, group, slot, reason);
    slots->outdated = 0;
}

static void withhold(GroupPass *group, size_t kept, const char *cause)
{
    if (kept >= group->requests.count)
        return;
    group->withheld += (int64_t)(group->requests.count - kept);
    group->withheld_for = cause;
    group->requests.count = kept;
}

/* Replaces the requests for single members with one for each, or with none. */
static void request_gang(EvalPass *pass, GroupPass *group, const Slots *slots)
{
    const Alloc *failed = NULL;
    for (const Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++)
        if (slot->filler && slot->filler->status == CLIENT_FAILED &&
            (!failed || alloc_retry_time(slot->filler, pass->row) > alloc_retry_time(failed, pass->row)))
            failed = slot->filler;
    int64_t retry_ns = failed ? alloc_retry_time(failed, pass->row) : 0;
    bool is_due = group->requests.count && !group->withheld && retry_ns <= pass->plan_context->now_ns;
    group->next_retry_ns = retry_ns > pass->plan_context->now_ns ? retry_ns : NEVER;
    group->requests.count = 0;
    for (size_t at = 0; is_due && at < slots->count; at++) {
        const Alloc *member = slots->slots[at].filler;
        vec_push(&group->requests,
                 (PlacementRequest){(int64_t)at, .previous = member ?: slots->slots[at].previous,
                                    .reschedules = member && member->status == CLIENT_FAILED, .failed_member = failed});
    }
    if (count_unended(pass, (size_t)group->position) || group->stopped)
        withhold(group, 0, "the members of its last attempt have yet to stop");
}

void batch_limit_requests(Reconciler *reconciler, size_t position)
{
    EvalPass *pass = reconciler->pass;
    GroupPass *group = &pass->groups.items[position];
    int64_t cap = group->group->max_running;
    if (group->group->gang)
        request_gang(pass, group, &reconciler->by_group[position]);
    if (is_held(pass, group))
        withhold(group, 0, pass->awaited_job ? "it waits for another job" : "it waits for an earlier step");
    else if (cap)
        withhold(group, (size_t)MAX(cap - count_unended(pass, position), 0), "as many run as its max_running allows");
}

bool pass_is_capped(EvalPass *pass, GroupPass *group)
{
    const JobEntry *entry = pass->entry;
    if (!entry || !entry->parent || pass->has_started)
        return false;
    const int64_t *starting = hash_get(&pass->plan_context->starting, &entry->parent, sizeof(void *));
    if (!job_entry_is_capped(entry, starting ? *starting : 0))
        return false;
    if (!group->refusal) {
        group->refusal =
            xmemdup(&(OrchVerdict){sizeof(OrchVerdict), .resource = RESOURCE_MAX_RUNNING}, sizeof(OrchVerdict));
        snprintf(group->refusal->reason, sizeof group->refusal->reason,
                 "job \"%.160s\" runs at most %" PRId64 " of its children at once", entry->parent->id,
                 job_entry_cap(entry));
    }
    return true;
}

void pass_note_start(EvalPass *pass)
{
    const JobEntry *entry = pass->entry;
    bool is_first = !pass->has_started;
    pass->has_started = true;
    if (!is_first || !entry || entry->phase == CHILD_RUNNING || !job_entry_cap(entry))
        return;
    int64_t *starting = hash_get(&pass->plan_context->starting, &entry->parent, sizeof(void *));
    if (!starting)
        hash_put(&pass->plan_context->starting, &entry->parent, sizeof(void *), starting = NEW(int64_t));
    ++*starting;
}
