/* Timers and idle handles that own their memory. */
#include "base/loop/alarm.h"

#include "base/data/memory.h"

struct Alarm {
    uv_timer_t timer;
    Callback *ring;
};

struct Deferred {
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

uv_poll_t *poll_new(uv_loop_t *loop, int fd, void *context)
{
    uv_poll_t *poll = NEW(uv_poll_t);
    if (uv_poll_init(loop, poll, fd))
        out_of_memory();
    poll->data = context;
    return poll;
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

Deferred *deferred_new(uv_loop_t *loop, Callback *run, void *context)
{
    Deferred *deferred = NEW(Deferred);
    uv_idle_init(loop, &deferred->idle);
    deferred->idle.data = context;
    deferred->run = run;
    return deferred;
}

static void deferred_due(uv_idle_t *idle)
{
    uv_idle_stop(idle);
    CONTAINER_OF(idle, Deferred, idle)->run(idle->data);
}

void deferred_schedule(Deferred *deferred)
{
    uv_idle_start(&deferred->idle, deferred_due);
}

void deferred_free(Deferred *deferred)
{
    handle_free(deferred);
}
