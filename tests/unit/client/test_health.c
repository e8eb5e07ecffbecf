/* Whether an allocation has come up well. */
#include "client/lifecycle/health.h"
#include "client/lifecycle/task_machine.h"
#include "support/loop.h"
#include "unit/client/allocation.h"

#define GROUP                                                                                                          \
    "'Update': {'MinHealthyTime': 10000000000, 'HealthyDeadline': 60000000000},"                                       \
    "'Migrate': {'MinHealthyTime': 3000000000, 'HealthCheck': 'task_states'},"                                         \
    "'Tasks': [{'Name': 'main'}, {'Name': 'init', 'Lifecycle': {'Hook': 'prestart'}},"                                 \
    "{'Name': 'announce', 'Lifecycle': {'Hook': 'poststart'}}, {'Name': 'clean', 'Lifecycle': {'Hook': 'poststop'}}]"

static Alloc *alloc;
static AllocProgress *progress;
static HealthContext context;
static RestartPolicy restart;

static TaskContext at(int second, const char *name)
{
    return (TaskContext){HOUR + second * SECOND, .restart = &restart, .runs_to_completion = !text_equal(name, "main")};
}

static void starts(int second, const char *name)
{
    TaskContext now = at(second, name);
    task_on_due_to_start(records_find(&progress->tasks, name), id_new());
    task_on_started(records_find(&progress->tasks, name), &now);
}

static void exits(int second, const char *name, int code)
{
    TaskContext now = at(second, name);
    task_on_exit(records_find(&progress->tasks, name), &now,
                 &(OrchRunStatus){.state = ORCH_RUN_EXITED, .exit_code = code});
}

/* "good", "until SECOND", or "TASK: REASON". */
static void assert_verdict(int second, const char *expected)
{
    assert_true(health_is_wanted(alloc, progress));
    context.now_ns = HOUR + second * SECOND;
    HealthVerdict verdict = health_judge(alloc, progress, &context);
    AUTO_FREE char *reason = verdict.reason;
    AUTO_FREE char *text = verdict.health == HEALTH_GOOD ? xstrdup("good")
                           : verdict.health == HEALTH_BAD
                               ? xasprintf("%s: %s", progress->tasks.items[verdict.task]->name, reason)
                               : xasprintf("until %d", (int)((verdict.next_ns - HOUR) / SECOND));
    assert_string_equal(text, expected);
}

static void come_up(void)
{
    starts(0, "init");
    exits(1, "init", 0);
    starts(2, "main");
    starts(2, "announce");
    exits(3, "announce", 0);
}

static void it_is_healthy_once_its_tasks_have_run_for_long_enough(void **state)
{
    (void)state;
    assert_verdict(0, "until 60");
    come_up();
    assert_verdict(11, "until 12");
    assert_verdict(12, "good");
}

static void a_restart_begins_the_wait_again(void **state)
{
    (void)state;
    restart.attempts = 5;
    come_up();
    exits(9, "main", 1);
    assert_verdict(13, "until 60");
    starts(55, "main");
    assert_verdict(56, "until 60");
    assert_verdict(60, "main: It has not been well for the min_healthy_time of 10s at the healthy_deadline of 1m0s");
}

static void a_failed_task_decides_it_at_once(void **state)
{
    (void)state;
    come_up();
    exits(4, "main", 1);
    assert_verdict(4, "main: The task has failed");
}

static void the_task_that_holds_up_the_others_is_blamed(void **state)
{
    (void)state;
    starts(0, "init");
    assert_verdict(60, "init: The task is not running at the healthy_deadline of 1m0s");
}

static void checks_must_pass_for_as_long_unless_only_tasks_count(void **state)
{
    (void)state;
    come_up();
    context.checks_passing_ns = HOUR + 20 * SECOND;
    assert_verdict(25, "until 30");
    context.failing_check = "ping";
    assert_verdict(40, "until 60");
    assert_verdict(60, "main: The check \"ping\" does not pass at the healthy_deadline of 1m0s");
    text_set(&alloc_group(alloc)->update->health_check, "task_states");
    assert_verdict(12, "good");
    text_set(&alloc_group(alloc)->update->health_check, "manual");
    assert_false(health_is_wanted(alloc, progress));
}

static void each_revision_is_judged_once_and_for_the_whole_time(void **state)
{
    (void)state;
    come_up();
    progress->health = HEALTH_GOOD;
    progress->health_revision = alloc->job_revision;
    assert_false(health_is_wanted(alloc, progress));
    alloc->job_revision++;
    context.began_ns = HOUR + 100 * SECOND;
    assert_verdict(100, "until 110");
    progress->stop_ns = context.now_ns;
    assert_false(health_is_wanted(alloc, progress));
}

static void outside_a_deployment_only_a_replacement_is_judged_and_by_its_migrate_block(void **state)
{
    (void)state;
    come_up();
    alloc->deployed = false;
    assert_false(health_is_wanted(alloc, progress));
    record_replace(&alloc->history, record_new(&alloc_history_type));
    alloc->history->previous = id_new();
    assert_verdict(4, "until 5");
    record_replace(&alloc_group(alloc)->migrate, NULL);
    assert_verdict(4, "until 12");
    alloc->job->kind = JOB_BATCH;
    assert_false(health_is_wanted(alloc, progress));
}

static int set_up(void **state)
{
    (void)state;
    alloc = test_alloc(GROUP);
    alloc->job->kind = JOB_SERVICE;
    alloc->deployed = true;
    progress = alloc_progress_new(alloc, HOUR);
    context = (HealthContext){.began_ns = HOUR};
    restart = (RestartPolicy){.mode = "fail", .interval_ns = HOUR};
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
        TEST(it_is_healthy_once_its_tasks_have_run_for_long_enough),
        TEST(a_restart_begins_the_wait_again),
        TEST(a_failed_task_decides_it_at_once),
        TEST(the_task_that_holds_up_the_others_is_blamed),
        TEST(checks_must_pass_for_as_long_unless_only_tasks_count),
        TEST(each_revision_is_judged_once_and_for_the_whole_time),
        TEST(outside_a_deployment_only_a_replacement_is_judged_and_by_its_migrate_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
