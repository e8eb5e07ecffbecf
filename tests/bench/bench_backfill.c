/* Replays one seeded trace of gangs and small jobs, with backfill and without, on the real scheduler with a simulated
 * clock. Backfill needs time limits, so the second run is the same jobs with none. */
#include <inttypes.h>
#include <stdio.h>

#include "sim/world.h"

enum {
    NODES = 64,
    CORES = 16,
    CORE_MHZ = 1000,
    JOBS = 20000,
    LEAST_USE_PERCENT = 90
};
/* What the trace asks for, as a part of what the cluster has. */
#define LOAD 0.95

typedef struct {
    int64_t members, cores; /* a gang's members each take a whole node */
    int64_t arrives_ns, runs_ns, limit_ns;
    int64_t started_ns; /* or NEVER */
} Traced;

static int64_t between(Random *random, int64_t low, int64_t high)
{
    return low + random_below(random, high - low + 1);
}

/* One job in fifty is a gang of 2 to 32 nodes, and they are about half of the work. Users ask for up to twice the time
 * that they need. */
static void make_trace(Traced *trace, uint64_t seed)
{
    Random random = {seed};
    double work = 0;
    for (Traced *job = trace; job < trace + JOBS; job++) {
        bool is_gang = between(&random, 1, 50) == 1;
        *job = (Traced){is_gang ? 1 << between(&random, 1, 5) : 1, is_gang ? CORES : 1 << between(&random, 0, 3),
                        .runs_ns = (is_gang ? between(&random, 10, 40) : between(&random, 1, 45)) * MINUTE,
                        .started_ns = NEVER};
        job->limit_ns = job->runs_ns / 100 * between(&random, 105, 200);
        work += (double)(job->members * job->cores) * (double)job->runs_ns;
    }
    int64_t gap_ns = (int64_t)(work / (NODES * CORES * LOAD) / JOBS);
    for (size_t at = 1; at < JOBS; at++)
        trace[at].arrives_ns = trace[at - 1].arrives_ns + between(&random, 0, 2 * gap_ns / SECOND) * SECOND;
}

static const JobEntry *entry_of(const World *world, size_t number)
{
    AUTO_FREE char *id = xasprintf("j%zu", number);
    return state_job_entry(world->state, DEFAULT_NAMESPACE, id);
}

static void submit(World *world, const Traced *job, size_t number, bool has_limits)
{
    AUTO_FREE char *id = xasprintf("j%zu", number);
    Job *made = world_job(id, "batch", job->members, job->cores * CORE_MHZ, job->cores * 1024, "", "", "");
    made->groups.items[0]->gang = job->members > 1;
    made->groups.items[0]->max_run_duration_ns = has_limits ? job->limit_ns : 0;
    world_register(world, made);
}

static void report(World *world, size_t number, ClientStatus status)
{
    const JobEntry *entry = entry_of(world, number);
    for (size_t at = 0; at < entry->allocs.count; at++)
        world_report(world, entry->allocs.items[at], status);
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void print_waits(const Traced *trace, const char *name, bool of_gangs)
{
    AUTO_VEC Ints waits = {0};
    for (const Traced *job = trace; job < trace + JOBS; job++)
        if ((job->members > 1) == of_gangs)
            vec_push(&waits, (job->started_ns - job->arrives_ns) / MINUTE);
    vec_sort(&waits, compare_times);
    printf("  %zu %s wait %" PRId64 " minutes in the median, and %" PRId64 " at the 95th percentile\n", waits.count,
           name, waits.items[waits.count / 2], waits.items[waits.count * 95 / 100]);
}

/* Returns the percentage of the cores that was in use while work waited, up to the last arrival. */
static double replay(Traced *trace, bool has_limits)
{
    World *world = world_new(1, NULL);
    world->keeps_log = false;
    for (int number = 0; number < NODES; number++)
        world_add_node(world, world_node(number, CORES * CORE_MHZ, CORES * 1024));
    int64_t began_ns = world->now_ns;
    double used = 0, offered = 0;
    AUTO_VEC Ints open = {0};
    for (size_t arrived = 0; arrived < JOBS || open.count;) {
        int64_t now_ns = world->now_ns - began_ns, busy = 0;
        for (; arrived < JOBS && trace[arrived].arrives_ns <= now_ns; arrived++) {
            submit(world, &trace[arrived], arrived, has_limits);
            vec_push(&open, (int64_t)arrived);
        }
        for (size_t at = open.count; at-- > 0;) {
            const Traced *job = &trace[open.items[at]];
            if (job->started_ns == NEVER || job->started_ns + job->runs_ns > now_ns)
                continue;
            report(world, (size_t)open.items[at], CLIENT_COMPLETE);
            open.items[at] = open.items[--open.count];
        }
        world_settle(world);
        int64_t next_ns =
            MIN(arrived < JOBS ? trace[arrived].arrives_ns : NEVER, broker_next_time(world->broker) - began_ns);
        bool waits = false;
        VEC_EACH (number, &open) {
            Traced *job = &trace[number];
            if (job->started_ns == NEVER && entry_of(world, (size_t)number)->live) {
                job->started_ns = now_ns;
                report(world, (size_t)number, CLIENT_RUNNING);
            }
            waits = waits || job->started_ns == NEVER;
            busy += job->started_ns == NEVER ? 0 : job->members * job->cores;
            next_ns = job->started_ns == NEVER ? next_ns : MIN(next_ns, job->started_ns + job->runs_ns);
        }
        if (waits && arrived < JOBS) {
            used += (double)busy * (double)(next_ns - now_ns);
            offered += NODES * CORES * (double)(next_ns - now_ns);
        }
        world->now_ns = open.count || arrived < JOBS ? began_ns + next_ns : world->now_ns;
    }
    printf("%s backfill, %.1f%% of the cores are in use while work waits, and all has ended after %.1f hours\n",
           has_limits ? "With" : "Without", 100 * used / offered, (double)(world->now_ns - began_ns) / HOUR);
    print_waits(trace, "gangs", true);
    print_waits(trace, "small jobs", false);
    world_free(world);
    return 100 * used / offered;
}

/* An argument is another seed. */
int main(int count, char **arguments)
{
    uint64_t seed = count > 1 ? strtoull(arguments[1], NULL, 10) : 1;
    AUTO_FREE Traced *trace = xcalloc(JOBS, sizeof(Traced));
    make_trace(trace, seed);
    double percent = replay(trace, true);
    make_trace(trace, seed);
    replay(trace, false);
    if (percent < LEAST_USE_PERCENT)
        printf("MISSED: with backfill, at least %d%% should be in use\n", LEAST_USE_PERCENT);
    return percent < LEAST_USE_PERCENT;
}
