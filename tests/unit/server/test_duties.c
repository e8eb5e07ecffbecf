/* The leader's deciders: heartbeats, periodic launches and garbage; and the snapshot. */
#include "server/heartbeats.h"
#include "state/snapshot.h"
#include "support/cluster.h"

static const ServerConfig config = {.min_heartbeat_ttl_ns = 10 * SECOND,
                                    .heartbeat_grace_ns = 10 * SECOND,
                                    .failover_heartbeat_ttl_ns = 5 * MINUTE,
                                    .max_heartbeats_per_second = 50};

/* How many nodes are declared down in that time, and the most in one command. */
static size_t silent_after(Heartbeats *heartbeats, int64_t time_ns, size_t *most)
{
    size_t count = 0;
    for (; time_ns > 0; time_ns -= HEARTBEAT_TICK) {
        AUTO_RECORD UpdateNodes *down = heartbeats_tick(heartbeats, HEARTBEAT_TICK, false);
        count += down ? down->node_ids.count : 0;
        *most = MAX(*most, down ? down->node_ids.count : 0);
    }
    return count;
}

static void a_silent_node_goes_down_but_not_for_the_leaders_own_pause_or_backlog(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 1000));
    Heartbeats *heartbeats = heartbeats_new(world->state, &config);
    size_t most = 0;
    assert_int_equal(silent_after(heartbeats, 4 * MINUTE, &most), 0);
    assert_true(heartbeats_hear(heartbeats, world->state->node_slots.items[0]->id));
    assert_null(heartbeats_tick(heartbeats, HOUR, false));
    for (int64_t behind_ns = 0; behind_ns < MINUTE; behind_ns += HEARTBEAT_TICK)
        assert_null(heartbeats_tick(heartbeats, HEARTBEAT_TICK, true));
    assert_int_equal(silent_after(heartbeats, 13 * SECOND, &most), 0);
    assert_int_equal(silent_after(heartbeats, 2 * SECOND, &most), 1);
    assert_false(heartbeats_hear(heartbeats, world->state->node_slots.items[0]->id));
    heartbeats_free(heartbeats);
}

static void a_fleet_that_vanishes_goes_down_in_bounded_commands(void **state)
{
    (void)state;
    for (int number = 0; number < 3000; number++)
        world_add_node(world, world_node(number, 1000, 1000));
    Heartbeats *heartbeats = heartbeats_new(world->state, &config);
    assert_int_equal(heartbeats_interval_ns(heartbeats), MINUTE);
    world_set_nodes(world, world->state->node_slots.items[0]->id, NODES_PURGED);
    size_t most = 0;
    assert_int_equal(silent_after(heartbeats, 6 * MINUTE, &most), 2999);
    assert_in_range(most, 1, COMMAND_ROWS);
    heartbeats_free(heartbeats);
}

static void prohibit_overlap_holds_across_a_change_of_leader(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(world_job("tick", "batch", 1, 10, 16, ",'Periodic':{'Spec':'* * * * *','ProhibitOverlap':true}", "", ""));
    world->now_ns += MINUTE;
    AUTO_RECORD LaunchChild *old_leaders = periodics_launch(world->periodics, world->now_ns);
    world_new_leader(world);
    world_settle(world);
    assert_int_equal(world_do(world, old_leaders)->refusal->code, ERROR_CONFLICT);
    for (int minute = 0; minute < 5; minute++) {
        world_new_leader(world);
        world_wait(world, MINUTE);
    }
    assert_int_equal(world->state->tables[TABLE_ALLOCS].count, 1);
    world_report(world, tree_first(&world->state->tables[TABLE_ALLOCS]), CLIENT_COMPLETE);
    world_wait(world, MINUTE);
    assert_int_equal(world->state->tables[TABLE_ALLOCS].count, 2);
}

static void a_new_leader_reads_many_periodic_jobs_in_slices_and_misses_no_change(void **state)
{
    (void)state;
    const char *daily = ",'Periodic':{'Spec':'@daily'}";
    for (int number = 1000; number < 2000; number++) {
        AUTO_FREE char *id = xasprintf("p%d", number);
        world_register(world, world_job(id, "batch", 1, 10, 16, daily, "", ""));
    }
    world_new_leader(world);
    world_stop(world, DEFAULT_NAMESPACE, "p1999", false);
    world_register(world, world_job("a-new-one", "batch", 1, 10, 16, daily, "", ""));
    world_register(world, world_job("z-new-one", "batch", 1, 10, 16, daily, "", ""));
    int slices = 0, launches = 0;
    for (; periodics_next_time(world->periodics) == 0; slices++)
        assert_null(periodics_launch(world->periodics, world->now_ns + 24 * HOUR));
    assert_in_range(slices, 4, 10);
    for (LaunchChild *launch; (launch = periodics_launch(world->periodics, world->now_ns + 24 * HOUR)); launches++)
        record_unref(launch);
    assert_int_equal(launches, 1001);
    world_settle(world);
}

static void missed_launches_are_made_up_for_once(void **state)
{
    (void)state;
    run(world_job("tick", "batch", 1, 10, 16, ",'Periodic':{'Spec':'* * * * *'}", "", ""));
    world->now_ns += 24 * HOUR;
    world_new_leader(world);
    world_settle(world);
    assert_int_equal(job_named("tick")->children[JOB_PENDING], 1);
}

