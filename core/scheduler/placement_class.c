/* Finds a group's placement class, and remembers which nodes suit it. */
#include "scheduler/placement_class.h"

#include "model/cluster/reschedule.h"
#include "model/record/record_wire.h"

/* A verdict is the affinity of a node that suits, or else UNSUITED less the position of the need that it fails. */
enum {
    UNSUITED = INT8_MIN,
    UNSUITED_UNNAMED = INT16_MIN,
    SLOTS_PER_EFFORT = 4,
    UNUSED_CLASSES_KEPT = 256
};

static void add_number(Buf *key, int64_t number)
{
    buf_add(key, &number, sizeof number);
}

static void add_placement_fields(Buf *key, const void *record)
{
    TYPE_EACH_FIELD (field, record_type(record)) {
        if (!(field->bears & BEARS_ON_PLACEMENT))
            continue;
        bool is_given = !field_is_empty(record, field);
        buf_add_char(key, is_given ? '1' : '0');
        if (is_given)
            field_pack(key, record, field);
    }
}

int64_t group_longest_stay(const Group *group)
{
    if (!group->max_run_duration_ns)
        return NEVER;
    int64_t stop_ns = 0;
    VEC_EACH (task, &group->tasks)
        stop_ns = MAX(stop_ns, saturating_add(task->shutdown_delay_ns, task->kill_timeout_ns));
    return saturating_add(group->max_run_duration_ns, saturating_add(group->shutdown_delay_ns, stop_ns));
}

static int64_t gang_size(const Group *group)
{
    return group->gang ? group->count : 1;
}

static void write_key(Buf *key, const Job *job, const Group *group, bool ports_by_address)
{
    buf_resize(key, 0);
    add_number(key, ports_by_address);
    add_number(key, gang_size(group));
    add_number(key, group_longest_stay(group));
    add_number(key, (intptr_t)group_version_need(job, group).field);
    add_number(key, group_exposes_named_identities(group));
    add_placement_fields(key, job);
    add_placement_fields(key, group);
    VEC_EACH (task, &group->tasks) {
        add_placement_fields(key, task);
        add_number(key, task_hard_limit_mb(task));
    }
}

static void add_text(Buf *key, const char *text)
{
    buf_add(key, text_or_empty(text), strlen(text_or_empty(text)) + 1);
}

static void add_policy_inputs(Buf *key, const PolicyInputs *inputs, const Job *job)
{
    if (inputs->parent)
        add_text(key, job->parent_id);
    VEC_EACH (name, &inputs->meta_keys)
        add_text(key, string_map_get(&job->meta, name));
}

static void add_axes(PlacementClass *placement_class)
{
    for (size_t at = 0; at < placement_class->needs.distincts.count; at++) {
        const Distinct *distinct = &placement_class->needs.distincts.items[at];
        if (text_equal(distinct->label, OPERAND_DISTINCT_HOSTS))
            *(distinct->whole_job ? &placement_class->job_hosts : &placement_class->group_hosts) = true;
        else
            vec_push(&placement_class->axes,
                     (Axis){{xstrdup(distinct->target.text), distinct->target.is_fact}, .distinct = distinct});
    }
    const Spreads *levels[] = {&placement_class->job->spreads, &placement_class->group->spreads};
    int64_t total = 0;
    for (size_t level = 0; level < COUNT_OF(levels); level++)
        VEC_EACH (spread, levels[level])
            total += spread->weight;
    for (size_t level = 0; level < COUNT_OF(levels) && total > 0; level++)
        VEC_EACH (spread, levels[level])
            vec_push(&placement_class->axes, (Axis){target_parse(spread->attribute), .spread = spread,
                                                    .weight = (double)spread->weight / (double)total});
}

PlacementClass *classes_get(PlacementClasses *classes, const State *state, const PolicyInputs *inputs, const Job *job,
                            const Group *group)
{
    bool ports_by_address = state_has(state, CHANGE_PORTS_BY_ADDRESS);
    write_key(&classes->key, job, group, ports_by_address);
    add_policy_inputs(&classes->key, inputs, job);
    PlacementClass *placement_class = hash_get(&classes->by_key, classes->key.data, classes->key.size);
    if (placement_class)
        return placement_class;
    placement_class = NEW(PlacementClass);
    placement_class->job = record_ref(job);
    placement_class->group = group;
    placement_class->needs = needs_of(job, group);
    placement_class->demand = demand_of(group, ports_by_address);
    placement_class->gang_size = gang_size(group);
    placement_class->longest_stay_ns = group_longest_stay(group);
    add_axes(placement_class);
    hash_put(&classes->by_key, classes->key.data, classes->key.size, placement_class);
    return placement_class;
}

static void class_free(PlacementClass *placement_class)
{
    VEC_EACH (axis, &placement_class->axes)
        free(axis.target.text);
    vec_free(&placement_class->axes);
    vec_free(&placement_class->verdicts);
    demand_free(&placement_class->demand);
    needs_free(&placement_class->needs);
    record_unref(placement_class->job);
    free(placement_class);
}

