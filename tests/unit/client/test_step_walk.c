/* The walk through a table of steps, with steps that only write down what is asked of them. */
#include <poll.h>

#include "base/data/text.h"
#include "client/steps/walk.h"
#include "support/loop.h"

typedef enum {
    DOES_NOTHING,
    WORKS,
    WORKS_SLOWLY,
    FAILS_ON_WORKER,
    FAILS_AT_ONCE,
    WAITS,
    BLOCKS, /* until it is cancelled */
} Behaviour;

typedef struct {
    const char *name;
    Behaviour prepare, release;
    RunnerStep step;
} Fake;

typedef struct {
    const char *name;
    char sign;
    Behaviour behaviour;
} FakeJob;

static Fake a, b, c;
static const RunnerStep *const table[] = {&a.step, &b.step, &c.step, NULL};
static Workers *workers;
static StepWalk *walk;
static bool halted;
static Call *_Atomic blocked_call;
static int live_jobs;
/* "+a" is a's preparation and "-a" its release, where they happen; "a!" its `finish`, or "a?" with an error; "|" a
 * call of `progressed`, or "|a" with a as the step that failed. A worker writes only while the loop does not. */
static Buf trace;

static Error *run_job(void *data, Call *call)
{
    const FakeJob *job = data;
    buf_printf(&trace, "%c%s ", job->sign, job->name);
    if (job->behaviour == BLOCKS) {
        blocked_call = call;
        return call_wait(&call->table, -1, POLLIN);
    }
    return job->behaviour == FAILS_ON_WORKER ? error_new(ERROR_FAILED, "it broke") : NULL;
}

static void finish_job(void *data, void *runner, const Error *error)
{
    assert_ptr_equal(runner, &trace);
    buf_printf(&trace, "%s%c ", ((const FakeJob *)data)->name, error ? '?' : '!');
}

static void free_job(void *data)
{
    live_jobs--;
    free(data);
}

static StepResult act(const Fake *fake, char sign)
{
    static const StepJob quick = {"quick", WORK_QUICK, 0, run_job, finish_job, free_job};
    static const StepJob slow = {"slow", WORK_START, 0, run_job, finish_job, free_job};
    FakeJob job = {fake->name, sign, sign == '+' ? fake->prepare : fake->release};
    if (job.behaviour == DOES_NOTHING)
        buf_printf(&trace, "%c%s ", sign, fake->name);
    if (job.behaviour == DOES_NOTHING || job.behaviour == WAITS)
        return (StepResult){.waits = job.behaviour == WAITS};
    if (job.behaviour == FAILS_AT_ONCE)
        return (StepResult){.error = error_new(ERROR_FAILED, "it broke")};
    live_jobs++;
    return (StepResult){job.behaviour == WORKS_SLOWLY ? &slow : &quick, .data = xmemdup(&job, sizeof job)};
}

#define HOOK(name, fake, sign)                                                                                         \
    static StepResult name(void *runner)                                                                               \
    {                                                                                                                  \
        assert_ptr_equal(runner, &trace);                                                                              \
        return act(&(fake), sign);                                                                                     \
    }
HOOK(prepare_a, a, '+')
HOOK(prepare_b, b, '+')
HOOK(prepare_c, c, '+')
HOOK(release_a, a, '-')
HOOK(release_b, b, '-')
HOOK(release_c, c, '-')

static void progressed(void *runner, const RunnerStep *failed, const Error *error)
{
    assert_ptr_equal(runner, &trace);
    assert_int_equal(failed != NULL, error != NULL);
    buf_printf(&trace, "|%s ", failed ? CONTAINER_OF(failed, Fake, step)->name : "");
}

static bool prepare(void)
{
    return step_walk_prepare(walk, progressed);
}

static bool release(void)
{
    return step_walk_release(walk, RELEASE_WHEN_COLLECTED, progressed);
}

/* Lets the job in flight end, and checks what has happened since the last check. */
static void assert_trace(const char *expected)
{
    RUN_UNTIL(!step_walk_is_busy(walk));
    AUTO_FREE char *found = text_trimmed(buf_text(&trace));
    buf_free(&trace);
    assert_string_equal(found, expected);
}

static void share_a_worker(void)
{
    a.prepare = b.prepare = c.prepare = WORKS;
    b.step.shares_worker = c.step.shares_worker = true;
}

static void steps_with_nothing_to_do_go_down_and_back_without_a_worker(void **state)
{
    (void)state;
    assert_true(prepare());
    assert_false(step_walk_is_released(walk));
    assert_true(release());
    assert_true(step_walk_is_released(walk));
    assert_trace("+a +b +c -c -b -a");
}

static void a_step_is_not_asked_before_the_job_above_it_has_ended(void **state)
{
    (void)state;
    a.prepare = c.release = WORKS;
    assert_false(prepare());
    assert_false(prepare());
    assert_false(release());
    assert_trace("+a a! |");
    assert_true(prepare());
    assert_trace("+b +c");
    assert_false(release());
    assert_trace("-c c! |");
    assert_true(release());
    assert_trace("-b -a");
}

static void steps_that_may_share_a_worker_make_one_trip(void **state)
{
    (void)state;
    share_a_worker();
    assert_false(prepare());
    assert_trace("+a +b +c a! b! c! |");
    assert_true(prepare());
}

static void a_slow_job_ends_its_trip(void **state)
{
    (void)state;
    share_a_worker();
    b.prepare = WORKS_SLOWLY;
    assert_false(prepare());
    assert_trace("+a +b a! b! |");
    assert_false(prepare());
    assert_trace("+c c! |");
}

