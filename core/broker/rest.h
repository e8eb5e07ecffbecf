/* When large jobs rest. A request takes many turns of the loop, and a look at a large job in each would add up. So
 * while small jobs are about, large ones rest after each of their rounds, for as long as it and its plan took. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t until_ns;
    bool is_due; /* once no plan is out */
    int64_t small_jobs_until_ns;
    int64_t large_round_ns; /* when the last such round began */
} Rest;

void rest_note_small_job(Rest *rest, int64_t now_ns);
void rest_note_large_round(Rest *rest, int64_t began_ns);
/* While no plan is out. */
void rest_begin_if_due(Rest *rest, int64_t now_ns);
void rest_adjust(Rest *rest, bool nodes_changed, int64_t now_ns);
