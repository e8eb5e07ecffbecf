/* A placement class: all that decides where a group can go. Groups of different jobs that have one class share the work
 * of ranking nodes, and wait in one queue. */
#pragma once

#include "scheduler/node_filter.h"

typedef struct Ranking Ranking;

/* A fact by which a job's allocations are counted: for a distinct_ constraint, or for a spread. */
typedef struct {
    Target target;
    const Distinct *distinct;
    const Spread *spread;
    double weight; /* a spread's part of all the spreads' weight */
} Axis;

typedef struct {
    Job *job; /* the first that had this class, and its group */
    const Group *group;
    Needs needs;
    NodeFilter *filter;
    Demand demand;
    int64_t gang_size;           /* how many must be placed together: 1 unless it is a gang */
    int64_t longest_stay_ns;     /* see group_longest_stay */
    VEC(Axis) axes;              /* without distinct_hosts, which is counted by node */
    bool group_hosts, job_hosts; /* distinct_hosts within the group, and within the job */

    Ranking *ranking; /* while a plan is made */
    int64_t users;    /* while it has none, it may be freed between plans */
    void *queue;      /* the broker's own */
} PlacementClass;

/* What the quota policies read of a job, besides what bears on placement anyway. */
typedef struct {
    bool parent;
    VEC(const char *) meta_keys;
} PolicyInputs;

/* The classes in use. A zeroed one is empty. */
typedef struct {
    Hash by_key, filters;
    Buf key;
    size_t swept_count;
} PlacementClasses;

/* How long an allocation may hold its room, by its time limit and the time that it has to stop; or NEVER. */
int64_t group_longest_stay(const Group *group);

PlacementClass *classes_get(PlacementClasses *classes, const State *state, const PolicyInputs *inputs, const Job *job,
                            const Group *group);
/* Now and then, frees those that nobody uses. */
void classes_sweep(PlacementClasses *classes);
void classes_free(PlacementClasses *classes);

static inline bool class_suits(const PlacementClass *placement_class, const NodeEntry *node)
{
    return node_filter_passes(placement_class->filter, node);
}

/* Whether one allocation fits beside this use of the node. Adds what its ports, cores and devices cost to `effort`. */
bool class_fits(const PlacementClass *placement_class, const NodeEntry *node, const Usage *usage, int64_t *effort);
bool class_preempts(const PlacementClass *placement_class, const State *state);
