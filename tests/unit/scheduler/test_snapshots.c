/* What jobs share in memory is stored once, and shared again when it is read. */
#include "state/snapshot.h"
#include "support/cluster.h"

enum {
    SCRIPT_BYTES = 10000,
    CHILDREN = 20,
};

static void dispatch_children(void)
{
    Job *parent = world_job("parent", "batch", 1, 100, 64, ",'ParameterizedJob':{}", "", "");
    AUTO_FREE char *script = xasprintf("%0*d", SCRIPT_BYTES, 0);
    string_map_set(&parent->groups.items[0]->tasks.items[0]->env, "SCRIPT", script);
    run(parent);
    for (int count = 0; count < CHILDREN; count++)
        world_dispatch(world, DEFAULT_NAMESPACE, "parent");
}

static State *restore(const Buf *bytes)
{
    State *restored = state_new();
    assert_null(state_restore(restored, bytes->data, bytes->size));
    return restored;
}

static void children_share_their_groups_even_once_their_parent_is_gone(void **state)
{
    (void)state;
    dispatch_children();
    world_stop(world, DEFAULT_NAMESPACE, "parent", true);
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    assert_in_range(bytes.size, SCRIPT_BYTES, 3 * SCRIPT_BYTES);

    AUTO_STATE State *restored = restore(&bytes);
    const Group *first = job_row_job(tree_first(&restored->tables[TABLE_JOBS]))->groups.items[0];
    assert_int_equal(restored->tables[TABLE_JOBS].count, CHILDREN);
    TREE_EACH (JobRow, row, &restored->tables[TABLE_JOBS]) {
        assert_ptr_equal(job_row_job(row)->groups.items[0], first);
        assert_true(record_equal(row, tree_find(&world->state->tables[TABLE_JOBS], row)));
    }
}

static void a_cluster_with_an_old_server_writes_each_child_whole(void **state)
{
    (void)state;
    dispatch_children();
    set_cluster_version(1);
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    assert_true(bytes.size > (size_t)CHILDREN * SCRIPT_BYTES);
    AUTO_STATE State *restored = restore(&bytes);
    assert_int_equal(restored->tables[TABLE_JOBS].count, CHILDREN + 1);
}

static void a_namespace_that_lost_its_last_job_before_a_snapshot_has_changed_since_it_had_it(void **state)
{
    (void)state;
    run(world_job("only", "batch", 1, 100, 64, ",'ParameterizedJob':{}", "", ""));
    int64_t seen = state_table_index_in(world->state, TABLE_JOBS, DEFAULT_NAMESPACE);
    world_stop(world, DEFAULT_NAMESPACE, "only", true);
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    AUTO_STATE State *restored = restore(&bytes);
    assert_true(state_table_index_in(restored, TABLE_JOBS, DEFAULT_NAMESPACE) > seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(children_share_their_groups_even_once_their_parent_is_gone),
        cluster_test(a_cluster_with_an_old_server_writes_each_child_whole),
        cluster_test(a_namespace_that_lost_its_last_job_before_a_snapshot_has_changed_since_it_had_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
