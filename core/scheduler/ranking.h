/* The nodes that have room for a shape, best first. It is made once a round, in time linear in the nodes, and then
 * each pick costs a step for each combination of spread values and a logarithm of the nodes. */
#pragma once

#include "scheduler/census.h"
#include "scheduler/round.h"

/* The shape's ranking for this round. */
Ranking *ranking_for(Round *round, Shape *shape);
void ranking_free(Ranking *ranking);

/* The best node for the next allocation of the census's group, or NULL if none has room. The census must last
 * for the round. */
const NodeEntry *ranking_pick(Ranking *ranking, Census *census);
/* The same, passing over some nodes. */
const NodeEntry *ranking_pick_except(Ranking *ranking, Census *census, const Ids *node_ids);
/* Takes note that the node's use has changed. */
void ranking_refresh(Ranking *ranking, const NodeEntry *node);

/* Results that other jobs of the shape can use for the rest of the round. */
typedef struct {
    size_t preempt_from; /* the slot at which the search for victims goes on */
    bool nothing_to_preempt;
    PlacementFailure *failure;
} RankingNotes;
RankingNotes *ranking_notes(Ranking *ranking);
