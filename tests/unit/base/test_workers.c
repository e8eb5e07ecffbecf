/* Blocking calls on worker threads: order, classes, cancelling and deadlines. */
#include <semaphore.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/loop/workers.h"
#include "support/loop.h"

typedef struct {
    Work work;
    atomic_bool begun;
    bool done;
    Error *error;
    char *progress;
} Job;

static Workers *workers;
static sem_t gate;
static const char *overdue;

static Job *job_of(Work *work)
{
    return CONTAINER_OF(work, Job, work);
}

static Error *pass(Work *work)
{
    job_of(work)->begun = true;
    return NULL;
}

/* Ignores cancellation, as a faulty plugin would. */
static Error *wait_at_gate(Work *work)
{
    job_of(work)->begun = true;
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
    job_of(work)->done = true;
    job_of(work)->error = error;
}

static void on_progress(Work *work, const char *message)
{
    text_set(&job_of(work)->progress, message);
}

static void on_overdue(void *context, const Deadline *deadline)
{
    (void)context;
    overdue = deadline ? deadline->name : NULL;
}

static const WorkKind slow_start = {"start", WORK_START, 0, wait_at_gate, on_done, NULL};
static const WorkKind stop = {"stop", WORK_STOP, 0, pass, on_done, NULL};
static const WorkKind patient = {"pull", WORK_START, 0, wait_for_cancel, on_done, on_progress};
static const WorkKind hanging = {"probe", WORK_QUICK, MILLISECOND, wait_at_gate, on_done, NULL};

static void slow_starts_hold_up_only_calls_about_their_own_run(void **state)
{
    (void)state;
    Job starts[40] = {0}, same = {0}, other = {0};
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
    Job running = {0}, queued = {0};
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
    Job job = {0};
    workers_submit(workers, &job.work, &hanging, NULL);
    RUN_UNTIL(overdue == hanging.name);
    assert_true(job.work.call.cancelled);
    sem_post(&gate);
    RUN_UNTIL(job.done);
    assert_null(overdue);
}

static void stopping_ends_what_is_in_flight(void **state)
{
    (void)state;
    Job job = {0};
    workers_submit(workers, &job.work, &patient, NULL);
    assert_true(workers_stop(TAKE(workers)));
    assert_true(job.done);
    assert_fails_with(job.error, "cancelled");
    free(job.progress);
}

static void closing_cancels_nothing_and_keeps_the_loop_until_the_last_is_done(void **state)
{
    (void)state;
    Job first = {0}, second = {0};
    workers_submit(workers, &first.work, &slow_start, "key");
    workers_submit(workers, &second.work, &stop, "key");
    workers_close(TAKE(workers));
    assert_false(first.done);
    sem_post(&gate);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_true(first.done && second.done && second.begun);
    assert_true(!first.error && !second.error);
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
        TEST(closing_cancels_nothing_and_keeps_the_loop_until_the_last_is_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
