/* Runs with a plot: a large job in a stream of small ones, and many batch jobs contending for a cluster that is empty
 * at first. Also the replay of a log. */
#include "sim/sim.h"
#include "state/snapshot.h"

static void replay_onto(State *state, const World *world)
{
    VEC_EACH (entry, &world->log) {
        AUTO_OUTCOME Outcome outcome = {0};
        AUTO_ERROR Error *error = entry.index > state->index
                                      ? state_apply(state, entry.index, entry.bytes.data, entry.bytes.size, &outcome)
                                      : NULL;
        if (error)
            sim_fail("%s", error->message);
    }
    AUTO_BUF Buf expected = world_snapshot(world->state);
    AUTO_BUF Buf actual = world_snapshot(state);
    if (actual.size != expected.size || memcmp(actual.data, expected.data, actual.size) != 0)
        sim_fail("replaying the log gives other rows");
    TREE_EACH (JobEntry, entry, &world->state->job_entries) {
        const JobEntry *twin = state_job_entry(state, entry->namespace_name, entry->id);
        size_t groups = entry->row ? job_entry_job(entry)->groups.count : 0;
        if (entry->row &&
            (twin->status != entry->status || memcmp(twin->tallies, entry->tallies, groups * sizeof(GroupTally)) != 0))
            sim_fail("replaying the log gives job %s another status or summary", entry->id);
        if (twin && memcmp(&twin->use, &entry->use, offsetof(QuotaUse, devices)) != 0)
            sim_fail("replaying the log charges job %s another amount", entry->id);
    }
    state_free(state);
}

void check_replay(const World *world, const Buf *snapshot)
{
    replay_onto(state_new(), world);
    State *restored = state_new();
    AUTO_ERROR Error *error = state_restore(restored, snapshot->data, snapshot->size);
    if (error)
        sim_fail("%s", error->message);
    replay_onto(restored, world);
}

/* Completes each batch task that has run for its time: `shortest_ns` and up to `more_ns` more, which its id decides. */
static void finish_due_tasks(World *world, int64_t shortest_ns, int64_t more_ns)
{
    AUTO_RECORDS Allocs due = {0};
    TREE_EACH (Alloc, alloc, &world->state->tables[TABLE_ALLOCS])
        if (naive_is_live(alloc) && world->now_ns - alloc->create_time_ns >=
                                        shortest_ns + (int64_t)(id_sort_key(alloc->id) % (uint64_t)more_ns))
            vec_push(&due, record_ref(alloc));
    VEC_EACH (alloc, &due)
        world_report(world, alloc, CLIENT_COMPLETE);
}

void run_stream(uint64_t seed)
{
    World *world = world_new(seed, seed % 3 ? NULL : "{}");
    Checker *checker = checker_new(world);
    /* The large job needs a whole node, or else the whole quota. */
    bool by_quota = random_below(&world->random, 2);
    int nodes = 1 + (int)random_below(&world->random, 3);
    int64_t longest_ns = (2 + random_below(&world->random, 12)) * MINUTE;
    /* Or it is a gang that needs all of the nodes. */
    bool is_gang = random_below(&world->random, 2), has_limits = random_below(&world->random, 2);
    int64_t members = !is_gang ? 1 : by_quota ? 2 : 2 * nodes;
    for (int number = 0; number < nodes; number++)
        world_add_node(world, world_node(number, by_quota ? 8000 : 4000, 8192));
    world_set_quota(world, "default", by_quota ? "{'CPU':4000}" : "{}");
    world_register(world, world_job("small", "batch", 1, 1000, 64, ",'ParameterizedJob':{}",
                                    has_limits ? ",'MaxRunDuration':'15m'" : "", ""));

    const JobEntry *small = state_job_entry(world->state, "default", "small"), *large = NULL;
    for (int64_t began_ns = world->now_ns; !large || !large->allocs.count; world_wait(world, 30 * SECOND)) {
        if (world->now_ns - began_ns > 10 * MINUTE + 6 * longest_ns + 10 * MINUTE)
            sim_fail("a large job starves in a stream of small ones");
        if (!large && world->now_ns - began_ns >= 10 * MINUTE) {
            world_register(world, world_job("large", "batch", members, is_gang ? 2000 : 4000, 64, "",
                                            is_gang ? ",'Gang':true" : "", ""));
            large = state_job_entry(world->state, "default", "large");
        }
        /* Room comes free one task at a time, and there is always a small job to take it. */
        AUTO_RECORDS Allocs due = {0};
        TREE_EACH (Alloc, alloc, &world->state->tables[TABLE_ALLOCS])
            if (naive_is_live(alloc) &&
                world->now_ns - alloc->create_time_ns >= (int64_t)(id_sort_key(alloc->id) % (uint64_t)longest_ns))
                vec_push(&due, record_ref(alloc));
        for (size_t at = 0; at <= due.count && !(large && large->allocs.count); at++) {
            while (small->children[JOB_PENDING] < 2) {
                world_dispatch(world, "default", "small");
                world_settle(world);
            }
            if (at < due.count)
                world_report(world, due.items[at], CLIENT_COMPLETE);
            world_settle(world);
        }
        checker_at_rest(checker);
        world_collect(world, true, 0);
    }
    if (world_faults(world))
        sim_fail("the audit repaired something, or a node rejected a placement");
    checker_free(checker);
    world_free(world);
}

/* Five jobs of 100 tasks at 2,500 MHz arrive before any of ten 16-core nodes has joined. */
void run_contention(uint64_t seed)
{
    enum {
        JOBS = 5,
        COUNT = 100,
        NODES = 10
    };
    World *world = world_new(seed, NULL);
    Checker *checker = checker_new(world);
    for (int number = 0; number < JOBS; number++) {
        AUTO_FREE char *id = xasprintf("test-%d", number);
        world_register(world, world_job(id, "batch", COUNT, 2500, 512, "", "", ""));
    }
    AUTO_BUF Buf earlier = world_snapshot(world->state);
    world_wait(world, HOUR);
    world_collect(world, true, 0);
    if (world->state->jobs_by_status[JOB_PENDING] != JOBS)
        sim_fail("jobs that arrive before any node do not wait");

    for (int turn = 0; world->state->jobs_by_status[JOB_DEAD] < JOBS; turn++) {
        if (turn > 1000)
            sim_fail("the jobs do not finish");
        if (turn < NODES)
            world_add_node(world, world_node(turn, 16 * 2500, 65536));
        /* Most plans meet some mishap. None may count against a job. */
        for (int64_t mishaps = random_below(&world->random, 8); mishaps > 0; mishaps--) {
            if (broker_next_plan(world->broker, world->now_ns))
                broker_plan_done(world->broker, NULL, world->now_ns);
            if (random_below(&world->random, 6) == 0)
                world_new_leader(world);
        }
        world_wait(world, 20 * SECOND);
        checker_at_rest(checker);
        finish_due_tasks(world, 30 * SECOND, 60 * SECOND);
        if (world->state->jobs_by_status[JOB_DEAD] == 0)
            world_collect(world, false, 0);
    }
    TREE_EACH (JobEntry, entry, &world->state->job_entries)
        if (entry->tallies[0].by_status[CLIENT_COMPLETE] != COUNT)
            sim_fail("job %s ran %lld tasks", entry->id, (long long)entry->tallies[0].by_status[CLIENT_COMPLETE]);
    if (world_faults(world))
        sim_fail("the audit repaired something, or a node rejected a placement");
    check_replay(world, &earlier);
    checker_free(checker);
    world_free(world);
}
