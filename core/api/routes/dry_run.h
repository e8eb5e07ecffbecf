/* A pass of the scheduler that changes nothing, on the state as it was when it was asked for. */
#pragma once

#include "api/request/route.h"
#include "scheduler/eval_pass.h"

typedef struct {
    State *view;
    const Rights *rights;
    const JobEntry *entry; /* the view's, or NULL */
    Scheduler scheduler;   /* its own, so that the leader's is not disturbed */
    PlanContext plan_context;
    bool is_counted;
} DryRun;

/* Only a few run at once, which bounds their memory. A handler calls this first, and returns at once with an error or
 * with `waits`: it is then run again later. */
MUST_USE Error *dry_run_await_turn(Request *request, bool *waits);
/* The dry run must stay where it is. */
void dry_run_begin(DryRun *run, const Request *request, const char *namespace_name, const char *job_id);
/* Lets another begin. Call it before the answer is sent, which a slow reader could hold up. */
void dry_run_end_turn(DryRun *run);
void dry_run_free(DryRun *run);
