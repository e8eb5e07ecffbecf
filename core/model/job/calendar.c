/* Converts between dates and day numbers. */
#include "model/job/calendar.h"

const char *const month_names[12] = {"January", "February", "March",     "April",   "May",      "June",
                                     "July",    "August",   "September", "October", "November", "December"};
const char *const weekday_names[7] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};

int days_in_month(int year, int month)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return lengths[month - 1] + (month == 2 && leap);
}

static int64_t leap_days_before(int64_t year)
{
    return floor_divide(year - 1, 4) - floor_divide(year - 1, 100) + floor_divide(year - 1, 400);
}

int64_t date_to_days(Date date)
{
    int64_t days = (date.year - INT64_C(1970)) * 365 + leap_days_before(date.year) - leap_days_before(1970);
    for (int month = 1; month < date.month; month++)
        days += days_in_month(date.year, month);
    return days + date.day - 1;
}

Date date_from_days(int64_t days)
{
    /* 400 years have 146,097 days, which gives a year that is not too early. */
    Date date = {(int)(1971 + floor_divide(days * 400, 146097)), 1, 1};
    while (date_to_days(date) > days)
        date.year--;
    for (days -= date_to_days(date); days >= days_in_month(date.year, date.month); date.month++)
        days -= days_in_month(date.year, date.month);
    date.day += (int)days;
    return date;
}
