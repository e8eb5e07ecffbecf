/* Decides which garbage is old enough to collect, a slice at a time. It reads no clock and does no I/O. */
#pragma once

#include "config/config.h"
#include "state/command.h"

/* One pass over the state. Set the first three, and leave the rest zero. */
typedef struct {
    const ServerConfig *config;
    int64_t now_ns; /* in steady time */
    bool forced;    /* age does not count, except for the finished work of a job that is not done */

    char *namespace_name, *job_id; /* where it goes on */
    bool jobs_done, done;
} GcPass;

/* The next command of the pass, or NULL if this slice found nothing. Apply it before asking for the next. */
Collect *gc_pass_next(GcPass *pass, const State *state);
void gc_pass_free(GcPass *pass);
