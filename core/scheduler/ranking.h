/* The nodes that have room for a class, best first. Each is scored once a plan, and then each pick costs a step for
 * each combination of the spread values that nodes share, and a logarithm of the nodes. */
#pragma once

#include "scheduler/plan_context.h"
#include "scheduler/spread_counts.h"

/* The class's ranking for this plan. It starts with no node. */
Ranking *ranking_for(PlanContext *plan_context, PlacementClass *placement_class);
void ranking_free(Ranking *ranking);
/* Adds nodes until so many more have room, or none is left. A class that has a spread, an affinity or a
 * distinct_property gets them all. */
void ranking_widen(Ranking *ranking, size_t candidates);

/* The best of its nodes for the next allocation of the spread counts' group, or NULL if none in the cluster has room.
 * The spread counts must last for the plan. */
const NodeEntry *ranking_pick(Ranking *ranking, SpreadCounts *spread_counts);
/* The best in the cluster, passing over some nodes. */
const NodeEntry *ranking_pick_except(Ranking *ranking, SpreadCounts *spread_counts, const Ids *node_ids);
/* What those two would make of one node: higher is better, and -INFINITY is no candidate. */
double ranking_score(Ranking *ranking, SpreadCounts *spread_counts, const NodeEntry *node);
/* Takes note that the node's use has changed. */
void ranking_refresh(Ranking *ranking, const NodeEntry *node);

/* Results that other jobs of the class can use for the rest of the plan. */
typedef struct {
    size_t preempt_from; /* the slot at which the search for victims goes on */
    bool nothing_to_preempt;
    PlacementFailure *failure;
} RankingNotes;
RankingNotes *ranking_notes(Ranking *ranking);
