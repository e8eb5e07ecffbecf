/* Blocking calls on worker threads: order, lanes, cancelling and deadlines. */
#include <semaphore.h>

#include "base/text.h"
#include "base/units.h"
#include "plugin/workers.h"
#include "support/loop.h"

typedef struct {
    Work work;
    atomic_bool begun;
    bool done;
    Error *error;
    char *progress;
} Errand;

static Workers *workers;
static sem_t gate;
static const char *overdue;

static Errand *errand_of(Work *work)
{
    return CONTAINER_OF(work, Errand, work);
}

static Error *pass(Work *work)
{
    errand_of(work)->begun = true;
    return NULL;
}

/* Ignores cancellation, as a faulty plugin would. */
static Error *wait_at_gate(Work *work)
{
    errand_of(work)->begun = true;
    sem_wait(&gate);
    return NULL;
}

static Error *wait_for_cancel(Work *work)
{
    work->call.table.progress(&work->call.table, "waiting");
    return call_wait(&work->call.table, -1, 0);
}

static void on_done(Work *work, Error *error)
{
    errand_of(work)->done = true;
    errand_of(work)->error = error;
}

static void on_progress(Work *work, const char *message)
{
    text_set(&errand_of(work)->progress, message);
}

static void on_overdue(void *context, const Deadline *deadline)
{
    (void)context;
    overdue = deadline ? deadline->name : NULL;
}

static const WorkKind slow_start = {"start", LANE_START, 0, wait_at_gate, on_done, NULL};
static const WorkKind stop = {"stop", LANE_STOP, 0, pass, on_done, NULL};
static const WorkKind patient = {"pull", LANE_START, 0, wait_for_cancel, on_done, on_progress};
static const WorkKind hanging = {"probe", LANE_QUICK, MILLISECOND, wait_at_gate, on_done, NULL};

static void slow_starts_hold_up_only_calls_about_their_own_run(void **state)
{
    (void)state;
    Errand starts[40] = {0}, same = {0}, other = {0};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        workers_submit(workers, &starts[i].work, &slow_start, i == 0 ? "run" : NULL);
    RUN_UNTIL(starts[0].begun);
    workers_submit(workers, &same.work, &stop, "run");
    workers_submit(workers, &other.work, &stop, "another");
    RUN_UNTIL(other.done);
    assert_false(same.begun);

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        sem_post(&gate);
    RUN_UNTIL(same.done);
    assert_true(starts[0].done);
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        RUN_UNTIL(starts[i].done);
}

static void cancelling_ends_work_whether_or_not_it_has_begun(void **state)
{
    (void)state;
    Errand running = {0}, queued = {0};
    workers_submit(workers, &running.work, &patient, "run");
    RUN_UNTIL(running.progress);
    assert_string_equal(running.progress, "waiting");
    workers_submit(workers, &queued.work, &stop, "run");
    work_cancel(&queued.work);
    work_cancel(&running.work);
    RUN_UNTIL(running.done && queued.done);
    assert_false(queued.begun);
    assert_fails_with(queued.error, "stop was cancelled");
    assert_fails_with(running.error, "cancelled");
    free(running.progress);
}

static void an_overrun_is_reported_until_the_call_returns(void **state)
{
    (void)state;
    Errand errand = {0};
    workers_submit(workers, &errand.work, &hanging, NULL);
    RUN_UNTIL(overdue == hanging.name);
    assert_true(errand.work.call.cancelled);
    sem_post(&gate);
    RUN_UNTIL(errand.done);
    assert_null(overdue);
}

static void stopping_ends_what_is_in_flight(void **state)
{
    (void)state;
    Errand errand = {0};
    workers_submit(workers, &errand.work, &patient, NULL);
    assert_true(workers_stop(TAKE(workers)));
    assert_true(errand.done);
    assert_fails_with(errand.error, "cancelled");
    free(errand.progress);
}

static int set_up(void **state)
{
    (void)state;
    workers = workers_new(uv_default_loop(), on_overdue, NULL);
    return sem_init(&gate, 0, 0);
}

static int tear_down(void **state)
{
    (void)state;
    assert_true(workers_stop(workers));
    loop_drain();
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(slow_starts_hold_up_only_calls_about_their_own_run),
        TEST(cancelling_ends_work_whether_or_not_it_has_begun),
        TEST(an_overrun_is_reported_until_the_call_returns),
        TEST(stopping_ends_what_is_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
