/* A task's variables, and the references that its node fills in. */
#include "client/environment/environment.h"
#include "support/loop.h"
#include "unit/client/allocation.h"

static void add_port(Alloc *alloc, const char *task, const char *label, const char *address, int64_t value, int64_t to)
{
    if (!alloc->assignment)
        alloc->assignment = record_new(&assignment_type);
    AssignedPort *port = records_add_new(&alloc->assignment->ports, &assigned_port_type);
    *port = (AssignedPort){port->record, .label = xstrdup(label), .address = xstrdup(address), .value = value,
                           .to = to,     .task = xstrdup(task)};
}

static void references_are_filled_in_and_the_shells_are_left(void **state)
{
    (void)state;
    AUTO_RECORD Alloc *alloc = test_alloc(
        "'Meta': {'team-name': 'group', 'at': '${meta.rack}'}, 'Tasks': [{'Name': 't', 'Meta': {'team-name': 'task'},"
        "'Env': {'A': '${NOMAD_META_at}', 'B': '${A}', 'PATH': '/mine:${PATH}'}}]");
    add_port(alloc, NULL, "my-http", "10.0.0.1", 20001, 80);
    add_port(alloc, NULL, "six", "fd00::1", 20002, 0);
    add_port(alloc, "other", "db", "10.0.0.1", 20003, 0);
    AUTO_RECORD Node *node = record_new(&node_type);
    string_map_set(&node->meta, "rack", "r7");
    AUTO_ENVIRONMENT Environment environment = environment_build(
        &(TaskPlace){.node = node,
                     .region = "eu",
                     .alloc = alloc,
                     .task = alloc_group(alloc)->tasks.items[0],
                     .inherited = (char *[]){"PATH=/bin", "NOMAD_TOKEN=secret", "NOMAD_TASK_NAME=the agent's", NULL}});

    static const char *const cases[][2] = {
        {"${ meta.rack }/${node.region}/${NOMAD_TASK_NAME}", "r7/eu/t"},
        {"${NOMAD_META_team_name} ${NOMAD_META_TEAM_NAME} ${NOMAD_META_team-name}", "task task task"},
        {"${A} ${B} ${PATH} ${env[\"A\"]}", "r7 ${A} /mine:/bin r7"},
        {"${NOMAD_PORT_my-http} ${NOMAD_HOST_PORT_my_http} ${NOMAD_ADDR_my_http}", "80 20001 10.0.0.1:20001"},
        {"${NOMAD_ADDR_six} ${NOMAD_PORT_other_db} ${NOMAD_PORT_db}", "[fd00::1]:20002 20003 ${NOMAD_PORT_db}"},
        {"${NOMAD_TOKEN} ${meta.absent} $A $${A} ${", "${NOMAD_TOKEN} ${meta.absent} $A ${A} ${"},
        {"${X:-${A}} ${#A} ${}", "${X:-r7} ${#A} ${}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *expanded = environment_expand(&environment, cases[i][0]);
        assert_string_equal(expanded, cases[i][1]);
    }
}

static void expect(const char *group, TaskPlace place, const char *text, const char *wanted)
{
    AUTO_RECORD Alloc *alloc = test_alloc(group);
    AUTO_RECORD Node *node = record_new(&node_type);
    place.node = node;
    place.alloc = alloc;
    place.task = alloc_group(alloc)->tasks.items[0];
    AUTO_ENVIRONMENT Environment environment = environment_build(&place);
    AUTO_FREE char *expanded = environment_expand(&environment, text);
    assert_string_equal(expanded, wanted);
}

static void meta_may_refer_to_other_meta_in_any_order(void **state)
{
    (void)state;
    const char *group = "'Meta': {'z': '7', 'm': 'v${NOMAD_META_Z}${NOMAD_META_absent}', 'kept': '$${NOMAD_META_z}'},"
                        "'Tasks': [{'Name': 't', 'Meta': {'a': '/${NOMAD_META_m}/${NOMAD_META_kept}'}}]";
    expect(group, (TaskPlace){0}, "${NOMAD_META_a}", "/v7${NOMAD_META_absent}/${NOMAD_META_z}");
}

static void meta_that_refers_to_itself_keeps_the_reference(void **state)
{
    (void)state;
    const char *group = "'Meta': {'a': 'x${NOMAD_META_b}', 'b': '${NOMAD_META_a}${NOMAD_META_c}', 'c': '1'},"
                        "'Tasks': [{'Name': 't'}]";
    expect(group, (TaskPlace){0}, "${NOMAD_META_a} ${NOMAD_META_b}", "x${NOMAD_META_b} ${NOMAD_META_a}1");
}

static void meta_that_multiplies_stays_small(void **state)
{
    (void)state;
    AUTO_RECORD Alloc *alloc = test_alloc("'Meta': {'K0': 'x'}, 'Tasks': [{'Name': 't'}]");
    for (int level = 1; level <= 15; level++) {
        AUTO_BUF Buf value = {0};
        for (int copy = 0; copy < 10; copy++)
            buf_printf(&value, "${NOMAD_META_K%d}", level - 1);
        AUTO_FREE char *key = xasprintf("K%d", level);
        string_map_set(&alloc->job->meta, key, buf_text(&value));
    }
    AUTO_RECORD Node *node = record_new(&node_type);
    AUTO_ENVIRONMENT Environment environment =
        environment_build(&(TaskPlace){.node = node, .alloc = alloc, .task = alloc_group(alloc)->tasks.items[0]});
    assert_int_equal(strlen(string_map_get(&environment.variables, "NOMAD_META_K4")), 10000);
    assert_true(strlen(string_map_get(&environment.variables, "NOMAD_META_K15")) < 4 * MEBIBYTE);
}

static void an_isolated_task_inherits_only_what_is_allowed(void **state)
{
    (void)state;
    const char *group = "'Tasks': [{'Name': 't', 'Env': {'COPY': '${LOGIN}'}}]";
    const char *text = "${PATH} ${LC_ALL} ${COPY} ${http_proxy} ${VAULT_TOKEN}";
    TaskPlace place = {.inherited =
                           (char *[]){"PATH=/bin", "LC_ALL=C", "LOGIN=me", "http_proxy=p", "VAULT_TOKEN=v", NULL}};
    expect(group, place, text, "/bin C me p ${VAULT_TOKEN}");
    place.is_isolated = true;
    expect(group, place, text, "/bin C ${LOGIN} ${http_proxy} ${VAULT_TOKEN}");
    place.allowlist = "*_proxy, VAULT_*";
    expect(group, place, text, "/bin C ${LOGIN} p ${VAULT_TOKEN}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_are_filled_in_and_the_shells_are_left),
        cmocka_unit_test(meta_may_refer_to_other_meta_in_any_order),
        cmocka_unit_test(meta_that_refers_to_itself_keeps_the_reference),
        cmocka_unit_test(meta_that_multiplies_stays_small),
        cmocka_unit_test(an_isolated_task_inherits_only_what_is_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
