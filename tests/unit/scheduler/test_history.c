/* The history of ended allocations, and the daily totals. */
#include "model/record/record_wire.h"
#include "state/history.h"
#include "state/snapshot.h"
#include "support/cluster.h"

#define NO_RETRY ",'ReschedulePolicy':{'Attempts':0,'Unlimited':false}"

static size_t rows_in(Table table)
{
    return world->state->tables[table].count;
}

static AllocSummary *newest(Table table)
{
    const HistoryRow *last = NULL;
    TREE_EACH (HistoryRow, row, &world->state->tables[table])
        last = row;
    assert_non_null(last);
    return history_row_summary(last);
}

static int64_t mhz_seconds(int days_ago)
{
    int64_t today = (world->now_ns + world->clock_offset_ns) / DAY;
    AUTO_QUOTA_USE QuotaUse use = namespace_use_on_day(world->state, "default", today - days_ago, world->now_ns);
    return use.cpu_mhz;
}

/* Ends every allocation of a new job at once. */
static void run_to_end(const char *id, int64_t count, ClientStatus status)
{
    run(world_job(id, "batch", count, 1, 10, "", NO_RETRY, ""));
    JobEntry *job = job_named(id);
    assert_int_equal(job->live, count);
    for (size_t at = 0; at < job->allocs.count; at++)
        world_report(world, job->allocs.items[at], status);
    world_settle(world);
}

static void each_kind_of_end_is_recorded_once_and_outlasts_collection_and_a_snapshot(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("work", "batch", 2, 100, 64, "", NO_RETRY, ""));
    const Alloc *first = record_ref(live_alloc("work"));
    world_report(world, first, CLIENT_COMPLETE);
    world_report(world, first, CLIENT_FAILED);
    record_unref(first);
    stop("work");
    AUTO_RECORD AllocSummary *stopped = newest(TABLE_SUCCESSES);
    assert_int_equal(stopped->outcome, ENDED_STOPPED);
    assert_string_equal(stopped->reason, "its job was stopped");

    run(world_job("small", "batch", 1, 1000, 64, ",'Priority':10", NO_RETRY, ""));
    const Alloc *victim = record_ref(live_alloc("small"));
    run(world_job("system", "system", 1, 1000, 64, ",'Priority':90", "", ""));
    world_report(world, victim, CLIENT_COMPLETE);
    record_unref(victim);
    AUTO_RECORD AllocSummary *preempted = newest(TABLE_SUCCESSES);
    assert_int_equal(preempted->outcome, ENDED_PREEMPTED);

    world_set_nodes(world, live_alloc("system")->node_id, NODES_DOWN);
    world_settle(world);
    world_collect(world, true, 0);
    AUTO_BUF Buf snapshot = world_snapshot(world->state);
    world_lose_leader(world);
    assert_succeeds(state_restore(world->state, snapshot.data, snapshot.size));
    world_new_leader(world);
    AUTO_RECORD AllocSummary *lost = newest(TABLE_FAILURES);
    assert_true(lost->outcome == ENDED_LOST && lost->cpu_mhz == 1000 && lost->exit_code == -1);
    assert_string_equal(lost->node_name, "n1");
    assert_true(rows_in(TABLE_SUCCESSES) == 3 && rows_in(TABLE_FAILURES) == 1);
}

static void use_is_split_by_day_and_is_the_same_before_and_after_the_end(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    world_wait(world, DAY - world->now_ns % DAY - HOUR);
    run(world_job("work", "batch", 1, 100, 64, "", "", ""));
    world_wait(world, DAY + 3 * HOUR);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(mhz_seconds(0), 100 * 2 * 3600);
        assert_int_equal(mhz_seconds(1), 100 * 24 * 3600);
        assert_int_equal(mhz_seconds(2), 100 * 3600);
        assert_int_equal(mhz_seconds(3), 0);
        if (round == 0)
            end_one("work", CLIENT_COMPLETE);
    }
}

static void a_step_of_the_clock_adds_no_use(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("work", "batch", 1, 100, 64, "", "", ""));
    world_wait(world, HOUR);
    world->clock_offset_ns = 50 * DAY;
    world_report(world, live_alloc("work"), CLIENT_RUNNING);
    assert_true(mhz_seconds(0) == 100 * 3600 && mhz_seconds(1) == 0);
    end_one("work", CLIENT_COMPLETE);
    assert_true(mhz_seconds(0) == 100 * 3600 && mhz_seconds(1) == 0);
}

