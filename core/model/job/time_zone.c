/* Reads TZif files (RFC 8536): a list of past changes, then a yearly rule for the future. */
#include "model/job/time_zone.h"

#include <ctype.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "model/job/calendar.h"

enum {
    HEADER_BYTES = 44,
    LARGEST_FILE_BYTES = 1 << 20
};

/* On the given weekday of the given week (5 is the last) of a month, at a local time. */
typedef struct {
    int month, week, weekday;
    int64_t time_s;
} YearlyChange;

struct TimeZone {
    VEC(ZonePeriod) past;
    int64_t standard_s, summer_s; /* the offsets after the last listed change */
    bool has_summer;
    YearlyChange summer_start, summer_end;
};

static int64_t read_signed(const uint8_t *bytes, size_t size)
{
    uint64_t bits = bytes[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | bytes[i];
    return (int64_t)bits;
}

static int read_number(const char **at)
{
    int number = 0;
    while (isdigit((unsigned char)**at) && number < 1000)
        number = number * 10 + (*(*at)++ - '0');
    return number;
}

static bool skip(const char **at, char symbol)
{
    bool there = **at == symbol;
    *at += there;
    return there;
}

static int64_t read_clock(const char **at)
{
    skip(at, '+');
    int sign = skip(at, '-') ? -1 : 1;
    int64_t seconds = read_number(at) * INT64_C(3600);
    for (int64_t unit = 60; unit && skip(at, ':'); unit /= 60)
        seconds += read_number(at) * unit;
    return sign * seconds;
}

static void skip_abbreviation(const char **at)
{
    if (skip(at, '<')) {
        *at = strchrnul(*at, '>');
        skip(at, '>');
    }
    while (isalpha((unsigned char)**at))
        ++*at;
}

static bool read_change(const char **at, YearlyChange *change)
{
    if (!skip(at, ',') || !skip(at, 'M'))
        return false;
    change->month = read_number(at);
    change->week = skip(at, '.') ? read_number(at) : 0;
    change->weekday = skip(at, '.') ? read_number(at) : 7;
    change->time_s = skip(at, '/') ? read_clock(at) : 7200;
    return change->month >= 1 && change->month <= 12 && change->week >= 1 && change->week <= 5 && change->weekday <= 6;
}

/* Such as CET-1CEST,M3.5.0,M10.5.0/3. Its offsets count westwards. */
static bool read_rule(TimeZone *zone, const char *at)
{
    if (!skip(&at, '\n') || *at == '\n')
        return true;
    skip_abbreviation(&at);
    zone->standard_s = -read_clock(&at);
    if (*at == '\n')
        return true;
    skip_abbreviation(&at);
    zone->has_summer = true;
    zone->summer_s = *at == ',' ? zone->standard_s + 3600 : -read_clock(&at);
    return read_change(&at, &zone->summer_start) && read_change(&at, &zone->summer_end);
}

typedef struct {
    size_t changes, types, size; /* `size` is that of the header and its data, or 0 if they are damaged */
} Section;

static Section measure_section(const uint8_t *bytes, size_t size, size_t time_bytes)
{
    if (size < HEADER_BYTES || memcmp(bytes, "TZif", 4) != 0 || bytes[4] < '2')
        return (Section){0};
    const size_t entry_bytes[] = {1, 1, time_bytes + 4, time_bytes + 1, 6, 1};
    size_t counts[COUNT_OF(entry_bytes)], total = HEADER_BYTES;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        counts[i] = MIN((uint32_t)read_signed(bytes + 20 + 4 * i, 4), LARGEST_FILE_BYTES);
        total += counts[i] * entry_bytes[i];
    }
    return (Section){counts[3], counts[4], total <= size && counts[4] ? total : 0};
}

static bool read_zone(TimeZone *zone, const Buf *file)
{
    const uint8_t *bytes = (const uint8_t *)buf_text(file);
    size_t skipped = measure_section(bytes, file->size, 4).size;
    Section section = measure_section(bytes += skipped, skipped ? file->size - skipped : 0, 8);
    if (!section.size)
        return false;
    const uint8_t *times = bytes + HEADER_BYTES, *kinds = times + 8 * section.changes, *types = kinds + section.changes;
    zone->standard_s = read_signed(types, 4);
    for (size_t i = 0; i < section.changes; i++) {
        if (kinds[i] >= section.types)
            return false;
        vec_push(&zone->past, (ZonePeriod){zone->standard_s, read_signed(times + 8 * i, 8)});
        zone->standard_s = read_signed(types + (size_t)6 * kinds[i], 4);
    }
    return read_rule(zone, (const char *)bytes + section.size);
}

Error *time_zone_load(const char *name, TimeZone **zone)
{
    TimeZone loaded = {0};
    if (!text_is_empty(name) && !text_equal(name, "UTC")) {
        AUTO_FREE char *path =
            text_equal(name, "Local") ? xstrdup("/etc/localtime") : xasprintf("/usr/share/zoneinfo/%s", name);
        AUTO_BUF Buf file = {0};
        AUTO_ERROR Error *error = strchr(name, '.') ? NULL : file_read(path, LARGEST_FILE_BYTES, &file);
        if (error || !read_zone(&loaded, &file)) {
            vec_free(&loaded.past);
            return error_new(ERROR_INVALID,
                             "\"%s\" is not a time zone in /usr/share/zoneinfo, such as \"Europe/Paris\"", name);
        }
    }
    *zone = xmemdup(&loaded, sizeof loaded);
    return NULL;
}

void time_zone_free(TimeZone *zone)
{
    if (zone)
        vec_free(&zone->past);
    free(zone);
}

static int64_t change_time_s(const YearlyChange *change, int year, int64_t offset_before_s)
{
    int64_t first = date_to_days((Date){year, change->month, 1});
    int day = (change->weekday - weekday_of(first) + 7) % 7 + 7 * (change->week - 1);
    if (day >= days_in_month(year, change->month))
        day -= 7;
    return (first + day) * SECONDS_PER_DAY + change->time_s - offset_before_s;
}

ZonePeriod time_zone_period(const TimeZone *zone, int64_t unix_s)
{
    VEC_EACH (period, &zone->past)
        if (unix_s < period.until_s)
            return period;
    ZonePeriod nearest = {zone->standard_s, INT64_MAX};
    int now = date_from_days(floor_divide(unix_s, SECONDS_PER_DAY)).year;
    for (int year = now - 1; zone->has_summer && year <= now + 1; year++) {
        const ZonePeriod ending[] = {{zone->standard_s, change_time_s(&zone->summer_start, year, zone->standard_s)},
                                     {zone->summer_s, change_time_s(&zone->summer_end, year, zone->summer_s)}};
        for (size_t i = 0; i < COUNT_OF(ending); i++)
            if (ending[i].until_s > unix_s && ending[i].until_s < nearest.until_s)
                nearest = ending[i];
    }
    return nearest;
}
