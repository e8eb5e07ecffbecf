/* When a periodic job is due.
 *
 * A line is `minute hour day month weekday`, with a year after it, or with a second before and a year after; or it is
 * @hourly, @daily, @weekly, @monthly or @yearly. A job is due at each instant whose local time matches one of its
 * lines: never for a time that daylight saving skips, and twice for one that it repeats. */
#pragma once

#include "model/job/job.h"
#include "model/job/time_zone.h"

typedef struct Cron Cron;

/* Reads the time zone from disk, unless it is UTC. It does not look at `enabled`. */
MUST_USE Error *cron_new(const Periodic *periodic, Cron **cron);
void cron_free(Cron *cron);

/* The first time after `after_ns` at which the job is due, or 0 if there is none before 2100. Pure. */
int64_t cron_next(const Cron *cron, int64_t after_ns);

MUST_USE Error *cron_line_validate(const char *line);
