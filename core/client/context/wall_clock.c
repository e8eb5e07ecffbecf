/* Notices a step of the wall clock. */
#include "client/context/wall_clock.h"

#include "base/os/clock.h"
#include "base/os/log.h"

/* An idle node checks this often, so that what it stores is right if it is restarted. */
enum {
    CHECK_INTERVAL_MS = 5000
};

struct WallClock {
    Client *client;
    ClockStepped *stepped;
    Alarm *check;
    int64_t boot_ns; /* when the machine booted, by the wall clock */
};

int64_t client_now_ns(Client *client)
{
    WallClock *clock = client->wall_clock;
    int64_t now_ns = clock_unix_ns(), step_ns = now_ns - clock_boot_ns() - clock->boot_ns;
    if (llabs(step_ns) <= CLOCK_STEP)
        return now_ns;
    log_warn("client", "the clock has moved %s by %s; deadlines keep to elapsed time", step_ns > 0 ? "forward" : "back",
             duration_format(llabs(step_ns) / SECOND * SECOND).text);
    clock->boot_ns += step_ns;
    clock->stepped(client, step_ns);
    return now_ns;
}

static void check(void *context)
{
    WallClock *clock = context;
    client_now_ns(clock->client);
    alarm_set(clock->check, CHECK_INTERVAL_MS);
}

WallClock *wall_clock_new(Client *client, ClockStepped *stepped)
{
    WallClock *clock = NEW(WallClock);
    *clock = (WallClock){client, stepped, alarm_new(client->loop, check, clock), clock_unix_ns() - clock_boot_ns()};
    alarm_set(clock->check, CHECK_INTERVAL_MS);
    return clock;
}

void wall_clock_free(WallClock *clock)
{
    if (clock)
        alarm_free(clock->check);
    free(clock);
}