void classes_sweep(PlacementClasses *classes)
{
    if (classes->by_key.count < 2 * classes->swept_count + UNUSED_CLASSES_KEPT)
        return;
    Hash held = {0};
    HASH_EACH (slot, &classes->by_key) {
        PlacementClass *placement_class = slot->value;
        if (placement_class->users)
            hash_put(&held, hash_key(slot).bytes, hash_key(slot).size, placement_class);
        else
            class_free(placement_class);
    }
    hash_free(&classes->by_key);
    classes->by_key = held;
    classes->swept_count = held.count;
}

void classes_free(PlacementClasses *classes)
{
    HASH_EACH (slot, &classes->by_key)
        class_free(slot->value);
    hash_free(&classes->by_key);
    buf_free(&classes->key);
}

static bool has_verdict(const PlacementClass *placement_class, const NodeEntry *node)
{
    return node->node_index <= placement_class->checked_index && node->slot < placement_class->verdicts.count;
}

static int16_t verdict(const PlacementClass *placement_class, const NodeEntry *node)
{
    if (!node->takes_work)
        return UNSUITED_UNNAMED;
    if (has_verdict(placement_class, node))
        return placement_class->verdicts.items[node->slot];
    const Needs *needs = &placement_class->needs;
    const Need *unmet = needs_first_unmet(needs, node->node, false);
    if (unmet)
        return (int16_t)MAX(UNSUITED - (unmet - needs->all.items), UNSUITED_UNNAMED);
    return (int16_t)(needs_affinity(needs, node->node) * INT8_MAX);
}

int64_t class_suits_effort(const PlacementClass *placement_class, const NodeEntry *node)
{
    return node && node->takes_work && !has_verdict(placement_class, node) ? needs_take_effort(&placement_class->needs)
                                                                           : 0;
}

bool class_refresh_some(PlacementClass *placement_class, const State *state, int64_t *effort, int64_t last_effort)
{
    if (placement_class->checked_index >= state->table_index[TABLE_NODES])
        return true;
    if (!placement_class->next_slot) {
        placement_class->refresh_index = state->index;
        placement_class->refresh_mhz = 0;
    }
    vec_reserve(&placement_class->verdicts, state->node_slots.count);
    for (size_t slot = placement_class->next_slot; slot < state->node_slots.count; slot++) {
        if (*effort >= last_effort && slot > placement_class->next_slot) {
            placement_class->next_slot = slot;
            return false;
        }
        const NodeEntry *node = state->node_slots.items[slot];
        int16_t found = (int16_t)(node ? verdict(placement_class, node) : UNSUITED_UNNAMED);
        *effort += class_suits_effort(placement_class, node) + (slot % SLOTS_PER_EFFORT == 0);
        placement_class->verdicts.items[slot] = found;
        placement_class->verdicts.count = MAX(placement_class->verdicts.count, slot + 1);
        if (placement_class->demand.cores && found > UNSUITED)
            placement_class->refresh_mhz = MAX(placement_class->refresh_mhz, node_core_mhz(node->node));
    }
    placement_class->next_slot = 0;
    placement_class->checked_index = placement_class->refresh_index;
    placement_class->core_mhz = placement_class->refresh_mhz;
    return true;
}

int64_t class_refresh(PlacementClass *placement_class, const State *state)
{
    int64_t effort = 0;
    while (placement_class->checked_index < state->table_index[TABLE_NODES])
        class_refresh_some(placement_class, state, &effort, INT64_MAX);
    return effort;
}

const Need *class_first_unmet(const PlacementClass *placement_class, const NodeEntry *node)
{
    int16_t found = verdict(placement_class, node);
    if (found == UNSUITED_UNNAMED)
        return needs_first_unmet(&placement_class->needs, node->node, false);
    return found > UNSUITED ? NULL : &placement_class->needs.all.items[UNSUITED - found];
}

bool class_suits(const PlacementClass *placement_class, const NodeEntry *node)
{
    return node && verdict(placement_class, node) > UNSUITED;
}

int64_t class_core_mhz(PlacementClass *placement_class, const State *state)
{
    if (placement_class->demand.cores)
        class_refresh(placement_class, state);
    return placement_class->core_mhz;
}

double class_affinity(const PlacementClass *placement_class, const NodeEntry *node)
{
    return placement_class->needs.affinities.count ? (double)verdict(placement_class, node) / INT8_MAX : 0;
}

bool class_fits(const PlacementClass *placement_class, const NodeEntry *node, const Usage *usage, int64_t *effort)
{
    if (amounts_shortage(placement_class->demand.amounts, usage->amounts, node->capacity))
        return false;
    if (placement_class->demand.picks)
        *effort += demand_effort(&placement_class->demand, node->node, usage);
    return (!placement_class->demand.picks && !node->limits_allocs) ||
           !demand_shortage(&placement_class->demand, node->node, usage);
}

bool class_preempts(const PlacementClass *placement_class, const State *state)
{
    const Preemption *allowed = state_cluster(state)->scheduler->preemption;
    const bool by_kind[] = {[JOB_SERVICE] = allowed->service,
                            [JOB_BATCH] = allowed->batch,
                            [JOB_SYSTEM] = allowed->system,
                            [JOB_SYSBATCH] = allowed->sysbatch};
    return by_kind[placement_class->job->kind];
}
