/* Times the rests of large jobs. */
#include "broker/rest.h"

#include "base/macros.h"
#include "base/units.h"

#define SMALL_JOBS_LINGER (1 * SECOND)
#define LONGEST_REST (100 * MILLISECOND)
#define REST_WHILE_NODES_CHANGE (1 * SECOND)

void rest_note_small_job(Rest *rest, int64_t now_ns)
{
    rest->small_jobs_until_ns = now_ns + SMALL_JOBS_LINGER;
}

void rest_note_large_round(Rest *rest, int64_t began_ns)
{
    rest->large_round_ns = began_ns;
    rest->is_due = began_ns < rest->small_jobs_until_ns;
}

void rest_begin_if_due(Rest *rest, int64_t now_ns)
{
    if (rest->is_due)
        rest->until_ns = now_ns + (now_ns - rest->large_round_ns);
    rest->is_due = false;
}

void rest_adjust(Rest *rest, bool nodes_changed, int64_t now_ns)
{
    /* While nodes come or go by the hundred, the loop is busy with them, and a look would soon be out of date. */
    if (nodes_changed && now_ns < rest->small_jobs_until_ns)
        rest->until_ns = MAX(rest->until_ns, rest->large_round_ns + REST_WHILE_NODES_CHANGE);
    /* All lower priorities wait behind a job that rests. */
    rest->until_ns = MIN(rest->until_ns, now_ns + LONGEST_REST);
}
