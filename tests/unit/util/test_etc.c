/* The /etc files that the SDK's library writes for a task. */
#include "orch/util/etc.h"
#include "orch/util/wait.h"
#include "support/scratch.h"

#define ITEM(text, following) (&(OrchValue){.type = ORCH_STRING, .string = (text), .next = (following)})
#define LIST(item) (&(OrchValue){.type = ORCH_LIST, .first = (item)})

static const OrchHost host = {.data_dir = scratch};

static void hosts_has_localhost_the_extra_hosts_and_the_tasks_own_name(void **state)
{
    (void)state;
    OrchLocalCall local = orch_local_call(-1);
    const OrchTask task = {.run_id = "r", .hostname = "web"};
    scratch_write("r.hosts", "What an earlier attempt has left, which is longer than what is written over it this "
                             "time, and must not show at the end.\n");
    AUTO_FREE char *path =
        orch_etc_hosts(&host, &local.call, &task, LIST(ITEM("db:10.0.0.5", ITEM("v6:fd00::1", NULL))));
    assert_string_equal(path, IN_SCRATCH("r.hosts"));
    assert_file_holds("r.hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
                                 "10.0.0.5\tdb\nfd00::1\tv6\n127.0.1.1\tweb\n");
    assert_true(orch_etc_remove(&host, &local.call, "r"));
    assert_int_equal(access(path, F_OK), -1);
}

static void resolv_conf_keeps_the_lines_that_no_list_replaces(void **state)
{
    (void)state;
    OrchLocalCall local = orch_local_call(-1);
    scratch_write("of-group", "nameserver 10.0.0.1\nsearch old.test\noptions ndots:2");
    ScratchPath of_group = scratch_path("of-group");
    const OrchTask task = {.run_id = "r", .resolv_conf = of_group.text};
    free(orch_etc_resolv_conf(&host, &local.call, &task, LIST(ITEM("10.0.0.2", ITEM("::1", NULL))),
                              LIST(ITEM("a.test", ITEM("b.test", NULL))), LIST(NULL)));
    assert_file_holds("r.resolv.conf", "options ndots:2\nnameserver 10.0.0.2\nnameserver ::1\nsearch a.test b.test\n");
}

static void a_value_that_is_malformed_or_would_add_a_line_is_refused(void **state)
{
    (void)state;
    static const char *const values[] = {"", "db", ":10.0.0.5", "db:nowhere", "a\n10.0.0.6 b:10.0.0.5"};
    OrchLocalCall local = orch_local_call(-1);
    const OrchTask task = {.run_id = "r", .resolv_conf = "/dev/null"};
    for (size_t i = 0; i < ORCH_COUNT_OF(values); i++) {
        assert_null(orch_etc_hosts(&host, &local.call, &task, LIST(ITEM(values[i], NULL))));
        assert_null(orch_etc_resolv_conf(&host, &local.call, &task, LIST(ITEM(values[i], NULL)), NULL, NULL));
    }
    assert_null(orch_etc_resolv_conf(&host, &local.call, &task, NULL, LIST(ITEM("a\nb", NULL)), NULL));
    assert_int_equal(local.code, ORCH_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(hosts_has_localhost_the_extra_hosts_and_the_tasks_own_name),
        SCRATCH_TEST(resolv_conf_keeps_the_lines_that_no_list_replaces),
        SCRATCH_TEST(a_value_that_is_malformed_or_would_add_a_line_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
