/* Counts a job's allocations by node and by the values of facts. */
#include "scheduler/census.h"

#include <math.h>

/* One allocation of imbalance outweighs any difference in packing, which scores from 0 to 1. */
#define SPREAD_SCALE 2.0
/* For nodes that a spread has no use for: they are a last resort. */
#define UNWANTED (-1e9)

static double wanted_by(const SpreadTarget *target, int64_t count)
{
    return (double)target->percent * (double)count / 100;
}

Census census_begin(const Shape *shape, int32_t group, int64_t count, const State *state)
{
    Census census = {.shape = shape, .group = group, .count = count, .slot_count = state->node_slots.count};
    census.axes = shape->axes.count ? xcalloc(shape->axes.count, sizeof(AxisCensus)) : NULL;
    for (size_t at = 0; at < shape->axes.count; at++) {
        const Spread *spread = shape->axes.items[at].spread;
        census.axes[at].missing.missing = true;
        census.axes[at].untargeted.wanted = (double)count;
        for (size_t each = 0; spread && each < spread->targets.count; each++)
            if (!text_equal(spread->targets.items[each]->value, "*"))
                census.axes[at].untargeted.wanted -= wanted_by(spread->targets.items[each], count);
    }
    return census;
}

void census_free(Census *census)
{
    for (size_t at = 0; census->axes && at < census->shape->axes.count; at++) {
        HASH_EACH (slot, &census->axes[at].tallies)
            free(slot->value);
        hash_free(&census->axes[at].tallies);
    }
    free(census->axes);
    free(census->by_slot);
    vec_free(&census->changes);
}

Tally *census_tally(Census *census, size_t axis, const NodeEntry *node)
{
    const Axis *described = &census->shape->axes.items[axis];
    AxisCensus *counted = &census->axes[axis];
    IdText room;
    const char *value = target_value(described->target, node->node, &room);
    if (!value)
        return &counted->missing;
    Tally *tally = hash_get_text(&counted->tallies, value);
    if (tally)
        return tally;
    tally = NEW(Tally);
    hash_put_text(&counted->tallies, value, tally);
    if (described->spread && described->spread->targets.count) {
        const SpreadTarget *target = records_find(&described->spread->targets, value);
        tally->wanted = target ? wanted_by(target, census->count) : 0;
        tally->pooled = target ? NULL : &counted->untargeted;
    }
    return tally;
}

static void count(Census *census, Presence presence)
{
    bool own = presence.group == census->group;
    if (own || census->shape->job_hosts) {
        if (!census->by_slot)
            census->by_slot = xcalloc(census->slot_count, sizeof(NodeCensus));
        census->by_slot[presence.node->slot].of_job += (uint32_t)presence.change;
        census->by_slot[presence.node->slot].of_group += own ? (uint32_t)presence.change : 0;
        if (!census->by_slot[presence.node->slot].unseen)
            vec_push(&census->changes, presence.node);
        census->by_slot[presence.node->slot].unseen = true;
    }
    for (size_t at = 0; at < census->shape->axes.count; at++) {
        const Distinct *distinct = census->shape->axes.items[at].distinct;
        if (!own && !(distinct && distinct->whole_job))
            continue;
        Tally *tally = census_tally(census, at, presence.node);
        tally->count += presence.change;
        if (tally->pooled)
            tally->pooled->count += presence.change;
    }
}

void census_follow(Census *census, const Presences *presences)
{
    for (; census->followed < presences->count; census->followed++)
        count(census, presences->items[census->followed]);
}

double tally_score(const Axis *axis, const Tally *tally)
{
    if (axis->distinct)
        return tally->missing || tally->count >= axis->distinct->limit ? -INFINITY : 0;
    const Tally *counted = tally->pooled ? tally->pooled : tally;
    if (tally->missing || (axis->spread->targets.count && counted->wanted <= 0))
        return UNWANTED * axis->weight;
    return SPREAD_SCALE * axis->weight * (counted->wanted - (double)counted->count);
}

const char *census_objection(Census *census, const NodeEntry *node)
{
    if (!census_allows_host(census, node))
        return OPERAND_DISTINCT_HOSTS;
    for (size_t at = 0; at < census->shape->axes.count; at++) {
        const Axis *axis = &census->shape->axes.items[at];
        const Tally *tally = axis->distinct ? census_tally(census, at, node) : NULL;
        if (tally && !tally->missing && tally->count >= axis->distinct->limit)
            return axis->distinct->label;
    }
    return NULL;
}
