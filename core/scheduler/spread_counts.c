/* Counts a job's allocations by node and by the values of facts. */
#include "scheduler/spread_counts.h"

#include <math.h>

/* One allocation of imbalance outweighs any difference in packing, which scores from 0 to 1. */
#define SPREAD_SCALE 2.0
/* For nodes that a spread has no use for: they are a last resort. */
#define UNWANTED (-1e9)

static double wanted_by(const SpreadTarget *target, int64_t count)
{
    return (double)target->percent * (double)count / 100;
}

SpreadCounts spread_counts_begin(const PlacementClass *placement_class, int32_t group, int64_t count,
                                 const State *state)
{
    SpreadCounts spread_counts = {.placement_class = placement_class,
                                  .group = group,
                                  .count = count,
                                  .page_count = state->node_slots.count / NODES_PER_PAGE + 1,
                                  .spans_job = placement_class->job_hosts};
    spread_counts.axes = placement_class->axes.count ? xcalloc(placement_class->axes.count, sizeof(AxisCounts)) : NULL;
    for (size_t at = 0; at < placement_class->axes.count; at++) {
        const Spread *spread = placement_class->axes.items[at].spread;
        const Distinct *distinct = placement_class->axes.items[at].distinct;
        spread_counts.spans_job = spread_counts.spans_job || (distinct && distinct->whole_job);
        spread_counts.axes[at].missing.missing = true;
        spread_counts.axes[at].untargeted.wanted = (double)count;
        for (size_t each = 0; spread && each < spread->targets.count; each++)
            if (!text_equal(spread->targets.items[each]->value, "*"))
                spread_counts.axes[at].untargeted.wanted -= wanted_by(spread->targets.items[each], count);
    }
    return spread_counts;
}

void spread_counts_free(SpreadCounts *spread_counts)
{
    for (size_t at = 0; spread_counts->axes && at < spread_counts->placement_class->axes.count; at++) {
        HASH_EACH (slot, &spread_counts->axes[at].tallies)
            free(slot->value);
        hash_free(&spread_counts->axes[at].tallies);
    }
    free(spread_counts->axes);
    for (size_t at = 0; spread_counts->pages && at < spread_counts->page_count; at++)
        free(spread_counts->pages[at]);
    free(spread_counts->pages);
    vec_free(&spread_counts->changes);
}

Tally *spread_counts_tally(SpreadCounts *spread_counts, size_t axis, const NodeEntry *node)
{
    const Axis *described = &spread_counts->placement_class->axes.items[axis];
    AxisCounts *counted = &spread_counts->axes[axis];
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
        tally->wanted = target ? wanted_by(target, spread_counts->count) : 0;
        tally->pooled = target ? NULL : &counted->untargeted;
    }
    return tally;
}

static NodeCounts *edit_counts(SpreadCounts *spread_counts, const NodeEntry *node)
{
    if (!spread_counts->pages)
        spread_counts->pages = xcalloc(spread_counts->page_count, sizeof(NodeCounts *));
    NodeCounts **page = &spread_counts->pages[node->slot / NODES_PER_PAGE];
    if (!*page)
        *page = xcalloc(NODES_PER_PAGE, sizeof(NodeCounts));
    return &(*page)[node->slot % NODES_PER_PAGE];
}

static void count(SpreadCounts *spread_counts, Presence presence)
{
    bool own = presence.group == spread_counts->group;
    if (own || spread_counts->placement_class->job_hosts) {
        NodeCounts *here = edit_counts(spread_counts, presence.node);
        here->of_job += (uint32_t)presence.change;
        here->of_group += own ? (uint32_t)presence.change : 0;
        if (!here->unseen)
            vec_push(&spread_counts->changes, presence.node);
        here->unseen = true;
    }
    for (size_t at = 0; at < spread_counts->placement_class->axes.count; at++) {
        const Distinct *distinct = spread_counts->placement_class->axes.items[at].distinct;
        if (!own && !(distinct && distinct->whole_job))
            continue;
        Tally *tally = spread_counts_tally(spread_counts, at, presence.node);
        tally->count += presence.change;
        if (tally->pooled)
            tally->pooled->count += presence.change;
    }
}

int64_t spread_counts_follow(SpreadCounts *spread_counts, const Presences *of_group, const Presences *of_job)
{
    const Presences *presences = spread_counts->spans_job ? of_job : of_group;
    size_t unread = presences->count - spread_counts->followed;
    for (; spread_counts->followed < presences->count; spread_counts->followed++)
        count(spread_counts, presences->items[spread_counts->followed]);
    return (int64_t)(unread * (1 + spread_counts->placement_class->axes.count));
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

double lone_value_score(const Axis *axis, int64_t count)
{
    return tally_score(axis, &(Tally){.count = count});
}

const char *spread_counts_objection(SpreadCounts *spread_counts, const NodeEntry *node)
{
    if (!spread_counts_allows_host(spread_counts, node))
        return OPERAND_DISTINCT_HOSTS;
    for (size_t at = 0; at < spread_counts->placement_class->axes.count; at++) {
        const Axis *axis = &spread_counts->placement_class->axes.items[at];
        const Tally *tally = axis->distinct ? spread_counts_tally(spread_counts, at, node) : NULL;
        if (tally && !tally->missing && tally->count >= axis->distinct->limit)
            return axis->distinct->label;
    }
    return NULL;
}
