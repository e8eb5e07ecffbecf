/* Dates of the Gregorian calendar, without time_t, which has 32 bits on some machines. */
#pragma once

#include "base/data/macros.h"

enum {
    SECONDS_PER_DAY = 86400
};

typedef struct {
    int year, month, day; /* month and day start at 1 */
} Date;

/* Days are counted from 1970-01-01. */
int64_t date_to_days(Date date);
Date date_from_days(int64_t days);
int days_in_month(int year, int month);

static inline int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* 0 is Sunday. */
static inline int weekday_of(int64_t days)
{
    return (int)((days % 7 + 11) % 7);
}

extern const char *const month_names[12], *const weekday_names[7];
