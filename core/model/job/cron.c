/* Parses cron lines, and finds the next time that one matches. */
#include "model/job/cron.h"

#include <ctype.h>
#include <strings.h>

#include "model/job/calendar.h"

enum {
    SECONDS,
    MINUTES,
    HOURS,
    DAYS,
    MONTHS,
    WEEKDAYS,
    YEARS,
    PART_COUNT
};

enum {
    SHORTEST_MONTH = 28,
    LONGEST_MONTH = 31,
    FIRST_YEAR = 1970,
    LAST_YEAR = 2099,
    MOST_VALUES = LAST_YEAR - FIRST_YEAR + 1
};

static const struct {
    const char *name;
    int lowest, highest;
    const char *const *words;
} parts[PART_COUNT] = {
    {"second", 0, 59, NULL},
    {"minute", 0, 59, NULL},
    {"hour", 0, 23, NULL},
    {"day of the month", 1, 31, NULL},
    {"month", 1, 12, month_names},
    {"day of the week", 0, 7, weekday_names},
    {"year", FIRST_YEAR, LAST_YEAR, NULL},
};

typedef struct {
    bool values[PART_COUNT][MOST_VALUES]; /* counted from the part's lowest */
    bool any_day, any_weekday;
    bool last_day, last_workday, workday_near[32]; /* L, LW, 15W */
    bool last_weekday[7], nth_weekday[7][5];       /* 5L, 5#3 */
    /* A bit for each day that matches, by the month's length and its first weekday. */
    uint32_t days[LONGEST_MONTH - SHORTEST_MONTH + 1][7];
} Line;

struct Cron {
    VEC(Line) lines;
    TimeZone *zone;
};

static bool allows(const Line *line, int part, int value)
{
    return line->values[part][value - parts[part].lowest];
}

static bool read_number(const char **at, int lowest, int highest, int *number)
{
    const char *start = *at;
    for (*number = 0; isdigit((unsigned char)**at) && *number <= highest; ++*at)
        *number = *number * 10 + (**at - '0');
    return *at > start && *number >= lowest && *number <= highest;
}

static bool read_value(const char **at, int part, int *value)
{
    for (int i = 0; parts[part].words && i < (part == MONTHS ? 12 : 7); i++) {
        const char *word = parts[part].words[i];
        if (strncasecmp(*at, word, 3) == 0) {
            *at += strncasecmp(*at, word, strlen(word)) == 0 ? strlen(word) : 3;
            *value = parts[part].lowest + i;
            return true;
        }
    }
    return read_number(at, parts[part].lowest, parts[part].highest, value);
}

/* The forms with L, W and #. */
static bool read_special(Line *line, int part, const char *at)
{
    int value, week;
    bool *flag = NULL;
    if (part == DAYS && strcasecmp(at, "L") == 0)
        flag = &line->last_day;
    else if (part == DAYS && strcasecmp(at, "LW") == 0)
        flag = &line->last_workday;
    else if (!read_value(&at, part, &value))
        return false;
    else if (part == DAYS && strcasecmp(at, "W") == 0)
        flag = &line->workday_near[value];
    else if (part == WEEKDAYS && strcasecmp(at, "L") == 0)
        flag = &line->last_weekday[value % 7];
    else if (part == WEEKDAYS && *at++ == '#' && read_number(&at, 1, 5, &week) && !*at)
        flag = &line->nth_weekday[value % 7][week - 1];
    if (flag)
        *flag = true;
    return flag;
}

static bool read_range(Line *line, int part, const char *at)
{
    int first = parts[part].lowest, last = part == WEEKDAYS ? 6 : parts[part].highest, step = 1;
    if (*at == '*' || *at == '?') {
        at++;
    } else if (!read_value(&at, part, &first)) {
        return false;
    } else if (*at == '-') {
        at++;
        if (!read_value(&at, part, &last))
            return false;
        last = part == WEEKDAYS && first && !last ? 7 : last;
    } else if (*at != '/' || first > last) {
        last = first;
    }
    if (*at == '/' && (at++, !read_number(&at, 1, parts[part].highest, &step)))
        return false;
    for (int value = first; value <= last; value += step)
        line->values[part][part == WEEKDAYS ? value % 7 : value - parts[part].lowest] = true;
    return !*at && first <= last;
}

static Error *read_part(Line *line, int part, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        if (part == DAYS || part == WEEKDAYS)
            *(part == DAYS ? &line->any_day : &line->any_weekday) |= text_equal(item, "*") || text_equal(item, "?");
        if (!read_special(line, part, item) && !read_range(line, part, item))
            return error_new(ERROR_INVALID, "the %s cannot be \"%s\": it takes %d to %d, a rising range, * or a /step",
                             parts[part].name, item, parts[part].lowest, parts[part].highest);
    }
    return NULL;
}

