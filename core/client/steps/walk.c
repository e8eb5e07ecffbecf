/* Takes one runner through a table of steps, and back. */
#include "client/steps/walk.h"

#include "base/data/memory.h"

/* A bit for each row of a table. */
typedef uint32_t RowSet;

typedef struct {
    size_t row;
    const StepJob *job;
    void *data;
} TripJob;

/* One trip to a worker, with the jobs of neighbouring steps. All but the last of them are quick. */
typedef struct {
    Work work;
    WorkKind kind;
    StepWalk *walk;
    StepsProgressed *progressed;
    RowSet *done; /* where success is noted; NULL for a release */
    RowSet rows;  /* that are done if all goes well, those with no job included */
    VEC(TripJob) jobs;
    size_t succeeded; /* how many of the jobs */
} Trip;

struct StepWalk {
    const RunnerStep *const *steps;
    size_t count;
    void *runner;
    Workers *workers;
    const bool *halted;
    Trip *trip;
    RowSet prepared, adopted;
    size_t unreleased; /* the rows from here on have been released */
    void *states[];
};

static RowSet row_bit(size_t row)
{
    return (RowSet)1 << row;
}

StepWalk *step_walk_new(const RunnerStep *const *steps, void *runner, Workers *workers, const bool *halted)
{
    size_t count = 0;
    for (; steps[count]; count++)
        assert(count == 0 || steps[count]->release_time <= steps[count - 1]->release_time);
    assert(count <= 8 * sizeof(RowSet));
    StepWalk *walk = xcalloc(1, sizeof *walk + count * sizeof *walk->states);
    *walk = (StepWalk){steps, count, runner, workers, halted, .unreleased = count};
    return walk;
}

void step_walk_free(StepWalk *walk)
{
    for (size_t row = walk->count; row-- > 0;)
        if (walk->steps[row]->free)
            walk->steps[row]->free(walk->runner);
    free(walk); /* A trip that is left belongs to a thread that is stuck, and never ends. */
}

void **step_walk_state(StepWalk *walk, const RunnerStep *step)
{
    size_t row = 0;
    while (row < walk->count && walk->steps[row] != step)
        row++;
    assert(row < walk->count);
    return &walk->states[row];
}

static Error *run_trip(Work *work)
{
    Trip *trip = CONTAINER_OF(work, Trip, work);
    VEC_EACH (each, &trip->jobs) {
        if (work->call.cancelled)
            return error_new(ERROR_CANCELED, "%s was cancelled", each.job->name);
        TRY(each.job->run(each.data, &work->call));
        trip->succeeded++;
    }
    return NULL;
}

static void take_outcome(const Trip *trip, const Error *error)
{
    StepWalk *walk = trip->walk;
    const TripJob *failed = error ? &trip->jobs.items[trip->succeeded] : NULL;
    if (trip->done)
        *trip->done |= failed ? trip->rows & (row_bit(failed->row) - 1) : trip->rows;
    VEC_EACH (each, &trip->jobs)
        if (each.job->finish && each_at <= trip->succeeded)
            each.job->finish(each.data, walk->runner, each_at == trip->succeeded ? error : NULL);
    trip->progressed(walk->runner, failed ? walk->steps[failed->row] : NULL, error);
}

static void on_trip_ended(Work *work, Error *result)
{
    AUTO_FREE Trip *trip = CONTAINER_OF(work, Trip, work);
    AUTO_ERROR Error *error = result;
    trip->walk->trip = NULL;
    if (!*trip->walk->halted)
        take_outcome(trip, error);
    VEC_EACH (each, &trip->jobs)
        each.job->free(each.data);
    vec_free(&trip->jobs);
}

static void submit(StepWalk *walk, const Trip *planned)
{
    const StepJob *slowest = vec_last(&planned->jobs).job;
    Trip *trip = walk->trip = xmemdup(planned, sizeof *planned);
    trip->walk = walk;
    trip->kind = (WorkKind){slowest->name, slowest->work_class, slowest->deadline_ns, run_trip, on_trip_ended, NULL};
    workers_submit(walk->workers, &trip->work, &trip->kind, NULL);
}

