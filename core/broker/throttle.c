/* Throttles large jobs. */
#include "broker/throttle.h"

#include "base/data/macros.h"
#include "base/data/units.h"

#define SMALL_JOBS_LINGER (1 * SECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)
#define PAUSE_WHILE_NODES_CHANGE (1 * SECOND)

void throttle_note_small_job(Throttle *throttle, int64_t now_ns)
{
    throttle->small_jobs_until_ns = now_ns + SMALL_JOBS_LINGER;
}

void throttle_note_large_plan(Throttle *throttle, int64_t began_ns)
{
    throttle->large_plan_ns = began_ns;
    throttle->is_due = began_ns < throttle->small_jobs_until_ns;
}

void throttle_begin_if_due(Throttle *throttle, int64_t now_ns)
{
    if (throttle->is_due)
        throttle->until_ns = now_ns + (now_ns - throttle->large_plan_ns);
    throttle->is_due = false;
}

void throttle_adjust(Throttle *throttle, bool nodes_changed, int64_t now_ns)
{
    /* While nodes come or go by the hundred, the loop is busy with them, and a pass would soon be out of date. */
    if (nodes_changed && now_ns < throttle->small_jobs_until_ns)
        throttle->until_ns = MAX(throttle->until_ns, throttle->large_plan_ns + PAUSE_WHILE_NODES_CHANGE);
    /* All lower priorities wait behind a job that is throttled. */
    throttle->until_ns = MIN(throttle->until_ns, now_ns + LONGEST_PAUSE);
}
