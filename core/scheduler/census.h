/* Where a job's allocations are, as one of its groups sees it: for distinct_ constraints, spreads, and keeping
 * a group's allocations apart. */
#pragma once

#include "scheduler/shape.h"

/* An allocation comes to a node (1) or leaves it (-1). */
typedef struct {
    const NodeEntry *node;
    int32_t group, change;
} Presence;
typedef VEC(Presence) Presences;

/* The allocations on the nodes that have one value of an axis. */
typedef struct Tally {
    int64_t count;
    double wanted;        /* by a spread's target */
    struct Tally *pooled; /* for a value that no target names: the tally of all such values */
    bool missing;         /* stands for the nodes that lack the fact */
} Tally;

typedef struct {
    Hash tallies; /* by value */
    Tally untargeted, missing;
} AxisCensus;

typedef struct {
    uint32_t of_group, of_job;
    bool unseen; /* it is in the part of `changes` that the ranking has yet to read */
} NodeCensus;

typedef struct {
    const Shape *shape;
    int32_t group;
    int64_t count; /* the group's */
    size_t slot_count, followed;
    NodeCensus *by_slot; /* NULL until something is counted */
    AxisCensus *axes;
    VEC(const NodeEntry *) changes; /* the nodes whose counts changed, in order */
} Census;

Census census_begin(const Shape *shape, int32_t group, int64_t count, const State *state);
/* Counts what was added to the job's list since the last call. */
void census_follow(Census *census, const Presences *presences);
void census_free(Census *census);

static inline uint32_t census_of_group(const Census *census, const NodeEntry *node)
{
    return census->by_slot ? census->by_slot[node->slot].of_group : 0;
}

static inline bool census_allows_host(const Census *census, const NodeEntry *node)
{
    NodeCensus here = census->by_slot ? census->by_slot[node->slot] : (NodeCensus){0};
    return !(census->shape->group_hosts && here.of_group) && !(census->shape->job_hosts && here.of_job);
}

/* The tally of the node's value on one axis. It lasts as long as the census. */
Tally *census_tally(Census *census, size_t axis, const NodeEntry *node);
/* How much one more allocation on that value helps the spread. -INFINITY if a constraint forbids it. */
double tally_score(const Axis *axis, const Tally *tally);
/* The label of a distinct_ constraint that one more allocation on the node would break, or NULL. */
const char *census_objection(Census *census, const NodeEntry *node);
