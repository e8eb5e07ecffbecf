/* Timers and idle handles that own their memory. */
#include "base/alarm.h"

#include "base/memory.h"

struct Alarm {
    uv_timer_t timer;
    Callback *ring;
};

struct Soon {
    uv_idle_t idle;
    Callback *run;
};

static void handle_closed(uv_handle_t *handle)
{
    free(handle);
}

void handle_free(void *handle)
{
    if (handle)
        uv_close(handle, handle_closed);
}

Alarm *alarm_new(uv_loop_t *loop, Callback *ring, void *context)
{
    Alarm *alarm = NEW(Alarm);
    uv_timer_init(loop, &alarm->timer);
    alarm->timer.data = context;
    alarm->ring = ring;
    return alarm;
}

static void alarm_due(uv_timer_t *timer)
{
    CONTAINER_OF(timer, Alarm, timer)->ring(timer->data);
}

void alarm_set(Alarm *alarm, int64_t delay_ms)
{
    /* From now, and not from the start of this turn of the loop, which may have been long. */
    uv_update_time(alarm->timer.loop);
    uv_timer_start(&alarm->timer, alarm_due, (uint64_t)MAX(delay_ms, 0), 0);
}

void alarm_clear(Alarm *alarm)
{
    uv_timer_stop(&alarm->timer);
}

void alarm_free(Alarm *alarm)
{
    handle_free(alarm);
}

Soon *soon_new(uv_loop_t *loop, Callback *run, void *context)
{
    Soon *soon = NEW(Soon);
    uv_idle_init(loop, &soon->idle);
    soon->idle.data = context;
    soon->run = run;
    return soon;
}

static void soon_due(uv_idle_t *idle)
{
    uv_idle_stop(idle);
    CONTAINER_OF(idle, Soon, idle)->run(idle->data);
}

void soon_ask(Soon *soon)
{
    uv_idle_start(&soon->idle, soon_due);
}

void soon_free(Soon *soon)
{
    handle_free(soon);
}
