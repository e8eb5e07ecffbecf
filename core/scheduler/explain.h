/* Says in plain words why a job's work waits. It is worked out from the present state, not from what was recorded
 * when the work was last refused. */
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
    VERDICT_WITHHELD,    /* a deployment or a disconnect block holds it back */
} Verdict;

typedef struct {
    Record record;
    char *text;
    int64_t nodes; /* that it rules out; a node counts under each of its reasons */
} Reason;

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
    VEC(GroupExplanation *) groups;
} Explanation;

Explanation *explanation_new(void);
/* Adds the next groups, for one time slice, and returns whether the explanation is now whole. The state may change
 * between calls; begin anew if the job has. With `only`, says why the work is not on that node. */
bool explain_some(Explanation *explanation, Scheduler *scheduler, const JobEntry *entry, const NodeEntry *only,
                  int64_t now_ns);
