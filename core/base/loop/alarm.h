/* Callbacks from the loop, later. Unlike bare libuv handles, these can be freed at any time, even from their own
 * callback, so they can belong to a struct that is freed at once. */
#pragma once

#include <uv.h>

#include "base/data/macros.h"

typedef void Callback(void *context);

/* Rings once after a delay. */
typedef struct Alarm Alarm;

Alarm *alarm_new(uv_loop_t *loop, Callback *ring, void *context);
/* Replaces any earlier setting. */
void alarm_set(Alarm *alarm, int64_t delay_ms);
void alarm_clear(Alarm *alarm);
void alarm_free(Alarm *alarm);

/* Runs once before the loop next sleeps, however often it was asked for. One that asks for itself again lets the
 * loop look at its sockets in between, which a timer of 0 ms does not. */
typedef struct Deferred Deferred;

Deferred *deferred_new(uv_loop_t *loop, Callback *run, void *context);
void deferred_schedule(Deferred *deferred);
void deferred_free(Deferred *deferred);

/* A watch on a descriptor, which is yet to be started. Free it with handle_free. */
uv_poll_t *poll_new(uv_loop_t *loop, int fd, void *context);

/* Closes and frees a handle that is the start of its own allocation. Accepts NULL. */
void handle_free(void *handle);
