/* Moving a service's allocations to restore its spread. */
#include "web_job.h"

#define BY_RACK ",'Spreads':[{'Attribute':'${meta.rack}'}]"

static void start_in_rack_a(int64_t count, const char *group)
{
    add_node(node_in_rack(1, 4000, "a"));
    release("service", count, 100, group);
    judge_all("web", HEALTH_GOOD);
}

static size_t rebalance(void)
{
    AUTO_VEC Ids moves = world_find_moves(world, job_named("web"), NULL);
    assert_null(world_rebalance(world, job_named("web"), moves)->refusal);
    world_settle(world);
    return moves.count;
}

static void finish_moves(void)
{
    for (int round = 0; round < 20; round++)
        judge_all("web", HEALTH_GOOD);
}

static void the_fewest_move_and_at_the_pace_of_the_migrate_block(void **state)
{
    (void)state;
    start_in_rack_a(9, BY_RACK ",'Migrate':{'MaxParallel':2}");
    add_node(node_in_rack(2, 4000, "a"));
    assert_int_equal(rebalance(), 0);
    add_node(node_in_rack(3, 4000, "b"));
    add_node(node_in_rack(4, 4000, "c"));
    assert_int_equal(rebalance(), 6);
    world_wait(world, HOUR);
    assert_int_equal(live_on("web", "n1"), 7);
    finish_moves();
    assert_true(live_on("web", "n1") == 3 && live_on("web", "n3") == 3 && live_on("web", "n4") == 3);
    assert_int_equal(job_named("web")->allocs.count, 15);
    assert_int_equal(rebalance(), 0);
}

static void a_spreads_targets_are_met_as_far_as_there_is_room(void **state)
{
    (void)state;
    start_in_rack_a(10, ",'Spreads':[{'Attribute':'${meta.rack}','SpreadTarget':[{'Value':'a','Percent':30},"
                        "{'Value':'b','Percent':70}]}]");
    add_node(node_in_rack(2, 400, "b"));
    assert_int_equal(rebalance(), 4);
    finish_moves();
    add_node(node_in_rack(3, 4000, "b"));
    assert_int_equal(rebalance(), 3);
    finish_moves();
    assert_int_equal(live_on("web", "n1"), 3);
}

static void with_no_spread_block_they_are_kept_apart_by_node(void **state)
{
    (void)state;
    start_in_rack_a(3, ",'EphemeralDisk':{'Sticky':true,'Migrate':true}");
    add_node(node_in_rack(2, 4000, "a"));
    add_node(node_in_rack(3, 4000, "a"));
    assert_int_equal(rebalance(), 2);
    finish_moves();
    assert_true(live_on("web", "n1") == 1 && live_on("web", "n2") == 1);
}

static void calling_it_off_or_a_new_version_ends_the_moves(void **state)
{
    (void)state;
    start_in_rack_a(8, BY_RACK);
    add_node(node_in_rack(2, 4000, "b"));
    assert_int_equal(rebalance(), 4);
    assert_null(world_rebalance(world, job_named("web"), (Ids){0})->refusal);
    finish_moves();
    assert_int_equal(live_on("web", "n2"), 1);
    assert_int_equal(rebalance(), 3);
    release("service", 8, 100, BY_RACK ",'Migrate':{'MaxParallel':4}");
    Id id = live_alloc("web")->id;
    assert_non_null(strstr(world_rebalance(world, job_named("web"), (Ids){&id, 1, 1})->refusal->message, "deployed"));
    finish_moves();
    assert_int_equal(live_on("web", "n2"), 2);
}

static void a_sticky_disk_is_not_left_behind(void **state)
{
    (void)state;
    start_in_rack_a(4, BY_RACK ",'EphemeralDisk':{'Sticky':true}");
    add_node(node_in_rack(2, 4000, "b"));
    assert_int_equal(rebalance(), 0);
    Id id = live_alloc("web")->id;
    assert_non_null(strstr(world_rebalance(world, job_named("web"), (Ids){&id, 1, 1})->refusal->message, "sticky"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(the_fewest_move_and_at_the_pace_of_the_migrate_block),
        cluster_test(a_spreads_targets_are_met_as_far_as_there_is_room),
        cluster_test(with_no_spread_block_they_are_kept_apart_by_node),
        cluster_test(calling_it_off_or_a_new_version_ends_the_moves),
        cluster_test(a_sticky_disk_is_not_left_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
