/* When cron lines are due, also across changes of the clock. */
#include <time.h>

#include "model/job/cron.h"
#include "support/loop.h"

/* The next launches, as UTC minutes with spaces between. */
static void assert_launches(const char *line, const char *zone, const char *after, const char *wanted)
{
    Cron *cron;
    assert_succeeds(cron_new(&(Periodic){.spec = (char *)line, .time_zone = (char *)zone}, &cron));
    int64_t time_ns;
    assert_succeeds(time_parse(after, &time_ns));
    AUTO_STRINGS Strings times = strings_split(wanted, ' ');
    VEC_EACH (time, &times) {
        time_ns = cron_next(cron, time_ns);
        ShortText got = time_ns ? time_format(time_ns) : (ShortText){"never"};
        if (!text_after(got.text, time))
            fail_msg("\"%s\" should be due at %s, not %s", line, time, got.text);
    }
    cron_free(cron);
}

static void each_form_of_line_is_due_when_it_says(void **state)
{
    (void)state;
    /* The first of January 2027 is a Friday. */
    static const char *const cases[][2] = {
        {"*/20 * * * *", "2027-01-01T00:20:00 2027-01-01T00:40:00 2027-01-01T01:00:00"},
        {"5/30 9-17/8 * * *", "2027-01-01T09:05 2027-01-01T09:35 2027-01-01T17:05"},
        {"@daily", "2027-01-02T00:00:00"},
        {"@weekly", "2027-01-03T00:00:00"},
        {"@yearly", "2028-01-01T00:00:00"},
        {"0 0 1 1 * 2030,2032", "2030-01-01 2032-01-01 never"},
        {"*/30 * * * * * *", "2027-01-01T00:00:30 2027-01-01T00:01:00"},
        {"0 0 L * ?", "2027-01-31 2027-02-28"},
        {"0 0 LW * *", "2027-01-29 2027-02-26 2027-03-31"},
        {"0 0 1W 5,8 *", "2027-05-03 2027-08-02"},
        {"0 0 31W * *", "2027-01-29 2027-03-31 2027-05-31 2027-07-30"},
        {"0 0 * * friL", "2027-01-29 2027-02-26"},
        {"0 0 * MAR,june Monday#2", "2027-03-08 2027-06-14"},
        {"0 0 5 * 6-7", "2027-01-02 2027-01-03 2027-01-05 2027-01-09"},
        {"0 0 29 2 *", "2028-02-29 2032-02-29"},
        {"0 0 30 2 *", "never"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_launches(cases[i][0], "UTC", "2027-01-01T00:00:00Z", cases[i][1]);
}

static void a_wrong_line_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"* * * *", "5, 6 or 7 fields"},
        {"@often", "5, 6 or 7 fields"},
        {"5-1 * * * *", "minute cannot be \"5-1\""},
        {"*/0 * * * *", "minute"},
        {"1,,2 * * * *", "minute"},
        {"* 24 * * *", "hour"},
        {"* * 0 * *", "day of the month"},
        {"* * * * 1#6", "day of the week"},
        {"* * * * * 5", "year"},
        {"99999999999999999999 * * * *", "minute"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(cron_line_validate(cases[i][0]), cases[i][1]);
    TimeZone *zone;
    assert_fails_with(time_zone_load("../zoneinfo/UTC", &zone), "is not a time zone");
    assert_fails_with(time_zone_load("Europe", &zone), "is not a time zone");
}

static void a_skipped_time_is_never_due_and_a_repeated_one_twice(void **state)
{
    (void)state;
    assert_launches("30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z", "2027-03-13T07:30 2027-03-15T06:30");
    assert_launches("30 1 * * *", "America/New_York", "2027-11-07T00:00:00Z",
                    "2027-11-07T05:30 2027-11-07T06:30 2027-11-08T06:30");
    assert_launches("0 * * * *", "Europe/Paris", "2027-03-27T23:30:00Z",
                    "2027-03-28T00:00 2027-03-28T01:00 2027-03-28T02:00");
    assert_launches("30 2 * 3 0#2", "America/New_York", "2027-01-01T00:00:00Z", "never");
}

/* With a 32-bit time_t, the C library knows only the years before 2038. */
static void zones_agree_with_the_c_library(void **state)
{
    (void)state;
    static const char *const names[] = {"Europe/Dublin",       "America/Nuuk",      "America/Santiago",
                                        "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kathmandu",
                                        "Asia/Jerusalem",      "Pacific/Chatham",   "Etc/GMT+5"};
    const int64_t end_s = sizeof(time_t) > 4 ? 4000000000 : INT32_MAX;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        TimeZone *zone;
        assert_succeeds(time_zone_load(names[i], &zone));
        setenv("TZ", names[i], 1);
        tzset();
        for (int64_t time_s = 0; time_s < end_s;) {
            ZonePeriod period = time_zone_period(zone, time_s);
            const int64_t ends[] = {time_s, MIN(period.until_s, end_s) - 1};
            for (size_t end = 0; end < COUNT_OF(ends); end++) {
                struct tm local;
                assert_int_equal(period.offset_s, localtime_r(&(time_t){(time_t)ends[end]}, &local)->tm_gmtoff);
            }
            time_s = MIN(period.until_s, time_s + 5000000);
        }
        time_zone_free(zone);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_of_line_is_due_when_it_says),
        cmocka_unit_test(a_wrong_line_is_refused),
        cmocka_unit_test(a_skipped_time_is_never_due_and_a_repeated_one_twice),
        cmocka_unit_test(zones_agree_with_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
