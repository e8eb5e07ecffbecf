/* Which units of a device a task is given, and on which node. */
#include "model/fit/device.h"
#include "model/fit/device_rule.h"
#include "support/cluster.h"

#define ANY_GPU ",'Devices':[{'Name':'gpu'}]"
#define RULE(left, operand, right) "{'LTarget':'" left "','Operand':'" operand "','RTarget':'" right "','Weight':50}"
#define CONSTRAINED(left, operand, right)                                                                              \
    "'Constraints':[{'LTarget':'" left "','Operand':'" operand "','RTarget':'" right "'}]"

/* `ids` are joined by commas. One that starts with "!" is unhealthy. Each has its id as the attribute "slot". */
static Node *with_cards(Node *node, const char *model, const char *memory, const char *ids)
{
    AUTO_STRINGS Strings list = strings_split(ids, ',');
    NodeDevice *device =
        world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'%s','Count':%zu}", model, list.count);
    string_map_set(&device->attributes, "memory", memory);
    VEC_EACH (id, &list) {
        UnitDetails *details = records_add_new(&device->details, &unit_details_type);
        details->problem = *id == '!' ? xstrdup("it burns") : NULL;
        string_map_set(&details->attributes, "slot", id + (*id == '!'));
        strings_add(&device->unit_ids, id + (*id == '!'));
    }
    vec_push(&node->devices, device);
    return node;
}

static void set_cards(const char *model, const char *ids)
{
    add_node(with_cards(world_node(1, 4000, 8192), model, "8 GiB", ids));
}

static const char *unit_of(const char *job, size_t request)
{
    return live_alloc(job)->assignment->devices.items[request]->unit_ids.items[0];
}

static void a_failed_unit_is_given_out_only_once_it_is_healthy_again(void **state)
{
    (void)state;
    set_cards("m", "!a,b");
    run(world_job("train", "batch", 2, 10, 16, "", "", ANY_GPU));
    assert_int_equal(job_named("train")->live, 1);
    assert_string_equal(unit_of("train", 0), "b");
    set_cards("m", "a,b");
    assert_int_equal(job_named("train")->live, 2);
    assert_string_equal(unit_of("train", 0), "a");
}

static void a_unit_stays_taken_when_its_place_or_its_model_changes(void **state)
{
    (void)state;
    set_cards("m", "a,b");
    run(world_job("first", "batch", 1, 10, 16, "", "", ANY_GPU));
    run(world_job("second", "batch", 1, 10, 16, "", "", ANY_GPU));
    stop("first");
    set_cards("generic", "b");
    run(world_job("third", "batch", 1, 10, 16, "", "", ANY_GPU));
    assert_int_equal(job_named("third")->live, 0);
    set_cards("m", "b,c");
    assert_string_equal(unit_of("third", 0), "c");
}

static void a_unit_that_was_placed_by_its_number_stays_taken_when_it_gets_an_id(void **state)
{
    (void)state;
    Node *node = world_node(1, 4000, 8192);
    vec_push(&node->devices, world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'m','Count':2}"));
    add_node(node);
    run(world_job("old", "batch", 1, 10, 16, "", "", ANY_GPU));
    set_cards("m", "a,b");
    run(world_job("new", "batch", 2, 10, 16, "", "", ANY_GPU));
    assert_int_equal(job_named("new")->live, 1);
    assert_string_equal(unit_of("new", 0), "b");
    AUTO_FREE char *id = assigned_unit_id(live_alloc("old")->assignment->devices.items[0], 0,
                                          state_node(world->state, live_alloc("old")->node_id));
    assert_string_equal(id, "a");
}

static void constraints_and_affinities_choose_among_the_units_of_one_model(void **state)
{
    (void)state;
    set_cards("m", "a,b,c,d");
    run(world_job("pair", "batch", 1, 10, 16, "", "",
                  ",'Devices':[{'Name':'gpu'},{'Name':'gpu'," CONSTRAINED("${device.ids}", "set_contains", "a") "}]"));
    assert_string_equal(unit_of("pair", 0), "b");
    assert_string_equal(unit_of("pair", 1), "a");
    run(world_job("liking", "batch", 1, 10, 16, "", "",
                  ",'Devices':[{'Name':'gpu','Affinities':[" RULE("${device.attr.slot}", "=", "d") "]}]"));
    assert_string_equal(unit_of("liking", 0), "d");
    run(world_job("picky", "batch", 1, 10, 16, "", "",
                  ",'Devices':[{'Name':'gpu'," CONSTRAINED("${device.ids}", "!=", "c") "}]"));
    assert_int_equal(job_named("picky")->live, 0);
}

static void a_devices_affinity_outweighs_packing_while_such_units_are_free(void **state)
{
    (void)state;
    add_node(with_cards(world_node(1, 4000, 8192), "small", "8 GiB", "a,b"));
    run(world_job("filler", "service", 1, 2000, 4096, "", "", ""));
    add_node(with_cards(with_cards(world_node(2, 4000, 8192), "small", "8 GiB", "a"), "large", "81559 MiB", "b"));
    const char *wish = ",'Devices':[{'Name':'gpu','Affinities':[" RULE("${device.attr.memory}", ">", "40 GB") "]}]";
    run(world_job("first", "batch", 1, 10, 16, "", "", wish));
    run(world_job("second", "batch", 1, 10, 16, "", "", wish));
    assert_true(live_on("first", "n2") == 1 && live_on("second", "n1") == 1);
    assert_string_equal(unit_of("first", 0), "b");
}

static void quantities_compare_across_units_but_only_with_their_own_kind(void **state)
{
    (void)state;
    static const struct {
        const char *has, *operand, *wanted;
        bool holds;
    } cases[] = {
        {"16384 MiB", "=", "16 GiB", true},    {"16 GB", ">=", "16 GiB", false},     {"2GiB", ">", "1500.5 MB", true},
        {"1.5 GHz", "=", "1500 MHz", true},    {"700 W", "<", "0.8 kW", true},       {"250 mW", "<", "1 W", true},
        {"1 EB", ">", "1 PB", true},           {"32 GB/s", ">", "1 GB", false},      {"8 GiB", ">", "4", false},
        {"8 GiB", "!=", "8 MHz", false},       {"8 GiB", "regexp", "^8 GiB$", true}, {"9.0", ">=", "8.6", true},
        {"580.9.1", "version", "> 535", true},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        AUTO_RECORD Node *node = with_cards(world_node(1, 1, 1), "m", cases[at].has, "a");
        CLEANUP(device_rule_free)
        DeviceRule rule =
            device_rule_new("${device.attr.memory}", cases[at].operand, cases[at].wanted, node->devices.items[0]);
        if (device_rule_holds(&rule, 0) != cases[at].holds)
            fail_msg("%s %s %s", cases[at].has, cases[at].operand, cases[at].wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(a_failed_unit_is_given_out_only_once_it_is_healthy_again),
        cluster_test(a_unit_stays_taken_when_its_place_or_its_model_changes),
        cluster_test(a_unit_that_was_placed_by_its_number_stays_taken_when_it_gets_an_id),
        cluster_test(constraints_and_affinities_choose_among_the_units_of_one_model),
        cluster_test(a_devices_affinity_outweighs_packing_while_such_units_are_free),
        cmocka_unit_test(quantities_compare_across_units_but_only_with_their_own_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
