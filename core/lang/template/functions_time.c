/* Times, which are always in UTC, and durations. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "lang/template/functions.h"
#include "model/job/calendar.h"

#define TIME(unix_ns) ((Datum){.kind = DATUM_TIME, .integer = (unix_ns)})

/* Writes the part of the time that the layout starts with, and returns its length; or 0. */
static size_t add_part(Buf *out, int64_t unix_s, const char *layout)
{
    int64_t days = floor_divide(unix_s, SECONDS_PER_DAY);
    int second = (int)(unix_s - days * SECONDS_PER_DAY), hour = second / 3600, minute = second / 60 % 60;
    Date date = date_from_days(days);
    const char *month = month_names[date.month - 1], *weekday = weekday_names[weekday_of(days)];
    /* A part is its number, padded to `width`; or its text, cut to that. */
    const struct {
        const char *code, *text;
        int width, number;
    } parts[] = {
        {"January", month, 9, 0},
        {"Jan", month, 3, 0},
        {"Monday", weekday, 9, 0},
        {"Mon", weekday, 3, 0},
        {"MST", "UTC", 3, 0},
        {"PM", hour < 12 ? "AM" : "PM", 2, 0},
        {"pm", hour < 12 ? "am" : "pm", 2, 0},
        {"Z07:00", "Z", 1, 0},
        {"Z0700", "Z", 1, 0},
        {"Z07", "Z", 1, 0},
        {"-07:00", "+00:00", 6, 0},
        {"-0700", "+0000", 5, 0},
        {"-07", "+00", 3, 0},
        {"2006", NULL, 4, date.year},
        {"002", NULL, 3, (int)(days - date_to_days((Date){date.year, 1, 1})) + 1},
        {"01", NULL, 2, date.month},
        {"02", NULL, 2, date.day},
        {"03", NULL, 2, (hour + 11) % 12 + 1},
        {"04", NULL, 2, minute},
        {"05", NULL, 2, second % 60},
        {"06", NULL, 2, date.year % 100},
        {"15", NULL, 2, hour},
        {"1", NULL, 1, date.month},
        {"2", NULL, 1, date.day},
        {"3", NULL, 1, (hour + 11) % 12 + 1},
        {"4", NULL, 1, minute},
        {"5", NULL, 1, second % 60},
    };
    if (text_after(layout, "_2") && !text_after(layout, "_2006")) {
        buf_printf(out, "%2d", date.day);
        return 2;
    }
    for (size_t at = 0; at < COUNT_OF(parts); at++) {
        if (!text_after(layout, parts[at].code))
            continue;
        if (parts[at].text)
            buf_printf(out, "%.*s", parts[at].width, parts[at].text);
        else
            buf_printf(out, "%0*d", parts[at].width, parts[at].number);
        return strlen(parts[at].code);
    }
    return 0;
}

static size_t add_fraction(Buf *out, int64_t nanoseconds, const char *layout)
{
    if ((*layout != '.' && *layout != ',') || (layout[1] != '0' && layout[1] != '9'))
        return 0;
    size_t length = strspn(layout + 1, layout[1] == '0' ? "0" : "9"), shown = MIN(length, 9);
    if (isdigit((unsigned char)layout[1 + length]))
        return 0;
    char digits[24];
    snprintf(digits, sizeof digits, "%09" PRId64, nanoseconds);
    while (layout[1] == '9' && shown && digits[shown - 1] == '0')
        shown--;
    if (shown)
        buf_printf(out, "%c%.*s", *layout, (int)shown, digits);
    return 1 + length;
}

void print_time(Run *run, Buf *out, int64_t unix_ns, Span layout)
{
    for (const char *at = layout.data; *at && spend(run, 8);) {
        size_t used = add_fraction(out, (unix_ns % SECOND + SECOND) % SECOND, at)
                          ?: add_part(out, floor_divide(unix_ns, SECOND), at);
        if (!used)
            buf_add_char(out, *at);
        at += MAX(used, 1);
    }
}

static Datum format_time(Run *run, int64_t unix_ns, Span layout)
{
    AUTO_BUF Buf out = {0};
    print_time(run, &out, unix_ns, layout);
    return string_new(run, span_of_buf(&out));
}

/* An integer counts seconds. */
static int64_t time_at(const Invocation *call, size_t position)
{
    Datum value = call->arguments[position];
    if (value.kind != DATUM_TIME && value.kind != DATUM_INT)
        fail(call->run, "argument %zu must be a time, not %s", position + 1, kind_name(value.kind));
    return value.kind == DATUM_TIME ? value.integer : saturating_multiply(to_integer(value), SECOND);
}

static Datum run_timestamp(const Invocation *call)
{
    int64_t now_ns = call->run->world->now_ns;
    Span layout = call->count ? text_at(call, 0) : span_of("2006-01-02T15:04:05Z07:00");
    return text_equal(layout.data, "unix") ? to_string(call->run, INTEGER(now_ns / SECOND))
                                           : format_time(call->run, now_ns, layout);
}

static Datum run_now(const Invocation *call)
{
    return TIME(call->run->world->now_ns);
}

/* The variant is the time's position. */
static Datum run_format(const Invocation *call)
{
    return format_time(call->run, time_at(call, (size_t)call->variant), text_at(call, !call->variant));
}

static Datum run_epoch(const Invocation *call)
{
    return to_string(call->run, INTEGER(floor_divide(time_at(call, 0), SECOND)));
}

static Datum run_parse_duration(const Invocation *call)
{
    Datum duration = {.kind = DATUM_DURATION};
    fail_on(call->run, duration_parse(text_at(call, 0).data, &duration.integer));
    return duration;
}

static Datum run_modify(const Invocation *call)
{
    return TIME(saturating_add(time_at(call, 1), run_parse_duration(call).integer));
}

/* The variant is the unit in nanoseconds. */
static Datum run_count(const Invocation *call)
{
    return INTEGER(call->arguments[0].integer / call->variant);
}

/* The variant is the unit in seconds. */
static Datum run_measure(const Invocation *call)
{
    return REAL((double)call->arguments[0].integer / (double)(call->variant * SECOND));
}

static Datum run_string(const Invocation *call)
{
    return to_string(call->run, call->arguments[0]);
}

static Datum run_same(const Invocation *call)
{
    return call->arguments[0];
}

const Function time_methods[] = {
    {"Format", "as", run_format, 0},
    {"Unix", "a", run_count, SECOND},
    {"UnixMilli", "a", run_count, MILLISECOND},
    {"UnixNano", "a", run_count, 1},
    {"UTC Time", "a", run_same, 0},
    {"String", "a", run_string, 0},
    {0},
};

const Function duration_methods[] = {
    {"Hours", "a", run_measure, 3600},
    {"Minutes", "a", run_measure, 60},
    {"Seconds", "a", run_measure, 1},
    {"Milliseconds", "a", run_count, MILLISECOND},
    {"Nanoseconds", "a", run_count, 1},
    {"String", "a", run_string, 0},
    {0},
};

const Function time_builtins[] = {
    {"timestamp", "?s", run_timestamp, 0},
    {"+now", "", run_now, 0},
    {"+date", "sa", run_format, 1},
    {"+unixEpoch", "a", run_epoch, 0},
    {"+dateModify +mustDateModify", "sa", run_modify, 0},
    {"parseDuration", "s", run_parse_duration, 0},
    {0},
};
