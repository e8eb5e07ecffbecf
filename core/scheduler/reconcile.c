/* Compares a job with its allocations, and lists what must stop, change and be placed. */
#include "model/reschedule.h"
#include "scheduler/look.h"

/* One unit of a group's work: a number, or for a job that runs on every node, a node. */
typedef struct {
    const Alloc *filler;   /* see alloc_fills_slot */
    const Alloc *previous; /* without a filler: the last that was there */
    const NodeEntry *node; /* the filler's */
    bool finished;
} Slot;

typedef struct {
    Slot *slots;
    size_t count;
    const Job *compared; /* the last older version that was compared with the group, and the result */
    bool differs;
} Slots;

typedef struct {
    Look *look;
    const State *state;
    Slots *by_group;
} Reconciler;

static void add_chore(Look *look, GroupLook *group, const Alloc *alloc, StepAction action, StopReason reason)
{
    vec_push(&look->chores, (Chore){alloc, action, reason});
    look->has_outdated = true;
    if (group)
        ++*(action == STEP_UPDATE ? &group->updated : &group->stopped);
}

static void make_slots(Reconciler *reconciler, size_t position)
{
    const Look *look = reconciler->look;
    const Group *group = look->groups.items[position].group;
    Slots *slots = &reconciler->by_group[position];
    slots->count =
        job_is_per_node(look->job) && group->count ? reconciler->state->node_slots.count : (size_t)group->count;
    slots->slots = xcalloc(slots->count, sizeof(Slot));
    look->round->effort += (int64_t)slots->count;

    const GroupLedger *ledger = job_row_ledger(look->row, group->name);
    VEC_EACH (number, &ledger->finished_numbers)
        if ((uint64_t)number < slots->count)
            slots->slots[number].finished = true;
    VEC_EACH (id, &ledger->finished_nodes) {
        const NodeEntry *node = state_node_entry(reconciler->state, id);
        if (node && node->slot < slots->count)
            slots->slots[node->slot] = (Slot){.node = node, .finished = true};
    }
}

/* Whether the next allocation of its slot should know of it. */
static bool is_predecessor(const Alloc *alloc, const JobRow *row)
{
    if (id_is_set(alloc_history(alloc)->next))
        return false;
    if (!alloc_has_ended(alloc) || alloc->job_revision >= row->work_revision)
        return true;
    return alloc->desired == DESIRED_RUN && !job_is_batch(alloc->job);
}

static void sort_alloc(Reconciler *reconciler, const Alloc *alloc)
{
    Look *look = reconciler->look;
    const NodeEntry *node = state_node_entry(reconciler->state, alloc->node_id);
    int64_t position =
        look->groups.count && alloc->job->kind == look->job->kind ? job_find_group(look->job, alloc) : -1;
    GroupLook *group = position < 0 ? NULL : &look->groups.items[position];
    size_t at = group && job_is_per_node(look->job) ? node->slot : (size_t)alloc->number;
    Slot *slot = group && at < reconciler->by_group[position].count ? &reconciler->by_group[position].slots[at] : NULL;

    bool lost = !alloc_has_ended(alloc) && (!node->node || node->node->status == NODE_DOWN);
    if (lost)
        add_chore(look, group, alloc, STEP_LOSE, STOP_NODE_LOST);
    look->has_outdated = look->has_outdated || (alloc->desired != DESIRED_RUN && alloc_holds_room(alloc));
    if (lost || !alloc_fills_slot(alloc, look->row)) {
        if (!look->row && !lost && alloc_is_live(alloc))
            add_chore(look, NULL, alloc, STEP_STOP, STOP_JOB_STOPPED);
        if (slot && is_predecessor(alloc, look->row) &&
            (!slot->previous || slot->previous->create_index < alloc->create_index))
            slot->previous = alloc;
    } else if (slot && !slot->filler && !slot->finished) {
        slot->filler = alloc;
        slot->node = node;
    } else if (alloc_is_live(alloc)) {
        add_chore(look, group, alloc, STEP_STOP, look->groups.count ? STOP_UNWANTED : STOP_JOB_STOPPED);
    }
}

static bool still_suits(Look *look, GroupLook *group, const NodeEntry *node)
{
    const Shape *shape = look_shape(look, group);
    return shape_suits(shape, node) || !needs_first_unmet(&shape->needs, node->node, true);
}

/* Counts the live allocations that stay as they are, before anything is judged by the census. */
static void count_current(Reconciler *reconciler, size_t position)
{
    Look *look = reconciler->look;
    GroupLook *group = &look->groups.items[position];
    const Slots *slots = &reconciler->by_group[position];
    if (job_is_per_node(look->job))
        shape_refresh(look_shape(look, group), reconciler->state);
    for (Slot *slot = slots->slots; slot < slots->slots + slots->count; slot++) {
        /* A sysbatch job that is to run once for each rack has had its turn in a rack where it finished. */
        if (look->job->kind == JOB_SYSBATCH &&
            (slot->finished || (slot->filler && slot->filler->status == CLIENT_COMPLETE)) && slot->node->node)
            look_count(look, group, slot->node, 1);
        if (!slot->filler || !alloc_is_live(slot->filler))
            continue;
        if (job_is_per_node(look->job) && !still_suits(look, group, slot->node)) {
            add_chore(look, group, slot->filler, STEP_STOP, STOP_NODE_UNSUITED);
            slot->filler = NULL;
        } else if (slot->filler->job_revision == look->job->revision) {
            look_count(look, group, slot->node, 1);
            group->kept++;
        }
    }
}