static void a_failure_in_the_middle_stops_the_walk_and_the_next_begins_there(void **state)
{
    (void)state;
    share_a_worker();
    b.prepare = FAILS_ON_WORKER;
    assert_false(prepare());
    assert_trace("+a +b a! b? |b");
    b.prepare = WORKS;
    assert_false(prepare());
    assert_trace("+b +c b! c! |");
    assert_true(prepare());
}

static void a_failure_on_the_loop_is_told_after_the_jobs_above_it(void **state)
{
    (void)state;
    share_a_worker();
    b.prepare = FAILS_AT_ONCE;
    assert_false(prepare());
    assert_trace("+a a! |");
    assert_false(prepare());
    assert_trace("|b");
}

static void every_step_is_released_whatever_was_prepared_and_whatever_fails(void **state)
{
    (void)state;
    c.release = FAILS_ON_WORKER;
    b.release = FAILS_AT_ONCE;
    assert_false(release());
    assert_trace("-c c? |c");
    assert_true(release());
    assert_trace("|b -a");
}

static void a_step_that_waits_holds_up_the_rest_in_both_directions(void **state)
{
    (void)state;
    b.prepare = b.release = WAITS;
    assert_false(prepare());
    assert_false(prepare());
    assert_false(release());
    assert_false(release());
    assert_trace("+a -c");
    b.release = DOES_NOTHING;
    assert_true(release());
    assert_trace("-b -a");
}

static void walking_again_repeats_only_what_is_rechecked_or_was_released(void **state)
{
    (void)state;
    a.step.release = NULL;
    c.step.is_rechecked = true;
    assert_true(prepare() && prepare());
    assert_trace("+a +b +c +c");
    assert_true(release() && release());
    assert_trace("-c -b");
    assert_true(prepare() && release());
    assert_trace("+b +c -c -b");
}

static void a_step_is_kept_until_its_release_time(void **state)
{
    (void)state;
    a.step.release_time = RELEASE_WHEN_COLLECTED;
    b.step.release_time = RELEASE_WHEN_SETTLED;
    assert_true(step_walk_release(walk, RELEASE_WHEN_ENDED, progressed));
    assert_trace("-c");
    assert_true(step_walk_release(walk, RELEASE_WHEN_SETTLED, progressed));
    assert_trace("-b");
    assert_false(step_walk_is_released(walk));
    assert_true(release());
    assert_trace("-a");
}

static void adopting_prepares_only_what_running_tasks_need_and_a_start_prepares_all(void **state)
{
    (void)state;
    b.step.is_needed_to_adopt = true;
    assert_true(step_walk_adopt(walk, progressed) && step_walk_adopt(walk, progressed));
    assert_trace("+b");
    assert_true(prepare());
    assert_trace("+a +b +c");
}

static void cancelling_fails_the_running_step_and_begins_no_other(void **state)
{
    (void)state;
    share_a_worker();
    b.prepare = BLOCKS;
    assert_false(prepare());
    RUN_UNTIL(blocked_call);
    step_walk_cancel(walk);
    assert_trace("+a +b a! b? |b");
}

static void a_release_is_not_cancelled(void **state)
{
    (void)state;
    c.release = BLOCKS;
    assert_false(release());
    RUN_UNTIL(blocked_call);
    step_walk_cancel(walk);
    assert_false(blocked_call->cancelled);
    call_cancel(blocked_call);
    assert_trace("-c c? |c");
}

static void a_job_that_ends_as_the_client_stops_is_only_freed(void **state)
{
    (void)state;
    a.prepare = BLOCKS;
    assert_false(prepare());
    RUN_UNTIL(blocked_call);
    halted = true;
    assert_true(workers_stop(TAKE(workers)));
    assert_trace("+a");
}

static int set_up(void **state)
{
    (void)state;
    a = (Fake){"a", .step = {.prepare = prepare_a, .release = release_a}};
    b = (Fake){"b", .step = {.prepare = prepare_b, .release = release_b}};
    c = (Fake){"c", .step = {.prepare = prepare_c, .release = release_c}};
    halted = false;
    blocked_call = NULL;
    workers = workers_new(uv_default_loop(), NULL, NULL);
    walk = step_walk_new(table, &trace, workers, &halted);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    assert_true(workers_stop(workers));
    step_walk_free(walk);
    buf_free(&trace);
    loop_drain();
    assert_int_equal(live_jobs, 0);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(steps_with_nothing_to_do_go_down_and_back_without_a_worker),
        TEST(a_step_is_not_asked_before_the_job_above_it_has_ended),
        TEST(steps_that_may_share_a_worker_make_one_trip),
        TEST(a_slow_job_ends_its_trip),
        TEST(a_failure_in_the_middle_stops_the_walk_and_the_next_begins_there),
        TEST(a_failure_on_the_loop_is_told_after_the_jobs_above_it),
        TEST(every_step_is_released_whatever_was_prepared_and_whatever_fails),
        TEST(a_step_that_waits_holds_up_the_rest_in_both_directions),
        TEST(walking_again_repeats_only_what_is_rechecked_or_was_released),
        TEST(a_step_is_kept_until_its_release_time),
        TEST(adopting_prepares_only_what_running_tasks_need_and_a_start_prepares_all),
        TEST(cancelling_fails_the_running_step_and_begins_no_other),
        TEST(a_release_is_not_cancelled),
        TEST(a_job_that_ends_as_the_client_stops_is_only_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
