/* Scores nodes, and keeps them in one heap for each combination of the class's axes. A value that only one node has,
 * such as its name, goes into that node's score instead, or each node would have a heap to itself. */
#include "scheduler/ranking.h"

#include <math.h>

#include "base/data/prefetch.h"

/* A full-weight affinity outweighs any difference in packing. */
#define AFFINITY_SCALE 2.0

enum {
    NODES_AHEAD = 8,
    PLACES_PER_EFFORT = 16,
    AXIS_EFFORT = 4 /* of reading a node's value, and looking it up */
};

typedef struct {
    double score;
    uint32_t slot;
} RankedNode;

typedef struct {
    VEC(RankedNode) heap;
    const NodeEntry *sample;
    const Tally **tallies; /* for each axis, in the spread counts being followed; NULL for a lone value */
} Bucket;

typedef struct {
    uint32_t bucket, position; /* both count from 1; 0 is none */
} Place;

struct Ranking {
    PlanContext *plan_context;
    const PlacementClass *placement_class;
    bool spreads_load;
    double cpu_mix, memory_mix; /* how full the cluster is of each, scaled so that the greater is 1 */
    Place *places;              /* by slot */
    bool *lone;                 /* by slot and then by axis: see find_lone_values */
    size_t next_slot, unscored; /* where ranking_widen goes on, and how many slots it has left */
    VEC(Bucket) buckets;
    Hash buckets_by_values;
    Buf values;
    SpreadCounts *spread_counts;
    size_t followed; /* of the spread counts' changes */
    size_t tallied;  /* the buckets that have their tallies */
    RankingNotes notes;
};

static double free_part(int64_t capacity, int64_t used)
{
    return capacity > 0 ? (double)(capacity - used) / (double)capacity : 0;
}

static bool is_lone(const Ranking *ranking, const NodeEntry *node, size_t axis)
{
    return ranking->lone[node->slot * ranking->placement_class->axes.count + axis];
}

/* Marks the nodes that share their value with no other, for each spread without targets. */
static void find_lone_values(Ranking *ranking, const State *state)
{
    size_t axes = ranking->placement_class->axes.count;
    ranking->lone = axes ? xcalloc(state->node_slots.count * axes, sizeof(bool)) : NULL;
    VEC_EACH (axis, &ranking->placement_class->axes) {
        if (!axis.spread || axis.spread->targets.count)
            continue;
        AUTO_HASH Hash marks_by_value = {0};
        VEC_EACH (node, &state->node_slots) {
            IdText room;
            const char *value = node && node->node ? target_value(axis.target, node->node, &room) : NULL;
            if (!value)
                continue;
            bool *mark = &ranking->lone[node->slot * axes + axis_at];
            bool *former = hash_put_text(&marks_by_value, value, mark);
            *(former ? former : mark) = !former;
        }
    }
}

/* -INFINITY if the node is no candidate. */
static double score_node(const Ranking *ranking, const NodeEntry *node)
{
    const PlacementClass *placement_class = ranking->placement_class;
    const Usage *usage = draft_usage(&ranking->plan_context->draft, node);
    if (!class_suits(placement_class, node) ||
        !class_fits(placement_class, node, usage, &ranking->plan_context->effort) ||
        node_is_withheld(ranking->plan_context, placement_class, node) ||
        (ranking->spread_counts && !spread_counts_allows_host(ranking->spread_counts, node)))
        return -INFINITY;

    /* Squares, so that a node that fills evenly beats one that strands its CPU or its memory. */
    Amounts wanted = placement_class->demand.cores ? demand_amounts(&placement_class->demand, node->node)
                                                   : placement_class->demand.amounts;
    double cpu = free_part(node->capacity.cpu_mhz, usage->amounts.cpu_mhz + wanted.cpu_mhz);
    double memory = free_part(node->capacity.memory_mb, usage->amounts.memory_mb + wanted.memory_mb);
    double score = (cpu * cpu + memory * memory) / 2;
    /* A node that fills in other proportions than the cluster will run out of one while the other is still wanted. */
    double skew = fabs((1 - cpu) * ranking->memory_mix - (1 - memory) * ranking->cpu_mix);
    score = ranking->spreads_load ? score : (1 - score) * MAX(1 - 2 * skew, 0);

    /* Packing must not put a whole group on one node, whose loss would take it all. */
    double siblings = ranking->spread_counts ? spread_counts_of_group(ranking->spread_counts, node) : 0;
    if (siblings > 0) {
        score = score / (1 + siblings) - siblings / (double)MAX(ranking->spread_counts->count, 1);
        VEC_EACH (axis, &placement_class->axes)
            score += is_lone(ranking, node, axis_at) ? lone_value_score(&axis, (int64_t)siblings) : 0;
    }
    if (placement_class->demand.device_weight) {
        ranking->plan_context->effort += demand_effort(&placement_class->demand, node->node, usage);
        score += AFFINITY_SCALE * demand_device_affinity(&placement_class->demand, node->node, usage);
    }
    return score + AFFINITY_SCALE * node_filter_affinity(placement_class->filter, node);
}

