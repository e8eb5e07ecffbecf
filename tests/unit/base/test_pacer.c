/* Bursts of calls: their order, and how many run in one turn of the loop. */
#include "base/data/buf.h"
#include "base/data/units.h"
#include "base/loop/loop_latency.h"
#include "base/loop/pacer.h"
#include "base/os/clock.h"
#include "support/loop.h"

static Pacer pacer;
static Buf done;
static PacedCall calls[4];

/* Takes at least a nanosecond, so that a budget of one allows one call. */
static void note(void *name)
{
    for (int64_t began_ns = clock_monotonic_ns(); clock_monotonic_ns() == began_ns;)
        continue;
    buf_add_text(&done, name);
}

static void call_last(void *name)
{
    note(name);
    pacer_call(&pacer, &calls[3]);
}

static void call_first(size_t count)
{
    for (size_t at = 0; at < count; at++)
        pacer_call(&pacer, &calls[at]);
}

static const char *after_a_turn(void)
{
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    return buf_text(&done);
}

static void calls_within_the_budget_run_at_once(void **state)
{
    (void)state;
    pacer_start(&pacer, uv_default_loop(), HOUR);
    call_first(4);
    assert_string_equal(buf_text(&done), "abcd");
}

static void the_rest_wait_in_order_and_keep_their_places(void **state)
{
    (void)state;
    pacer_start(&pacer, uv_default_loop(), 1);
    call_first(3);
    pacer_call(&pacer, &calls[1]);
    assert_string_equal(buf_text(&done), "a");
    assert_string_equal(after_a_turn(), "ab");
    pacer_call(&pacer, &calls[3]);
    assert_string_equal(after_a_turn(), "abc");
    assert_string_equal(after_a_turn(), "abcd");
}

static void each_turn_has_a_new_budget(void **state)
{
    (void)state;
    pacer_start(&pacer, uv_default_loop(), 1);
    Deferred *busy = deferred_new(uv_default_loop(), note, "-");
    deferred_schedule(busy);
    call_first(1);
    after_a_turn();
    call_first(1);
    assert_string_equal(buf_text(&done), "a-a");
    deferred_free(busy);
}

static void a_cancelled_call_does_not_run_and_a_nested_one_does_not_wait(void **state)
{
    (void)state;
    pacer_start(&pacer, uv_default_loop(), 1);
    calls[2].run = call_last;
    call_first(3);
    link_remove(&calls[1].link);
    assert_string_equal(after_a_turn(), "acd");
}

static int set_up(void **state)
{
    (void)state;
    static char names[][2] = {"a", "b", "c", "d"};
    for (size_t at = 0; at < COUNT_OF(calls); at++)
        calls[at] = (PacedCall){.run = note, .context = names[at]};
    loop_latency_start(uv_default_loop());
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    pacer_stop(&pacer);
    buf_free(&done);
    loop_latency_stop();
    loop_drain();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(calls_within_the_budget_run_at_once),
        TEST(the_rest_wait_in_order_and_keep_their_places),
        TEST(each_turn_has_a_new_budget),
        TEST(a_cancelled_call_does_not_run_and_a_nested_one_does_not_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