static Error *read_line(Line *line, const char *text)
{
    static const char *const shorthands[][2] = {{"@hourly", "0 * * * *"}, {"@daily", "0 0 * * *"},
                                                {"@weekly", "0 0 * * 0"}, {"@monthly", "0 0 1 * *"},
                                                {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}};
    AUTO_FREE char *plain = text_trimmed(text);
    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (text_equal(plain, shorthands[i][0]))
            text_set(&plain, shorthands[i][1]);
    for (char *tab = plain; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    AUTO_STRINGS Strings words = strings_split(plain, ' ');
    if (words.count < 5 || words.count > PART_COUNT)
        return error_new(ERROR_INVALID,
                         "\"%s\" is not a cron line: that has 5, 6 or 7 fields, or is @hourly, @daily, "
                         "@weekly, @monthly or @yearly",
                         text);
    if (words.count == 5)
        strings_add(&words, "*");
    if (words.count == 6)
        vec_insert(&words, 0, xstrdup("0"));
    *line = (Line){0};
    for (int part = 0; part < PART_COUNT; part++)
        TRY_WRAP(read_part(line, part, words.items[part]), "in the cron line \"%s\"", text);
    return NULL;
}

/* The Monday to Friday that is nearest to a day, in the same month. */
static int nearest_workday(int day, int weekday, int month_length)
{
    if (weekday == 6)
        return day > 1 ? day - 1 : day + 2;
    if (weekday == 0)
        return day < month_length ? day + 1 : day - 2;
    return day;
}

/* If both the day of the month and of the week are given, either is enough. */
static bool matches_day(const Line *line, int day, int weekday, int length)
{
    bool by_month = allows(line, DAYS, day) || (line->last_day && day == length);
    for (int near = MAX(day - 2, 1); near <= MIN(day + 2, length); near++)
        if (line->workday_near[near] || (line->last_workday && near == length))
            by_month |= nearest_workday(near, (weekday + near - day + 7) % 7, length) == day;
    bool by_week = allows(line, WEEKDAYS, weekday) || line->nth_weekday[weekday][(day - 1) / 7] ||
                   (line->last_weekday[weekday] && day + 7 > length);
    return line->any_day || line->any_weekday ? by_month && by_week : by_month || by_week;
}

static void mark_days(Line *line)
{
    for (int length = SHORTEST_MONTH; length <= LONGEST_MONTH; length++)
        for (int first = 0; first < 7; first++)
            for (int at = 0; at < length; at++)
                line->days[length - SHORTEST_MONTH][first] |=
                    (uint32_t)matches_day(line, at + 1, (first + at) % 7, length) << at;
}

/* The first matching second of a day from `second` on, or -1. */
static int next_in_day(const Line *line, int second)
{
    while (second < SECONDS_PER_DAY) {
        int unit = !allows(line, HOURS, second / 3600) ? 3600 : !allows(line, MINUTES, second / 60 % 60) ? 60 : 1;
        if (unit == 1 && allows(line, SECONDS, second % 60))
            return second;
        second += unit - second % unit;
    }
    return -1;
}

/* The first match in [from, until), both in seconds of local time since 1970; or `until`. */
static int64_t next_local(const Line *line, int64_t from, int64_t until)
{
    for (int64_t day = MAX(from, 0) / SECONDS_PER_DAY; day * SECONDS_PER_DAY < until; day++) {
        Date date = date_from_days(day);
        if (date.year > LAST_YEAR)
            break;
        int length = days_in_month(date.year, date.month);
        uint32_t days_left = line->days[length - SHORTEST_MONTH][weekday_of(day - date.day + 1)] >> (date.day - 1);
        if (!days_left || !allows(line, YEARS, date.year) || !allows(line, MONTHS, date.month)) {
            day += length - date.day;
            continue;
        }
        int second = days_left & 1 ? next_in_day(line, (int)MAX(from - day * SECONDS_PER_DAY, 0)) : -1;
        if (second >= 0)
            return MIN(day * SECONDS_PER_DAY + second, until);
    }
    return until;
}

int64_t cron_next(const Cron *cron, int64_t after_ns)
{
    int64_t end_s = date_to_days((Date){LAST_YEAR + 1, 1, 2}) * SECONDS_PER_DAY;
    /* Within one period of the zone, local time runs in step with UTC. */
    for (int64_t from_s = MAX(after_ns, 0) / SECOND + 1; from_s < end_s;) {
        ZonePeriod period = time_zone_period(cron->zone, from_s);
        int64_t until_s = MIN(period.until_s, end_s), found = until_s + period.offset_s;
        for (size_t i = 0; i < cron->lines.count; i++)
            found = next_local(&cron->lines.items[i], from_s + period.offset_s, found);
        if (found - period.offset_s < until_s)
            return (found - period.offset_s) * SECOND;
        from_s = until_s;
    }
    return 0;
}

Error *cron_line_validate(const char *line)
{
    Line parsed;
    return read_line(&parsed, line);
}

static Error *load(Cron *cron, const Periodic *periodic)
{
    char *single = periodic->spec;
    Strings texts = text_is_empty(single) ? periodic->specs : (Strings){&single, 1, 1};
    VEC_EACH (text, &texts) {
        Line line;
        TRY(read_line(&line, text));
        mark_days(&line);
        vec_push(&cron->lines, line);
    }
    return time_zone_load(periodic->time_zone, &cron->zone);
}

Error *cron_new(const Periodic *periodic, Cron **cron)
{
    Cron *made = NEW(Cron);
    Error *error = load(made, periodic);
    if (error)
        cron_free(made);
    else
        *cron = made;
    return error;
}

void cron_free(Cron *cron)
{
    if (!cron)
        return;
    vec_free(&cron->lines);
    time_zone_free(cron->zone);
    free(cron);
}
