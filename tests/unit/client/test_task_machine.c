/* One task's life, as traces of what happens to it. */
#include "client/lifecycle/task_machine.h"
#include "support/loop.h"
#include "unit/client/allocation.h"

static AllocProgress *progress;
static TaskProgress *task;
static RestartPolicy policy;
static TaskContext now;

static void start(void)
{
    task_on_due_to_start(task, id_new());
    task_on_started(task, &now);
}

static void exit_with(int code)
{
    task_on_exit(task, &now, &(OrchRunStatus){.state = ORCH_RUN_EXITED, .exit_code = code});
}

static void pass_deadline(void)
{
    now.now_ns = task->deadline_ns;
    task_on_deadline(task, &now);
}

static void assert_events(const char *expected)
{
    AUTO_BUF Buf found = {0};
    VEC_EACH (event, &task->state->events)
        buf_printf(&found, "%s%s", found.size ? ", " : "", event->type);
    assert_string_equal(buf_text(&found), expected);
}

static void failures_are_retried_after_the_delay_until_the_attempts_are_used_up(void **state)
{
    (void)state;
    for (int attempt = 0; attempt < 2; attempt++) {
        now.random++;
        start();
        exit_with(3);
        assert_int_equal(task->stage, STAGE_BACKING_OFF);
        assert_in_range(task->deadline_ns - now.now_ns, 8 * SECOND, 10 * SECOND);
        pass_deadline();
    }
    start();
    exit_with(3);
    assert_events(
        "Started, Terminated, Restarting, Started, Terminated, Restarting, Started, Terminated, Not Restarting");
    assert_true(task->state->failed && task->state->restarts == 2);
}

static void attempts_are_forgotten_after_the_interval(void **state)
{
    (void)state;
    for (int round = 0; round < 5; round++) {
        start();
        now.now_ns += policy.interval_ns;
        exit_with(1);
        pass_deadline();
        assert_int_equal(task->stage, STAGE_WAITING);
    }
    assert_int_equal(task->spent_runs.count, 5);
    assert_int_equal(task->state->events.count, 10);
}

static void the_delay_mode_waits_out_the_interval_and_never_fails(void **state)
{
    (void)state;
    policy.mode = "delay";
    int64_t began_ns = now.now_ns;
    for (int failure = 0; failure < 6; failure++) {
        start();
        exit_with(1);
        pass_deadline();
    }
    assert_int_equal(now.now_ns, began_ns + 2 * policy.interval_ns);
    assert_false(task->state->failed);
}

static void only_work_that_runs_to_completion_may_succeed(void **state)
{
    (void)state;
    now.runs_to_completion = false;
    start();
    exit_with(0);
    pass_deadline();
    now.runs_to_completion = true;
    start();
    exit_with(0);
    assert_events("Started, Terminated, Restarting, Started, Terminated");
    assert_true(task->state->phase == TASK_DEAD && !task->state->failed);
}

static void a_stop_lingers_then_asks_then_kills(void **state)
{
    (void)state;
    start();
    int64_t began_ns = now.now_ns;
    task_on_stop(task, &now, 3 * SECOND);
    assert_int_equal(task->stage, STAGE_LINGERING);
    pass_deadline();
    assert_int_equal(task->stage, STAGE_STOPPING);
    pass_deadline();
    assert_int_equal(task->stage, STAGE_KILLING);
    assert_int_equal(now.now_ns, began_ns + 8 * SECOND);
    exit_with(137);
    assert_events("Started, Waiting for shutdown delay, Killing, Terminated, Killed");
    assert_false(task->state->failed);
}

static void a_stop_during_the_start_takes_effect_however_the_start_ends(void **state)
{
    (void)state;
    task_on_due_to_start(task, id_new());
    task_on_stop(task, &now, 0);
    AUTO_RECORD TaskProgress *twin = record_copy(task);
    task_on_started(twin, &now);
    assert_int_equal(twin->stage, STAGE_STOPPING);

    task_on_start_failed(task, &now, "Driver Failure", &(Error){ERROR_CANCELED, 0, "cancelled"});
    assert_events("Killed");
    assert_int_equal(task->spent_runs.count, 1);
}

static void a_restart_on_request_is_free_and_a_stop_overrules_it(void **state)
{
    (void)state;
    policy.attempts = 0;
    start();
    task_on_restart(task, &now, "asked");
    exit_with(130);
    assert_true(task->stage == STAGE_WAITING && task->state->restarts == 1);
    start();
    task_on_restart(task, &now, "asked");
    task_on_stop(task, &now, 0);
    exit_with(130);
    assert_true(task->stage == STAGE_DEAD && !task->state->failed);
}

static void a_failed_start_is_retried_only_if_that_may_help(void **state)
{
    (void)state;
    task_on_due_to_start(task, id_new());
    task_on_start_failed(task, &now, "Driver Failure", &(Error){ERROR_UNAVAILABLE, 0, "the engine is busy"});
    pass_deadline();
    task_on_due_to_start(task, id_new());
    task_on_start_failed(task, &now, "Driver Failure", &(Error){ERROR_INVALID, 0, "no such image"});
    assert_events("Driver Failure, Restarting, Driver Failure, Not Restarting");
    assert_true(task->state->failed);
}

static void a_reboot_is_not_held_against_a_task_but_a_lost_status_is_no_success(void **state)
{
    (void)state;
    policy.attempts = 0;
    start();
    task_on_vanished(task, &now, "the host was restarted");
    assert_int_equal(task->stage, STAGE_WAITING);
    start();
    task_on_exit(task, &now, &(OrchRunStatus){.state = ORCH_RUN_LOST});
    assert_true(task->state->failed);
}

static int set_up(void **state)
{
    (void)state;
    AUTO_RECORD Alloc *alloc = test_alloc("'Tasks': [{'Name': 't'}]");
    progress = alloc_progress_new(alloc, 1);
    task = progress->tasks.items[0];
    records_free(&task->state->events);
    policy = (RestartPolicy){.attempts = 2, .interval_ns = 10 * MINUTE, .delay_ns = 8 * SECOND, .mode = "fail"};
    now = (TaskContext){.now_ns = HOUR, .restart = &policy, .runs_to_completion = true, .kill_timeout_ns = 5 * SECOND};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    record_unref(progress);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(failures_are_retried_after_the_delay_until_the_attempts_are_used_up),
        TEST(attempts_are_forgotten_after_the_interval),
        TEST(the_delay_mode_waits_out_the_interval_and_never_fails),
        TEST(only_work_that_runs_to_completion_may_succeed),
        TEST(a_stop_lingers_then_asks_then_kills),
        TEST(a_stop_during_the_start_takes_effect_however_the_start_ends),
        TEST(a_restart_on_request_is_free_and_a_stop_overrules_it),
        TEST(a_failed_start_is_retried_only_if_that_may_help),
        TEST(a_reboot_is_not_held_against_a_task_but_a_lost_status_is_no_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
