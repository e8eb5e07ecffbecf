/* Runs a libuv loop from a cmocka test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/data/error.h"
#include "base/loop/alarm.h"

static inline void loop_gave_up(void *condition)
{
    fail_msg("the loop ran for a minute, and still not: %s", (const char *)condition);
}

static inline void loop_woken(void *context)
{
    (void)context;
    uv_stop(uv_default_loop());
}

/* One turn, with a tick to cut its sleep short. */
static inline void loop_turn(void)
{
    Alarm *tick = alarm_new(uv_default_loop(), loop_woken, NULL);
    alarm_set(tick, 2);
    uv_run(uv_default_loop(), UV_RUN_ONCE);
    alarm_free(tick);
    /* Or the closing of the tick would keep the next turn from sleeping at all. */
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
}

#define RUN_UNTIL(condition)                                                                                           \
    do {                                                                                                               \
        Alarm *patience_ = alarm_new(uv_default_loop(), loop_gave_up, (void *)#condition);                             \
        alarm_set(patience_, 60000);                                                                                   \
        while (!(condition))                                                                                           \
            loop_turn();                                                                                               \
        alarm_free(patience_);                                                                                         \
    } while (0)

/* Requires that every handle has been closed. */
static inline void loop_drain(void)
{
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(uv_default_loop()), 0);
}

static inline void assert_succeeds(Error *error)
{
    if (error)
        fail_msg("%s", error->message);
}

/* Frees the error. */
static inline void assert_fails_with(Error *error, const char *words)
{
    if (!error || !__builtin_strstr(error->message, words))
        fail_msg("wanted an error with \"%s\", and got: %s", words, error ? error->message : "success");
    error_free(error);
}