static void a_time_that_daylight_saving_skips_launches_nothing(void **state)
{
    (void)state;
    assert_null(time_parse("2027-03-13T12:00:00Z", &world->now_ns));
    run(world_job("nightly", "batch", 1, 10, 16, ",'Periodic':{'Spec':'30 2 * * *','TimeZone':'America/New_York'}", "",
                  ""));
    world_wait(world, 24 * HOUR);
    assert_int_equal(job_named("nightly")->children[JOB_PENDING], 0);
    world_wait(world, 24 * HOUR);
    assert_int_equal(job_named("nightly")->children[JOB_PENDING], 1);
}

static void garbage_goes_only_when_it_is_old_and_then_all_of_it_goes(void **state)
{
    (void)state;
    add_node(world_node(1, 1000000, 1000000));
    run(world_job("done", "batch", 2500, 1, 10, "", ",'EphemeralDisk':{'SizeMB':110}", ""));
    run(world_job("idle", "service", 0, 1, 10, "", "", ""));
    for (size_t at = 0; at < 2500; at++)
        world_report(world, job_named("done")->allocs.items[at], CLIENT_COMPLETE);
    world_set_nodes(world, world->state->node_slots.items[0]->id, NODES_DOWN);
    world_wait(world, HOUR - SECOND);
    world_collect(world, false, HOUR);
    assert_true(world->state->tables[TABLE_ALLOCS].count == 2500 && world->state->tables[TABLE_NODES].count == 1);
    world_wait(world, SECOND);
    world_collect(world, false, HOUR);
    assert_true(world->state->tables[TABLE_ALLOCS].count == 0 && world->state->tables[TABLE_EVALS].count == 0);
    assert_true(world->state->node_entries.count == 0 && world->state->job_entries.count == 1 &&
                job_named("idle")->row);
}

static void a_snapshot_that_is_damaged_or_newer_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 1000));
    run(world_job("web", "service", 2, 10, 16, "", "", ""));
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    for (size_t size = 0; size < bytes.size; size++) {
        AUTO_ERROR Error *cut = state_restore(world->state, bytes.data, size);
        assert_non_null(cut);
    }
    Alloc *const *allocs = job_named("web")->allocs.items;
    memcpy(memmem(bytes.data, bytes.size, &allocs[0]->id, sizeof(Id)), &allocs[1]->id, sizeof(Id));
    AUTO_ERROR Error *twice = state_restore(world->state, bytes.data, bytes.size);
    assert_non_null(strstr(twice->message, "twice"));
    /* After the map's own byte comes field 1, the format, and then the number of the next field. */
    bytes.data[3] = 99;
    AUTO_ERROR Error *unknown = state_restore(world->state, bytes.data, bytes.size);
    assert_non_null(strstr(unknown->message, "a Header has field 99"));
    bytes.data[2] = SNAPSHOT_FORMAT + 1;
    AUTO_ERROR Error *newer = state_restore(world->state, bytes.data, bytes.size);
    assert_non_null(strstr(newer->message, "its format is 2"));
    assert_int_equal(job_named("web")->live, 2);
}

static void a_command_from_a_newer_release_stops_the_server(void **state)
{
    (void)state;
    AUTO_OUTCOME Outcome outcome = {0};
    int64_t index = world->state->index;
    AUTO_ERROR Error *error = state_apply(world->state, index + 1, "\x81\x63\x80", 3, &outcome);
    assert_int_equal(error->code, ERROR_UNSUPPORTED);
    assert_int_equal(world->state->index, index);
}

static void collect_twice(int64_t most_failures)
{
    const ServerConfig keeping = {.failed_gc_threshold_ns = 72 * HOUR, .failed_gc_max_allocs = most_failures};
    for (int64_t passes = 0, index = 0; passes < 2; passes++) {
        CLEANUP(gc_pass_free) GcPass pass = {&keeping, world->now_ns, .kept_failures_index = index};
        while (!pass.done) {
            AUTO_RECORD Collect *command = gc_pass_next(&pass, world->state);
            if (command)
                world_must(world, command);
        }
        index = gc_pass_kept_failures_index(&pass);
    }
}

static void the_newest_failures_are_kept_for_three_days_with_their_jobs(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    const char *const names[] = {"oldest", "older", "newest", "fine"};
    for (size_t at = 0; at < COUNT_OF(names); at++) {
        run(world_job(names[at], "batch", 1, 10, 16, "", ",'ReschedulePolicy':{'Attempts':0}", ""));
        end_one(names[at], text_equal(names[at], "fine") ? CLIENT_COMPLETE : CLIENT_FAILED);
    }
    world->now_ns += 71 * HOUR;
    collect_twice(3);
    assert_int_equal(world->state->tables[TABLE_JOBS].count, 3);
    collect_twice(2);
    assert_int_equal(world->state->tables[TABLE_JOBS].count, 2);
    assert_true(job_named("older")->allocs.count && job_named("newest")->evals.count);
    world->now_ns += HOUR;
    collect_twice(2);
    assert_int_equal(world->state->job_entries.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_silent_node_goes_down_but_not_for_the_leaders_own_pause_or_backlog),
        cluster_test(a_fleet_that_vanishes_goes_down_in_bounded_commands),
        cluster_test(prohibit_overlap_holds_across_a_change_of_leader),
        cluster_test(a_new_leader_reads_many_periodic_jobs_in_slices_and_misses_no_change),
        cluster_test(missed_launches_are_made_up_for_once),
        cluster_test(a_time_that_daylight_saving_skips_launches_nothing),
        cluster_test(garbage_goes_only_when_it_is_old_and_then_all_of_it_goes),
        cluster_test(the_newest_failures_are_kept_for_three_days_with_their_jobs),
        cluster_test(a_snapshot_that_is_damaged_or_newer_is_refused_and_changes_nothing),
        cluster_test(a_command_from_a_newer_release_stops_the_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
