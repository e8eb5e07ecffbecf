/* What jobs share in memory is stored once, and shared again when it is read. */
#include "model/record/record_wire.h"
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

/* Some servers have read the snapshot ahead, and others have not. */
static void a_restore_gives_the_same_state_whether_or_not_it_was_prepared(void **state)
{
    (void)state;
    dispatch_children();
    AUTO_BUF Buf bytes = world_snapshot(world->state);
    int64_t least_index = world->state->index + 100;
    for (int64_t index = least_index - 2; index <= least_index + 2; index++) {
        Restore action = {RECORD_OF(restore_type), bytes, id_new(), least_index};
        Command command = command_of(world->state->time_ns, 0, &action);
        AUTO_BUF Buf entry = {0};
        record_pack(&entry, &command);
        AUTO_STATE State *plain = restore(&bytes);
        AUTO_STATE State *ahead = restore(&bytes);
        AUTO_OUTCOME Outcome one = {0};
        AUTO_OUTCOME Outcome other = {0};
        PreparedCommand *prepared = command_prepare(entry.data, entry.size);
        assert_null(state_apply(plain, index, entry.data, entry.size, &one));
        assert_null(state_apply_prepared(ahead, index, prepared, &other));
        prepared_command_free(prepared);

        assert_null(other.refusal);
        assert_int_equal(ahead->index, MAX(index, least_index));
        assert_int_equal(state_job_entry(ahead, DEFAULT_NAMESPACE, "parent")->index,
                         state_job_entry(plain, DEFAULT_NAMESPACE, "parent")->index);
        AUTO_BUF Buf expected = world_snapshot(plain);
        AUTO_BUF Buf found = world_snapshot(ahead);
        assert_int_equal(found.size, expected.size);
        assert_memory_equal(found.data, expected.data, found.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(children_share_their_groups_even_once_their_parent_is_gone),
        cluster_test(a_cluster_with_an_old_server_writes_each_child_whole),
        cluster_test(a_namespace_that_lost_its_last_job_before_a_snapshot_has_changed_since_it_had_it),
        cluster_test(a_restore_gives_the_same_state_whether_or_not_it_was_prepared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
