/* What is remembered of allocations once they have ended: a summary of each, and daily totals. */
#pragma once

#include "model/fit/quota_use.h"

#define DAY (24 * HOUR)

typedef enum {
    ENDED_COMPLETE,
    ENDED_FAILED,
    ENDED_LOST,
    ENDED_STOPPED,
    ENDED_PREEMPTED,
} AllocOutcome;

typedef struct {
    Record record;
    char *namespace_name, *job_id, *parent_id, *group, *submitter, *node_name, *node_pool;
    Id node_id;
    uint8_t kind, outcome; /* JobKind, AllocOutcome */
    int64_t number, job_version, priority;
    int64_t submitted_ns, started_ns, ended_ns; /* by the wall clock; `started_ns` is 0 if no task ever started */

    /* Of the task that decided the outcome. The code is -1 if it has none. */
    int64_t exit_code, signal;
    bool out_of_memory, timed_out;
    char *reason;
    int64_t restarts;

    int64_t cpu_mhz, cores, memory_mb; /* what it reserved */
    IntMap devices;
    int64_t cpu_time_ns, peak_memory_bytes; /* what its node measured; 0 if its driver cannot tell */
} AllocSummary;

/* Reserved amounts times milliseconds, and sums over the allocations that ended. */
typedef struct {
    Record record;
    int64_t day; /* of UTC, counted from 1970 */
    char *namespace_name;
    char *job_id, *submitter; /* the job is the parent, if there is one. Both are NULL in the namespace's own total */
    int64_t day_start_ns;     /* in steady time */
    int64_t job_totals;       /* in the namespace's own: how many others it has for this day */
    int64_t run_ms, cpu_mhz_ms, core_ms, memory_mb_ms;
    IntMap device_ms;
    int64_t ended, failed, cpu_time_ms;

    int64_t made_index; /* Not part of the row: the command that made this copy of it. */
} UsageTotal;

extern const Type alloc_summary_type, usage_total_type;

static inline bool summary_is_failure(const AllocSummary *summary)
{
    return summary->outcome == ENDED_FAILED || summary->outcome == ENDED_LOST;
}

static inline int64_t summary_run_ns(const AllocSummary *summary)
{
    return summary->started_ns ? summary->ended_ns - summary->started_ns : 0;
}

/* One that has not ended is summed up as if it did now. It was placed `age_ns` ago, which bounds what its node's clock
 * can claim. `node` may be NULL. */
AllocSummary *alloc_summarize(const Alloc *alloc, const Node *node, int64_t now_ns, int64_t age_ns);
/* Adds what it reserved on the total's day. */
void usage_total_add_run(UsageTotal *total, const AllocSummary *summary);
