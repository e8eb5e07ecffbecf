/* A wall clock that is stepped moves no deadline, and leaves nothing that holds work back. */
#include "model/record/record_json.h"
#include "server/steady_clock.h"
#include "state/acl.h"
#include "state/snapshot.h"
#include "support/cluster.h"

#define YEAR (365 * 24 * HOUR)
#define BOOT_NS (1000 * SECOND)

static void a_step_of_the_wall_clock_leaves_steady_time_alone(void **state)
{
    (void)state;
    SteadyClock clock = {0};
    int64_t start_ns = world->now_ns;
    assert_int_equal(steady_clock_read(&clock, world->state, start_ns, BOOT_NS).offset_ns, 0);
    assert_int_equal(steady_clock_read(&clock, world->state, start_ns + SECOND / 2, BOOT_NS).offset_ns, 0);
    const int64_t steps[] = {HOUR, -YEAR, 0};
    for (int64_t at = 0; at < (int64_t)COUNT_OF(steps); at++) {
        ClockReading now =
            steady_clock_read(&clock, world->state, start_ns + at * MINUTE + steps[at], BOOT_NS + at * MINUTE);
        assert_int_equal(now.offset_ns, steps[at]);
        assert_int_equal(now.steady_ns, start_ns + at * MINUTE);
    }
}

static void a_server_takes_the_leaders_time_and_never_one_before_the_logs(void **state)
{
    (void)state;
    SteadyClock follower = {0}, restarted = {0}, behind = {0};
    int64_t start_ns = world->now_ns;
    steady_clock_follow(&follower, start_ns, BOOT_NS);
    assert_int_equal(steady_clock_read(&follower, world->state, start_ns + YEAR, BOOT_NS + SECOND).steady_ns,
                     start_ns + SECOND);
    assert_int_equal(steady_clock_read(&restarted, world->state, start_ns + HOUR, BOOT_NS).steady_ns, start_ns + HOUR);
    assert_int_equal(steady_clock_read(&behind, world->state, start_ns - YEAR, BOOT_NS).steady_ns, start_ns);
}

static void a_step_before_the_clusters_version_rose_is_not_made_up_for_afterwards(void **state)
{
    (void)state;
    SteadyClock clock = {0};
    int64_t start_ns = world->now_ns;
    set_cluster_version(FIRST_CLUSTER_VERSION);
    steady_clock_follow(&clock, start_ns + HOUR, BOOT_NS);
    assert_int_equal(steady_clock_read(&clock, world->state, start_ns, BOOT_NS).steady_ns, start_ns);
    set_cluster_version(CLUSTER_VERSION);
    assert_int_equal(steady_clock_read(&clock, world->state, start_ns, BOOT_NS).steady_ns, start_ns);
}

static void launches_go_on_after_the_clock_was_ahead_and_none_is_repeated(void **state)
{
    (void)state;
    run(world_job("tick", "batch", 1, 10, 16, ",'Periodic':{'Spec':'* * * * *'}", "", ""));
    world->clock_offset_ns = YEAR;
    world_wait(world, SECOND);
    assert_int_equal(job_named("tick")->children[JOB_PENDING], 1);
    world->clock_offset_ns = 0;
    world_new_leader(world);
    world_wait(world, 3 * MINUTE);
    assert_int_equal(job_named("tick")->children[JOB_PENDING], 3);
}

static void a_job_that_was_submitted_while_the_clock_was_ahead_is_launched(void **state)
{
    (void)state;
    world->clock_offset_ns = YEAR;
    run(world_job("tick", "batch", 1, 10, 16, ",'Periodic':{'Spec':'* * * * *'}", "", ""));
    world->clock_offset_ns = 0;
    world_wait(world, MINUTE);
    assert_int_equal(job_named("tick")->children[JOB_PENDING], 1);
}

static void delays_that_began_while_the_clock_was_wrong_last_as_long_as_they_should(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    add_node(world_node(2, 4000, 8192));
    run(world_job("crashes", "service", 1, 10, 16, "", AT_ONCE, ""));
    run(world_job("drained", "batch", 1, 10, 16, "", "", ""));
    Id drained = live_alloc("drained")->id;
    world->clock_offset_ns = YEAR;
    end_one("crashes", CLIENT_FAILED);
    world_drain(world, live_alloc("drained")->node_id, 30 * SECOND, false);
    AUTO_FREE char *shown = record_to_json(job_named("crashes")->delayed_eval, false);
    assert_non_null(strstr(shown, time_format(world->now_ns + YEAR + 30 * SECOND).text));

    world->clock_offset_ns = 0;
    world_wait(world, 29 * SECOND);
    assert_true(job_named("crashes")->live == 0 && alloc_is_live(state_alloc(world->state, drained)));
    world_wait(world, SECOND);
    assert_true(job_named("crashes")->live == 1 && !alloc_is_live(state_alloc(world->state, drained)));
}

static void a_node_that_went_down_while_the_clock_was_behind_gets_its_whole_lost_after(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    run(world_job("web", "service", 1, 10, 16, "", AT_ONCE ",'Disconnect':{'LostAfter':'1m','Replace':false}", ""));
    Id id = live_alloc("web")->id;
    world->clock_offset_ns = -YEAR;
    world_set_nodes(world, live_alloc("web")->node_id, NODES_DOWN);
    world->clock_offset_ns = 0;
    world_wait(world, MINUTE - SECOND);
    assert_int_equal(state_alloc(world->state, id)->status, CLIENT_UNKNOWN);
    world_wait(world, 2 * SECOND);
    assert_int_equal(state_alloc(world->state, id)->status, CLIENT_LOST);
}

static void garbage_and_tokens_age_by_elapsed_time_across_a_snapshot(void **state)
{
    (void)state;
    add_node(world_node(1, 4000, 8192));
    world->clock_offset_ns = -YEAR;
    run(world_job("done", "batch", 1, 10, 16, "", "", ""));
    end_one("done", CLIENT_COMPLETE);
    AclToken token = {.expiry_ns = world->state->time_ns + HOUR, .create_index = world->state->index};
    world->clock_offset_ns = YEAR;
    add_node(world_node(2, 4000, 8192));
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    world_lose_leader(world);
    assert_succeeds(state_restore(world->state, bytes.data, bytes.size));
    world_new_leader(world);

    for (int hours = 0; hours <= 1; hours++, world->now_ns += HOUR) {
        world_collect(world, false, HOUR);
        assert_int_equal(world->state->tables[TABLE_JOBS].count, 1 - hours);
        assert_int_equal(state_token_has_expired(world->state, &token, world->now_ns), hours);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_step_of_the_wall_clock_leaves_steady_time_alone),
        cluster_test(a_server_takes_the_leaders_time_and_never_one_before_the_logs),
        cluster_test(a_step_before_the_clusters_version_rose_is_not_made_up_for_afterwards),
        cluster_test(launches_go_on_after_the_clock_was_ahead_and_none_is_repeated),
        cluster_test(a_job_that_was_submitted_while_the_clock_was_ahead_is_launched),
        cluster_test(delays_that_began_while_the_clock_was_wrong_last_as_long_as_they_should),
        cluster_test(a_node_that_went_down_while_the_clock_was_behind_gets_its_whole_lost_after),
        cluster_test(garbage_and_tokens_age_by_elapsed_time_across_a_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
