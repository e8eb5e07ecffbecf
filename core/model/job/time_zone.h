/* Time zones, read from the system's tzdata. The C library can only hold one zone for a whole process. */
#pragma once

#include "base/data/error.h"

typedef struct TimeZone TimeZone;

/* A name such as "Europe/Paris". "UTC" and "" need no file, and "Local" is this machine's zone. */
MUST_USE Error *time_zone_load(const char *name, TimeZone **zone);
void time_zone_free(TimeZone *zone);

typedef struct {
    int64_t offset_s; /* added to UTC to give local time */
    int64_t until_s;  /* the first Unix second at which the offset may differ; INT64_MAX for never */
} ZonePeriod;

ZonePeriod time_zone_period(const TimeZone *zone, int64_t unix_s);
