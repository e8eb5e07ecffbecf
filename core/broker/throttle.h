/* When large jobs are throttled. A request takes many turns of the loop, and a pass over a large job in each would add
 * up. So while small jobs are about, large ones pause after each of their plans, for as long as it and its plan took.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t until_ns;
    bool is_due; /* once no plan is out */
    int64_t small_jobs_until_ns;
    int64_t large_plan_ns; /* when the last such plan began */
} Throttle;

void throttle_note_small_job(Throttle *throttle, int64_t now_ns);
void throttle_note_large_plan(Throttle *throttle, int64_t began_ns);
/* While no plan is out. */
void throttle_begin_if_due(Throttle *throttle, int64_t now_ns);
void throttle_adjust(Throttle *throttle, bool nodes_changed, int64_t now_ns);
