/* A shape: all that decides where a group can go. Groups of different jobs that have one shape share the work of
 * filtering and ranking nodes, and wait in one queue. */
#pragma once

#include "model/needs.h"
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
    Job *job; /* the first that had this shape, and its group */
    const Group *group;
    Needs needs;
    Demand demand;
    VEC(Axis) axes;              /* without distinct_hosts, which is counted by node */
    bool group_hosts, job_hosts; /* distinct_hosts within the group, and within the job */

    VEC(int8_t) verdicts; /* by node slot */
    int64_t core_mhz;
    int64_t checked_index; /* the state that the verdicts are right for */

    Ranking *ranking; /* during a round */
    int64_t holders;  /* while it has none, it may be freed between rounds */
    void *queue;      /* the broker's own */
} Shape;

/* The shapes in use. A zeroed one is empty. */
typedef struct {
    Hash by_key;
    Buf key;
    size_t swept_count;
} Shapes;

Shape *shapes_get(Shapes *shapes, const State *state, const Job *job, const Group *group);
/* Now and then, frees those that nobody holds. */
void shapes_sweep(Shapes *shapes);
void shapes_free(Shapes *shapes);

/* Brings the verdicts up to date, so that the next two are quick for every node. */
void shape_refresh(Shape *shape, const State *state);
/* Whether the node takes work and meets the needs, room aside. */
bool shape_suits(const Shape *shape, const NodeEntry *node);
/* For a shape that reserves cores, the speed of the fastest on a node that suits: the most that one can count as. */
int64_t shape_core_mhz(Shape *shape, const State *state);
/* From -1 to 1, for a node that suits. */
double shape_affinity(const Shape *shape, const NodeEntry *node);
/* Whether one allocation fits beside this use of the node. */
bool shape_fits(const Shape *shape, const NodeEntry *node, const Usage *usage);
bool shape_preempts(const Shape *shape, const State *state);
