/* Running a helper program with the SDK's library. */
#include <sys/eventfd.h>

#include "orch/util/helper.h"
#include "orch/util/wait.h"
#include "support/scratch.h"

#define SHELL(script) ((const char *const[]){"sh", "-c", script, NULL})

static void it_gives_each_stream_and_the_exit_code(void **state)
{
    (void)state;
    OrchLocalCall local = orch_local_call(-1);
    ORCH_AUTO_HELPER OrchHelper helper = {SHELL("cat; pwd >&2; exit 3"), .input = "in"};
    assert_true(orch_helper_run(&local.call, &helper));
    assert_string_equal(helper.output, "in");
    assert_string_equal(helper.errors, "/\n");
    assert_int_equal(helper.exit_code, 3);

    helper.argv = SHELL("head -c 2000000 /dev/zero | tr '\\0' x; kill -TERM $$");
    assert_true(orch_helper_run(&local.call, &helper));
    assert_int_equal(strlen(helper.output), ORCH_HELPER_OUTPUT_MAX);
    assert_int_equal(helper.exit_code, 143);
}

static void one_that_is_missing_is_named(void **state)
{
    (void)state;
    OrchLocalCall local = orch_local_call(-1);
    ORCH_AUTO_HELPER OrchHelper helper = {.argv = (const char *const[]){"no-such-helper", NULL}};
    assert_false(orch_helper_run(&local.call, &helper));
    assert_string_equal(local.message, "cannot run no-such-helper: No such file or directory");
}

static void one_that_hangs_ends_with_its_timeout_or_its_call(void **state)
{
    (void)state;
    ORCH_AUTO_CLOSE int stop_fd = eventfd(0, EFD_CLOEXEC);
    OrchLocalCall local = orch_local_call(stop_fd);
    ORCH_AUTO_HELPER OrchHelper helper = {SHELL("sleep 600"), .timeout_ms = 10};
    assert_false(orch_helper_run(&local.call, &helper));
    assert_string_equal(local.message, "sh did not end within 10 ms");
    assert_true(local.retry);

    helper.timeout_ms = 0;
    assert_int_equal(eventfd_write(stop_fd, 1), 0);
    assert_false(orch_helper_run(&local.call, &helper));
    assert_int_equal(local.code, ORCH_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_gives_each_stream_and_the_exit_code),
        cmocka_unit_test(one_that_is_missing_is_named),
        cmocka_unit_test(one_that_hangs_ends_with_its_timeout_or_its_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
