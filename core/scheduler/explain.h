/* Says in plain words why a job's work waits, or does not run well. It is worked out from the present state, not from
 * what was recorded when the work was last refused. */
#pragma once

#include "scheduler/plan_context.h"

typedef enum {
    VERDICT_PLACED,      /* nothing of the group waits */
    VERDICT_READY,       /* it fits, and is about to be placed */
    VERDICT_DELAYED,     /* it failed, and its reschedule delay is running */
    VERDICT_FAILED,      /* it failed, and has no attempts left */
    VERDICT_PAUSED,      /* an operator paused scheduling */
    VERDICT_NO_NODES,    /* no node has joined yet */
    VERDICT_NEVER,       /* no node could fit it, even if empty */
    VERDICT_UNAVAILABLE, /* only nodes that are down or ineligible could */
    VERDICT_FULL,        /* some could, once others leave */
    VERDICT_QUOTA,       /* there is room, but a quota policy says no */
    VERDICT_WITHHELD,    /* a deployment or a disconnect block holds it back, or its gang has yet to stop */
    VERDICT_AFTER,       /* it waits for an earlier step, or for another job */
    VERDICT_CAPPED,      /* as many run as a max_running allows */
    VERDICT_STARTING,    /* all are placed, and some have yet to start or to prove healthy */
    VERDICT_RESTARTING,  /* some have a task that failed lately, and is restarted */
    VERDICT_UNHEALTHY,   /* some fail a check, or did not become healthy */
} Verdict;

typedef struct {
    Record record;
    char *text;
    int64_t nodes; /* that it rules out; a node counts under each of its reasons */
} Reason;
extern const Type reason_type;

typedef struct {
    Record record;
    char *name;
    int64_t waiting;
    uint8_t verdict; /* Verdict */
    char *summary, *nearest;
    VEC(Reason *) reasons;
    Strings advice;
} GroupExplanation;

typedef struct {
    Record record;
    char *summary;
    int64_t position; /* in the queue, or 0 */
    VEC(GroupExplanation *) groups;
} Explanation;

typedef struct Explainer Explainer;

/* Borrows its arguments. The pass is new, and is left unfinished. With `only`, says why the work is not on that node.
 * The jobs that hold a quota are named from `present`, since a pinned view has no index of them. */
Explainer *explainer_new(EvalPass *pass, const NodeEntry *only, const State *present);
/* Goes on for one time slice. Returns NULL until the explanation is whole; it lasts as long as the explainer. */
const Explanation *explain_some(Explainer *explainer);
/* The place of the job's first waiting group among all that wait, from 1. */
void explainer_set_position(Explainer *explainer, int64_t position);
void explainer_free(Explainer *explainer);
