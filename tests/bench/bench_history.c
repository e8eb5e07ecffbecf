/* A million dispatches, each of which runs and is collected: memory must stay flat once the history is full. */
#include <malloc.h>
#include <stdio.h>

#include "base/os/clock.h"
#include "sim/world.h"
#include "state/history.h"

enum {
    DISPATCHES = 1000000,
    AT_ONCE = 1000,
    STEP = 2 * HISTORY_ROWS,
    MOST_GROWTH_PERCENT = 2,
};

static double heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

static void run_some(World *world)
{
    for (int number = 0; number < AT_ONCE; number++)
        world_dispatch(world, "default", "align-samples");
    world_wait(world, SECOND);
    VEC_EACH (node, &world->state->node_slots)
        for (size_t at = 0; at < node->allocs.count; at++)
            world_report(world, node->allocs.items[at], at % 50 ? CLIENT_COMPLETE : CLIENT_FAILED);
    world_settle(world);
    world_collect(world, true, 0);
    assert(world->state->tables[TABLE_JOBS].count == 1);
}

/* The costliest command: each end is spread over all the days that are kept. */
static void lose_old_services(int jobs)
{
    World *world = world_new(1, NULL);
    Node *node = world_node(1, 100000, 65536);
    Id node_id = node->id;
    world_add_node(world, node);
    for (int number = 0; number < jobs; number++) {
        AUTO_FREE char *id = xasprintf("web-%d", number);
        world_register(world, world_job(id, "service", AT_ONCE / jobs, 10, 16, "", ",'Update':{'MaxParallel':0}", ""));
    }
    world_settle(world);
    const Allocs *allocs = &state_node_entry(world->state, node_id)->allocs;
    for (size_t at = 0; at < allocs->count; at++)
        world_report(world, allocs->items[at], CLIENT_RUNNING);
    world->now_ns += USAGE_DAYS * DAY;
    world_set_nodes(world, node_id, NODES_DOWN);
    int64_t longest_ns = 0;
    while (broker_next_time(world->broker) <= world->now_ns) {
        const Plan *plan = broker_next_plan(world->broker, world->now_ns);
        int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        if (plan)
            broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
        longest_ns = MAX(longest_ns, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
    }
    printf("1,000 allocations of %4d jobs are lost after 100 days: the longest command takes %.1f ms\n", jobs,
           (double)longest_ns / 1e6);
    world_free(world);
}

int main(void)
{
    lose_old_services(1);
    lose_old_services(AT_ONCE);
    World *world = world_new(1, NULL);
    world->keeps_log = false;
    for (int number = 0; number < 10; number++)
        world_add_node(world, world_node(number, 10000, 65536));
    world_register(world, world_job("align-samples", "batch", 1, 100, 512, ",'ParameterizedJob':{}",
                                    ",'ReschedulePolicy':{'Attempts':0,'Unlimited':false}", ""));
    run_some(world);
    double first = heap_bytes(), full = 0;
    int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int done = 2 * AT_ONCE; done <= DISPATCHES; done += AT_ONCE) {
        run_some(world);
        full = done == STEP ? heap_bytes() : full;
        if (done % STEP == 0)
            printf("%9d dispatches: %5.1f MB of heap\n", done, heap_bytes() / 1e6);
    }
    double cpu_ns = (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns), growth = heap_bytes() / full - 1;
    AUTO_BUF Buf snapshot = world_snapshot(world->state);
    printf("a row of the history: %.0f bytes in memory, %.0f in a snapshot; a dispatch: %.0f us of CPU in all\n",
           (full - first) / (HISTORY_ROWS - AT_ONCE), (double)snapshot.size / HISTORY_ROWS, cpu_ns / DISPATCHES / 1e3);
    printf("growth once it is full: %.1f%% (goal: at most %d%%)\n", growth * 100, MOST_GROWTH_PERCENT);
    world_free(world);
    return growth * 100 > MOST_GROWTH_PERCENT;
}
