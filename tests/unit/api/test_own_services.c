/* The address under which DNS and Consul's catalog show a node. */
#include "api/request/own_services.h"
#include "support/loop.h"

static void a_node_whose_api_is_on_loopback_has_the_address_of_its_tasks(void **state)
{
    (void)state;
    static const struct {
        const char *api, *tasks, *shown;
    } cases[] = {
        {"10.0.0.1:4646", "10.0.0.2", "10.0.0.1"},    {"[fd00::1]:4646", NULL, "fd00::1"},
        {"127.0.0.1:4646", "10.0.0.2", "10.0.0.2"},   {"[::1]:4646", "fd00::2", "fd00::2"},
        {"127.0.0.2:4646", "127.0.0.1", "127.0.0.2"}, {NULL, "10.0.0.2", "10.0.0.2"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        AUTO_RECORD Node *node = record_new(&node_type);
        node->http_address = xstrdup(cases[at].api);
        if (cases[at].tasks)
            string_map_set(&node->attributes, NODE_ADDRESS_ATTRIBUTE, cases[at].tasks);
        AUTO_FREE char *shown = own_node_address(node);
        assert_string_equal(shown, cases[at].shown);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_whose_api_is_on_loopback_has_the_address_of_its_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