static bool can_update_in_place(Look *look, GroupLook *group, Slots *slots, const Slot *slot)
{
    const Alloc *alloc = slot->filler;
    if (slots->compared != alloc->job) {
        slots->compared = alloc->job;
        slots->differs = groups_differ_at_runtime(alloc->job, alloc_group(alloc), look->job, group->group);
    }
    return !slots->differs && still_suits(look, group, slot->node) &&
           !census_objection(look_census(look, group), slot->node);
}

static void add_vacancy(Reconciler *reconciler, GroupLook *group, size_t at, Vacancy vacancy)
{
    Look *look = reconciler->look;
    if (job_is_per_node(look->job)) {
        vacancy.node = reconciler->state->node_slots.items[at];
        if (look->row->closed || !shape_suits(group->shape, vacancy.node))
            return;
    } else {
        vacancy.number = (int64_t)at;
    }
    vec_push(&group->vacancies, vacancy);
    if (vacancy.reschedules)
        look->trigger = TRIGGER_ALLOC_FAILURE;
    else if (vacancy.previous && vacancy.previous->desired == DESIRED_EVICT)
        look->trigger = TRIGGER_PREEMPTION;
}

/* Adds those that must be replaced to `outdated`, to be counted once all that can stay are. */
static void update_old_versions(Reconciler *reconciler, size_t position, Presences *outdated)
{
    Look *look = reconciler->look;
    GroupLook *group = &look->groups.items[position];
    Slots *slots = &reconciler->by_group[position];
    for (size_t at = 0; at < slots->count; at++) {
        const Slot *slot = &slots->slots[at];
        if (!slot->filler || !alloc_is_live(slot->filler) || slot->filler->job_revision == look->job->revision)
            continue;
        if (can_update_in_place(look, group, slots, slot)) {
            add_chore(look, group, slot->filler, STEP_UPDATE, STOP_OUTDATED);
            look_count(look, group, slot->node, 1);
        } else {
            add_vacancy(reconciler, group, at, (Vacancy){.previous = slot->filler, .replaces_live = true});
            vec_push(outdated, (Presence){slot->node, (int32_t)position, 1});
            look->has_outdated = true;
        }
    }
}

static void find_vacancies(Reconciler *reconciler, size_t position)
{
    Look *look = reconciler->look;
    GroupLook *group = &look->groups.items[position];
    const Slots *slots = &reconciler->by_group[position];
    bool any_filled = false;
    for (size_t at = 0; at < slots->count; at++) {
        const Slot *slot = &slots->slots[at];
        any_filled = any_filled || slot->filler || slot->finished;
        if (!slot->filler && !slot->finished)
            add_vacancy(reconciler, group, at, (Vacancy){.previous = slot->previous});
        if (!slot->filler || alloc_is_live(slot->filler))
            continue;
        int64_t retry_ns = alloc_retry_time(slot->filler, look->row);
        if (retry_ns <= look->round->now_ns) {
            add_vacancy(reconciler, group, at, (Vacancy){.previous = slot->filler, .reschedules = true});
        } else {
            group->next_retry_ns = MIN(group->next_retry_ns, retry_ns);
            group->kept++;
        }
    }
    /* A job for every node that no node suits is waiting too, and should say so. */
    if (job_is_per_node(look->job) && group->group->count && !look->row->closed && !any_filled &&
        !group->vacancies.count)
        group->waiting = 1;
}

void look_reconcile(Look *look)
{
    size_t groups = look->groups.count;
    Reconciler reconciler = {look, look->round->state, xcalloc(groups, sizeof(Slots))};
    for (size_t at = 0; at < groups; at++)
        make_slots(&reconciler, at);
    if (look->entry) {
        look->round->effort += (int64_t)look->entry->allocs.count;
        VEC_EACH (alloc, &look->entry->allocs)
            sort_alloc(&reconciler, alloc);
    }

    AUTO_VEC Presences outdated = {0};
    for (size_t at = 0; at < groups; at++)
        count_current(&reconciler, at);
    for (size_t at = 0; at < groups; at++)
        update_old_versions(&reconciler, at, &outdated);
    VEC_EACH (presence, &outdated)
        vec_push(&look->presences, presence);
    for (size_t at = 0; at < groups; at++) {
        find_vacancies(&reconciler, at);
        free(reconciler.by_group[at].slots);
    }
    free(reconciler.by_group);
}
