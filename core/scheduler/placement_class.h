/* A placement class: all that decides where a group can go. Groups of different jobs that have one class share the work
 * of filtering and ranking nodes, and wait in one queue. */
#pragma once

#include "model/fit/needs.h"
#include "state/state.h"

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
    Demand demand;
    int64_t gang_size;           /* how many must be placed together: 1 unless it is a gang */
    int64_t longest_stay_ns;     /* see group_longest_stay */
    VEC(Axis) axes;              /* without distinct_hosts, which is counted by node */
    bool group_hosts, job_hosts; /* distinct_hosts within the group, and within the job */

    VEC(int16_t) verdicts; /* by node slot */
    int64_t core_mhz;
    int64_t checked_index; /* the state that the verdicts are right for */
    size_t next_slot;      /* of a refresh that takes several time slices, */
    int64_t refresh_index; /* the state in which that began, */
    int64_t refresh_mhz;   /* and its core_mhz so far */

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
    Hash by_key;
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

/* Brings the verdicts up to date, so that the next two are quick for every node. Returns the effort. */
int64_t class_refresh(PlacementClass *placement_class, const State *state);
/* Does the same until `effort`, which it adds to, reaches `last_effort`. Returns whether it has been through all nodes:
 * class_refresh is then left with those that changed meanwhile. */
bool class_refresh_some(PlacementClass *placement_class, const State *state, int64_t *effort, int64_t last_effort);
/* What class_suits has just cost for this node. */
int64_t class_suits_effort(const PlacementClass *placement_class, const NodeEntry *node);
/* For a node that takes work: the first need that it does not meet, or NULL. */
const Need *class_first_unmet(const PlacementClass *placement_class, const NodeEntry *node);
/* Whether the node takes work and meets the needs, room aside. */
bool class_suits(const PlacementClass *placement_class, const NodeEntry *node);
/* For a class that reserves cores, the speed of the fastest on a node that suits: the most that one can count as. */
int64_t class_core_mhz(PlacementClass *placement_class, const State *state);
/* From -1 to 1, for a node that suits. */
double class_affinity(const PlacementClass *placement_class, const NodeEntry *node);
/* Whether one allocation fits beside this use of the node. Adds what its ports, cores and devices cost to `effort`. */
bool class_fits(const PlacementClass *placement_class, const NodeEntry *node, const Usage *usage, int64_t *effort);
bool class_preempts(const PlacementClass *placement_class, const State *state);
