/* Finds a group's placement class. */
#include "scheduler/placement_class.h"

#include "model/cluster/reschedule.h"
#include "model/record/record_wire.h"

enum {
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

static void add_policy_inputs(Buf *key, const PolicyInputs *inputs, const Job *job)
{
    if (inputs->parent)
        buf_add_terminated(key, job->parent_id);
    VEC_EACH (name, &inputs->meta_keys)
        buf_add_terminated(key, string_map_get(&job->meta, name));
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
    placement_class->filter =
        node_filter_get(&classes->filters, &placement_class->needs, group, placement_class->demand.cores);
    placement_class->gang_size = gang_size(group);
    placement_class->longest_stay_ns = group_longest_stay(group);
    add_axes(placement_class);
    hash_put(&classes->by_key, classes->key.data, classes->key.size, placement_class);
    return placement_class;
}

static void class_free(PlacementClasses *classes, PlacementClass *placement_class)
{
    VEC_EACH (axis, &placement_class->axes)
        free(axis.target.text);
    vec_free(&placement_class->axes);
    node_filter_release(&classes->filters, placement_class->filter);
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
            class_free(classes, placement_class);
    }
    hash_free(&classes->by_key);
    classes->by_key = held;
    classes->swept_count = held.count;
}

void classes_free(PlacementClasses *classes)
{
    HASH_EACH (slot, &classes->by_key)
        class_free(classes, slot->value);
    hash_free(&classes->filters);
    hash_free(&classes->by_key);
    buf_free(&classes->key);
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
