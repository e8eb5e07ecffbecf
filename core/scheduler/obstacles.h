/* Everything that keeps one allocation off one node, in words. */
#pragma once

#include "scheduler/eval_pass.h"

typedef enum {
    LASTS_UNTIL_ROOM,      /* until other work leaves */
    LASTS_UNTIL_AVAILABLE, /* until the node is up, eligible and healthy */
    LASTS_FOR_GOOD,        /* until the node or the job is changed */
} Lasting;

typedef struct {
    Lasting lasting;
    char *kind;   /* the same on every node that it applies to */
    char *detail; /* with this node's figures */
    char *advice;
    double miss; /* from 0 to 1: the part of what is needed that is lacking */
} Obstacle;
typedef VEC(Obstacle) Obstacles;

/* `previous` is an allocation whose room on its own node counts as free, or NULL. Without `detailed`, only `lasting`,
 * `kind` and `miss` are filled in. */
Obstacles obstacles_on(EvalPass *pass, GroupPass *group, const NodeEntry *node, const Alloc *previous, bool detailed);
void obstacles_free(Obstacles *obstacles);
