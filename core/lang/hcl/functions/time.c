/* Functions on timestamps. They keep a timestamp's own offset from UTC. */
#include <ctype.h>
#include <time.h>

#include "base/data/units.h"
#include "lang/hcl/functions.h"
#include "model/job/calendar.h"

typedef struct {
    Date date;
    int64_t time_ns; /* since midnight */
    int offset_minutes;
} Timestamp;

static bool read_timestamp(Call *call, const char *text, Timestamp *timestamp)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    bool sound = rest && rest - text == sizeof "2030-01-31T12:00:00" - 1;
    int64_t fraction_ns = 0;
    if (sound && *rest == '.')
        for (int64_t unit = SECOND / 10; isdigit((uint8_t) * ++rest); unit /= 10)
            fraction_ns += (*rest - '0') * unit;
    rest = sound ? strptime(rest, "%z", &zone) : NULL;
    *timestamp = (Timestamp){{parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday},
                             parts.tm_hour * HOUR + parts.tm_min * MINUTE + parts.tm_sec * SECOND + fraction_ns,
                             (int)(zone.tm_gmtoff / 60)};
    if (!rest || *rest || parts.tm_sec > 59 ||
        parts.tm_mday > days_in_month(timestamp->date.year, timestamp->date.month))
        return call_fail(call, "\"%s\" is not a time such as \"2030-01-31T12:00:00Z\"", text);
    return hcl_spend(call->hcl, 50 + call->arguments[0]->size);
}

static void add_offset(Buf *out, int minutes, size_t letters)
{
    if (!minutes && letters <= 3)
        buf_add_text(out, letters == 1 ? "Z" : "UTC");
    else
        buf_printf(out, "%c%02d%s%02d", minutes < 0 ? '-' : '+', abs(minutes) / 60,
                   letters == 1 || letters == 5 ? ":" : "", abs(minutes) % 60);
}

/* A run of one letter, such as YYYY. False if it stands for nothing. */
static bool add_part(Buf *out, const Timestamp *timestamp, char letter, size_t letters)
{
    static const char numeric[] = "MDhHms";
    int second = (int)(timestamp->time_ns / SECOND), hour = second / 3600;
    const int numbers[] = {timestamp->date.month, timestamp->date.day, hour,
                           (hour + 11) % 12 + 1,  second / 60 % 60,    second % 60};
    const char *name = letter == 'M'   ? month_names[timestamp->date.month - 1]
                       : letter == 'E' ? weekday_names[weekday_of(date_to_days(timestamp->date))]
                                       : NULL;
    if (strchr(numeric, letter) && letters <= 2)
        buf_printf(out, "%0*d", (int)letters, numbers[strchr(numeric, letter) - numeric]);
    else if (name && (letters == 3 || letters == 4))
        buf_add(out, name, letters == 3 ? 3 : strlen(name));
    else if (letter == 'Y' && (letters == 2 || letters == 4))
        buf_printf(out, "%0*d", (int)letters, timestamp->date.year % (letters == 2 ? 100 : 10000));
    else if ((letter == 'A' || letter == 'a') && letters == 2)
        buf_add_text(out, letter == 'A' ? (hour < 12 ? "AM" : "PM") : (hour < 12 ? "am" : "pm"));
    else if (letter == 'Z' && letters != 2 && letters <= 5)
        add_offset(out, timestamp->offset_minutes, letters);
    else
        return false;
    return true;
}

static const HclValue *format_timestamp(Call *call, const char *format, const Timestamp *timestamp)
{
    AUTO_BUF Buf text = {0};
    bool quoted = false;
    for (const char *at = format; *at;) {
        size_t size = 1;
        if (*at == '\'' && at[1] != '\'') {
            quoted = !quoted;
        } else if (quoted || !isalpha((uint8_t)*at)) {
            buf_add_char(&text, *at);
            size += *at == '\'';
        } else {
            while (at[size] == *at)
                size++;
            if (!add_part(&text, timestamp, *at, size))
                return call_fail(call, "%.*s is no part of a date; put plain letters in 'single quotes'", (int)size,
                                 at);
        }
        at += size;
    }
    return quoted ? call_fail(call, "a ' in the format is never closed") : hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_formatdate(Call *call)
{
    Timestamp timestamp;
    return read_timestamp(call, call_text(call, 1), &timestamp) ? format_timestamp(call, call_text(call, 0), &timestamp)
                                                                : NULL;
}

static const HclValue *run_timeadd(Call *call)
{
    const int64_t day_ns = 24 * HOUR;
    Timestamp timestamp;
    int64_t added_ns;
    if (!read_timestamp(call, call_text(call, 0), &timestamp) ||
        !hcl_require_duration(call->hcl, call->arguments[1], call->expression->span, "timeadd()", &added_ns))
        return NULL;
    timestamp.time_ns += added_ns % day_ns;
    int64_t carried = floor_divide(timestamp.time_ns, day_ns);
    timestamp.time_ns -= carried * day_ns;
    timestamp.date = date_from_days(date_to_days(timestamp.date) + added_ns / day_ns + carried);
    if (timestamp.date.year < 0 || timestamp.date.year > 9999)
        return call_fail(call, "the result is not in the years 0 to 9999");
    return format_timestamp(call, "YYYY-MM-DD'T'hh:mm:ssZ", &timestamp);
}

const Function time_functions[] = {{"formatdate", "ss", run_formatdate}, {"timeadd", "ss", run_timeadd}, {0}};
