/* What the results of one check add up to. Pure: no clock, no I/O. */
#pragma once

#include "model/cluster/registration.h"
#include "model/job/service.h"

/* For this long after a start, a check that has not passed is repeated quickly, and its service is held back. */
#define WARM_UP_NS (10 * SECOND)

typedef struct {
    CheckStatus status;
    int64_t results;
    int64_t successes, failures; /* in a row */
    int64_t strikes;             /* in a row, of those that check_restart counts */
    int64_t good_since_ns;       /* as a deployment sees it; 0 if it is not */
    int64_t started_ns;          /* of what it checks, or 0 while that does not run */
    bool has_passed;             /* since then */
} CheckState;

/* `inherited` is what the registry last said of its service, or NULL. */
CheckState check_state_new(const Check *check, const Registration *inherited);
/* What it checks has started, or with 0, has ended. */
void check_on_started(CheckState *state, int64_t started_ns);
/* Returns whether check_restart now calls for a restart. */
bool check_on_result(CheckState *state, const Check *check, CheckStatus result, int64_t now_ns);
/* From a result to the next try. */
int64_t check_pause_ns(const CheckState *state, const Check *check, int64_t now_ns);
