/* Finds a group's shape, and remembers which nodes suit it. */
#include "scheduler/shape.h"

#include "model/record_wire.h"

enum {
    UNSUITED = INT8_MIN,
    UNHELD_SHAPES_KEPT = 256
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

static void write_key(Buf *key, const Job *job, const Group *group, bool ports_by_address)
{
    buf_resize(key, 0);
    add_number(key, ports_by_address);
    add_number(key, (intptr_t)group_version_need(job, group).field);
    add_placement_fields(key, job);
    add_placement_fields(key, group);
    VEC_EACH (task, &group->tasks) {
        add_placement_fields(key, task);
        add_number(key, task_hard_limit_mb(task));
    }
}

static void add_axes(Shape *shape)
{
    for (size_t at = 0; at < shape->needs.distincts.count; at++) {
        const Distinct *distinct = &shape->needs.distincts.items[at];
        if (text_equal(distinct->label, OPERAND_DISTINCT_HOSTS))
            *(distinct->whole_job ? &shape->job_hosts : &shape->group_hosts) = true;
        else
            vec_push(&shape->axes,
                     (Axis){{xstrdup(distinct->target.text), distinct->target.is_fact}, .distinct = distinct});
    }
    const Spreads *levels[] = {&shape->job->spreads, &shape->group->spreads};
    int64_t total = 0;
    for (size_t level = 0; level < COUNT_OF(levels); level++)
        VEC_EACH (spread, levels[level])
            total += spread->weight;
    for (size_t level = 0; level < COUNT_OF(levels) && total > 0; level++)
        VEC_EACH (spread, levels[level])
            vec_push(&shape->axes, (Axis){target_parse(spread->attribute), .spread = spread,
                                          .weight = (double)spread->weight / (double)total});
}

Shape *shapes_get(Shapes *shapes, const State *state, const Job *job, const Group *group)
{
    bool ports_by_address = state_has(state, CHANGE_PORTS_BY_ADDRESS);
    write_key(&shapes->key, job, group, ports_by_address);
    Shape *shape = hash_get(&shapes->by_key, shapes->key.data, shapes->key.size);
    if (shape)
        return shape;
    shape = NEW(Shape);
    shape->job = record_ref(job);
    shape->group = group;
    shape->needs = needs_of(job, group);
    shape->demand = demand_of(group, ports_by_address);
    add_axes(shape);
    hash_put(&shapes->by_key, shapes->key.data, shapes->key.size, shape);
    return shape;
}

static void shape_free(Shape *shape)
{
    VEC_EACH (axis, &shape->axes)
        free(axis.target.text);
    vec_free(&shape->axes);
    vec_free(&shape->verdicts);
    demand_free(&shape->demand);
    needs_free(&shape->needs);
    record_unref(shape->job);
    free(shape);
}

void shapes_sweep(Shapes *shapes)
{
    if (shapes->by_key.count < 2 * shapes->swept_count + UNHELD_SHAPES_KEPT)
        return;
    Hash held = {0};
    HASH_EACH (slot, &shapes->by_key) {
        Shape *shape = slot->value;
        if (shape->holders)
            hash_put(&held, hash_key(slot).bytes, hash_key(slot).size, shape);
        else
            shape_free(shape);
    }
    hash_free(&shapes->by_key);
    shapes->by_key = held;
    shapes->swept_count = held.count;
}

void shapes_free(Shapes *shapes)
{
    HASH_EACH (slot, &shapes->by_key)
        shape_free(slot->value);
    hash_free(&shapes->by_key);
    buf_free(&shapes->key);
}

static int8_t verdict(const Shape *shape, const NodeEntry *node)
{
    if (node->node_index <= shape->checked_index && node->slot < shape->verdicts.count && node->takes_work)
        return shape->verdicts.items[node->slot];
    if (!node->takes_work || needs_first_unmet(&shape->needs, node->node, false))
        return UNSUITED;
    return (int8_t)(needs_affinity(&shape->needs, node->node) * INT8_MAX);
}

void shape_refresh(Shape *shape, const State *state)
{
    if (shape->checked_index >= state->table_index[TABLE_NODES])
        return;
    shape->core_mhz = 0;
    vec_reserve(&shape->verdicts, state->node_slots.count);
    for (size_t slot = 0; slot < state->node_slots.count; slot++) {
        const NodeEntry *node = state->node_slots.items[slot];
        shape->verdicts.items[slot] = (int8_t)(node ? verdict(shape, node) : UNSUITED);
        if (shape->demand.cores && shape->verdicts.items[slot] != UNSUITED)
            shape->core_mhz = MAX(shape->core_mhz, node_core_mhz(node->node));
    }
    shape->verdicts.count = state->node_slots.count;
    shape->checked_index = state->index;
}

bool shape_suits(const Shape *shape, const NodeEntry *node)
{
    return node && verdict(shape, node) != UNSUITED;
}

int64_t shape_core_mhz(Shape *shape, const State *state)
{
    if (shape->demand.cores)
        shape_refresh(shape, state);
    return shape->core_mhz;
}

double shape_affinity(const Shape *shape, const NodeEntry *node)
{
    return shape->needs.affinities.count ? (double)verdict(shape, node) / INT8_MAX : 0;
}

bool shape_fits(const Shape *shape, const NodeEntry *node, const Usage *usage)
{
    if (amounts_shortage(shape->demand.amounts, usage->amounts, node->capacity))
        return false;
    return (!shape->demand.picks && !node->limits_allocs) || !demand_shortage(&shape->demand, node->node, usage);
}

bool shape_preempts(const Shape *shape, const State *state)
{
    const Preemption *allowed = state_cluster(state)->scheduler->preemption;
    const bool by_kind[] = {[JOB_SERVICE] = allowed->service,
                            [JOB_BATCH] = allowed->batch,
                            [JOB_SYSTEM] = allowed->system,
                            [JOB_SYSBATCH] = allowed->sysbatch};
    return by_kind[shape->job->kind];
}