static bool can_join(const Trip *trip, const RunnerStep *step)
{
    return trip->jobs.count == 0 || (step->shares_worker && vec_last(&trip->jobs).job->work_class == WORK_QUICK);
}

static bool walk_down(StepWalk *walk, bool is_adopting, StepsProgressed *progressed)
{
    if (walk->trip)
        return false;
    walk->unreleased = walk->count;
    Trip trip = {.progressed = progressed, .done = is_adopting ? &walk->adopted : &walk->prepared};
    StepResult result = {0};
    size_t row = 0;
    for (; row < walk->count; row++) {
        const RunnerStep *step = walk->steps[row];
        if (!step->prepare || (*trip.done & row_bit(row)) || (is_adopting && !step->is_needed_to_adopt))
            continue;
        if (!can_join(&trip, step))
            break;
        result = step->prepare(walk->runner);
        if (result.waits || result.error)
            break;
        if (result.job)
            vec_push(&trip.jobs, (TripJob){row, result.job, result.data});
        if (!step->is_rechecked)
            trip.rows |= row_bit(row);
    }
    AUTO_ERROR Error *error = result.error;
    if (trip.jobs.count > 0) { /* The jobs above come first. A step that has failed is asked again after them. */
        submit(walk, &trip);
        return false;
    }
    *trip.done |= trip.rows;
    if (error)
        progressed(walk->runner, walk->steps[row], error);
    return row == walk->count;
}

bool step_walk_prepare(StepWalk *walk, StepsProgressed *progressed)
{
    return walk_down(walk, false, progressed);
}

bool step_walk_adopt(StepWalk *walk, StepsProgressed *progressed)
{
    return walk_down(walk, true, progressed);
}

bool step_walk_release(StepWalk *walk, ReleaseTime time, StepsProgressed *progressed)
{
    while (!walk->trip && walk->unreleased > 0 && walk->steps[walk->unreleased - 1]->release_time <= time) {
        size_t row = walk->unreleased - 1;
        const RunnerStep *step = walk->steps[row];
        StepResult result = step->release ? step->release(walk->runner) : (StepResult){0};
        AUTO_ERROR Error *error = result.error;
        if (step->release) {
            walk->prepared &= ~row_bit(row);
            walk->adopted &= ~row_bit(row);
        }
        if (result.waits)
            return false;
        walk->unreleased = row;
        if (result.job) {
            Trip trip = {.progressed = progressed};
            vec_push(&trip.jobs, (TripJob){row, result.job, result.data});
            submit(walk, &trip);
        } else if (error) {
            progressed(walk->runner, step, error);
        }
    }
    return !walk->trip;
}

bool step_walk_is_released(const StepWalk *walk)
{
    return walk->unreleased == 0 && !walk->trip;
}

bool step_walk_is_busy(const StepWalk *walk)
{
    return walk->trip != NULL;
}

void step_walk_cancel(StepWalk *walk)
{
    if (walk->trip && walk->trip->done)
        work_cancel(&walk->trip->work);
}

bool step_walk_delays_start(StepWalk *walk, TaskProgress *task)
{
    for (const RunnerStep *const *step = walk->steps; *step; step++)
        if ((*step)->delays_start && (*step)->delays_start(walk->runner, task))
            return true;
    return false;
}

void step_walk_note_intent(StepWalk *walk)
{
    for (const RunnerStep *const *step = walk->steps; *step; step++)
        if ((*step)->note_intent)
            (*step)->note_intent(walk->runner);
}

void step_walk_advance(StepWalk *walk)
{
    for (const RunnerStep *const *step = walk->steps; *step; step++)
        if ((*step)->advance)
            (*step)->advance(walk->runner);
}
