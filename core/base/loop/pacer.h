/* Spreads a burst of calls over several turns of the loop, so that many short ones do not add up to a long turn. */
#pragma once

#include "base/data/list.h"
#include "base/loop/alarm.h"

typedef struct {
    Link link; /* link_remove cancels a call that waits */
    Callback *run;
    void *context;
} PacedCall;

typedef struct {
    List backlog;
    Deferred *serve;
    int64_t budget_ns, spent_ns, turn;
    bool is_calling;
} Pacer;

/* A turn has `budget_ns` for new calls, and as much for those that have waited. The last may overrun it. */
void pacer_start(Pacer *pacer, uv_loop_t *loop, int64_t budget_ns);
/* Runs the call now, unless the budget is spent or others wait. It then waits behind those, or keeps its place if it
 * waits already. A call that is made from within another runs now. A call may free itself. Returns whether it waits. */
bool pacer_call(Pacer *pacer, PacedCall *call);
/* No call may be waiting. */
void pacer_stop(Pacer *pacer);
