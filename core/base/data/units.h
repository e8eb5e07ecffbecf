/* Reading and printing numbers, durations and times, and arithmetic that cannot wrap. */
#pragma once

#include "base/data/error.h"

/* Durations and times are int64_t nanoseconds. */
#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

#define MEBIBYTE (INT64_C(1) << 20)

typedef struct {
    char text[48];
} ShortText;

/* A whole decimal number, with nothing around it. */
MUST_USE Error *int_parse(const char *text, int64_t *number);
/* Numbers with units from ns, us, ms, s, m and h, such as "1h30m" or "-0.5s"; or "0". */
MUST_USE Error *duration_parse(const char *text, int64_t *duration_ns);
ShortText duration_format(int64_t duration_ns);
/* RFC 3339. Time 0 stands for "never", and is written as the first instant of year 1. */
MUST_USE Error *time_parse(const char *text, int64_t *unix_ns);
ShortText time_format(int64_t unix_ns);

static inline int64_t saturating_add(int64_t a, int64_t b)
{
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b > 0 ? INT64_MAX : INT64_MIN;
}

static inline int64_t saturating_multiply(int64_t a, int64_t b)
{
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) ? product : (a > 0) == (b > 0) ? INT64_MAX : INT64_MIN;
}
