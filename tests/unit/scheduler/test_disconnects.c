/* Disconnect blocks, one event at a time. */
#include "web_job.h"

static void cut_off_and_replace(const char *rules)
{
    start("service", 1, rules);
    add_node(world_node(2, 4000, 8192));
    set_node(1, NODES_DOWN);
    world_wait(world, 30 * SECOND);
    judge_all("web", HEALTH_GOOD);
}

/* The job's allocation of this number is on the node of this number. */
static void come_back(int number)
{
    set_node(number, NODES_READY);
    world_report(world, job_named("web")->allocs.items[number - 1], CLIENT_RUNNING);
    world_settle(world);
}

static void a_node_that_returns_keeps_the_copy_that_reconcile_names(void **state)
{
    (void)state;
    static const struct {
        const char *rule, *winner;
    } cases[] = {{"keep_original", "n1"}, {"keep_replacement", "n2"}, {"best_score", "n1"}, {"longest_running", "n1"}};
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        AUTO_FREE char *rules = xasprintf(",'Disconnect':{'LostAfter':'1h','Reconcile':'%s'}", cases[at].rule);
        cut_off_and_replace(rules);
        set_node(1, NODES_READY);
        assert_true(live_of(0) == 2 && job_named("web")->allocs.items[0]->status == CLIENT_UNKNOWN);
        world_report(world, job_named("web")->allocs.items[0], CLIENT_RUNNING);
        world_settle(world);
        assert_true(live_of(0) == 1 && live_on("web", cases[at].winner) == 1);
    }
}

static void a_promoted_canary_keeps_its_place_when_what_was_cut_off_returns(void **state)
{
    for (int back_before = 0; back_before <= 1; back_before++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        start("service", 1, ",'Disconnect':{'LostAfter':'1h'}");
        add_node(world_node(2, 4000, 8192));
        set_node(1, NODES_INELIGIBLE);
        release("service", 1, 200, ",'Disconnect':{'LostAfter':'1h'},'Update':{'Canary':1}");
        judge_all("web", HEALTH_GOOD);
        Id canary = live_alloc("web")->id;
        set_node(1, NODES_DOWN);
        if (back_before)
            set_node(1, NODES_READY);
        assert_true(steer(STEER_PROMOTE));
        come_back(1);
        assert_true(alloc_is_live(state_alloc(world->state, canary)));
        assert_true(live_of(0) == 0 && job_named("web")->allocs.count == 2);
    }
}

static void of_two_that_were_cut_off_the_original_stays_if_it_is_back_first(void **state)
{
    for (int together = 0; together <= 1; together++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        cut_off_and_replace(",'Disconnect':{'LostAfter':'1h','Reconcile':'keep_original'}");
        set_node(2, NODES_DOWN);
        if (together)
            set_node(2, NODES_READY);
        come_back(1);
        come_back(2);
        assert_true(live_of(0) == 1 && live_on("web", "n1") == 1);
    }
}

static void an_original_that_returns_succeeds_a_replacement_that_has_ended(void **state)
{
    (void)state;
    cut_off_and_replace(",'Disconnect':{'LostAfter':'1h'}");
    world_drain(world, node_id(2), HOUR, false);
    world_settle(world);
    judge_all("web", HEALTH_GOOD);
    set_node(1, NODES_INELIGIBLE);
    come_back(1);
    set_node(1, NODES_ELIGIBLE);
    Id original = live_alloc("web")->id;
    world_must(world, &(StopAlloc){RECORD_OF(stop_alloc_type), .alloc_id = original, .eval_id = id_new()});
    world_settle(world);
    assert_true(id_equal(alloc_history(live_alloc("web"))->previous, original));
}

static void an_unknown_allocation_is_replaced_as_its_reschedule_block_allows(void **state)
{
    static const struct {
        const char *policy;
        int64_t wait_ns;
    } cases[] = {{"", 30 * SECOND}, {"'Delay':'10m'", 10 * MINUTE}, {"'Unlimited':false,'Attempts':0", HOUR + SECOND}};
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        AUTO_FREE char *rules = xasprintf(",'Disconnect':{'LostAfter':'1h'},'ReschedulePolicy':{%s}", cases[at].policy);
        start("service", 1, rules);
        add_node(world_node(2, 4000, 8192));
        set_node(1, NODES_DOWN);
        world_wait(world, cases[at].wait_ns - SECOND);
        assert_int_equal(live_on("web", "n2"), 0);
        world_wait(world, SECOND);
        assert_int_equal(live_on("web", "n2"), 1);
    }
}

static void an_unknown_allocation_is_lost_in_the_end(void **state)
{
    (void)state;
    start("service", 1, ",'MaxClientDisconnect':'1h'");
    set_node(1, NODES_DOWN);
    world_wait(world, HOUR);
    assert_int_equal(job_named("web")->allocs.items[0]->status, CLIENT_UNKNOWN);
    world_wait(world, SECOND);
    assert_int_equal(job_named("web")->allocs.items[0]->status, CLIENT_LOST);
}

static void one_that_may_not_be_replaced_is_given_up_only_at_its_lost_after(void **state)
{
    static const struct {
        const char *rules;
        int replacements;
    } cases[] = {
        {",'Disconnect':{'LostAfter':'1h','Replace':false}", 1},
        {",'Disconnect':{'Replace':false}", 0},
        {",'MaxClientDisconnect':'1h','PreventRescheduleOnLost':true", 0},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        assert_true(cluster_free(state) == 0 && cluster_make(state) == 0);
        start("service", 1, cases[at].rules);
        add_node(world_node(2, 4000, 8192));
        set_node(1, NODES_DOWN);
        world_wait(world, HOUR);
        assert_int_equal(live_on("web", "n2"), 0);
        world_wait(world, SECOND);
        assert_int_equal(live_on("web", "n2"), cases[at].replacements);
        assert_int_equal(job_named("web")->allocs.items[0]->status,
                         cases[at].replacements ? CLIENT_LOST : CLIENT_UNKNOWN);
    }
}

static void a_replacement_waits_until_the_client_must_have_stopped_its_copy(void **state)
{
    (void)state;
    start("service", 1, ",'Disconnect':{'StopOnClientAfter':'5m'}");
    add_node(world_node(2, 4000, 8192));
    set_node(1, NODES_DOWN);
    world_wait(world, 5 * MINUTE - SECOND);
    world_collect(world, true, 0);
    world_settle(world);
    assert_int_equal(live_of(0), 0);
    world_wait(world, SECOND);
    assert_int_equal(live_on("web", "n2"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_node_that_returns_keeps_the_copy_that_reconcile_names),
        cluster_test(a_promoted_canary_keeps_its_place_when_what_was_cut_off_returns),
        cluster_test(of_two_that_were_cut_off_the_original_stays_if_it_is_back_first),
        cluster_test(an_original_that_returns_succeeds_a_replacement_that_has_ended),
        cluster_test(an_unknown_allocation_is_replaced_as_its_reschedule_block_allows),
        cluster_test(an_unknown_allocation_is_lost_in_the_end),
        cluster_test(one_that_may_not_be_replaced_is_given_up_only_at_its_lost_after),
        cluster_test(a_replacement_waits_until_the_client_must_have_stopped_its_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