static bool is_better(RankedNode a, RankedNode b)
{
    return a.score > b.score || (a.score == b.score && a.slot < b.slot);
}

static void put_at(Ranking *ranking, Bucket *bucket, size_t at, RankedNode ranked)
{
    bucket->heap.items[at] = ranked;
    ranking->places[ranked.slot].position = (uint32_t)at + 1;
}

static void sink(Ranking *ranking, Bucket *bucket, size_t at, RankedNode ranked)
{
    const RankedNode *heap = bucket->heap.items;
    for (size_t child = 2 * at + 1; child < bucket->heap.count; at = child, child = 2 * at + 1) {
        child += child + 1 < bucket->heap.count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], ranked))
            break;
        put_at(ranking, bucket, at, heap[child]);
    }
    put_at(ranking, bucket, at, ranked);
}

static void settle(Ranking *ranking, Bucket *bucket, size_t at, RankedNode ranked)
{
    for (; at > 0 && is_better(ranked, bucket->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        put_at(ranking, bucket, at, bucket->heap.items[(at - 1) / 2]);
    sink(ranking, bucket, at, ranked);
}

static uint32_t find_bucket(Ranking *ranking, const NodeEntry *node)
{
    if (!ranking->placement_class->axes.count && ranking->buckets.count)
        return 1;
    buf_resize(&ranking->values, 0);
    VEC_EACH (axis, &ranking->placement_class->axes) {
        IdText room;
        bool lone = is_lone(ranking, node, axis_at);
        const char *value = lone ? NULL : target_value(axis.target, node->node, &room);
        buf_add_char(&ranking->values, (char)(lone ? 2 : value != NULL));
        buf_add_terminated(&ranking->values, value);
    }
    const NodeEntry *sample = hash_get(&ranking->buckets_by_values, buf_text(&ranking->values), ranking->values.size);
    if (sample)
        return ranking->places[sample->slot].bucket;
    hash_put(&ranking->buckets_by_values, buf_text(&ranking->values), ranking->values.size, (void *)node);
    vec_push(&ranking->buckets,
             (Bucket){.sample = node, .tallies = xcalloc(ranking->placement_class->axes.count, sizeof(Tally *))});
    return (uint32_t)ranking->buckets.count;
}

static Bucket *bucket_of(Ranking *ranking, const NodeEntry *node)
{
    Place *place = &ranking->places[node->slot];
    if (!place->bucket)
        place->bucket = find_bucket(ranking, node);
    return &ranking->buckets.items[place->bucket - 1];
}

static void set_score(Ranking *ranking, const NodeEntry *node, double score)
{
    Place *place = &ranking->places[node->slot];
    RankedNode ranked = {score, node->slot};
    if (score == -INFINITY && !place->position)
        return;
    Bucket *bucket = bucket_of(ranking, node);
    if (!place->position) {
        vec_push(&bucket->heap, ranked);
        place->position = (uint32_t)bucket->heap.count;
    }
    size_t at = place->position - 1;
    if (score == -INFINITY) {
        place->position = 0;
        ranked = vec_pop(&bucket->heap);
    }
    if (at < bucket->heap.count)
        settle(ranking, bucket, at, ranked);
}

void ranking_refresh(Ranking *ranking, const NodeEntry *node)
{
    set_score(ranking, node, score_node(ranking, node));
}

static void find_mix(Ranking *ranking, const State *state, Amounts wanted)
{
    double cpu = 1 - free_part(state->capacity.cpu_mhz, saturating_add(state->used.cpu_mhz, wanted.cpu_mhz));
    double memory = 1 - free_part(state->capacity.memory_mb, saturating_add(state->used.memory_mb, wanted.memory_mb));
    if (MAX(cpu, memory) > 0) {
        ranking->cpu_mix = cpu / MAX(cpu, memory);
        ranking->memory_mix = memory / MAX(cpu, memory);
    }
}

Ranking *ranking_for(PlanContext *plan_context, PlacementClass *placement_class)
{
    if (placement_class->ranking)
        return placement_class->ranking;
    const State *state = plan_context->state;
    Ranking *ranking = placement_class->ranking = NEW(Ranking);
    vec_push(&plan_context->ranked, placement_class);
    ranking->plan_context = plan_context;
    ranking->placement_class = placement_class;
    ranking->spreads_load = state_cluster(state)->scheduler->algorithm == ALGORITHM_SPREAD;
    find_mix(ranking, state, placement_class->demand.amounts);
    ranking->places = xcalloc(state->node_slots.count, sizeof(Place));
    find_lone_values(ranking, state);
    ranking->unscored = state->node_slots.count;
    plan_context->effort += (int64_t)(ranking->unscored / PLACES_PER_EFFORT +
                                      ranking->unscored * AXIS_EFFORT * placement_class->axes.count);
    plan_context->effort += node_filter_refresh(placement_class->filter, state);
    return ranking;
}

/* Returns whether the node is a new candidate. The heaps are left out of order. */
static bool add_node(Ranking *ranking, const NodeEntry *node)
{
    double score = node && !ranking->places[node->slot].position ? score_node(ranking, node) : -INFINITY;
    if (score == -INFINITY)
        return false;
    Bucket *bucket = bucket_of(ranking, node);
    vec_push(&bucket->heap, (RankedNode){score, node->slot});
    ranking->places[node->slot].position = (uint32_t)bucket->heap.count;
    return true;
}

static bool has_wishes(const PlacementClass *placement_class)
{
    return placement_class->axes.count || placement_class->needs.affinities.count ||
           placement_class->demand.device_weight;
}

void ranking_widen(Ranking *ranking, size_t candidates)
{
    if (!ranking->unscored)
        return;
    PlanContext *plan_context = ranking->plan_context;
    const State *state = plan_context->state;
    size_t slots = state->node_slots.count, *slot = &ranking->next_slot;
    candidates = has_wishes(ranking->placement_class) ? SIZE_MAX : candidates;
    /* Rankings that look at a part of the cluster take turns round it. */
    bool takes_turn = ranking->unscored == slots && candidates < slots;
    if (takes_turn)
        *slot = plan_context->scheduler->next_ranked_slot % slots;
    for (; candidates && ranking->unscored; ranking->unscored--, plan_context->effort++) {
        if (*slot + NODES_AHEAD < slots)
            prefetch(state->node_slots.items[*slot + NODES_AHEAD], offsetof(NodeEntry, usage.allocs));
        candidates -= add_node(ranking, state->node_slots.items[*slot]);
        *slot = *slot + 1 < slots ? *slot + 1 : 0;
    }
    if (takes_turn)
        plan_context->scheduler->next_ranked_slot = *slot;
    VEC_EACH_POINTER (bucket, &ranking->buckets) {
        for (size_t at = bucket->heap.count / 2; at-- > 0;)
            sink(ranking, bucket, at, bucket->heap.items[at]);
        plan_context->effort += (int64_t)bucket->heap.count / PLACES_PER_EFFORT;
    }
}

void ranking_free(Ranking *ranking)
{
    VEC_EACH (bucket, &ranking->buckets) {
        free(bucket.heap.items);
        free(bucket.tallies);
    }
    vec_free(&ranking->buckets);
    hash_free(&ranking->buckets_by_values);
    buf_free(&ranking->values);
    record_unref(ranking->notes.failure);
    free(ranking->places);
    free(ranking->lone);
    free(ranking);
}

RankingNotes *ranking_notes(Ranking *ranking)
{
    return &ranking->notes;
}

/* Rescores just the nodes on which the last group to pick, or this one, has allocations. */
static void follow(Ranking *ranking, SpreadCounts *spread_counts)
{
    const SpreadCounts *former = ranking->spread_counts;
    if (former != spread_counts) {
        size_t followed = ranking->followed;
        ranking->spread_counts = spread_counts;
        ranking->followed = ranking->tallied = 0;
        for (size_t at = 0; former && at < former->changes.count; at++)
            ranking_refresh(ranking, former->changes.items[at]);
        ranking->plan_context->effort += (int64_t)(followed + spread_counts->changes.count);
    }
    for (; ranking->followed < spread_counts->changes.count; ranking->followed++) {
        const NodeEntry *node = spread_counts->changes.items[ranking->followed];
        spread_counts_on(spread_counts, node)->unseen = false;
        ranking_refresh(ranking, node);
    }
}

static Bucket *best_bucket(Ranking *ranking)
{
    const PlacementClass *placement_class = ranking->placement_class;
    for (; ranking->tallied < ranking->buckets.count; ranking->tallied++) {
        Bucket *bucket = &ranking->buckets.items[ranking->tallied];
        for (size_t axis = 0; axis < placement_class->axes.count; axis++)
            bucket->tallies[axis] = is_lone(ranking, bucket->sample, axis)
                                        ? NULL
                                        : spread_counts_tally(ranking->spread_counts, axis, bucket->sample);
        ranking->plan_context->effort += AXIS_EFFORT * (int64_t)placement_class->axes.count;
    }
    Bucket *best = NULL;
    double best_score = -INFINITY;
    for (size_t at = 0; at < ranking->buckets.count; at++) {
        Bucket *bucket = &ranking->buckets.items[at];
        if (!bucket->heap.count)
            continue;
        double score = bucket->heap.items[0].score;
        for (size_t axis = 0; axis < placement_class->axes.count; axis++)
            score += bucket->tallies[axis] ? tally_score(&placement_class->axes.items[axis], bucket->tallies[axis]) : 0;
        if (score > best_score) {
            best = bucket;
            best_score = score;
        }
    }
    ranking->plan_context->effort +=
        (int64_t)(ranking->buckets.count * (1 + placement_class->axes.count / AXIS_EFFORT));
    return best;
}

static const NodeEntry *pick(Ranking *ranking)
{
    /* Other classes may have used a node since it was scored, so the winner is scored again. */
    for (const Bucket *bucket = best_bucket(ranking); bucket; bucket = best_bucket(ranking)) {
        RankedNode top = bucket->heap.items[0];
        const NodeEntry *node = ranking->plan_context->state->node_slots.items[top.slot];
        double score = score_node(ranking, node);
        if (score >= top.score)
            return node;
        set_score(ranking, node, score);
    }
    return NULL;
}

const NodeEntry *ranking_pick(Ranking *ranking, SpreadCounts *spread_counts)
{
    follow(ranking, spread_counts);
    const NodeEntry *best = pick(ranking);
    if (best)
        return best;
    ranking_widen(ranking, SIZE_MAX);
    return pick(ranking);
}

const NodeEntry *ranking_pick_except(Ranking *ranking, SpreadCounts *spread_counts, const Ids *node_ids)
{
    ranking_widen(ranking, SIZE_MAX);
    follow(ranking, spread_counts);
    AUTO_VEC VEC(const NodeEntry *) passed = {0};
    VEC_EACH (id, node_ids) {
        const NodeEntry *node = state_node_entry(ranking->plan_context->state, id);
        if (node) {
            set_score(ranking, node, -INFINITY);
            vec_push(&passed, node);
        }
    }
    const NodeEntry *best = pick(ranking);
    VEC_EACH (node, &passed)
        ranking_refresh(ranking, node);
    return best;
}

double ranking_score(Ranking *ranking, SpreadCounts *spread_counts, const NodeEntry *node)
{
    follow(ranking, spread_counts);
    double score = score_node(ranking, node);
    VEC_EACH (axis, &ranking->placement_class->axes)
        score +=
            is_lone(ranking, node, axis_at) ? 0 : tally_score(&axis, spread_counts_tally(spread_counts, axis_at, node));
    ranking->plan_context->effort += 1 + AXIS_EFFORT * (int64_t)ranking->placement_class->axes.count;
    return score;
}
