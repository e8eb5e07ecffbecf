/* The history: a row for each allocation that has ended, and daily totals. Both outlast collection.
 *
 * The bounds decide what every server drops, so to change one is to change how commands apply. */
#pragma once

#include "state/alloc_summary.h"
#include "state/state.h"

enum {
    HISTORY_ROWS = 50000,
    /* Successes make way for failures down to this many, so that a crash loop does not hide all else. */
    HISTORY_LEAST_SUCCESSES = HISTORY_ROWS / 10,
    HISTORY_DAYS = 30,
    USAGE_DAYS = 100,
    /* For one namespace and day. Further jobs share one total, which has OTHER_JOBS for their name. */
    USAGE_JOB_TOTALS = 500,
};
#define OTHER_JOBS "(other)"

typedef struct {
    Record record;
    int64_t index; /* at which it ended. Rows are ordered by this, and then by id */
    Id id;
    int64_t ended_ns; /* in steady time */
    Buf summary;      /* an AllocSummary. It stays packed, in half the memory, since it is seldom read */
} HistoryRow;

extern const Type history_row_type;
extern const TreeOrder history_order, usage_total_order; /* the latter by day, namespace, job and submitter */

/* The caller has the reference. */
AllocSummary *history_row_summary(const HistoryRow *row);

/* What a namespace has reserved on one day, by the allocations that have ended and by the others up to `now_ns`, which
 * is in steady time. The amounts are multiplied by seconds. */
QuotaUse namespace_use_on_day(const State *state, const char *name, int64_t day, int64_t now_ns);

/* For apply. The first is for an allocation that has just ended, and the second drops some rows that are too old. */
void history_add(State *state, const Alloc *alloc);
void history_expire(State *state);
/* For the indexes: counts an allocation that has not ended, or with a `sign` of -1 takes it off. */
void history_count_running(NamespaceEntry *space, const Alloc *alloc, const QuotaUse *use, int64_t sign);
