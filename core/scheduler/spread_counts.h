/* Where a job's allocations are, as one of its groups sees it: for distinct_ constraints, spreads, and keeping
 * a group's allocations apart. */
#pragma once

#include "scheduler/placement_class.h"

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
} AxisCounts;

typedef struct {
    uint32_t of_group, of_job;
    bool unseen; /* it is in the part of `changes` that the ranking has yet to read */
} NodeCounts;

/* A job may have thousands of groups that are each on a few nodes, so the counts are kept in pages. */
enum {
    NODES_PER_PAGE = 32
};

typedef struct {
    const PlacementClass *placement_class;
    int32_t group;
    int64_t count; /* the group's */
    size_t page_count, followed;
    bool spans_job;     /* a distinct_ constraint counts the other groups too */
    NodeCounts **pages; /* by node slot; this and each page are NULL until something is counted there */
    AxisCounts *axes;
    VEC(const NodeEntry *) changes; /* the nodes whose counts changed, in order */
} SpreadCounts;

SpreadCounts spread_counts_begin(const PlacementClass *placement_class, int32_t group, int64_t count,
                                 const State *state);
/* Counts what was added since the last call: to the group's list, or to the job's if a constraint spans its groups.
 * Returns the effort. */
int64_t spread_counts_follow(SpreadCounts *spread_counts, const Presences *of_group, const Presences *of_job);
void spread_counts_free(SpreadCounts *spread_counts);

/* May be NULL if nothing was counted on the node. */
static inline NodeCounts *spread_counts_on(const SpreadCounts *spread_counts, const NodeEntry *node)
{
    NodeCounts *page = spread_counts->pages ? spread_counts->pages[node->slot / NODES_PER_PAGE] : NULL;
    return page ? &page[node->slot % NODES_PER_PAGE] : NULL;
}

static inline uint32_t spread_counts_of_group(const SpreadCounts *spread_counts, const NodeEntry *node)
{
    const NodeCounts *here = spread_counts_on(spread_counts, node);
    return here ? here->of_group : 0;
}

static inline bool spread_counts_allows_host(const SpreadCounts *spread_counts, const NodeEntry *node)
{
    const NodeCounts *here = spread_counts_on(spread_counts, node);
    return !here || (!(spread_counts->placement_class->group_hosts && here->of_group) &&
                     !(spread_counts->placement_class->job_hosts && here->of_job));
}

/* The tally of the node's value on one axis. It lasts as long as the spread counts. */
Tally *spread_counts_tally(SpreadCounts *spread_counts, size_t axis, const NodeEntry *node);
/* How much one more allocation on that value helps the spread. -INFINITY if a constraint forbids it. */
double tally_score(const Axis *axis, const Tally *tally);
/* The same for a spread without targets, on a node that shares its value with no other. */
double lone_value_score(const Axis *axis, int64_t count);
/* The label of a distinct_ constraint that one more allocation on the node would break, or NULL. */
const char *spread_counts_objection(SpreadCounts *spread_counts, const NodeEntry *node);
