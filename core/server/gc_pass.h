/* Decides which garbage is old enough to collect, a slice at a time. It reads no clock and does no I/O. */
#pragma once

#include "lang/config/config.h"
#include "state/command.h"

/* One pass over the state. Set the first four, and leave the rest zero. */
typedef struct {
    const ServerConfig *config;
    int64_t now_ns;              /* in steady time */
    bool forced;                 /* age does not count, except for the finished work of a job that is not done */
    int64_t kept_failures_index; /* what gc_pass_kept_failures_index gave for the pass before, or 0 */

    Ints failure_indexes;          /* of the recent failures that it has met */
    char *namespace_name, *job_id; /* where it goes on */
    bool jobs_done, done;
} GcPass;

/* The next command of the pass, or NULL if this slice found nothing. Apply it before asking for the next. */
Collect *gc_pass_next(GcPass *pass, const State *state);
/* For a pass that is done: failures that ended at or before this index are more than failed_gc_max_allocs. */
int64_t gc_pass_kept_failures_index(GcPass *pass);
void gc_pass_free(GcPass *pass);
