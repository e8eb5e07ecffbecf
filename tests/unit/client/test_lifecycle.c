/* The order in which a group's tasks start and stop. */
#include "client/lifecycle/lifecycle.h"
#include "client/lifecycle/task_machine.h"
#include "support/loop.h"
#include "unit/client/allocation.h"

#define TASKS                                                                                                          \
    "'Tasks': [{'Name': 'init', 'Lifecycle': {'Hook': 'prestart'}},"                                                   \
    "{'Name': 'proxy', 'Lifecycle': {'Hook': 'prestart', 'Sidecar': true}},"                                           \
    "{'Name': 'main', 'Leader': true}, {'Name': 'helper'},"                                                            \
    "{'Name': 'announce', 'Lifecycle': {'Hook': 'poststart'}},"                                                        \
    "{'Name': 'clean', 'Lifecycle': {'Hook': 'poststop'}}]"

static Alloc *alloc;
static AllocProgress *progress;
static const RestartPolicy never = {.mode = "fail"};
static const TaskContext now = {.now_ns = HOUR, .restart = &never, .runs_to_completion = true};

/* Does all that is due, and requires that to be `expected`: "+NAME" for a start, "-NAME" for a stop. */
static void assert_next(const char *expected)
{
    AUTO_BUF Buf done = {0};
    VEC_EACH (task, &progress->tasks)
        if (task->stage == STAGE_RUNNING && task_is_restarting(task))
            task_on_withdrawn(task, &now, 0);
    for (size_t before = SIZE_MAX; before != done.size;) {
        before = done.size;
        VEC_EACH (task, &progress->tasks) {
            if (lifecycle_stop_cause(alloc_group(alloc), progress, task, &(const char *){NULL}) != STOP_NOT) {
                task_on_stop(task, &now, 0);
                buf_printf(&done, " -%s", task->name);
            } else if (lifecycle_may_end_for_restart(alloc_group(alloc), progress, task)) {
                task_on_due_to_end(task, &now);
                buf_printf(&done, " -%s", task->name);
            } else if (task->stage == STAGE_WAITING && lifecycle_may_start(alloc_group(alloc), progress, task)) {
                task_on_due_to_start(task, id_new());
                task_on_started(task, &now);
                buf_printf(&done, " +%s", task->name);
            }
        }
    }
    assert_string_equal(buf_text(&done) + (done.size > 0), expected);
    progress->status = (uint8_t)lifecycle_status(progress);
}

static void exits(const char *name, int code)
{
    task_on_exit(records_find(&progress->tasks, name), &now,
                 &(OrchRunStatus){.state = ORCH_RUN_EXITED, .exit_code = code});
}

static void run_up(void)
{
    assert_next("+init +proxy");
    exits("init", 0);
    assert_next("+main +helper +announce");
    exits("announce", 0);
    assert_next("");
}

static void a_stop_takes_the_leader_first_and_sidecars_last_and_then_cleans_up(void **state)
{
    (void)state;
    run_up();
    progress->stop_ns = now.now_ns;
    assert_next("-main");
    exits("main", 130);
    assert_next("-helper");
    exits("helper", 130);
    assert_next("-proxy");
    exits("proxy", 130);
    assert_next("+clean");
    assert_int_equal(progress->status, CLIENT_RUNNING);
    exits("clean", 0);
    assert_int_equal(lifecycle_status(progress), CLIENT_COMPLETE);
}

static void the_leaders_end_is_everyones_and_a_followers_is_not(void **state)
{
    (void)state;
    run_up();
    exits("helper", 0);
    assert_next("");
    exits("main", 0);
    assert_next("-proxy");
}

static void a_failed_prestart_keeps_the_rest_from_running(void **state)
{
    (void)state;
    assert_next("+init +proxy");
    exits("init", 1);
    assert_next("-main -helper -announce -proxy");
    assert_int_equal(progress->status, CLIENT_RUNNING);
    exits("proxy", 130);
    assert_next("+clean");
    exits("clean", 0);
    assert_int_equal(lifecycle_status(progress), CLIENT_FAILED);
}

static void nothing_runs_in_an_allocation_that_is_stopped_before_it_begins(void **state)
{
    (void)state;
    progress->stop_ns = now.now_ns;
    assert_next("-main -helper -announce -clean -init -proxy");
    assert_int_equal(progress->status, CLIENT_COMPLETE);
}

static void restarting_all_tasks_goes_through_the_hooks_again(void **state)
{
    (void)state;
    run_up();
    VEC_EACH (task, &progress->tasks)
        task_on_restart(task, &now, "asked");
    assert_next("+init -main");
    exits("main", 130);
    assert_next("-helper");
    assert_true(lifecycle_is_restarting(alloc_group(alloc), progress));
    exits("helper", 130);
    assert_next("-proxy");
    exits("init", 0);
    assert_next("");
    exits("proxy", 130);
    assert_next("+proxy +main +helper +announce");
}

static void one_main_task_restarts_while_the_group_serves(void **state)
{
    (void)state;
    run_up();
    task_on_restart(records_find(&progress->tasks, "helper"), &now, "asked");
    assert_next("-helper");
    assert_false(lifecycle_is_restarting(alloc_group(alloc), progress));
}

static void a_sidecar_that_waits_to_restart_still_stops_last(void **state)
{
    (void)state;
    run_up();
    task_on_restart(records_find(&progress->tasks, "main"), &now, "asked");
    task_on_restart(records_find(&progress->tasks, "proxy"), &now, "asked");
    assert_next("-main");
    progress->stop_ns = now.now_ns;
    assert_next("-main");
    exits("main", 130);
    assert_next("-helper");
    exits("helper", 130);
    assert_next("-proxy");
}

static int set_up(void **state)
{
    (void)state;
    alloc = test_alloc(TASKS);
    progress = alloc_progress_new(alloc, 1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    record_unref(progress);
    record_unref(alloc);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stop_takes_the_leader_first_and_sidecars_last_and_then_cleans_up),
        TEST(the_leaders_end_is_everyones_and_a_followers_is_not),
        TEST(a_failed_prestart_keeps_the_rest_from_running),
        TEST(nothing_runs_in_an_allocation_that_is_stopped_before_it_begins),
        TEST(restarting_all_tasks_goes_through_the_hooks_again),
        TEST(one_main_task_restarts_while_the_group_serves),
        TEST(a_sidecar_that_waits_to_restart_still_stops_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