static void a_node_whose_clock_is_wrong_cannot_claim_more_than_the_time_since_placement(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    run(world_job("work", "batch", 1, 100, 64, "", "", ""));
    world_wait(world, MINUTE);
    TaskState task = {RECORD_OF(task_state_type), (char *)"t", TASK_DEAD, .started_ns = 1, .finished_ns = INT64_MAX};
    TaskState *tasks = &task;
    AUTO_BUF Buf packed = {0};
    record_pack(&packed, &(TaskStates){RECORD_OF(task_states_type), .tasks = {&tasks, 1, 1}});
    const Alloc *alloc = live_alloc("work");
    AllocReport said = {RECORD_OF(alloc_report_type), alloc->id, 1, packed, .status = CLIENT_COMPLETE};
    NodeReport report = {RECORD_OF(node_report_type), alloc->node_id, &said}, *reports = &report;
    world_must(world, &(ReportAllocs){RECORD_OF(report_allocs_type), {&reports, 1, 1}});
    AUTO_RECORD AllocSummary *summary = newest(TABLE_SUCCESSES);
    assert_true(summary->ended_ns == world->now_ns && summary_run_ns(summary) == MINUTE);
}

static void a_full_history_drops_successes_first_and_keeps_some(void **state)
{
    (void)state;
    world->keeps_log = false;
    for (int number = 0; number < 100; number++)
        add_node(world_node(number, 1000, 16384));
    run_to_end("night", 10, CLIENT_FAILED);
    run_to_end("sweep", HISTORY_ROWS, CLIENT_COMPLETE);
    assert_true(rows_in(TABLE_FAILURES) == 10 && rows_in(TABLE_SUCCESSES) == HISTORY_ROWS - 10);
    run_to_end("broken", HISTORY_ROWS, CLIENT_FAILED);
    assert_int_equal(rows_in(TABLE_SUCCESSES), HISTORY_LEAST_SUCCESSES);
    assert_int_equal(rows_in(TABLE_FAILURES), HISTORY_ROWS - HISTORY_LEAST_SUCCESSES);
}

static void rows_and_totals_expire_and_many_jobs_share_a_total(void **state)
{
    (void)state;
    add_node(world_node(1, 1000, 8192));
    for (int number = 0; number < USAGE_JOB_TOTALS + 20; number++) {
        AUTO_FREE char *id = xasprintf("j%d", number);
        run_to_end(id, 1, CLIENT_COMPLETE);
    }
    UsageTotal key = {.day = world->now_ns / DAY, (char *)"default", (char *)OTHER_JOBS};
    assert_int_equal(((const UsageTotal *)tree_find(&world->state->tables[TABLE_USAGE], &key))->ended, 20);
    world_wait(world, HISTORY_DAYS * DAY);
    for (int number = 2; number < 5; number++)
        add_node(world_node(number, 1000, 8192));
    assert_true(rows_in(TABLE_SUCCESSES) == 0 && rows_in(TABLE_USAGE) == USAGE_JOB_TOTALS + 2);
    world_wait(world, (USAGE_DAYS - HISTORY_DAYS) * DAY);
    for (int number = 5; number < 8; number++)
        add_node(world_node(number, 1000, 8192));
    assert_int_equal(rows_in(TABLE_USAGE), 0);
}

static void nothing_is_recorded_while_an_older_server_is_in_the_cluster(void **state)
{
    (void)state;
    set_cluster_version(FIRST_CLUSTER_VERSION);
    add_node(world_node(1, 1000, 8192));
    run_to_end("work", 1, CLIENT_COMPLETE);
    assert_int_equal(rows_in(TABLE_SUCCESSES) + rows_in(TABLE_USAGE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(each_kind_of_end_is_recorded_once_and_outlasts_collection_and_a_snapshot),
        cluster_test(use_is_split_by_day_and_is_the_same_before_and_after_the_end),
        cluster_test(a_step_of_the_clock_adds_no_use),
        cluster_test(a_node_whose_clock_is_wrong_cannot_claim_more_than_the_time_since_placement),
        cluster_test(a_full_history_drops_successes_first_and_keeps_some),
        cluster_test(rows_and_totals_expire_and_many_jobs_share_a_total),
        cluster_test(nothing_is_recorded_while_an_older_server_is_in_the_cluster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
