/* Reading and printing numbers, durations and times. */
#include "base/data/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/data/text.h"

#define NEVER "0001-01-01T00:00:00Z"

Error *int_parse(const char *text, int64_t *number)
{
    text = text_or_empty(text);
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end == text || *end || isspace((unsigned char)*text))
        return error_new(ERROR_INVALID, "\"%s\" is not a whole number", text);
    return errno ? error_new(ERROR_INVALID, "%s does not fit in 64 bits", text) : NULL;
}

/* Reads the digits after a decimal point as a part of `whole`. */
static int64_t read_fraction(const char **text, int64_t whole)
{
    long double part = 0, scale = 1;
    for (; isdigit((unsigned char)**text); (*text)++) {
        scale /= 10;
        part += (**text - '0') * scale;
    }
    return (int64_t)(part * (long double)whole + 0.5L);
}

/* Reads one number with its unit. A sum that is too large saturates. */
static bool read_term(const char **text, int64_t *sum_ns)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"ns", 1},           {"us", MICROSECOND}, {"µs", MICROSECOND}, {"μs", MICROSECOND},
                 {"ms", MILLISECOND}, {"s", SECOND},       {"m", MINUTE},       {"h", HOUR}};

    const char *start = *text, *point = start + strspn(start, "0123456789"), *fraction = point + (*point == '.');
    const char *unit = fraction + strspn(fraction, "0123456789");
    if (point == start && unit == fraction)
        return false;
    for (size_t each = 0; each < COUNT_OF(units); each++) {
        *text = text_after(unit, units[each].name);
        if (*text) {
            int64_t whole = point == start ? 0 : strtoll(start, NULL, 10);
            *sum_ns = saturating_add(*sum_ns, saturating_multiply(whole, units[each].ns));
            *sum_ns = saturating_add(*sum_ns, read_fraction(&fraction, units[each].ns));
            return true;
        }
    }
    return false;
}

Error *duration_parse(const char *text, int64_t *duration_ns)
{
    text = text_or_empty(text);
    const char *rest = text + (*text == '-' || *text == '+');
    int64_t sum_ns = 0;
    if (!text_equal(rest, "0")) {
        do {
            if (!read_term(&rest, &sum_ns))
                return error_new(ERROR_INVALID, "\"%s\" is not a duration such as \"30s\" or \"1h30m\"", text);
        } while (*rest);
    }
    if (sum_ns == INT64_MAX)
        return error_new(ERROR_INVALID, "the duration \"%s\" is longer than 292 years", text);
    *duration_ns = *text == '-' ? -sum_ns : sum_ns;
    return NULL;
}

/* Adds the part of `number` below `unit`, a power of ten, as decimals. */
static void add_fraction(Buf *out, uint64_t number, uint64_t unit)
{
    if (number % unit)
        buf_add_char(out, '.');
    for (number %= unit; number; number %= unit) {
        unit /= 10;
        buf_add_char(out, (char)('0' + number / unit));
    }
}

static ShortText short_text(const Buf *buf)
{
    ShortText out;
    snprintf(out.text, sizeof out.text, "%s", buf_text(buf));
    return out;
}

ShortText duration_format(int64_t duration_ns)
{
    AUTO_BUF Buf out = {0};
    uint64_t rest = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
    buf_add_text(&out, duration_ns < 0 ? "-" : "");
    if (rest >= HOUR)
        buf_printf(&out, "%" PRIu64 "h", rest / HOUR);
    if (rest >= MINUTE)
        buf_printf(&out, "%" PRIu64 "m", rest % HOUR / MINUTE);
    uint64_t unit = rest >= SECOND || !rest ? SECOND
                    : rest >= MILLISECOND   ? MILLISECOND
                    : rest >= MICROSECOND   ? MICROSECOND
                                            : 1;
    buf_printf(&out, "%" PRIu64, rest % MINUTE / unit);
    add_fraction(&out, rest, unit);
    buf_add_text(&out, unit == SECOND ? "s" : unit == MILLISECOND ? "ms" : unit == MICROSECOND ? "µs" : "ns");
    return short_text(&out);
}

Error *time_parse(const char *text, int64_t *unix_ns)
{
    *unix_ns = 0;
    if (text_equal(text, NEVER))
        return NULL;
    struct tm parts = {0}, zone = {0};
    int64_t fraction_ns = 0;
    const char *rest = strptime(text_or_empty(text), "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.') {
        rest++;
        fraction_ns = read_fraction(&rest, SECOND);
    }
    rest = rest ? strptime(rest, "%z", &zone) : NULL;
    if (!rest || *rest)
        return error_new(ERROR_INVALID, "\"%s\" is not a time such as \"2030-01-31T12:00:00Z\"", text_or_empty(text));
    *unix_ns = saturating_add(saturating_multiply((int64_t)timegm(&parts) - zone.tm_gmtoff, SECOND), fraction_ns);
    return NULL;
}

ShortText time_format(int64_t unix_ns)
{
    ShortText date = {NEVER};
    time_t seconds = (time_t)(unix_ns / SECOND);
    struct tm parts;
    if (unix_ns <= 0 || !gmtime_r(&seconds, &parts) || !strftime(date.text, sizeof date.text, "%FT%T", &parts))
        return date;
    AUTO_BUF Buf out = {0};
    buf_add_text(&out, date.text);
    add_fraction(&out, (uint64_t)unix_ns, SECOND);
    buf_add_char(&out, 'Z');
    return short_text(&out);
}
