/* A task's variables, and the references that its node fills in. */
#include "client/environment.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(references_are_filled_in_and_the_shells_are_left)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
